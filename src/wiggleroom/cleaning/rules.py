"""The rules that drop samples for what the audit found in them.

Each rule answers one question for the samples that nobody has answered it for.
"""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np
import pandas as pd

from wiggleroom._core.errors import counted
from wiggleroom._core.types import Array
from wiggleroom.findings.labels.finding import ranked
from wiggleroom.results.decisions.matching import Question


@dataclass(frozen=True, eq=False)
class Choice:
    """A cleaning under way. Each array has one entry for each sample in use."""

    samples: pd.DataFrame  # with the new labels
    reasons: Array  # why each sample is dropped; empty if it stays
    protected: Array  # from every rule
    answered: Mapping[Question, Array]  # by a decision

    @property
    def left(self) -> Array:
        return np.asarray(self.reasons == "")

    def spared(self, about: Question) -> Array:
        return np.asarray(self.protected | self.answered[about])

    def drop(self, chosen: Array, about: Question, reason: str) -> None:
        self.reasons[chosen & self.left & ~self.spared(about)] = reason

    def groups(self, column: str) -> Array:
        """Each sample's group, as its first row. One with no copies is a group of its own."""
        samples = self.samples
        return np.asarray(samples.get(column, samples["index"]).fillna(samples["index"]).to_numpy(np.int64))

    def label_counts(self, groups: Array, among: Array) -> Array:
        """How many labels each sample's group has `among` these samples."""
        labels = self.samples["label"][among].groupby(groups[among]).nunique()
        return np.asarray(labels.reindex(groups, fill_value=0))

    def keep_one(self, groups: Array, precedence: Array, reason: str) -> None:
        """Of each group the spared copies stay, or else one: with a decided label, or the lowest `precedence`."""
        order = np.lexsort((precedence, ~self.answered["label"], ~self.spared("copies"), ~self.left))
        chosen = np.ones(len(groups), bool)
        chosen[order[np.unique(groups[order], return_index=True)[1]]] = False
        self.drop(chosen, "copies", reason)


def doubt_ranks(samples: pd.DataFrame) -> Array:
    """Higher for a more doubtful label, and 0 for one that has no score. `samples` are numbered from 0."""
    ranks = np.zeros(len(samples), np.int64)
    if "label_score" in samples:
        most_doubtful_first = ranked(samples).index
        ranks[most_doubtful_first] = np.arange(len(most_doubtful_first), 0, -1)
    return ranks


def drop_duplicates(choice: Choice) -> None:
    """Copies in conflict all go because nobody knows their label, unless decisions name one and no other."""
    groups = choice.groups("duplicate_of")
    decided = choice.answered["label"] & choice.left
    is_known = decided & (choice.label_counts(groups, decided) == 1)
    choice.drop((choice.label_counts(groups, choice.left) > 1) & ~is_known, "copies", "conflicting duplicate")
    choice.keep_one(groups, np.zeros(len(groups)), "duplicate")


def drop_near_duplicates(choice: Choice, warnings: list[str]) -> None:
    groups = choice.groups("near_duplicate_of")
    conflicting = choice.label_counts(groups, choice.left) > 1
    choice.keep_one(groups, np.where(conflicting, doubt_ranks(choice.samples), 0), "near duplicate")
    settled = np.unique(groups[conflicting & (choice.reasons == "near duplicate")])
    if len(settled):
        warnings.append(
            f"The labels differ within {counted(len(settled), 'group')} of copies. Of each, what a decision or "
            "--protect spares is kept, or else the copy with the least doubtful label. Review them to choose yourself."
        )


def drop_leaks(choice: Choice, held_out: pd.DataFrame) -> None:
    leaked = choice.samples["index"].isin(_training_twins(held_out[held_out["leak"].notna()])).to_numpy(bool)
    for column in ("duplicate_of", "near_duplicate_of"):
        groups = choice.groups(column)
        leaked = np.isin(groups, groups[leaked])
    choice.drop(leaked, "leak", "leak")


def _training_twins(leaks: pd.DataFrame) -> pd.Series[int]:
    if "leak_of" in leaks and leaks["leak_of"].notna().all():
        return leaks["leak_of"]
    # Format 1 names only the nearest of its own class and of any other.
    own_is_nearer = (leaks["own_l2_distance"] < leaks["l2_distance"]) | leaks["l2_distance"].isna()
    return leaks["own_l2_neighbor"].where(own_is_nearer, leaks["l2_neighbor"]).dropna()


def drop_outliers(choice: Choice) -> None:
    choice.drop(choice.samples["outlier"].fillna(False).to_numpy(bool), "outlier", "outlier")


def drop_suspects(choice: Choice, count: int, rank_by: str) -> None:
    candidates = ranked(choice.samples[choice.left & ~choice.spared("label")], rank_by)
    choice.reasons[candidates.index[:count]] = "suspect label"
