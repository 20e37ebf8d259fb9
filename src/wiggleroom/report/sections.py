"""What the report says, section by section."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

from wiggleroom._core.errors import counted
from wiggleroom._core.types import Json
from wiggleroom.auditing.answers import NORMS, labels_stand_out, number, radius
from wiggleroom.auditing.result import AuditResult
from wiggleroom.report import exhibits, findings
from wiggleroom.report.data_figures import MOST_CURVES, MOST_MAPPED
from wiggleroom.report.findings import Grid

_MOST_ROWS = 200


class Block(NamedTuple):
    kind: str  # text, figures (by the start of their names), cards, strips, grid, folded or list
    content: Any
    title: str = ""


class Section(NamedTuple):
    id: str
    title: str
    blocks: list[Block]


def _text(words: str) -> Block:
    return Block("text", words)


def sections(result: AuditResult) -> Iterator[Section]:
    summary = result.summary
    shown = exhibits.Exhibits(result)
    if "l2" in summary.get("ceiling", {}):
        yield _ceiling(summary)
    if "labels" in summary or summary["duplicates"]["conflicting_groups"]:
        yield _suspects(summary, shown)
    if "hull" in summary:
        yield _hulls(summary, shown)
    many = f" The maps show the {MOST_MAPPED} classes with the least margins." * (
        summary["data"]["classes"] > MOST_MAPPED
    )
    words = f"The least distance between each pair of classes (exact). Darker pairs are easier to confuse.{many}"
    yield Section(
        "margins",
        "Closest classes",
        [_text(words), Block("figures", ["margins-"]), Block("cards", shown.closest_pairs(), "The closest pairs")],
    )
    if "perception" in summary:
        yield _perception(result)
    if "against" in summary:
        words = (
            "A held-out sample that is also in the training set, or nearly so, inflates test accuracy. Coverage is the "
            "share of held-out samples within n perceptual steps of the training set (an estimate)."
        )
        yield Section(
            "against",
            "Held-out set",
            [
                _text(words),
                Block("figures", ["against", "coverage"]),
                Block("cards", shown.leaks(), "The closest leaks"),
            ],
        )
    if "probe" in summary:
        yield _probes(result)
    for name, study in summary.get("study", {}).items():
        yield _study(name, study, result)
    yield _notes(result)


def _ceiling(summary: Json) -> Section:
    ceiling = summary["ceiling"]
    sizes = summary["data"]["class_sizes"]
    names = sorted(sizes, key=lambda name: ceiling["l2"]["by_class"][name]["epsilon_95"])[:_MOST_ROWS]
    cells = [(norm, share) for norm in NORMS for share in (100, 99, 95)]
    rows = [
        [
            n,
            f"{sizes[n]:,}",
            *(radius(norm, ceiling[norm]["by_class"][n][f"epsilon_{share}"], summary) for norm, share in cells),
        ]
        for n in names
    ]
    grid = Grid(["class", "samples", *(f"{NORMS[norm]}, {share}%" for norm, share in cells)], rows)
    words = (
        "Two samples of different classes within 2ε of each other are in conflict: no classifier is robustly right "
        "on both. So the best robust accuracy on these samples lies between the two lines (bounds); --epsilon "
        "narrows that at one radius. The data can rule a radius out. It cannot promise that training will reach "
        "one."
    )
    title = "By class, tightest first: the ε below which that share has no conflict (exact)"
    return Section(
        "ceiling",
        "Robust-accuracy ceiling",
        [_text(words), Block("figures", ["ceiling-"]), Block("grid" if len(rows) <= 12 else "folded", grid, title)],
    )


def _suspects(summary: Json, shown: exhibits.Exhibits) -> Section:
    words = (
        "The score compares a sample's distance h to its own class's hull with its distance r' to the nearest "
        "other one: h / (h + r'). Above 0.5 it fits another class better. A high score is a reason to look, not "
        "proof of an error. suspects.csv has the whole list, and wiggleroom clean turns it into rows to drop."
    )
    blocks = [Block("cards", shown.conflicts(), "Identical samples with different labels")]
    blocks += [_text(words), Block("cards", shown.suspects(), "The highest scores")] if "labels" in summary else []
    return Section("suspects", "Suspect labels", blocks)


def _hulls(summary: Json, shown: exhibits.Exhibits) -> Section:
    hull = summary["hull"]
    words = (
        "A mix of another class's samples can be much nearer than any one of them. r is a sample's distance to the "
        f"nearest sample of another class, and r' to the convex hull of its k = {hull['neighbors']} nearest (both "
        "exact). The nearest point of that hull is the projection. A pair is locally critical when r' < r/2, and "
        f"globally critical when r' is under half the least r of all: here {hull['local_critical']:,} and "
        f"{hull['global_critical']:,} pairs."
    )
    if summary["data"]["classes"] > MOST_CURVES:
        words += (
            f" The curves show the {MOST_CURVES} classes with the highest ratios, and a map at most {MOST_MAPPED} "
            "classes."
        )
    blocks = [
        _text(words),
        Block("figures", ["densities", "ratios", "critical-"]),
        Block("cards", shown.hull("nearest"), "Nearest to another class's hull"),
    ]
    return Section(
        "hulls",
        "Hull margins",
        blocks + [Block("cards", shown.hull(kind), f"The most {kind}ly critical") for kind in ("local", "global")],
    )


def _perception(result: AuditResult) -> Section:
    found = result.summary["perception"]
    curves = result._arrays["scales"]
    words = (
        f"One step changes every pixel by less than the observer {found['observer']} can notice. That observer is a "
        "stated model, not a measurement of people. Any classifier that labels both ends of a chain correctly must "
        "change its answer between two neighbouring images that look the same."
    )
    scales = (
        "Real images are many steps apart, so at one step each has no neighbour, and failure rate and curvature "
        "are 0 for any labels: that is no sign of coherence. The curves count up to n steps as one, on a seeded "
        f"sample of {int(curves['samples']):,} (estimates). The labels carry structure where they stay below the "
        "shuffled ones."
    )
    chain = exhibits.chain(result._arrays["evidence"], f"From row {found['pair'][0]} to row {found['pair'][1]}")
    blocks = [
        _text(words),
        Block("strips", chain, "The shortest chain between two classes"),
        _text(scales),
        Block("figures", ["scale-"]),
    ]
    return Section("perception", "Perceptual distance", blocks)


def _probes(result: AuditResult) -> Section:
    models = result.summary["probe"]["models"]
    words = (
        "DeepFool finds a short way to a model's decision boundary. A perfectly robust model's would point at the "
        "projection (cosine 1) and be half as long as r'. Latent depth is how many unnoticeable steps leave the "
        "label as it is."
    )
    chains = []
    for name, model in models.items():
        arrays = result._arrays[f"probe-{name}"]
        chains += exhibits.chain(arrays, f"{name}, from {model['set']} row {arrays.get('chain_row')}")
    blocks = [Block("grid", findings.probe_grid(models)), _text(words), Block("figures", ["probe-"])]
    return Section(
        "models", "Models", [*blocks, Block("strips", chains, "A verified chain, with the model's label at each step")]
    )


def _study(name: str, study: Json, result: AuditResult) -> Section:
    titles = {
        "twins": "Robust and non-robust twins",
        "critical": "Training on critical points",
        "radius": "Training at each radius",
    }
    about = {
        "twins": "The twin is the robust model trained on with clean data. The first run's pair is also under Models.",
        "critical": "The added points carry the label of their own sample (own) or that of the hull (hull).",
        "radius": (
            "per-class trains each class at its own least hull distance, and per-sample caps each radius at r'/2."
        ),
    }
    blocks = [
        _text(f"{about[name]} {findings.protocol_words(study)}"),
        Block("grid", findings.study_grid(name, study)),
        Block("figures", [f"study-{name}"]),
    ]
    if name == "critical":
        names = list(study["conditions"]["original"]["corruptions"])
        blocks.append(
            Block(
                "strips", exhibits.corruptions(result._arrays["study-critical"]["examples"], names), "The corruptions"
            )
        )
    return Section(f"study-{name}", titles[name], blocks)


def _notes(result: AuditResult) -> Section:
    left = result.samples[result.samples["status"] != "used"]
    reasons = left["reason"].fillna("excluded") if "reason" in left else left["status"]
    rows = [
        [str(index), name, reason]
        for index, name, reason in zip(left["index"], left["id"], reasons[:_MOST_ROWS], strict=False)
    ]
    blocks = [Block("list", result.summary["notes"] or ["Nothing was skipped or converted."])]
    if rows:
        title = f"{counted(len(left), 'row')} left out" + (
            f"; the first {_MOST_ROWS}" if len(left) > _MOST_ROWS else ""
        )
        blocks.append(Block("folded", Grid(["row", "id", "why"], rows), title))
    return Section("notes", "What was skipped or converted", blocks)


def headline(summary: Json) -> list[dict[str, str]]:
    """For each norm, the radius from which 100% is ruled out, and that below which 99% is not."""
    tiles = []
    clean = summary.get("without_conflicts")
    for norm, name in NORMS.items():
        if norm in summary:
            least = radius(norm, (clean or summary)[norm]["min_distance"] / 2, summary)
            detail = "That is without the conflicting duplicates. " if clean else ""
            if norm in summary.get("ceiling", {}):
                detail += (
                    "99% robust accuracy is not ruled out below ε = "
                    f"{radius(norm, summary['ceiling'][norm]['epsilon_99'], summary)}."
                )
            tiles.append(
                {"lead": f"{name}: full robustness is ruled out from", "value": f"ε = {least}", "detail": detail}
            )
    return tiles


def next_steps(result: AuditResult) -> list[tuple[str, str]]:
    """What to look at, most urgent first, each with its section."""
    summary = result.summary
    steps = []
    if count := summary["duplicates"]["conflicting_groups"]:
        steps.append(("suspects", f"Fix {counted(count, 'group')} of identical samples with different labels."))
    if count := summary.get("against", {}).get("exact_leaks"):
        steps.append(("against", f"Remove {counted(count, 'held-out sample')} that the training set also has."))
    if count := summary["data"]["skipped"]:
        steps.append(("notes", f"Check {counted(count, 'skipped row')}."))
    if summary.get("labels", {}).get("suspects") and labels_stand_out(summary):
        steps.append(("suspects", "Review the most suspect labels."))
    if (distances := result._arrays["margins"].get("l2")) is not None:
        a, b = (list(summary["data"]["class_sizes"])[n] for n in np.unravel_index(distances.argmin(), distances.shape))
        steps.append(
            ("margins", f"Compare classes {a} and {b}: they come closest, at {number(distances.min())} in L2.")
        )
    return steps[:3]
