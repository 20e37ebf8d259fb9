"""suspects.csv: the list of samples to look at."""

from __future__ import annotations

import numpy as np
import pandas as pd

from wiggleroom._core.spreadsheet import to_csv
from wiggleroom.results.result import Result
from wiggleroom.results.schema.data import DataSummary
from wiggleroom.results.store import View

SUSPECT = 0.5  # Above this score a sample is nearer to another class's hull than to its own.
SHOWN_SUSPECTS = 24
_LEAST_LISTED = 100
_COLUMNS = ("index", "id", "label", "suggested_label", "label_score", "rank_in_class", "reason", "neighbor_id", "shown")


def ranked(samples: pd.DataFrame) -> pd.DataFrame:
    """The scored samples, most suspect first."""
    return samples[samples["label_score"].notna()].sort_values("label_score", ascending=False, kind="stable")


def in_conflict(samples: pd.DataFrame) -> pd.Series[bool]:
    return samples["conflict"].fillna(False).astype(bool)


def conflicting_duplicates(samples: pd.DataFrame) -> pd.DataFrame:
    return samples[in_conflict(samples)].sort_values("duplicate_of", kind="stable")


def conflict_examples(samples: pd.DataFrame) -> list[tuple[int, int]]:
    """For the first groups of conflicting duplicates, two rows whose labels differ."""
    one_of_each_label = conflicting_duplicates(samples).drop_duplicates(["duplicate_of", "label"])
    rows = one_of_each_label.groupby("duplicate_of").head(2)["index"].tolist()[: 2 * SHOWN_SUSPECTS]
    return list(zip(rows[::2], rows[1::2], strict=True))


def suspects(result: Result) -> pd.DataFrame:
    samples = result.samples
    scored = ranked(samples[~in_conflict(samples)])
    scored = scored.assign(rank_in_class=scored.groupby("label").cumcount() + 1, reason="label score")
    is_high = scored["label_score"] > SUSPECT
    is_listed = is_high | (np.arange(len(scored)) < _LEAST_LISTED) | (scored["rank_in_class"] == 1)
    conflicts = conflicting_duplicates(samples).assign(reason="conflicting duplicate")
    table = pd.concat([conflicts, scored[is_listed]], ignore_index=True).astype({"rank_in_class": "Int64"})
    table["neighbor_id"] = samples["id"].reindex(table["l2_neighbor"]).to_numpy()
    table = table[[column for column in _COLUMNS if column in table]]
    names = result[DataSummary].class_names
    if names is None:
        return table
    return table.assign(label_name=table["label"].map(names), suggested_name=table["suggested_label"].map(names))


def _suspects_csv(result: Result) -> str | None:
    return to_csv(suspects(result)) if "labels" in result.entries else None


VIEWS: dict[str, View] = {"suspects.csv": _suspects_csv}
