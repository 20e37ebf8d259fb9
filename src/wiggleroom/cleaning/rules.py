"""The rules that drop samples for what the audit found in them."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
import pandas as pd

from wiggleroom._core.errors import counted
from wiggleroom._core.types import Array
from wiggleroom.auditing.suspects import ranked


@dataclass(frozen=True, eq=False)
class Choice:
    """A cleaning under way. Each array has one entry for each sample in use."""

    samples: pd.DataFrame  # with the new labels
    reasons: Array  # why each sample is dropped; empty if it stays
    spared: Array  # from every rule: by a decision, or by --protect

    @property
    def left(self) -> Array:
        return np.asarray(self.reasons == "")

    def drop(self, chosen: Array, reason: str) -> None:
        self.reasons[chosen & self.left & ~self.spared] = reason

    def groups(self, column: str) -> Array:
        """Each sample's group, as its first row. One with no copies is a group of its own."""
        samples = self.samples
        return np.asarray(samples.get(column, samples["index"]).fillna(samples["index"]).to_numpy(np.int64))

    def in_conflict(self, groups: Array) -> Array:
        """Whether what is left of a sample's group has several labels."""
        labels = self.samples["label"][self.left].groupby(groups[self.left]).nunique()
        return np.isin(groups, labels.index[labels > 1])

    def keep_one(self, groups: Array, precedence: Array, reason: str) -> None:
        """Of each group the spared samples stay, or else the first one left with the lowest `precedence`."""
        order = np.lexsort((precedence, ~self.spared, ~self.left))
        chosen = np.ones(len(groups), bool)
        chosen[order[np.unique(groups[order], return_index=True)[1]]] = False
        self.drop(chosen, reason)


def drop_duplicates(choice: Choice) -> None:
    groups = choice.groups("duplicate_of")
    choice.drop(choice.in_conflict(groups), "conflicting duplicate")
    choice.keep_one(groups, np.zeros(len(groups)), "duplicate")


def drop_near_duplicates(choice: Choice, warnings: list[str]) -> None:
    groups = choice.groups("near_duplicate_of")
    conflicting = choice.in_conflict(groups)
    doubt = np.zeros(len(groups))
    if "label_score" in choice.samples:
        most_doubtful_first = ranked(choice.samples).index
        doubt[most_doubtful_first] = np.arange(len(most_doubtful_first), 0, -1)
    choice.keep_one(groups, np.where(conflicting, doubt, 0), "near duplicate")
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
    choice.drop(leaked, "leak")


def _training_twins(leaks: pd.DataFrame) -> pd.Series[int]:
    if "leak_of" in leaks and leaks["leak_of"].notna().all():
        return leaks["leak_of"]
    # Format 1 names only the nearest of its own class and of any other.
    own_is_nearer = (leaks["own_l2_distance"] < leaks["l2_distance"]) | leaks["l2_distance"].isna()
    return leaks["own_l2_neighbor"].where(own_is_nearer, leaks["l2_neighbor"]).dropna()


def drop_outliers(choice: Choice) -> None:
    choice.drop(choice.samples["outlier"].fillna(False).to_numpy(bool), "outlier")


def drop_suspects(choice: Choice, count: int, rank_by: str) -> None:
    candidates = ranked(choice.samples[choice.left & ~choice.spared], rank_by)
    choice.reasons[candidates.index[:count]] = "suspect label"
