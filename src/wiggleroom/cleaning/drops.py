"""Which samples to drop. They are only listed; the data is never touched."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np
import pandas as pd

from wiggleroom._core.errors import InputError, listing, whole_number
from wiggleroom._core.memory import budget
from wiggleroom._core.progress import Progress
from wiggleroom._core.records import Record
from wiggleroom._core.runner import Runner, thread_count
from wiggleroom._core.types import Array
from wiggleroom.auditing.suspects import ranked
from wiggleroom.cleaning.margins import MarginReached, reach_margin, targets
from wiggleroom.data.drop_checks import ListedSamples
from wiggleroom.data.id_lists import RECORD_KEY
from wiggleroom.data.labels import class_named
from wiggleroom.options.clean import CleanOptions
from wiggleroom.results.epsilon import Epsilon
from wiggleroom.results.result import Result
from wiggleroom.results.schema.data import DataSummary

_GUTTED = 0.25  # Losing more than this share of a class gets a warning.


class ClassLoss(Record):
    dropped: int
    samples: int


class DropSummary(Record):
    dropped: int
    samples: int
    margins: tuple[MarginReached, ...]
    by_class: dict[str, ClassLoss]
    warnings: tuple[str, ...]


class Drops(NamedTuple):
    table: pd.DataFrame  # index, id, label and reason; its attrs may hold what identifies the samples
    summary: DropSummary


def choose_drops(result: Result, options: CleanOptions) -> Drops:
    epsilons = Epsilon.parse_all(options.epsilon)
    runner = Runner(thread_count(options.threads), budget(options.memory), Progress(options.quiet))
    if not (options.duplicates or epsilons or options.suspects is not None or options.steps is not None):
        raise InputError("Say what to drop: --duplicates, --suspects N, --epsilon NORM:E or --steps N.")
    if options.rank_by not in ("doubt", "label_score"):
        raise InputError(f"--rank-by is doubt or label_score, not {options.rank_by!r}.")
    sizes = result[DataSummary].class_sizes
    used = result.samples[result.samples["status"] == "used"].reset_index(drop=True)
    protected = used["label"].isin(_protected_classes(options.protect, sizes)).to_numpy(bool)
    reasons = np.full(len(used), "", object)  # why each sample is dropped; empty if it stays

    if options.duplicates:
        is_repeat = (used["duplicate_of"] != used["index"]).fillna(False).to_numpy(bool)
        reasons[is_repeat & ~protected] = "duplicate"
        reasons[used["conflict"].to_numpy(bool) & ~protected] = "conflicting duplicate"
    if options.suspects is not None:
        if "labels" not in result.entries:
            raise InputError("--suspects needs the label scores, and this audit has none. Audit with the labels part.")
        candidates = ranked(used[(reasons == "") & ~protected], options.rank_by)
        reasons[candidates.index[: whole_number(options.suspects, "--suspects", 0)]] = "suspect label"
    margins = [
        reach_margin(target, result.data.labels, reasons, protected, options.balance, runner)
        for target in targets(result, epsilons, options.steps, runner.memory)
    ]

    summary = _summarise(used["label"][reasons != ""], sizes, margins)
    for warning in summary.warnings:
        Progress().say(f"Warning: {warning}")
    table = _table(result.samples, used["index"].to_numpy(), reasons)
    _record_samples(table, result)
    return Drops(table, summary)


def _record_samples(table: pd.DataFrame, result: Result) -> None:
    """Ids that may be row numbers do not tell which samples are meant, so the samples themselves are recorded."""
    if table.empty or not all(name.isdecimal() for name in table["id"]):
        return
    try:
        data = result.data
    except InputError as error:  # Duplicates and suspects can be listed without the data.
        Progress().say(f"Warning: --exclude will check this list by its labels alone. {error}")
        return
    table.attrs[RECORD_KEY] = ListedSamples.of(data, table["index"].to_numpy(np.int64)).model_dump_json()


def _protected_classes(protect: object, sizes: dict[str, int]) -> list[str]:
    names = [class_named(name, sizes) for name in (protect if isinstance(protect, list | tuple | set) else [protect])]
    unknown = [repr(name) for name in names if name not in sizes]
    if unknown:
        raise InputError(f"--protect: there is no class {listing(unknown)}. The classes are {listing(sizes)}.")
    return names


def _summarise(dropped_labels: pd.Series[str], sizes: dict[str, int], margins: list[MarginReached]) -> DropSummary:
    lost = dropped_labels.value_counts()
    by_class = {name: ClassLoss(dropped=int(lost.get(name, 0)), samples=size) for name, size in sizes.items()}
    warnings = tuple(
        f"Class {name!r} loses {loss.dropped:,} of its {loss.samples:,} samples. --protect keeps a class whole."
        for name, loss in by_class.items()
        if loss.dropped > _GUTTED * loss.samples
    )
    return DropSummary(
        dropped=len(dropped_labels),
        samples=sum(sizes.values()),
        margins=tuple(margins),
        by_class=by_class,
        warnings=warnings,
    )


def _table(samples: pd.DataFrame, rows: Array, reasons: Array) -> pd.DataFrame:
    earlier = np.where(samples["status"] == "excluded", "excluded before", "")
    table = samples[["index", "id", "label"]].assign(reason=earlier)
    table.loc[rows, "reason"] = reasons
    return table[table["reason"] != ""].reset_index(drop=True)
