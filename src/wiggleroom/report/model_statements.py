"""Probes in words and in tables, for the terminal and the report."""

from __future__ import annotations

from collections.abc import Iterator, Mapping

from wiggleroom._core.errors import counted
from wiggleroom.display.blocks import Grid
from wiggleroom.display.wording import Statement, in_steps, number, percent, shortened, typed_radius
from wiggleroom.results.probes import (
    AttackedAccuracy,
    ClassChanges,
    DeepFoolAlignment,
    Difference,
    ModelPerception,
    PairGroup,
    ProbeRecord,
)
from wiggleroom.results.schema import DataSummary


def masking_remedy(attack: AttackedAccuracy) -> str:
    if attack.attack == "quick":
        return "This figure cannot be trusted, and passes no gate."
    return "Other searches took over, and may miss weak spots. For a tight figure, remove what hides the gradients."


def threat_words(attack: AttackedAccuracy, data: DataSummary) -> str:
    """As it is typed: l2:0.5, or age=2,income=500."""
    if attack.budget is None:
        return typed_radius(attack.norm, attack.epsilon, data)
    return shortened(",".join(f"{name}={limit:g}" for name, limit in attack.budget.items()), 60)


def probe_statements(models: Mapping[str, ProbeRecord], data: DataSummary) -> list[Statement]:
    return [
        Statement(f"{name}: {statement.topic}", statement.text, statement.kind)
        for name, model in models.items()
        for statement in _about_model(model, data)
    ]


def probe_grid(models: Mapping[str, ProbeRecord], data: DataSummary) -> Grid:
    """A column for each model. The one with the most to say sets the order of the rows."""
    columns = [
        {statement.topic: _cell(statement) for statement in _about_model(model, data)} for model in models.values()
    ]
    topics = dict.fromkeys(topic for column in sorted(columns, key=len, reverse=True) for topic in column)
    return Grid(["", *models], [[topic, *(column.get(topic, "") for column in columns)] for topic in topics])


def _about_model(model: ProbeRecord, data: DataSummary) -> Iterator[Statement]:
    used = model.preprocessing
    accuracy = _with_interval(model.accuracy, model.accuracy_interval)
    raw = "raw input, " if used.model_input == "raw" else ""
    cut = "" if used.threshold is None else f", cut at {used.threshold:g}"
    yield Statement("Read as", f"{model.kind}, {raw}layout {used.layout}, giving {used.outputs}{cut}", "")
    if used.notes:
        yield Statement("Notes", " ".join(used.notes), "")
    yield Statement("Accuracy", f"{accuracy} on {counted(model.samples, f'{model.set} sample')}", "estimate")
    balanced = _with_interval(model.balanced_accuracy, model.balanced_accuracy_interval)
    yield Statement("With the classes weighted alike", balanced, "estimate")
    versus = model.versus_baseline
    if versus:
        yield Statement(f"Against {versus.baseline}", _difference(versus.accuracy), "estimate")
    for place, attack in enumerate(model.attacks or ()):
        threat = threat_words(attack, data)
        yield from _about_attack(attack, threat)
        if versus:
            yield Statement(f"Against {versus.baseline}, {threat}", _difference(versus.attacks[place]), "estimate")
    if model.critical:
        yield Statement("Locally critical points", _class_changes(model.critical.local), "")
        yield Statement("Globally critical points", _class_changes(model.critical.global_), "")
    if model.deepfool:
        yield from _about_deepfool(model.deepfool)
    if model.perception:
        yield from _about_perception(model.perception)
    if model.left_out:
        yield Statement("Left out", "; ".join(model.left_out), "")


def _about_attack(attack: AttackedAccuracy, threat: str) -> Iterator[Statement]:
    accuracy = _with_interval(attack.accuracy, attack.interval)
    yield Statement(f"Accuracy under attack, {threat}", accuracy, "exact" if attack.exact else "upper bound")
    if attack.broken_by:
        searches = (f"{name.replace('_', ' ')} {count:,}" for name, count in attack.broken_by.items())
        yield Statement(f"Broken by, {threat}", ", ".join(searches), "")
    if attack.masked:
        yield Statement(f"Masked gradients, {threat}", f"yes: {attack.masking}", "")


def in_points(difference: Difference) -> str:
    low, high = difference.interval
    return f"{100 * difference.difference:+.1f} points ({100 * low:+.1f} to {100 * high:+.1f})"


def _difference(difference: Difference) -> str:
    return f"{in_points(difference)}; {difference.regressed:,} regressed, {difference.improved:,} improved"


def _class_changes(changes: ClassChanges) -> str:
    if changes.same_class is None or changes.other_class is None:
        return "the set is empty"
    return (
        f"no class change {_pair_group(changes.same_class)}; class change {_pair_group(changes.other_class)} "
        f"({changes.probed:,} of {counted(changes.pairs, 'pair')})"
    )


def _pair_group(group: PairGroup) -> str:
    if group.confidence_mean is None:
        return percent(group.share)
    return f"{percent(group.share)}, confidence {group.confidence_mean:.3f} ± {group.confidence_std:.3f}"


def _about_deepfool(deepfool: DeepFoolAlignment) -> Iterator[Statement]:
    cosines = (
        f"median {number(deepfool.median_cosine)}, positive for {percent(deepfool.positive_share)}; a random "
        f"direction gives {number(deepfool.median_random_cosine)} ({counted(deepfool.ok, 'training sample')}; "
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
        steps = f"median {in_steps(depth.median)}, least {number(depth.min)}"
        yield Statement("Attacked share", percent(perception.attacked_share), "exact" if depth.exact else "lower bound")
        yield Statement("Latent depth", steps, "exact" if depth.exact else "upper bound")


def _cell(statement: Statement) -> str:
    return f"{statement.text} [{statement.kind}]" if statement.kind else statement.text


def _with_interval(share: float, interval: tuple[float, float] | None) -> str:
    if interval is None:
        return percent(share)
    low, high = interval
    return f"{percent(share)} ({percent(low)} to {percent(high)})"
