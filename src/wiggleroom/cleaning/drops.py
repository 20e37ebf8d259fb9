"""Which samples to drop or relabel. They are only listed; the data is never touched."""

from __future__ import annotations

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np
import pandas as pd

from wiggleroom._core.errors import InputError, listing, whole_number
from wiggleroom._core.memory import budget
from wiggleroom._core.progress import Progress
from wiggleroom._core.runner import Runner, thread_count
from wiggleroom._core.terminal import command
from wiggleroom._core.types import Array
from wiggleroom.cleaning import rules
from wiggleroom.cleaning.margins import MarginReached, reach_margin, targets
from wiggleroom.cleaning.summary import DropSummary, summarise
from wiggleroom.data.drop_checks import ListedSamples
from wiggleroom.data.exclusions import RECORD_KEY
from wiggleroom.data.labels import class_named
from wiggleroom.formats.edits import Edit
from wiggleroom.options.commands import CleanOptions
from wiggleroom.results.data_sets import DATA, Description
from wiggleroom.results.decisions.matching import QUESTIONS, Asked, Decision
from wiggleroom.results.epsilon import Epsilon
from wiggleroom.results.result import Result
from wiggleroom.results.schema import DataSummary


class Drops(NamedTuple):
    table: pd.DataFrame  # index, id, label and reason; its attrs may hold what identifies the samples
    summary: DropSummary
    edit: Edit


def check_options(result: Result, options: CleanOptions) -> None:
    switches = (options.decisions, options.duplicates, options.near_duplicates, options.leaks, options.outliers)
    if not (any(switches) or Epsilon.parse_all(options.epsilon)) and options.suspects is options.steps is None:
        raise InputError(
            "Say what to drop: --decisions, --duplicates, --near-duplicates, --leaks, --outliers, --suspects N, "
            "--epsilon NORM:E or --steps N."
        )
    if options.rank_by not in ("doubt", "label_score"):
        raise InputError(f"--rank-by is doubt or label_score, not {options.rank_by!r}.")
    if options.suspects is not None and "labels" not in result.entries:
        raise _lacking(result, "--suspects needs the label scores", "--only labels")
    if options.near_duplicates and "copies" not in result.entries:
        raise _lacking(result, "--near-duplicates needs the groups of copies", "--only copies")
    if options.outliers and "outliers" not in result.entries:
        raise _lacking(result, "--outliers needs the outlier scores", "--only outliers")
    if options.leaks and not (result.has_table("against") and "leak" in result.table("against")):
        raise _lacking(result, "--leaks needs a held-out set", "--against HELD_OUT")


def _lacking(result: Result, need: str, option: str) -> InputError:
    source = Description.in_entry(result.entries[DATA]).source
    if source is None or result.folder is None:
        return InputError(f"{need}, and this audit has none. Audit again with {option}.")
    again = command("audit", source.location, *option.split(), "--out", result.folder)
    return InputError(f"{need}, and this audit has none. Run this, with the same reading options: {again}")


def choose_drops(
    result: Result, options: CleanOptions, decisions: Mapping[Asked, Decision], warnings: list[str]
) -> Drops:
    data = result[DataSummary]
    samples = result.samples
    rows = np.flatnonzero(samples["status"] == "used")
    labels = samples["label"].fillna("").to_numpy(object)
    relabels = {row: new for (row, _), (action, new) in decisions.items() if action == "relabel" and new != labels[row]}
    kept = (samples["status"] != "excluded").to_numpy(bool, copy=True)
    used = samples.assign(label=Edit(kept, labels, relabels).new_labels).iloc[rows].reset_index(drop=True)

    protected = used["label"].isin(_protected_classes(options.protect, data.class_sizes)).to_numpy(bool)
    answered = {about: np.isin(rows, [row for row, asked in decisions if asked == about]) for about in QUESTIONS}
    choice = rules.Choice(used, np.full(len(used), "", object), protected, answered)
    dropped = [row for (row, _), (action, _) in decisions.items() if action == "drop"]
    choice.reasons[np.isin(rows, dropped)] = "decision"
    if options.leaks:
        rules.drop_leaks(choice, result.table("against"))
    if options.outliers:
        rules.drop_outliers(choice)
    if options.duplicates:
        rules.drop_duplicates(choice)
    if options.suspects is not None:
        rules.drop_suspects(choice, whole_number(options.suspects, "--suspects", 0), options.rank_by)
    margins = _reach_margins(result, options, choice)
    if options.near_duplicates:  # Last, so that no other rule takes the one copy that this leaves.
        rules.drop_near_duplicates(choice, warnings)

    kept[rows] = choice.left
    edit = Edit(kept, labels, {row: new for row, new in relabels.items() if kept[row]})
    table = _table(samples, rows, choice.reasons)
    _record_samples(table, result)
    return Drops(table, summarise(labels[rows], edit.new_labels[rows], choice.reasons, data, margins, warnings), edit)


def _reach_margins(result: Result, options: CleanOptions, choice: rules.Choice) -> list[MarginReached]:
    runner = Runner(thread_count(options.threads), budget(options.memory), Progress(options.quiet))
    classes = pd.Index(list(result[DataSummary].class_sizes))
    labels = classes.get_indexer(pd.Index(choice.samples["label"])).astype(np.int64)
    return [
        reach_margin(
            target, labels, choice.reasons, choice.protected, choice.answered["label"], options.balance, runner
        )
        for target in targets(result, Epsilon.parse_all(options.epsilon), options.steps, runner.memory)
    ]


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


def _table(samples: pd.DataFrame, rows: Array, reasons: Array) -> pd.DataFrame:
    earlier = np.where(samples["status"] == "excluded", "excluded before", "")
    table = samples[["index", "id", "label"]].assign(reason=earlier)
    table.loc[rows, "reason"] = reasons
    return table[table["reason"] != ""].reset_index(drop=True)
