"""What the report says of an audit, chapter by chapter."""

from __future__ import annotations

from collections.abc import Iterator

from wiggleroom._core.errors import counted
from wiggleroom.auditing import parts
from wiggleroom.auditing.parts.labels import Labels
from wiggleroom.display.blocks import Block, Bullets, Cards, Chapter, Figures, Grid, Statements, Strips, Table, Text
from wiggleroom.display.cards import SampleCards, chain_cards, first_and_folded
from wiggleroom.display.drawing import MOST_MAPPED
from wiggleroom.display.wording import number
from wiggleroom.findings.copies.finding import Duplicates, NearDuplicates
from wiggleroom.findings.leaks import Leaks
from wiggleroom.findings.outliers import Outliers
from wiggleroom.models.evidence import model_chapters
from wiggleroom.report.data_figures import MOST_CURVES
from wiggleroom.report.quality_chapters import copies_chapter, held_out_chapter, outliers_chapter, suspects_chapter
from wiggleroom.report.statements import statements
from wiggleroom.results.result import Result
from wiggleroom.results.schema import DataSummary, meaning_of
from wiggleroom.robustness.evidence import classes_chapter, room_chapter
from wiggleroom.robustness.hull import Hull, hull_cards
from wiggleroom.robustness.perception import Perception
from wiggleroom.robustness.separation import L2, Linf
from wiggleroom.robustness.verdict import room_findings
from wiggleroom.studies.topic import study_chapters

_MOST_ROWS = 200
_MOST_CARDS = 3


def chapters(result: Result) -> Iterator[Chapter]:
    """The verdict's evidence, in its order, and then the papers' figures."""
    cards = SampleCards(result)
    if Labels in result:
        yield suspects_chapter(result, cards)
    if NearDuplicates in result or result[Duplicates].groups:
        yield copies_chapter(result, cards)
    if Leaks in result:
        yield held_out_chapter(result, cards)
    if Outliers in result:
        yield outliers_chapter(result, cards)
    if L2 in result or Linf in result or Perception in result:
        yield classes_chapter(result, cards)
    if any(room_findings(result)):
        yield room_chapter(result)
    yield from model_chapters(result)
    yield from study_chapters(result)
    yield Chapter("details", "The full figures", [Statements(statements(result))])
    if Hull in result:
        yield _hulls(result, cards)
    if Perception in result:
        yield _perception(result, cards)
    yield from _listed_parts(result)
    yield _notes(result)


def _hulls(result: Result, cards: SampleCards) -> Chapter:
    hull = result[Hull]
    words = (
        "A mix of another class's samples can be much nearer than any one of them. r is a sample's distance to the "
        f"nearest sample of another class, and r' to the convex hull of its k = {hull.neighbors} nearest (both "
        "exact). The nearest point of that hull is the projection. A pair is locally critical when r' < r/2, and "
        f"globally critical when r' is under half the least r of all: here that makes "
        f"{counted(hull.local_critical, 'pair')} locally critical, and {hull.global_critical:,} globally."
    )
    if result[DataSummary].classes > MOST_CURVES:
        words += (
            f" The curves show the {MOST_CURVES} classes with the highest ratios, and a map at most {MOST_MAPPED} "
            "classes."
        )
    blocks: list[Block] = [
        Text(words),
        Figures(["densities", "ratios", "critical-"]),
        *first_and_folded(Cards(hull_cards(result, cards, "nearest"), "Nearest to another class's hull"), _MOST_CARDS),
        *first_and_folded(Cards(hull_cards(result, cards, "local"), "The most locally critical"), _MOST_CARDS),
        *first_and_folded(Cards(hull_cards(result, cards, "global"), "The most globally critical"), _MOST_CARDS),
    ]
    return Chapter("hulls", "Hull margins", blocks)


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
    blocks: list[Block] = [Bullets(result.summary["notes"] or ["Nothing was guessed, converted or skipped."])]
    left_out = result.samples[result.samples["status"] != "used"]
    if len(left_out):
        shown = left_out.head(_MOST_ROWS)
        reasons = shown["reason"].fillna("excluded") if "reason" in shown else shown["status"]
        rows = [[str(row), name, why] for row, name, why in zip(shown["index"], shown["id"], reasons, strict=True)]
        title = f"{counted(len(left_out), 'row')} left out"
        if len(left_out) > _MOST_ROWS:
            title += f"; the first {_MOST_ROWS}"
        blocks.append(Table(Grid(["row", "id", "why"], rows), title, folded=True))
    return Chapter("notes", "Notes", blocks)
