"""The findings of a result as queues of cases, worst first."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Literal, NamedTuple

import numpy as np
import pandas as pd

from wiggleroom.findings.copies.finding import conflicting_duplicates
from wiggleroom.findings.labels.finding import has_doubt, ranked
from wiggleroom.results.decisions.matching import Question
from wiggleroom.results.previews import closest_leaks
from wiggleroom.results.result import Result

DROPPED: dict[Question, str] = {
    "label": "for its label",
    "copies": "as a copy",
    "leak": "as a leak",
    "outlier": "as an outlier",
}
_LEAST_DOUBT = 0.1
_LEAST_QUEUED = 500  # or a tenth of the samples, if that is less


class Case(NamedTuple):
    rows: list[int]  # to decide on
    score: float | None = None
    likely: str | None = None  # the label that is likeliest instead
    held_out: int | None = None  # the held-out row that they are copies of


class Queue(NamedTuple):
    id: Literal["labels", "conflicts", "copies", "leaks", "outliers"]
    title: str
    about: Question  # what a keep or a drop answers here
    prompt: str
    has_groups: bool
    score_name: str
    cases: list[Case]


def queues_of(result: Result) -> list[Queue]:
    """One for each kind of finding that the audit looked for."""
    return list(_queues(result))


def _queues(result: Result) -> Iterator[Queue]:
    samples = result.samples
    if "labels" in result.entries:
        score_name = "doubt" if has_doubt(samples) else "label score"
        yield Queue("labels", "Doubtful labels", "label", "Is this label right?", False, score_name, _doubtful(samples))
    conflicts = _groups(conflicting_duplicates(samples), "duplicate_of")
    prompt = "These are identical."
    yield Queue("conflicts", "Conflicting duplicates", "copies", prompt, True, "", conflicts)
    if "copies" in result.entries:
        listed = {tuple(case.rows) for case in conflicts}
        copies = [case for case in _groups(samples, "near_duplicate_of") if tuple(case.rows) not in listed]
        yield Queue("copies", "Copies", "copies", "These look like copies of each other.", True, "", copies)
    if "leaks" in result.entries:
        prompt = "The training set has this held-out sample too. Dropping it from training keeps the test fair."
        yield Queue("leaks", "Leaks", "leak", prompt, True, "score", _leaks(result.table("against"), samples))
    if "outliers" in result.entries:
        flagged = samples[samples["outlier"].to_numpy(bool, na_value=False)]
        worst = flagged.sort_values("outlier_score", ascending=False, kind="stable")
        cases = [Case([row], score) for row, score in zip(worst["index"], worst["outlier_score"], strict=True)]
        prompt = "This is unlike the rest. Is it junk, or just rare?"
        yield Queue("outliers", "Outliers", "outlier", prompt, False, "score", cases)


def _doubtful(samples: pd.DataFrame) -> list[Case]:
    by_doubt = has_doubt(samples)
    score, likely = ("doubt", "likely_label") if by_doubt else ("label_score", "suggested_label")
    ordered = ranked(samples)
    worth_a_look = int((ordered[score] >= (_LEAST_DOUBT if by_doubt else 0.5)).sum())
    ordered = ordered.head(max(worth_a_look, min(_LEAST_QUEUED, -(-len(ordered) // 10))))
    return [Case([row], *rest) for row, *rest in zip(ordered["index"], ordered[score], ordered[likely], strict=True)]


def _members(samples: pd.DataFrame, column: str) -> dict[int, list[int]]:
    grouped = samples[samples[column].notna()]
    members: dict[int, list[int]] = {}
    for row, first in zip(grouped["index"].tolist(), grouped[column].tolist(), strict=True):
        members.setdefault(first, []).append(row)
    return members


def _groups(samples: pd.DataFrame, column: str) -> list[Case]:
    """Those with several labels come first, and then the larger."""
    labels = dict(zip(samples["index"].tolist(), samples["label"].tolist(), strict=True))
    groups = _members(samples, column).values()
    return [
        Case(rows) for rows in sorted(groups, key=lambda rows: (len({labels[row] for row in rows}) == 1, -len(rows)))
    ]


def _leaks(against: pd.DataFrame, samples: pd.DataFrame) -> list[Case]:
    if "leak_score" in against:
        leaks = against[against["leak"].notna()].sort_values("leak_score", ascending=False, kind="stable")
    else:  # Format 1 went by distance alone.
        leaks = closest_leaks(against, len(against)).rename(columns={"twin": "leak_of"}).assign(leak_score=np.nan)
    has_copies = "near_duplicate_of" in samples and samples["near_duplicate_of"].notna().any()
    groups = _members(samples, "near_duplicate_of" if has_copies else "duplicate_of")
    group_of = {row: rows for rows in groups.values() for row in rows}
    found = zip(leaks["index"].tolist(), leaks["leak_of"].tolist(), leaks["leak_score"].tolist(), strict=True)
    return [Case(group_of.get(row, [row]), score, held_out=held_out) for held_out, row, score in found]
