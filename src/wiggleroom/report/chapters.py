"""What the report says of an audit, chapter by chapter."""

from __future__ import annotations

from collections.abc import Iterator

from wiggleroom._core.errors import counted
from wiggleroom.auditing import parts
from wiggleroom.auditing.parts.ceiling import CEILINGS, L2Ceiling
from wiggleroom.auditing.parts.copies import NearDuplicates
from wiggleroom.auditing.parts.duplicates import Duplicates
from wiggleroom.auditing.parts.floor import Floor
from wiggleroom.auditing.parts.hull import Hull
from wiggleroom.auditing.parts.labels import Labels
from wiggleroom.auditing.parts.leaks import Leaks
from wiggleroom.auditing.parts.outliers import Outliers
from wiggleroom.auditing.parts.perception import Perception
from wiggleroom.report.blocks import Block, Bullets, Cards, Chapter, Figures, Grid, Strips, Table, Text
from wiggleroom.report.cards import SampleCards, chain_cards
from wiggleroom.report.data_figures import MOST_CURVES, MOST_MAPPED
from wiggleroom.report.model_chapters import model_chapters
from wiggleroom.report.quality_chapters import copies_chapter, held_out_chapter, outliers_chapter, suspects_chapter
from wiggleroom.report.study_chapters import study_chapters
from wiggleroom.report.wording import NORMS, number, radius
from wiggleroom.results.result import Result
from wiggleroom.results.schema.data import DataSummary
from wiggleroom.results.schema.keys import meaning_of

_MOST_ROWS = 200
_MOST_UNFOLDED = 12
_ABOUT_CEILING = (
    "Two samples of different classes within 2ε of each other are in conflict: no classifier is robustly right on "
    "both. So the best robust accuracy on these samples, the ceiling, lies between the orange and the blue line "
    "(bounds), and --epsilon narrows that at one radius."
)
_ABOUT_FLOOR = (
    "The floor, in green with its 95% interval, is what a classifier with no training is proved to keep on samples "
    "that it has not seen. A model under it is limited by itself and not by the data. Between floor and ceiling the "
    "question is open, and neither promises what training will do."
)


def chapters(result: Result) -> Iterator[Chapter]:
    cards = SampleCards(result)
    if Labels in result or result[Duplicates].conflicting_groups:
        yield suspects_chapter(result, cards)
    if NearDuplicates in result:
        yield copies_chapter(result, cards)
    if Outliers in result:
        yield outliers_chapter(result, cards)
    if Leaks in result:
        yield held_out_chapter(result, cards)
    if L2Ceiling in result or Floor in result:
        yield _room(result)
    if Hull in result:
        yield _hulls(result, cards)
    if closest := cards.closest_pairs():
        yield _margins(result, Cards(closest, "The closest pairs"))
    if Perception in result:
        yield _perception(result, cards)
    yield from _listed_parts(result)
    yield from model_chapters(result)
    yield from study_chapters(result)
    yield _notes(result)


def _room(result: Result) -> Chapter:
    blocks: list[Block] = []
    if L2Ceiling in result:
        blocks.append(Text(_ABOUT_CEILING))
    if Floor in result:
        blocks.append(Text(_ABOUT_FLOOR))
    blocks.append(Figures(["ceiling-"]))
    if L2Ceiling in result:
        blocks.append(_ceiling_by_class(result))
    return Chapter("ceiling", "Room for robustness", blocks)


def _ceiling_by_class(result: Result) -> Table:
    data = result[DataSummary]
    by_class = {norm: result[section].by_class for norm, section in CEILINGS.items()}
    names = sorted(data.class_sizes, key=lambda name: by_class["l2"][name].epsilon_95)[:_MOST_ROWS]
    rows = []
    for name in names:
        row = [data.called(name), f"{data.class_sizes[name]:,}"]
        for norm in NORMS:
            free = by_class[norm][name]
            row += [radius(norm, value, data) for value in (free.epsilon_100, free.epsilon_99, free.epsilon_95)]
        rows.append(row)
    header = ["class", "samples", *(f"{norm}, {share}%" for norm in NORMS.values() for share in (100, 99, 95))]
    title = "By class, tightest first: the ε below which that share has no conflict (exact)"
    return Table(Grid(header, rows), title, folded=len(rows) > _MOST_UNFOLDED)


