"""Probes and studies in words and in tables, for the terminal and the report."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

from wiggleroom._core.types import Json
from wiggleroom.auditing.answers import NORMS, Answer, number, percent

_TWIN_ROWS: dict[str, tuple[str, Callable[[Any], str]]] = {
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


class Grid(NamedTuple):
    header: list[str]
    rows: list[list[str]]


def _at(entry: Json) -> str:
    return f"{NORMS[entry['norm']]} ε = {number(entry['epsilon'])}"


def _interval(value: Any, ends: list[float]) -> str:
    return f"{percent(value)} ({percent(ends[0])} to {percent(ends[1])})"


def _ranged(over_runs: Json, show: Callable[[Any], str] = percent) -> str:
    mean, low, high = (show(over_runs[key]) for key in ("mean", "min", "max"))
    return mean if low == high else f"{mean} ({low} to {high})"


def _probe_facts(model: Json) -> Iterator[Answer]:
    used = model["preprocessing"]
    yield Answer("Read as", f"{model['kind']}, layout {used['layout']}, giving {used['outputs']}", "")
    yield Answer(
        "Accuracy",
        f"{_interval(model['accuracy'], model['accuracy_interval'])} on {model['samples']:,} {model['set']} samples",
        "estimate",
    )
    for attack in model.get("attacks", ()):
        yield Answer(f"Accuracy under attack, {_at(attack)}", percent(attack["accuracy"]), "upper bound")
    for kind, found in model.get("critical", {}).items():
        parts = [
            f"{words} {percent(group['share'])}"
            + (
                ""
                if group["confidence_mean"] is None
                else f", confidence {group['confidence_mean']:.3f} ± {group['confidence_std']:.3f}"
            )
            for key, words in (("unchanged", "no class change"), ("changed", "class change"))
            if (group := found.get(key))
        ]
        text = f"{'; '.join(parts)} ({found['probed']:,} of {found['pairs']:,} pairs)" if parts else "the set is empty"
        yield Answer(f"{kind.capitalize()}ly critical points", text, "")
    if found := model.get("deepfool"):
        text = (
            f"median {number(found['median_cosine'])}, positive for {percent(found['positive_share'])}; a random "
            f"direction gives {number(found['median_random_cosine'])} ({found['ok']:,} training samples; "
            f"{found['misclassified']:,} misclassified, {found['failed']:,} failed)"
        )
        yield Answer("Cosine of DeepFool and projection", text, "estimate")
        text = (
            f"median {number(found['median_boundary_distance'])} in L2, where the data leaves r'/2 = "
            f"{number(found['median_hull_room'])} and r/2 = {number(found['median_neighbor_room'])}"
        )
        yield Answer("Distance to the boundary", text, "upper bound")
    if found := model.get("perception"):
        yield Answer(
            "Flip rate",
            f"{_interval(found['flip_rate'], found['flip_rate_interval'])} under {found['observer']}",
            "estimate",
        )
        yield Answer(
            "Relative failure rate",
            _interval(found["relative_failure_rate"], found["relative_failure_rate_interval"]),
            "estimate",
        )
        if depth := found.get("latent_depth"):
            yield Answer(
                "Attacked share", percent(found["attacked_share"]), "exact" if depth["exact"] else "lower bound"
            )
            yield Answer(
                "Latent depth",
                f"median {number(depth['median'])} steps, least {number(depth['min'])}",
                "exact" if depth["exact"] else "upper bound",
            )
    if model["left_out"]:
        yield Answer("Left out", "; ".join(model["left_out"]), "")


def probe_findings(models: Json) -> list[Answer]:
    return [
        fact._replace(topic=f"{name}: {fact.topic}") for name, model in models.items() for fact in _probe_facts(model)
    ]


def probe_grid(models: Json) -> Grid:
    columns = [
        {fact.topic: fact.text + f" [{fact.kind}]" * bool(fact.kind) for fact in _probe_facts(model)}
        for model in models.values()
    ]
    topics = dict.fromkeys(topic for column in sorted(columns, key=len, reverse=True) for topic in column)
    return Grid(["", *models], [[topic, *(column.get(topic, "") for column in columns)] for topic in topics])


def protocol_words(study: Json) -> str:
    used = study["protocol"]
    network = f"the paper's network at width {used['width']}" if used["network"] == "cnn" else "your own network"
    trained = f" The robust model is trained and attacked at {_at(study)}." if study.get("trained_robust") else ""
    return (
        f"{used['runs']} runs of {used['epochs']} epochs on {used['samples']:,} images, with {network}; tested on "
        f"{used['test_set']}. Each value is the mean over the runs, with its range.{trained} "
        + " ".join(study["notes"])
    ).strip()


def study_grid(name: str, study: Json) -> Grid:
    if name == "twins":
        twins = study["models"].values()
        shown = {key: row for key, row in _TWIN_ROWS.items() if any(twin[key]["mean"] is not None for twin in twins)}
        rows = [[words, *(_ranged(twin[key], show) for twin in twins)] for key, (words, show) in shown.items()]
        return Grid(["", "robust", "non-robust twin"], rows)
    conditions = study["conditions"]
    attacks = [f"attacked at {_at(attack)} (upper bound)" for attack in next(iter(conditions.values()))["attacks"]]
    if name == "critical":
        keys = ("train_accuracy", "test_accuracy", "corrupted_accuracy")
        rows = [
            [
                label,
                f"{found['added']:,}",
                *(_ranged(found[key]) for key in keys),
                *(_ranged(a["accuracy"]) for a in found["attacks"]),
            ]
            for label, found in conditions.items()
        ]
        return Grid(["training set", "points added", "training accuracy", "test accuracy", "corrupted", *attacks], rows)
    rows = [
        [
            label,
            number(found["mean_radius"]),
            _ranged(found["test_accuracy"]),
            *(_ranged(a["accuracy"]) for a in found["attacks"]),
        ]
        for label, found in conditions.items()
    ]
    limits = [
        " to ".join(dict.fromkeys(percent(entry[key]) for key in ("at_least", "at_most"))) for entry in study["ceiling"]
    ]
    return Grid(
        ["training", "mean radius", "test accuracy", *attacks],
        [*rows, ["ceiling, on the training samples", "", "", *limits]],
    )


def study_findings(name: str, study: Json) -> list[Answer]:
    header, rows = study_grid(name, study)
    cells = (
        "; ".join(f"{title} {cell}" for title, cell in zip(header[1:], row[1:], strict=True) if cell) for row in rows
    )
    return [
        Answer(f"Study: {name}", protocol_words(study), "estimates"),
        *(Answer(row[0], text, "") for row, text in zip(rows, cells, strict=True)),
    ]
