"""The report's chapters on wrong labels, copies, outliers and leaks, with the samples side by side."""

from __future__ import annotations

import math

import pandas as pd

from wiggleroom._core.errors import counted, listing
from wiggleroom.auditing.parts.labels import Labels
from wiggleroom.display.blocks import Block, Card, Cards, Chapter, Figures, Grid, Groups, Table, Text
from wiggleroom.display.cards import SampleCards, first_and_folded
from wiggleroom.findings.copies.finding import Duplicates, NearDuplicates, conflict_examples
from wiggleroom.findings.labels.finding import has_doubt, shown_suspects
from wiggleroom.findings.outliers import Outliers, shown_outliers
from wiggleroom.report.quality_statements import copy_groups, estimated_errors, glaring_misfits, leak_pairs
from wiggleroom.results.result import Result

_ROW = 3  # cards
_MOST_IN_VIEW = 12
_MOST_LISTED = 200
_MOST_MEMBERS = 8
_LEAST_TELLING = 0.01
_ABOUT_DOUBT = (
    "How likely a label is to be wrong, its doubt, is estimated from the other samples, with the sample and its "
    "copies left out. It is a reason to look, not proof. suspects.csv has the list, and wiggleroom review "
    "takes you through it. Beside each sample stand a near one with another label, and one with the same."
)
_ABOUT_SCORE = (
    "The score compares a sample's distance h to its own class's hull with its distance r' to the nearest "
    "other one: h / (h + r'). Above 0.5 it fits another class better. A high score is a reason to look, not "
    "proof of an error. suspects.csv has the whole list."
)


def suspects_chapter(result: Result, cards: SampleCards) -> Chapter:
    by_doubt = has_doubt(result.samples)
    wrong = estimated_errors(result) if by_doubt else result[Labels].suspects
    blocks: list[Block] = [Text(_ABOUT_DOUBT if by_doubt else _ABOUT_SCORE)]
    shown = Cards(_suspect_cards(result, cards), "The most doubtful")
    in_view = min(_ROW * math.ceil((wrong or 1) / _ROW), _MOST_IN_VIEW)
    if by_doubt and result.samples["doubt"].max() < _LEAST_TELLING and not glaring_misfits(result):
        blocks.insert(0, Text("No label stands out as wrong."))
        in_view = 0
    blocks += first_and_folded(shown, in_view)
    return Chapter("suspects", "Wrong labels", blocks)


def _suspect_cards(result: Result, cards: SampleCards) -> list[Card]:
    by_doubt = has_doubt(result.samples)
    found = []
    for row, other, own in shown_suspects(result.samples, result):
        sample = result.samples.iloc[row]
        if by_doubt and sample["doubt"] < _LEAST_TELLING:
            caption = f"under {_LEAST_TELLING:.0%} likely wrong"
        elif by_doubt:
            caption = (
                f"{min(sample['doubt'], 0.99):.0%} likely wrong: looks like {cards.called(sample['likely_label'])}"
            )
        else:
            caption = f"score {sample['label_score']:.3f}, suggests {cards.called(sample['suggested_label'])}"
        items = [cards.item("labelled", row), cards.item("near, other", other), cards.item("near, same", own)]
        found.append(Card(items, caption))
    return found


def copies_chapter(result: Result, cards: SampleCards) -> Chapter:
    found = result.find(NearDuplicates) or result[Duplicates]
    if not found.groups:
        return Chapter("copies", "Copies", [Text("No sample seems to be a copy of another.")])
    samples = result.samples
    column = "near_duplicate_of" if NearDuplicates in result else "duplicate_of"
    words = (
        f"{found.samples:,} samples fall into {counted(found.groups, 'group')} of copies. Copies weigh twice in "
        f"training, and leak across a random split. The column {column} in samples.parquet has every group."
    )
    if NearDuplicates in result:
        words += " Near-copies are an estimate: they are unusually close, and any words or pixels agree."
    pairs = conflict_examples(samples)
    conflicts = [Card([cards.item("", row) for row in pair], "identical") for pair in pairs]
    groups = [
        Card([cards.item("", row) for row in rows], _kind_of(samples[samples[column] == samples[column].iloc[rows[0]]]))
        for rows in (copy_groups(result) if NearDuplicates in result else ())
        if tuple(rows) not in pairs
    ]
    blocks: list[Block] = [
        Text(words),
        *first_and_folded(Groups(conflicts, "Identical samples with different labels"), _MOST_IN_VIEW),
        Groups(groups, "Other copies" if conflicts else ""),
        _list_of_copies(samples, column, cards),
    ]
    return Chapter("copies", "Copies", blocks)


def _kind_of(members: pd.DataFrame) -> str:
    is_identical = members["duplicate_of"].notna().all() and members["duplicate_of"].nunique() == 1
    kind = f"{len(members):,} {'identical samples' if is_identical else 'near-copies'}"
    return f"{kind}, with different labels" if members["label"].nunique() > 1 else kind


def _list_of_copies(samples: pd.DataFrame, column: str, cards: SampleCards) -> Table:
    """Those whose labels differ come first, and then the largest."""
    groups = samples.groupby(column)
    order = groups["label"].agg(["nunique", "size"]).sort_values(["nunique", "size"], ascending=False, kind="stable")
    rows = []
    for first in order.index[:_MOST_LISTED]:
        members = groups.get_group(first)
        names = [
            f"row {row}" if name == str(row) else name
            for row, name in zip(members["index"], members["id"], strict=True)
        ]
        labels = listing(map(cards.called, members["label"].unique()), _MOST_MEMBERS)
        rows.append([listing(names, _MOST_MEMBERS), labels, _kind_of(members)])
    title = "Every group" if len(rows) == len(order) else f"The first {len(rows)} of the {len(order):,} groups"
    return Table(Grid(["samples", "labels", "kind"], rows), title, folded=len(rows) > _MOST_IN_VIEW)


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
    return Chapter("outliers", "Outliers", [Text(words), *first_and_folded(Groups(shown), _MOST_IN_VIEW)])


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
    if not leaks:
        words = "Every held-out sample seems to be new: the training set has no copy of any."
    if "steps_to_training" in table:
        words += (
            " Coverage is the share of held-out samples within n perceptual steps of the training set (an estimate)."
        )
    blocks: list[Block] = [Text(words), Groups(leaks, "The clearest leaks"), Figures(["against", "coverage"])]
    return Chapter("against", "Leaks", blocks)
