"""What the report says of studies."""

from __future__ import annotations

from collections.abc import Iterator

from wiggleroom.display.blocks import Block, Bullets, Chapter, Figures, Strips, Table, Text
from wiggleroom.display.cards import corruption_cards
from wiggleroom.report.study_statements import PAIRING, kept_lines, paired_grid, protocol_words, study_grid
from wiggleroom.results.result import Result
from wiggleroom.results.studies import Studies

_STUDY_TITLES = {
    "twins": "Robust and non-robust twins",
    "critical": "Training on critical points",
    "radius": "Training at each radius",
}
_ABOUT_STUDY = {
    "twins": "The twin is the robust model trained on with clean data. The first run's pair is also under Models.",
    "critical": "The added points carry the label of their own sample (own) or that of the hull (hull).",
    "radius": (
        "per-class trains each class at its own least hull distance, and class-mean trains all at the mean of those. "
        "per-sample caps each radius at r'/2."
    ),
}


def study_chapters(result: Result) -> Iterator[Chapter]:
    for name, study in result.find(Studies) or ():
        if study is not None:
            yield _study(name, result)


def _study(name: str, result: Result) -> Chapter:
    studies = result[Studies]
    blocks: list[Block] = [
        Text(f"{_ABOUT_STUDY[name]} {protocol_words(name, studies)}"),
        Table(study_grid(name, studies)),
    ]
    if (paired := paired_grid(name, studies)).rows:
        blocks += [Text(PAIRING, "Paired differences"), Table(paired)]
    blocks.append(Figures([f"study-{name}"]))
    if kept := getattr(studies, name).kept_models:
        blocks.append(Bullets(kept_lines(kept), "Kept models"))
    examples = result.arrays(f"study-{name}").get("examples")
    if examples is not None and studies.critical is not None:
        corruptions = list(studies.critical.conditions["original"].corruptions)
        blocks.append(Strips(corruption_cards(examples, corruptions), "The corruptions"))
    return Chapter(f"study-{name}", _STUDY_TITLES[name], blocks)
