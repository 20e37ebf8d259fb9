"""The report's chapters on wrong labels, copies, outliers and leaks, with the samples side by side."""

from __future__ import annotations

from wiggleroom._core.errors import counted
from wiggleroom.auditing.parts.copies import NearDuplicates, shown_groups
from wiggleroom.auditing.parts.labels import Labels
from wiggleroom.auditing.parts.outliers import Outliers, shown_outliers
from wiggleroom.auditing.suspects import conflict_examples, has_doubt, shown_suspects
from wiggleroom.report.blocks import Block, Card, Cards, Chapter, Figures, Groups, Text
from wiggleroom.report.cards import SampleCards
from wiggleroom.report.quality_statements import leak_pairs
from wiggleroom.results.result import Result

_ABOUT_DOUBT = (
    "Doubt is the estimated chance that a label is wrong, judged from the other samples, with the sample and its "
    "copies left out. It is a reason to look, not proof. suspects.csv has the list, and wiggleroom review "
    "takes you through it."
)
_ABOUT_SCORE = (
    "The score compares a sample's distance h to its own class's hull with its distance r' to the nearest "
    "other one: h / (h + r'). Above 0.5 it fits another class better. A high score is a reason to look, not "
    "proof of an error. suspects.csv has the whole list."
)


def suspects_chapter(result: Result, cards: SampleCards) -> Chapter:
    conflicts = [
        Card([cards.item("sample", first), cards.item("its copy", second)], "identical")
        for first, second in conflict_examples(result.samples)
    ]
    blocks: list[Block] = []
    if Labels in result:
        about = _ABOUT_DOUBT if has_doubt(result.samples) else _ABOUT_SCORE
        blocks += [Text(about), Cards(_suspect_cards(result, cards), "The most doubtful")]
    return Chapter(
        "suspects", "Doubtful labels", [*blocks, Cards(conflicts, "Identical samples with different labels")]
    )


def _suspect_cards(result: Result, cards: SampleCards) -> list[Card]:
    by_doubt = has_doubt(result.samples)
    found = []
    for row, other, own in shown_suspects(result.samples, result):
        sample = result.samples.iloc[row]
        if by_doubt:
            caption = f"doubt {min(sample['doubt'], 0.99):.2f}, looks like {cards.called(sample['likely_label'])}"
        else:
            caption = f"score {sample['label_score']:.3f}, suggests {cards.called(sample['suggested_label'])}"
        items = [
            cards.item("labelled", row),
            cards.item("near, other label", other),
            cards.item("near, same label", own),
        ]
        found.append(Card(items, caption))
    return found


def copies_chapter(result: Result, cards: SampleCards) -> Chapter:
    found = result[NearDuplicates]
    if not found.groups:
        return Chapter("copies", "Copies", [Text("No sample seems to be a copy of another.")])
    samples = result.samples
    groups = []
    for rows in shown_groups(samples):
        members = samples[samples["near_duplicate_of"] == samples["near_duplicate_of"].iloc[rows[0]]]
        is_identical = members["duplicate_of"].notna().all() and members["duplicate_of"].nunique() == 1
        caption = f"{len(members):,} {'identical samples' if is_identical else 'near-copies'}"
        if members["label"].nunique() > 1:
            caption += ", with different labels"
        groups.append(Card([cards.item("", row) for row in rows], caption))
    words = (
        f"{found.samples:,} samples fall into {counted(found.groups, 'group')} of copies (an estimate). A near-copy "
        "is much nearer to its original than to anything else. Copies weigh twice in training, and leak across a "
        "random split. The column near_duplicate_of in samples.parquet has every group."
    )
    return Chapter("copies", "Copies", [Text(words), Groups(groups)])


def outliers_chapter(result: Result, cards: SampleCards) -> Chapter:
    count = result[Outliers].samples
    if not count:
        return Chapter("outliers", "Outliers", [Text("No sample stands out as unlike the rest.")])
    scores = result.samples["outlier_score"]
    shown = [Card([cards.item("", row)], f"score {scores.iloc[row]:.2f}") for row in shown_outliers(result.samples)]
    words = (
        f"Far from every class, or nearly constant: {counted(count, 'sample')} (an estimate). Such a sample may be "
        "junk, or rare and worth keeping. The columns outlier and outlier_score in samples.parquet have them all."
    )
    return Chapter("outliers", "Outliers", [Text(words), Groups(shown)])


def held_out_chapter(result: Result, cards: SampleCards) -> Chapter:
    table = result.table("against")
    leaks = [
        Card(
            [cards.item("held out", held, held_out=True), cards.item("training", training)],
            "identical" if table["leak"].iloc[held] == "exact" else "a near-copy",
        )
        for held, training in leak_pairs(table)
    ]
    words = (
        "A held-out sample that is also in the training set, or nearly so, inflates test accuracy. The columns leak, "
        "leak_score and leak_of in against.parquet have them all."
    )
    if "steps_to_training" in table:
        words += (
            " Coverage is the share of held-out samples within n perceptual steps of the training set (an estimate)."
        )
    blocks: list[Block] = [Text(words), Cards(leaks, "The clearest leaks"), Figures(["against", "coverage"])]
    return Chapter("against", "Held-out set", blocks)
