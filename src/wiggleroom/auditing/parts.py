"""Runs every part of an audit, and assembles the result."""

from __future__ import annotations

from typing import Any

import numpy as np

from wiggleroom._core.errors import counted
from wiggleroom._core.runner import Runner
from wiggleroom._core.types import Array, Arrays, Json
from wiggleroom.auditing import against, ceiling, evidence, margins, sources
from wiggleroom.auditing.folder import FORMAT_VERSION
from wiggleroom.auditing.result import AuditResult
from wiggleroom.auditing.settings import Settings
from wiggleroom.auditing.suspects import SUSPECT, label_score
from wiggleroom.auditing.table import SAMPLE_COLUMNS, Table
from wiggleroom.data.dataset import Dataset
from wiggleroom.geometry.classes import MOST_MARGIN_CLASSES
from wiggleroom.geometry.duplicates import conflicting, duplicate_groups
from wiggleroom.perception.curves import scale_curves

_FEW_FEATURES = 32
_UNEQUAL = 10


def run(data: Dataset, held: Dataset | None, settings: Settings, manifest: Json, runner: Runner) -> AuditResult:
    wanted = margins.wanted_in_l2(data, settings, "labels" in settings or held is not None)
    found = margins.measure(data, data._labels, settings, wanted, runner)
    summary: Json = {"format_version": FORMAT_VERSION, "data": _data_summary(data)}
    summary |= margins.summarise(found, data, settings, np.ones(len(data), bool))
    table = Table(data, data, SAMPLE_COLUMNS)
    arrays = dict[str, Arrays]()
    _tabulate(found, data, settings, table, arrays)

    groups = duplicate_groups(data._values)
    repeated = np.bincount(groups)[groups] > 1
    conflict = conflicting(groups, data._labels)
    table.add_rows("duplicate_of", np.where(repeated, groups, -1))
    table.add("conflict", conflict, "boolean")
    summary["duplicates"] = {
        "groups": len(np.unique(groups[repeated])),
        "samples": repeated.sum(),
        "conflicting_groups": len(np.unique(groups[conflict])),
        "conflicting_samples": conflict.sum(),
    }
    if conflict.any():
        summary["without_conflicts"] = _without(conflict, data, settings, runner.step("without-conflicts"))
    if "labels" in settings and found.l2 is not None:
        scores = label_score(found.l2.own_hull, found.l2.hull)
        table.add("label_score", scores)
        table.add("own_hull_distance", found.l2.own_hull)
        table.add("suggested_label", np.where(np.isnan(scores), np.array(None), _hull_classes(found, data)), "string")
        summary["labels"] = {"suspects": np.sum(scores > SUSPECT), "max_score": np.fmax.reduce(scores)}
    if "ceiling" in settings or settings.epsilons:
        summary["ceiling"] = _ceiling(found, data, settings, arrays, runner)
    if found.steps is not None and settings.observer is not None:
        arrays["scales"] = scale_curves(data._values, data._scale, data._labels, settings.observer, runner)
    if settings.observer is not None and not settings.observer._built_in:
        arrays["observer"] = {"table": settings.observer._table, "lattice": np.array(settings.observer.lattice)}

    tables = {"samples": table.frame()}
    notes = [*data.notes, *warnings(data, held, settings)]
    if held is not None and found.l2 is not None:
        margin = summary.get("perception", {}).get("conceptual_margin")
        summary["against"], tables["against"] = against.compare(
            data, held, settings, found.l2.own.distance, margin, runner
        )
    summary["notes"] = notes + _outcome_notes(summary)
    result = AuditResult(summary, manifest, tables, arrays)
    result._sets = {"data": data} | ({} if held is None else {"against": held})
    arrays["evidence"] = evidence.gather(result)
    return result


def warnings(data: Dataset, held: Dataset | None, settings: Settings) -> list[str]:
    """What can be said before the work starts."""
    notes = []
    features = data._values.shape[1]
    sizes = np.bincount(data._labels)
    if "hull" in settings and features < _FEW_FEATURES and settings.k(len(data)) <= min(features, sizes.max() - 1):
        notes.append(
            f"With only {counted(features, 'feature')}, hulls of k = {settings.neighbors} neighbours enclose "
            f"nothing and overstate the room. Try a larger --neighbors, such as {max(_FEW_FEATURES, 4 * features)}."
        )
    if "labels" in settings and sizes.max() >= _UNEQUAL * sizes.min():
        notes.append(
            f"The classes are very unequal ({sizes.min():,} to {sizes.max():,} samples). Small classes have small "
            "hulls and high label scores, so compare suspects within a class (rank_in_class)."
        )
    if len(sizes) > MOST_MARGIN_CLASSES:
        notes.append(f"With over {MOST_MARGIN_CLASSES:,} classes, the margins of class pairs are not kept.")
    return notes + ([] if held is None else against.check_held_out(data, held))