def _hulls(result: Result, cards: SampleCards) -> Chapter:
    hull = result[Hull]
    words = (
        "A mix of another class's samples can be much nearer than any one of them. r is a sample's distance to the "
        f"nearest sample of another class, and r' to the convex hull of its k = {hull.neighbors} nearest (both "
        "exact). The nearest point of that hull is the projection. A pair is locally critical when r' < r/2, and "
        f"globally critical when r' is under half the least r of all: here {hull.local_critical:,} and "
        f"{hull.global_critical:,} pairs."
    )
    if result[DataSummary].classes > MOST_CURVES:
        words += (
            f" The curves show the {MOST_CURVES} classes with the highest ratios, and a map at most {MOST_MAPPED} "
            "classes."
        )
    blocks: list[Block] = [
        Text(words),
        Figures(["densities", "ratios", "critical-"]),
        Cards(cards.hull("nearest"), "Nearest to another class's hull"),
        Cards(cards.hull("local"), "The most locally critical"),
        Cards(cards.hull("global"), "The most globally critical"),
    ]
    return Chapter("hulls", "Hull margins", blocks)


def _margins(result: Result, closest: Cards) -> Chapter:
    words = "The least distance between each pair of classes (exact). Darker pairs are easier to confuse."
    if result[DataSummary].classes > MOST_MAPPED:
        words += f" The maps show the {MOST_MAPPED} classes with the least margins."
    return Chapter("margins", "Closest classes", [Text(words), Figures(["margins-"]), closest])


def _perception(result: Result, cards: SampleCards) -> Chapter:
    found = result[Perception]
    words = (
        f"One step changes every pixel by less than the observer {found.observer} can notice. That observer is a "
        "stated model, not a measurement of people. Any classifier that labels both ends of a chain correctly must "
        "change its answer between two neighbouring images that look the same."
    )
    scales = (
        "Real images are many steps apart, so at one step each has no neighbour, and failure rate and curvature "
        "are 0 for any labels: that is no sign of coherence. The curves count up to n steps as one, on a seeded "
        f"sample of {int(result.arrays('scales')['samples']):,} (estimates). The labels carry structure where they "
        "stay below the shuffled ones."
    )
    chain = chain_cards(cards.previews.arrays, f"From row {found.pair[0]} to row {found.pair[1]}")
    blocks: list[Block] = [
        Text(words),
        Strips(chain, "The shortest chain between two classes"),
        Text(scales),
        Figures(["scale-"]),
    ]
    return Chapter("perception", "Perceptual distance", blocks)


def _listed_parts(result: Result) -> Iterator[Chapter]:
    """A part with no chapter of its own gets a table of its figures."""
    for part in parts.PARTS:
        if not part.title or part.name not in result.entries:
            continue
        rows = [
            [
                f"{section.place}.{name}",
                number(value) if isinstance(value, float) else str(value),
                meaning_of(section, name),
            ]
            for section in part.sections
            for name, value in result.find(section) or ()
        ]
        yield Chapter(part.name, part.title, [Table(Grid(["key", "value", "meaning"], rows))])


def _notes(result: Result) -> Chapter:
    blocks: list[Block] = [Bullets(result.summary["notes"] or ["Nothing was skipped or converted."])]
    left_out = result.samples[result.samples["status"] != "used"]
    if len(left_out):
        shown = left_out.head(_MOST_ROWS)
        reasons = shown["reason"].fillna("excluded") if "reason" in shown else shown["status"]
        rows = [[str(row), name, why] for row, name, why in zip(shown["index"], shown["id"], reasons, strict=True)]
        title = f"{counted(len(left_out), 'row')} left out"
        if len(left_out) > _MOST_ROWS:
            title += f"; the first {_MOST_ROWS}"
        blocks.append(Table(Grid(["row", "id", "why"], rows), title, folded=True))
    return Chapter("notes", "What was skipped or converted", blocks)
