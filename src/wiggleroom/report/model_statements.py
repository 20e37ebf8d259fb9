"""Probes in words and in tables, for the terminal and the report."""

from __future__ import annotations

from collections.abc import Iterator, Mapping

from wiggleroom.report.blocks import Grid
from wiggleroom.report.wording import NORMS, Statement, number, percent
from wiggleroom.results.schema.probe import ClassChanges, DeepFoolAlignment, ModelPerception, PairGroup, ProbeRecord
from wiggleroom.results.schema.section import AtRadius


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


def _about_model(model: ProbeRecord) -> Iterator[Statement]:
    used = model.preprocessing
    accuracy = _with_interval(model.accuracy, model.accuracy_interval)
    raw = "raw input, " if used.model_input == "raw" else ""
    cut = "" if used.threshold is None else f", cut at {used.threshold:g}"
    yield Statement("Read as", f"{model.kind}, {raw}layout {used.layout}, giving {used.outputs}{cut}", "")
    if used.notes:
        yield Statement("Notes", " ".join(used.notes), "")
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


def _cell(statement: Statement) -> str:
    return f"{statement.text} [{statement.kind}]" if statement.kind else statement.text


def _radius(at: AtRadius) -> str:
    return f"{NORMS[at.norm]} ε = {number(at.epsilon)}"


def _with_interval(share: float, interval: tuple[float, float]) -> str:
    low, high = interval
    return f"{percent(share)} ({percent(low)} to {percent(high)})"
