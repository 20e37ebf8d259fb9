"""Studies in words and in tables, for the terminal and the report."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import TypeAlias

from wiggleroom.report.blocks import Grid
from wiggleroom.report.wording import NORMS, Statement, number, percent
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


def _radius(at: AtRadius) -> str:
    return f"{NORMS[at.norm]} ε = {number(at.epsilon)}"


def _with_range(spread: Spread, show: _Format = percent) -> str:
    low = show(spread.min)
    high = show(spread.max)
    return show(spread.mean) if low == high else f"{show(spread.mean)} ({low} to {high})"
