"""The samples whose labels to look at, most doubtful first, and suspects.csv."""

from __future__ import annotations

from typing import NamedTuple, TypeVar

import numpy as np
import pandas as pd

from wiggleroom._core.spreadsheet import to_csv
from wiggleroom.results.result import Result
from wiggleroom.results.schema.data import DataSummary
from wiggleroom.results.store import View

T = TypeVar("T")

SUSPECT = 0.5  # Above this score a sample is nearer to another class's hull than to its own.
SHOWN_SUSPECTS = 24
_LEAST_LISTED = 100
_COLUMNS = (
    *("index", "id", "label", "suggested_label", "label_score", "rank_in_class", "reason", "neighbor_id", "shown"),
    *("doubt", "likely_label"),
)
_NAME_COLUMNS = {"label": "label_name", "suggested_label": "suggested_name", "likely_label": "likely_name"}


class Suspect(NamedTuple):
    """Rows to show side by side."""

    row: int
    other: int | None  # a near sample of the label that is likely instead, or else of any other
    own: int | None  # the nearest with the same label


def has_doubt(samples: pd.DataFrame) -> bool:
    """A result of format 1 has none, nor has one of only a few samples."""
    return "doubt" in samples and bool(samples["doubt"].notna().any())


def ranked(samples: pd.DataFrame, by: str | None = None) -> pd.DataFrame:
    """The scored samples, most suspect first. By default they go by doubt, and its ties by label score."""
    keys = ["doubt", "label_score"] if by != "label_score" and has_doubt(samples) else ["label_score"]
    return samples[samples[keys[0]].notna()].sort_values(keys, ascending=False, kind="stable")


def in_conflict(samples: pd.DataFrame) -> pd.Series[bool]:
    return samples["conflict"].fillna(False).astype(bool)


def conflicting_duplicates(samples: pd.DataFrame) -> pd.DataFrame:
    return samples[in_conflict(samples)].sort_values("duplicate_of", kind="stable")


def conflict_examples(samples: pd.DataFrame) -> list[tuple[int, int]]:
    """For the first groups of conflicting duplicates, two rows whose labels differ."""
    one_of_each_label = conflicting_duplicates(samples).drop_duplicates(["duplicate_of", "label"])
    rows = one_of_each_label.groupby("duplicate_of").head(2)["index"].tolist()[: 2 * SHOWN_SUSPECTS]
    return list(zip(rows[::2], rows[1::2], strict=True))


def shown_suspects(samples: pd.DataFrame, result: Result) -> list[Suspect]:
    lists = result.arrays("neighbors").get("row")
    used = np.flatnonzero(samples["status"] == "used")
    shown = []
    for _, sample in ranked(samples[~in_conflict(samples)]).head(SHOWN_SUSPECTS).iterrows():
        near = () if lists is None else lists[np.searchsorted(used, sample["index"])].tolist()
        likely = _or_none(sample.get("likely_label"))
        other = next((row for row in near if row >= 0 and samples["label"].iloc[row] == likely), sample["l2_neighbor"])
        shown.append(Suspect(sample["index"], _or_none(other), _or_none(sample["own_l2_neighbor"])))
    return shown


def suspects(result: Result) -> pd.DataFrame:
    samples = result.samples
    scored = ranked(samples[~in_conflict(samples)])
    scored = scored.assign(rank_in_class=scored.groupby("label").cumcount() + 1, reason="label score")
    is_high = (scored["label_score"] > SUSPECT) | (scored.get("doubt", 0) > SUSPECT)
    is_listed = is_high | (np.arange(len(scored)) < _LEAST_LISTED) | (scored["rank_in_class"] == 1)
    conflicts = conflicting_duplicates(samples).assign(reason="conflicting duplicate")
    table = pd.concat([conflicts, scored[is_listed]], ignore_index=True).astype({"rank_in_class": "Int64"})
    table["neighbor_id"] = samples["id"].reindex(table["l2_neighbor"]).to_numpy()
    table = table[[column for column in _COLUMNS if column in table]]
    names = result[DataSummary].class_names
    if names is None:
        return table
    return table.assign(**{name: table[label].map(names) for label, name in _NAME_COLUMNS.items() if label in table})


def _or_none(cell: T) -> T | None:
    return None if cell is pd.NA else cell


def _suspects_csv(result: Result) -> str | None:
    return to_csv(suspects(result)) if "labels" in result.entries else None


VIEWS: dict[str, View] = {"suspects.csv": _suspects_csv}
