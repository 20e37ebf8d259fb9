"""Probes and studies in words and in tables, for the terminal and the report."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import TypeAlias

from wiggleroom.report.blocks import Grid
from wiggleroom.report.wording import NORMS, Statement, number, percent
from wiggleroom.results.schema.probe import ClassChanges, DeepFoolAlignment, ModelPerception, PairGroup, ProbeRecord
from wiggleroom.results.schema.section import AtRadius
from wiggleroom.results.schema.study import CriticalStudy, RadiusStudy, Spread, Studies, TrainingCeiling, TwinsStudy

_Format: TypeAlias = Callable[[float | None], str]

_TWIN_ROWS: dict[str, tuple[str, _Format]] = {  # by field of `Twin`
    "accuracy": ("Test accuracy", percent),
    "attacked_accuracy": ("Under attack (upper bound)", percent),
    "median_cosine": ("Median cosine", number),
    "positive_cosine_share": ("Positive cosines", percent),
    "median_boundary_distance": ("Median distance to the boundary (upper bound)", number),
    "median_latent_depth": ("Median latent depth (upper bound)", number),
    "local_changed_share": ("Locally critical: class change", percent),
    "local_confidence_unchanged": ("Locally critical: confidence, no change", number),
    "local_confidence_changed": ("Locally critical: confidence, change", number),
    "global_changed_share": ("Globally critical: class change", percent),
    "global_confidence_unchanged": ("Globally critical: confidence, no change", number),
    "global_confidence_changed": ("Globally critical: confidence, change", number),
}


def probe_statements(models: Mapping[str, ProbeRecord]) -> list[Statement]:
    return [
        Statement(f"{name}: {statement.topic}", statement.text, statement.kind)
        for name, model in models.items()
        for statement in _about_model(model)
    ]


def probe_grid(models: Mapping[str, ProbeRecord]) -> Grid:
    """A column for each model. The one with the most to say sets the order of the rows."""
    columns = [{statement.topic: _cell(statement) for statement in _about_model(model)} for model in models.values()]
    topics = dict.fromkeys(topic for column in sorted(columns, key=len, reverse=True) for topic in column)
    return Grid(["", *models], [[topic, *(column.get(topic, "") for column in columns)] for topic in topics])


def study_statements(name: str, studies: Studies) -> list[Statement]:
    grid = study_grid(name, studies)
    statements = [Statement(f"Study: {name}", protocol_words(name, studies), "estimates")]
    for topic, *cells in grid.rows:
        parts = (f"{title} {cell}" for title, cell in zip(grid.header[1:], cells, strict=True) if cell)
        statements.append(Statement(topic, "; ".join(parts), ""))
    return statements


def study_grid(name: str, studies: Studies) -> Grid:
    study = _study_named(name, studies)
    if isinstance(study, TwinsStudy):
        return _twins_grid(study)
    return _critical_grid(study) if isinstance(study, CriticalStudy) else _radius_grid(study)


def protocol_words(name: str, studies: Studies) -> str:
    study = _study_named(name, studies)
    protocol = study.protocol
    network = f"the paper's network at width {protocol.width}" if protocol.network == "cnn" else "your own network"
    sentences = [
        f"{protocol.runs} runs of {protocol.epochs} epochs on {protocol.samples:,} images, with {network}; tested on "
        f"{protocol.test_set}.",
        "Each value is the mean over the runs, with its range.",
    ]
    if isinstance(study, TwinsStudy) and study.trained_robust:
        sentences.append(f"The robust model is trained and attacked at {_radius(study)}.")
    return " ".join([*sentences, *study.notes])


def _about_model(model: ProbeRecord) -> Iterator[Statement]:
    used = model.preprocessing
    accuracy = _with_interval(model.accuracy, model.accuracy_interval)
    yield Statement("Read as", f"{model.kind}, layout {used.layout}, giving {used.outputs}", "")
    yield Statement("Accuracy", f"{accuracy} on {model.samples:,} {model.set} samples", "estimate")
    for attack in model.attacks or ():
        yield Statement(f"Accuracy under attack, {_radius(attack)}", percent(attack.accuracy), "upper bound")
    if model.critical:
        yield Statement("Locally critical points", _class_changes(model.critical.local), "")
        yield Statement("Globally critical points", _class_changes(model.critical.global_), "")
    if model.deepfool:
        yield from _about_deepfool(model.deepfool)
    if model.perception:
        yield from _about_perception(model.perception)
    if model.left_out:
        yield Statement("Left out", "; ".join(model.left_out), "")


def _class_changes(changes: ClassChanges) -> str:
    if changes.same_class is None or changes.other_class is None:
        return "the set is empty"
    return (
        f"no class change {_pair_group(changes.same_class)}; class change {_pair_group(changes.other_class)} "
        f"({changes.probed:,} of {changes.pairs:,} pairs)"
    )


def _pair_group(group: PairGroup) -> str:
    if group.confidence_mean is None:
        return percent(group.share)
    return f"{percent(group.share)}, confidence {group.confidence_mean:.3f} ± {group.confidence_std:.3f}"


def _about_deepfool(deepfool: DeepFoolAlignment) -> Iterator[Statement]:
    cosines = (
        f"median {number(deepfool.median_cosine)}, positive for {percent(deepfool.positive_share)}; a random "
        f"direction gives {number(deepfool.median_random_cosine)} ({deepfool.ok:,} training samples; "
        f"{deepfool.misclassified:,} misclassified, {deepfool.failed:,} failed)"
    )
    distances = (
        f"median {number(deepfool.median_boundary_distance)} in L2, where the data leaves r'/2 = "
        f"{number(deepfool.median_hull_room)} and r/2 = {number(deepfool.median_neighbor_room)}"
    )
    yield Statement("Cosine of DeepFool and projection", cosines, "estimate")
    yield Statement("Distance to the boundary", distances, "upper bound")


def _about_perception(perception: ModelPerception) -> Iterator[Statement]:
    flip_rate = _with_interval(perception.flip_rate, perception.flip_rate_interval)
    failure_rate = _with_interval(perception.relative_failure_rate, perception.relative_failure_rate_interval)
    yield Statement("Flip rate", f"{flip_rate} under {perception.observer}", "estimate")
    yield Statement("Relative failure rate", failure_rate, "estimate")
    if depth := perception.latent_depth:
        steps = f"median {number(depth.median)} steps, least {number(depth.min)}"
        yield Statement("Attacked share", percent(perception.attacked_share), "exact" if depth.exact else "lower bound")
        yield Statement("Latent depth", steps, "exact" if depth.exact else "upper bound")


def _study_named(name: str, studies: Studies) -> TwinsStudy | CriticalStudy | RadiusStudy:
    study: TwinsStudy | CriticalStudy | RadiusStudy | None = getattr(studies, name)
    if study is None:
        raise KeyError(name)
    return study


def _twins_grid(study: TwinsStudy) -> Grid:
    rows = []
    for field, (words, show) in _TWIN_ROWS.items():
        both: list[Spread] = [getattr(study.models.robust, field), getattr(study.models.non_robust, field)]
        if any(spread.mean is not None for spread in both):
            rows.append([words, *(_with_range(spread, show) for spread in both)])
    return Grid(["", "robust", "non-robust twin"], rows)


def _critical_grid(study: CriticalStudy) -> Grid:
    rows = []
    for name, condition in study.conditions.items():
        unattacked = [condition.train_accuracy, condition.test_accuracy, condition.corrupted_accuracy]
        attacked = [attack.accuracy for attack in condition.attacks]
        rows.append([name, f"{condition.added:,}", *map(_with_range, unattacked + attacked)])
    attacks = _attack_titles(study.conditions["original"].attacks)
    return Grid(["training set", "points added", "training accuracy", "test accuracy", "corrupted", *attacks], rows)


def _radius_grid(study: RadiusStudy) -> Grid:
    rows = []
    for name, condition in study.conditions.items():
        accuracies = [condition.test_accuracy, *(attack.accuracy for attack in condition.attacks)]
        rows.append([name, number(condition.mean_radius), *map(_with_range, accuracies)])
    rows.append(["ceiling, on the training samples", "", "", *map(_ceiling, study.ceiling)])
    return Grid(["training", "mean radius", "test accuracy", *_attack_titles(study.ceiling)], rows)


def _attack_titles(radii: Sequence[AtRadius]) -> list[str]:
    return [f"attacked at {_radius(at)} (upper bound)" for at in radii]


def _ceiling(ceiling: TrainingCeiling) -> str:
    low = percent(ceiling.at_least)
    high = percent(ceiling.at_most)
    return low if low == high else f"{low} to {high}"


def _cell(statement: Statement) -> str:
    return f"{statement.text} [{statement.kind}]" if statement.kind else statement.text


def _radius(at: AtRadius) -> str:
    return f"{NORMS[at.norm]} ε = {number(at.epsilon)}"


def _with_interval(share: float, interval: tuple[float, float]) -> str:
    low, high = interval
    return f"{percent(share)} ({percent(low)} to {percent(high)})"


def _with_range(spread: Spread, show: _Format = percent) -> str:
    low = show(spread.min)
    high = show(spread.max)
    return show(spread.mean) if low == high else f"{show(spread.mean)} ({low} to {high})"
