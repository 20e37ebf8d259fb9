"""What is said of studies: the verdict, and what to type next."""

from __future__ import annotations

import math
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

from wiggleroom._core.errors import counted
from wiggleroom._core.terminal import command, nearby
from wiggleroom.display.blocks import Finding, NextStep
from wiggleroom.display.wording import joined, rough_number, rough_percent, typed_radius
from wiggleroom.engine.topic import Topic
from wiggleroom.options.commands import StudyOptions
from wiggleroom.options.declaring import flag_name, flags_of
from wiggleroom.results.result import Result
from wiggleroom.results.schema import AtRadius, DataSummary
from wiggleroom.results.studies import (
    CriticalStudy,
    Difference,
    RadiusStudy,
    Spread,
    Studies,
    StudyProtocol,
    TwinsStudy,
)
from wiggleroom.studies.evidence import study_chapters, study_figures, study_named

_BLENDS = {"local": "close blend", "global": "very close blend"}
_LABELS = {"own": "the image's label", "hull": "the other class's label"}
_USUAL = StudyOptions()


def study_findings(result: Result) -> Iterator[Finding]:
    """What the audit's verdict says of the studies in its folder."""
    names = [name for name, study in result.find(Studies) or () if study is not None]
    if names:
        yield Finding("Studies", f"The report has the results of {joined(names)}.", [f"study-{name}" for name in names])


def findings_of_study(name: str, result: Result) -> list[Finding]:
    """What a study that has just run found."""
    study = study_named(name, result[Studies])
    if isinstance(study, TwinsStudy):
        found = _twins(study, result[DataSummary])
    elif isinstance(study, CriticalStudy):
        found = _critical(study)
    else:
        found = _radius(study, result[DataSummary])
    return [*found, _how_sure(study.protocol)]


def _twins(study: TwinsStudy, data: DataSummary) -> Iterator[Finding]:
    robust, twin = study.models.robust, study.models.non_robust
    radius = typed_radius(study.norm, study.epsilon, data)
    yield Finding(
        "Under attack",
        f"At {radius}, the robust model gets at most {_at_most(robust.attacked_accuracy)} right. Its twin, a copy "
        f"trained further on clean images, gets at most {_at_most(twin.attacked_accuracy)}.",
    )
    yield Finding(
        "Clean images",
        f"The robust model gets {_share(robust.accuracy)} right and its twin {_share(twin.accuracy)}. The robust "
        f"model is {_compared(robust.accuracy, 'non_robust')}.",
    )
    if _sign(robust.attacked_accuracy, "non_robust") > 0:
        yield Finding("Advice", "When you fine-tune a robust model, keep the attack in the training.")


def _critical(study: CriticalStudy) -> Iterator[Finding]:
    original = study.conditions["original"]
    added = {name: condition for name, condition in study.conditions.items() if condition is not original}
    text = f"Trained on your images alone, the network gets {_share(original.test_accuracy)} of the test images right."
    if not added:
        yield Finding(
            "Accuracy", f"{text} All the images keep well away from other classes, so there was nothing to add."
        )
        return
    points = []
    for name, condition in added.items():
        kind, _, label = name.partition("-")
        blends = counted(condition.added, _BLENDS[kind])
        points.append(f"With {blends}, given {_LABELS[label]}, it is {_compared(condition.test_accuracy, 'original')}.")
    text += " We then added blends: mixes of another class's images that lie close to one of yours."
    yield Finding("Accuracy", text, points=points, points_are_examples=False)
    if any(_sign(condition.test_accuracy, "original") < 0 for condition in added.values()):
        advice = "Some blends cost accuracy. Keep augmentation, and the radius of robust training, small on this data."
        yield Finding("Advice", advice, tone="problem")


def _radius(study: RadiusStudy, data: DataSummary) -> Iterator[Finding]:
    plain, *fixed = (condition for name, condition in study.conditions.items() if name == "plain" or ":" in name)
    points = []
    for place, condition in enumerate(fixed):
        attack = condition.attacks[place]
        radius = typed_radius(attack.norm, attack.epsilon, data)
        points.append(
            f"Trained at {radius}, it gets at most {_at_most(attack.accuracy)} right under that attack. "
            f"On clean images it is {_compared(condition.test_accuracy, 'plain')}."
        )
    weakest = min(plain.attacks, key=lambda attack: (attack.norm, attack.epsilon))
    text = (
        f"Trained plainly, the network gets {_share(plain.test_accuracy)} of clean images right, and at most "
        f"{_at_most(weakest.accuracy)} under attack at {typed_radius(weakest.norm, weakest.epsilon, data)}."
    )
    yield Finding("Each radius", text, points=points, points_are_examples=False)

    by_class = study.conditions["per-class"]
    nearest = min(
        by_class.attacks, key=lambda attack: (attack.norm != "l2", abs(attack.epsilon - by_class.mean_radius))
    )
    yield Finding(
        "By class",
        f"Against one radius for all (l2:{rough_number(by_class.mean_radius)}), a radius for each class is "
        f"{_compared(by_class.test_accuracy, 'class-mean')} on clean images, and "
        f"{_compared(nearest.accuracy, 'class-mean')} at {typed_radius(nearest.norm, nearest.epsilon, data)}.",
    )
    if any(_sign(condition.test_accuracy, "plain") < 0 for condition in fixed):
        advice = (
            "Robust training costs clean accuracy here. Take the smallest radius that covers the changes you expect."
        )
        yield Finding("Advice", advice)


def _how_sure(protocol: StudyProtocol) -> Finding:
    scale = f"{counted(protocol.runs, 'run')} of {counted(protocol.epochs, 'epoch')} on {protocol.samples:,} images."
    if protocol.runs == 1:
        return Finding("How sure", f"{scale} With one run, any difference may be chance.", tone="problem")
    return Finding("How sure", f"{scale} Brackets hold 95% intervals, and more --runs narrow them.")


def _share(spread: Spread) -> str:
    return rough_percent(spread.mean or 0)


def _at_most(spread: Spread) -> str:
    return rough_percent(spread.mean or 0, math.ceil)


def _minus(spread: Spread, other: str) -> Difference:
    assert spread.minus is not None  # An accuracy is always defined.
    return spread.minus[other]


def _sign(spread: Spread, other: str) -> int:
    """1 or -1 if the whole interval lies on that side of 0."""
    low, high = _minus(spread, other).interval or (0, 0)
    return (low > 0) - (high < 0)


def _compared(spread: Spread, other: str) -> str:
    """'1.2 points worse (0.8 to 1.6)', or 'too close to call (0.5 points worse to 0.3 better)'."""
    difference = _minus(spread, other)
    if difference.interval in (None, (0, 0)) and not difference.mean:
        return "just as good"
    found = f"{_points(difference.mean)} points {'better' if difference.mean > 0 else 'worse'}"
    if difference.interval is None:
        return found
    low, high = difference.interval
    if not _sign(spread, other):
        return f"too close to call ({_points(low)} points worse to {_points(high)} better)"
    least, most = sorted((low, high), key=abs)
    return f"{found} ({_points(least)} to {_points(most)})"


def _points(share: float) -> str:
    return f"{abs(100 * share):.{2 if 0 < abs(share) < 0.001 else 1}f}"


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


TOPIC = Topic(verdict=study_findings, chapters=lambda result, _: study_chapters(result), figures=study_figures)
