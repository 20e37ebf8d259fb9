"""What to type after a study."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

from wiggleroom._core.terminal import command, nearby
from wiggleroom.display.blocks import NextStep
from wiggleroom.display.wording import typed_radius
from wiggleroom.options.commands import StudyOptions
from wiggleroom.options.declaring import flag_name, flags_of
from wiggleroom.report.study_statements import study_named
from wiggleroom.results.result import Result
from wiggleroom.results.schema import AtRadius, DataSummary
from wiggleroom.results.studies import CriticalStudy, RadiusStudy, Studies, TwinsStudy

_USUAL = StudyOptions()


def next_step(name: str, result: Result, folder: Path, options: StudyOptions, moved: str | None) -> NextStep:
    """`options` and `moved` are as they were typed."""
    study = study_named(name, result[Studies])
    data = [] if moved is None else ["--data", moved]
    again = ["study", name, nearby(folder), *data]
    if study.protocol.runs == 1:
        more = replace(options, runs=_USUAL.runs)
        return NextStep("add four more runs, to tell differences from chance", command(*again, *_flags(more)))
    file, at = _worth_probing(study)
    if file is None:
        keeping = replace(options, keep_models=True)
        return NextStep("save the trained models, which reuses the finished runs", command(*again, *_flags(keeping)))
    attack = [] if at is None else ["--epsilon", typed_radius(at.norm, at.epsilon, result[DataSummary])]
    probe = command("probe", nearby(folder), *data, "--model", f"trained={nearby(folder / file)}", *attack)
    return NextStep("test a saved model with a stronger attack", probe)


def _worth_probing(study: TwinsStudy | CriticalStudy | RadiusStudy) -> tuple[str | None, AtRadius | None]:
    """A saved model, if there is one, and the radius to attack it at."""
    if isinstance(study, TwinsStudy):
        return "twins-robust.pt2", study
    if study.kept_models is None:
        return None, None
    if isinstance(study, CriticalStudy):
        return study.kept_models["original"][0], next(iter(study.conditions["original"].attacks), None)
    first = next(name for name in study.conditions if ":" in name)
    return study.kept_models[first][0], study.ceiling[0]


def _flags(options: StudyOptions) -> Iterator[str]:
    for name, flag in flags_of(StudyOptions):
        value = getattr(options, name)
        if value == getattr(_USUAL, name):
            continue
        if flag.kind == "switch":
            yield flag_name(name)
            continue
        for each in value if flag.kind == "repeated" else [value]:
            yield from (flag_name(name), str(each))
