"""What is said of studies: the verdict, and what to type next."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

from wiggleroom._core.errors import counted
from wiggleroom._core.terminal import command, nearby
from wiggleroom.display.blocks import Block, Chapter, Figures, Finding, NextStep, Statements, Strips, Text
from wiggleroom.display.cards import corruption_cards
from wiggleroom.display.wording import Statement, at_most, joined, rough_number, rough_percent, typed_radius
from wiggleroom.engine.topic import Topic
from wiggleroom.models.topic import flag_words
from wiggleroom.options.commands import StudyOptions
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
from wiggleroom.studies.evidence import Study, scale_words, study_blocks, study_figures

_TITLES = {
    "twins": "Robust and non-robust twins",
    "critical": "Training on critical points",
    "radius": "Training at each radius",
}
_ABOUT = {
    "twins": (
        "The twin is the robust model, trained further on clean images. The first run's pair is also under Models, "
        "where a stronger attack may break more of its answers."
    ),
    "critical": "The added points carry the label of their own sample (own) or that of the hull (hull).",
    "radius": (
        "per-class trains each class at its own least hull distance, and class-mean trains all at the mean of those. "
        "per-sample caps each radius at r'/2."
    ),
}
_BLENDS = {"local": "close blend", "global": "very close blend"}
_LABELS = {"own": "the image's label", "hull": "the other class's label"}


def study_findings(result: Result) -> Iterator[Finding]:
    """What the audit's verdict says of the studies in its folder."""
    names = [name for name, study in result.find(Studies) or () if study is not None]
    if names:
        yield Finding("Studies", f"The report has the results of {joined(names)}.", [f"study-{name}" for name in names])


def findings_of_study(name: str, result: Result) -> list[Finding]:
    """A study's conclusions, for the terminal and for the head of its chapter."""
    study: Study = getattr(result[Studies], name)
    if isinstance(study, TwinsStudy):
        found = _twins(study, result[DataSummary])
    elif isinstance(study, CriticalStudy):
        found = _critical(study)
    else:
        found = _radius(study, result[DataSummary])
    return [*found, _how_sure(study.protocol)]


def study_chapters(result: Result) -> Iterator[Chapter]:
    for name, study in result.find(Studies) or ():
        if study is None:
            continue
        blocks: list[Block] = [Text(_ABOUT[name]), *study_blocks(study), Figures([f"study-{name}"])]
        if _is_paired(study):
            findings = findings_of_study(name, result)
            blocks.insert(0, Statements([Statement(one.topic, " ".join([one.text, *one.points])) for one in findings]))
        if (examples := result.arrays(f"study-{name}").get("examples")) is not None:
            corruptions = list(study.conditions["original"].corruptions)
            blocks.append(Strips(corruption_cards(examples, corruptions), "The corruptions"))
        yield Chapter(f"study-{name}", _TITLES[name], blocks)


def next_step(name: str, result: Result, folder: Path, options: StudyOptions, moved: str | None) -> NextStep:
    """`options` and `moved` are as they were typed."""
    study: Study = getattr(result[Studies], name)
    where = [nearby(folder), *([] if moved is None else ["--data", moved])]
    if study.protocol.runs == 1:
        more = flag_words(replace(options, runs=StudyOptions().runs))
        return NextStep("add four more runs, to tell differences from chance", command("study", name, *where, *more))
    if study.kept_models is None:
        again = command("study", name, *where, *flag_words(replace(options, keep_models=True)))
        return NextStep("save the trained models, which reuses the finished runs", again)
    at: AtRadius | None
    if isinstance(study, TwinsStudy):
        file, at = study.kept_models["robust"][-1], study  # The first run's has been probed already.
    elif isinstance(study, CriticalStudy):
        file, at = study.kept_models["original"][0], next(iter(study.conditions["original"].attacks), None)
    else:
        file, at = study.kept_models[next(one for one in study.conditions if ":" in one)][0], study.ceiling[0]
    attack = [] if at is None else ["--epsilon", typed_radius(at.norm, at.epsilon, result[DataSummary])]
    probe = command("probe", *where, "--model", f"trained={nearby(folder / file)}", *attack)
    return NextStep("test a saved model with a stronger attack", probe)


def _is_paired(study: Study) -> bool:
    """The conclusions rest on paired runs, which the first release did not record."""
    if isinstance(study, TwinsStudy):
        return study.models.robust.accuracy.runs is not None
    return all(condition.test_accuracy.runs is not None for condition in study.conditions.values())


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
    scale = scale_words(protocol)
    if protocol.runs == 1:
        return Finding("How sure", f"{scale}. With one run, any difference may be chance.", tone="problem")
    return Finding("How sure", f"{scale}. Brackets hold 95% intervals, and more --runs narrow them.")


def _share(spread: Spread) -> str:
    return rough_percent(spread.mean or 0)


def _at_most(spread: Spread) -> str:
    return at_most(spread.mean or 0)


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
    """An earlier release stored intervals that run past what is possible."""
    return f"{100 * min(abs(share), 1):.{2 if 0 < abs(share) < 0.001 else 1}f}"


TOPIC = Topic(verdict=study_findings, chapters=lambda result, _: study_chapters(result), figures=study_figures)
