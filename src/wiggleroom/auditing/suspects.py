"""The label score, and the list of samples to look at."""

from __future__ import annotations

from typing import Any

import numpy as np
import pandas as pd

from wiggleroom._core.types import Array

SUSPECT = 0.5  # Above this score a sample is nearer to another class's hull than to its own.
_LEAST_LISTED = 100


def label_score(own_hull: Array, other_hull: Array) -> Array:
    """h / (h + r'), with 0/0 as 0.5. It is NaN where the sample is alone in its class."""
    total = own_hull + other_hull
    return np.where(total == 0, 0.5, own_hull / np.where(total == 0, 1, total))


def ranked(samples: Any) -> Any:
    """The scored samples, most suspect first."""
    return samples[samples["label_score"].notna()].sort_values("label_score", ascending=False, kind="stable")


def suspects(samples: Any) -> Any:
    conflict = samples["conflict"].fillna(False).astype(bool)
    scored = ranked(samples[~conflict])
    scored = scored.assign(rank_in_class=scored.groupby("label").cumcount() + 1, reason="label score")
    listed = (
        (scored["label_score"] > SUSPECT) | (np.arange(len(scored)) < _LEAST_LISTED) | (scored["rank_in_class"] == 1)
    )
    first = samples[conflict].sort_values("duplicate_of", kind="stable").assign(reason="conflicting duplicate")
    table = pd.concat([first, scored[listed]], ignore_index=True).astype({"rank_in_class": "Int64"})
    table["neighbor_id"] = samples["id"].reindex(table["l2_neighbor"]).to_numpy()
    columns = ["index", "id", "label", "suggested_label", "label_score", "rank_in_class", "reason", "neighbor_id"]
    return table[columns + ["shown"] * ("shown" in table)]
