"""The report's chapters on the classes that lie closest, and on the robustness within reach."""

from __future__ import annotations

from wiggleroom._core.errors import counted
from wiggleroom.auditing.parts.ceiling import CEILINGS, L2Ceiling
from wiggleroom.auditing.parts.duplicates import Duplicates
from wiggleroom.auditing.parts.floor import Floor
from wiggleroom.auditing.parts.without_conflicts import WithoutConflicts
from wiggleroom.report.blocks import Block, Cards, Chapter, Figures, Grid, Statements, Table, Text, Tile, Tiles
from wiggleroom.report.cards import SampleCards
from wiggleroom.report.confusions import confusions
from wiggleroom.report.heat_maps import MOST_MAPPED
from wiggleroom.report.room_statements import floor_statements, radius_statements
from wiggleroom.report.statements import SEPARATIONS
from wiggleroom.report.wording import NORMS, radius, rough_percent
from wiggleroom.results.result import Result
from wiggleroom.results.schema.data import DataSummary

_MOST_ROWS = 200
_MOST_UNFOLDED = 12
_MOST_CONFUSIONS = 10
_ABOUT_ATTACKS = (
    "An attacker may move each sample by up to a distance ε: in a straight line (L2), or in every feature at once "
    "(L∞). Robust accuracy is the share of samples that a model gets right wherever they are moved. The "
    "data leaves room for it as long as that share of the samples is over 2ε from every other class."
)
_ABOUT_CEILING = (
    "Two samples of different classes within 2ε of each other are in conflict: every model loses one of them. So the "
    "best robust accuracy on these samples, the ceiling, lies between the orange and the blue line (bounds), and "
    "--epsilon narrows that at one radius."
)
_ABOUT_FLOOR = (
    "The floor, in green with its 95% interval, is what a classifier with no training is proved to keep on samples "
    "that are new to it. A model under it is limited by itself and not by the data. Between floor and ceiling the "
    "question is open, and neither promises what training will do."
)


def classes_chapter(result: Result, cards: SampleCards) -> Chapter:
    data = result[DataSummary]
    blocks: list[Block] = []
    if found := confusions(result):
        rows = [
            [
                cards.called(one.label),
                cards.called(one.other),
                f"{one.strays:,} of {one.samples:,} ({rough_percent(one.strays / one.samples)})",
            ]
            for one in found[:_MOST_CONFUSIONS]
        ]
        words = (
            "Where many samples of a class have their nearest neighbour in another, the two are hard to tell apart "
            "(exact counts). Their definitions may overlap, or their labels may be mixed up."
        )
        blocks += [Text(words), Table(Grid(["samples of", "nearest to one of", "how many"], rows))]
    if data.classes > 2 and result.arrays("margins"):
        words = "The least distance between each pair of classes (exact). Redder pairs come closer."
        if data.classes > MOST_MAPPED:
            words += f" A map shows the {MOST_MAPPED} of the {data.classes:,} classes that come closest to another."
        blocks += [Text(words), Figures(["margins-"])]
    blocks.append(Cards(cards.closest_pairs(), "The closest samples of different classes"))
    return Chapter("margins", "Close classes", blocks)


def room_chapter(result: Result) -> Chapter:
    blocks: list[Block] = [Text(_ABOUT_ATTACKS), Tiles(tiles(result))]
    blocks.append(Statements([*floor_statements(result), *radius_statements(result)]))
    if L2Ceiling in result:
        blocks.append(Text(_ABOUT_CEILING))
    if Floor in result:
        blocks.append(Text(_ABOUT_FLOOR))
    blocks.append(Figures(["ceiling-"]))
    if L2Ceiling in result:
        blocks.append(_ceiling_by_class(result))
    return Chapter("ceiling", "Robustness", blocks)


def tiles(result: Result) -> list[Tile]:
    """Each holds one figure, and says on which samples it is counted."""
    data = result[DataSummary]
    rest = result.find(WithoutConflicts)
    same = result[Duplicates]
    conflicts = counted(same.conflicting_samples, "conflicting duplicate")
    if same.indistinct_samples:
        conflicts = (
            f"{same.conflicting_samples + same.indistinct_samples:,} that share their features with another class"
        )
    on_all = f"on all {data.samples:,} samples"
    if same.conflicting_samples or same.indistinct_samples:
        on_all += f", with the {conflicts}"

    def tile(norm: str, share: int, value: float, basis: str) -> Tile:
        return Tile(f"{NORMS[norm]}: room for {share}% below", f"ε = {radius(norm, value, data)}", basis)

    found = []
    for norm in NORMS:
        if separation := result.find(SEPARATIONS[norm]):
            found.append(tile(norm, 100, separation.min_distance / 2, on_all))
        if ceiling := result.find(CEILINGS[norm]):
            found.append(tile(norm, 99, ceiling.epsilon_99, on_all))
    if rest is not None:
        without = f"on {rest.samples:,} samples, without the {conflicts}"
        for norm, least in (("l2", rest.l2), ("linf", rest.linf)):
            if least is not None:
                found.append(tile(norm, 100, least.min_distance / 2, without))
    return found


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