def _outcome_notes(summary: Json) -> list[str]:
    notes = [
        f"At {entry['norm']}:{entry['epsilon']:g} the conflict graph has {entry['edges']:,} edges, more than the "
        "memory budget holds, so the upper bound is from a subgraph. It is valid, but may be loose."
        for entry in summary.get("ceiling", {}).get("requested", ())
        if not entry["whole_graph"]
    ]
    if unconverged := summary.get("hull", {}).get("unconverged"):
        notes.append(
            f"{counted(unconverged, 'pair')} did not converge. Their hull distances are upper bounds; hull.npz has "
            "both bounds."
        )
    return notes


def _data_summary(data: Dataset) -> Json:
    status = data._table["status"]
    return {
        "samples": len(data),
        "classes": len(data.classes),
        "shape": data.shape,
        "skipped": (status == "skipped").sum(),
        "excluded": (status == "excluded").sum(),
        "name": sources.name_of(data._source),
        "scale": data._scale,
        "range": data._range,
        "class_sizes": dict(zip(data.classes, np.bincount(data._labels), strict=True)),
    }


def _hull_classes(found: margins.Measured, data: Dataset) -> Array:
    assert found.l2 is not None
    pairs = found.l2.pairs
    return np.asarray(np.array(data.classes, object)[pairs.hull_class[pairs.first_nearest(found.l2.hull)]])


def _tabulate(
    found: margins.Measured, data: Dataset, settings: Settings, table: Table, arrays: dict[str, Arrays]
) -> None:
    between: dict[str, Any] = {}
    if found.l2 is not None:
        table.add_nearest("l2", found.l2.other)
        table.add_nearest("own_l2", found.l2.own)
        between["l2"] = found.l2.margins
    if found.l2 is not None and "hull" in settings:
        table.add("hull_distance", found.l2.hull)
        table.add("hull_class", _hull_classes(found, data), "string")
        pairs = found.l2.pairs._asdict()
        arrays["hull"] = pairs | {
            name: data.rows[pairs[name]].astype(pairs[name].dtype) for name in ("sample", "neighbor", "vertices")
        }
    if found.linf is not None:
        table.add_nearest("linf", found.linf[0])
        between["linf"] = found.linf[1]
    if found.steps is not None:
        table.add("steps", found.steps.number)
        table.add_rows("steps_neighbor", found.steps.nearest.neighbor)
        between["steps"] = found.steps.margins
    arrays["margins"] = {}
    for name, (distance, *ends) in between.items():
        if distance.size:
            witness = np.stack(ends, axis=2)
            arrays["margins"] |= {name: distance, f"{name}_pair": np.where(witness < 0, -1, data.rows[witness])}


def _without(conflict: Array, data: Dataset, settings: Settings, runner: Runner) -> Json | None:
    """The margins again without the conflicting duplicates. Leaving them out changes who is among the k nearest."""
    if len(np.unique(data._labels[~conflict])) < 2:
        return None
    wanted = margins.wanted_in_l2(data, settings, own=False)
    found = margins.measure(
        data, np.where(conflict, -1, data._labels), settings, wanted and wanted._replace(all_pairs=False), runner
    )
    return {"samples": np.sum(~conflict)} | margins.summarise(found, data, settings, ~conflict)


def _ceiling(
    found: margins.Measured, data: Dataset, settings: Settings, arrays: dict[str, Arrays], runner: Runner
) -> Json:
    summary: Json = {"largest_class_share": np.bincount(data._labels).max() / len(data)}
    if "ceiling" in settings and found.l2 is not None and found.linf is not None:
        for norm, nearest in (("l2", found.l2.other), ("linf", found.linf[0])):
            summary[norm], arrays[f"ceiling-{norm}"] = ceiling.default_band(nearest, data)
    return summary | {"requested": [ceiling.at_radius(epsilon, data, runner) for epsilon in settings.epsilons]}
