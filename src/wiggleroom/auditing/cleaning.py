"""`wiggleroom.clean`: which samples to drop. It only lists them; the data is never touched."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from wiggleroom._core.errors import InputError, listing, whole_number
from wiggleroom._core.memory import budget
from wiggleroom._core.progress import Progress
from wiggleroom._core.runner import Runner, thread_count
from wiggleroom._core.types import Array, Json
from wiggleroom.auditing.folder import strict
from wiggleroom.auditing.result import AuditResult
from wiggleroom.auditing.settings import Epsilon
from wiggleroom.auditing.suspects import ranked
from wiggleroom.data.labels import as_text
from wiggleroom.geometry.conflicts.graph import Reach
from wiggleroom.geometry.conflicts.independent import bracket
from wiggleroom.perception.search import seen

_GUTTED = 0.25  # Losing more than this share of a class gets a warning.
_TOTAL_WEIGHT = 2**28


def clean(
    result: AuditResult,
    *,
    duplicates: bool = False,
    suspects: int | None = None,
    epsilon: Any = (),
    steps: int | None = None,
    protect: Any = (),
    balance: bool = True,
    memory: int | str | None = None,
    threads: int | None = None,
    quiet: bool = False,
) -> Any:
    """A DataFrame of `index`, `id`, `label` and `reason`, which `exclude` accepts. Its `attrs` are the summary.

    `duplicates` drops repeats and every conflicting copy; `suspects` that many of the highest label scores.
    `epsilon` ("l2:0.5") and `steps` drop a small set that leaves no conflict at that radius, or a conceptual
    margin of at least that. Classes weigh alike in that choice unless `balance` is false. The classes to
    `protect` lose nothing. Rows that the audit excluded are listed too, so the list replaces the earlier one.
    """
    epsilons = Epsilon.parse_all(epsilon)
    runner = Runner(thread_count(threads), budget(memory), Progress(quiet))
    if not (duplicates or epsilons or suspects is not None or steps is not None):
        raise InputError("Say what to drop: --duplicates, --suspects N, --epsilon NORM:E or --steps N.")
    samples = result.samples
    sizes = result.summary["data"]["class_sizes"]
    protect = [as_text(name) for name in (protect if isinstance(protect, list | tuple | set) else [protect])]
    if unknown := [repr(name) for name in protect if name not in sizes]:
        raise InputError(f"--protect: there is no class {listing(unknown)}. The classes are {listing(sizes)}.")
    used = samples[samples["status"] == "used"].reset_index(drop=True)
    safe = used["label"].isin(protect).to_numpy(bool)
    reasons = np.full(len(used), "", object)

    if duplicates:
        repeat = (used["duplicate_of"] != used["index"]).fillna(False).to_numpy(bool)
        reasons[repeat & ~safe] = "duplicate"
        reasons[used["conflict"].to_numpy(bool) & ~safe] = "conflicting duplicate"
    if suspects is not None:
        if "labels" not in result.summary:
            raise InputError("--suspects needs the label scores, and this audit has none. Audit with the labels part.")
        reasons[ranked(used[(reasons == "") & ~safe]).index[: whole_number(suspects, "--suspects", 0)]] = (
            "suspect label"
        )
    targets = [(f"conflict at {e}", result.data._values, e.reach(result.data._scale)) for e in epsilons]
    if steps is not None:
        targets.append(_steps_target(result, whole_number(steps, "--steps"), runner.memory))
    reached = [_reach_margin(result, *target, reasons, safe, balance, runner) for target in targets]

    lost = used["label"][reasons != ""].value_counts()
    by_class = {name: {"dropped": lost.get(name, 0), "samples": size} for name, size in sizes.items()}
    warnings = [
        f"Class {name!r} loses {lost[name]:,} of its {size:,} samples. --protect keeps a class whole."
        for name, size in sizes.items()
        if lost.get(name, 0) > _GUTTED * size
    ]
    for warning in warnings:
        Progress().say(f"Warning: {warning}")
    table = samples[["index", "id", "label"]].assign(
        reason=np.where(samples["status"] == "excluded", "excluded before", "")
    )
    table.loc[used["index"], "reason"] = reasons
    table = table[table["reason"] != ""].reset_index(drop=True)
    summary = {
        "dropped": lost.sum(),
        "samples": len(used),
        "margins": reached,
        "by_class": by_class,
        "warnings": warnings,
    }
    table.attrs = strict(summary)
    return table


def _steps_target(result: AuditResult, steps: int, memory: int) -> tuple[str, Array, Reach]:
    observer = result._observer
    if observer is None:
        raise InputError("--steps needs images with values in [0, 1], and the audited data has none.")
    view = seen(result.data._values, result.data._scale, observer, memory)
    return (
        f"fewer than {steps} steps from another class",
        view.values,
        Reach(math.inf, math.nextafter(steps - 1, 0), view.gaps),
    )


def _reach_margin(
    result: AuditResult,
    reason: str,
    values: Array,
    reach: Reach,
    reasons: Array,
    safe: Array,
    balance: bool,
    runner: Runner,
) -> Json:
    """Add to `reasons` the samples whose removal leaves no two of different classes within reach."""
    labels = result.data._labels
    left = reasons == ""
    if not left.any():
        raise InputError("No samples are left to reach a margin with.")
    sizes = np.bincount(labels)
    weights = np.maximum(np.rint(_TOTAL_WEIGHT / len(sizes) / sizes), 1).astype(np.int32)[labels]
    found = bracket(
        values,
        np.where(left, labels, -1),
        reach,
        runner.step("clean", "Finding conflicts"),
        weights=weights if balance and np.ptp(sizes) else None,
        protected=safe,
    )
    if found is None:
        raise InputError(
            f"The protected classes are in conflict with each other ({reason}). Protect fewer, or ask for less."
        )
    reasons[left & ~found.kept] = reason
    return {
        "reason": reason,
        "dropped": np.sum(left & ~found.kept),
        "lower_bound": math.ceil(left.sum() - found.at_most),
        "edges": found.edges,
        "whole_graph": found.complete,
    }
