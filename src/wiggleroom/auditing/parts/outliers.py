"""Samples that are unlike the real ones: far from every class, or nearly constant."""

from typing import Annotated

import numpy as np
import pandas as pd

from wiggleroom._core.runner import Runner
from wiggleroom.auditing.columns import Columns
from wiggleroom.auditing.part import Audit, Output, Part
from wiggleroom.auditing.parts.neighbors import neighbor_lists
from wiggleroom.results.schema.section import Section

_SHOWN = 24


class Outliers(Section):
    place = "outliers"
    samples: Annotated[int, "Samples that are far from every class, or nearly constant."]


def shown_outliers(samples: pd.DataFrame) -> list[int]:
    """The rows of some flagged samples, worst first."""
    flagged = samples[samples["outlier"].to_numpy(bool, na_value=False)]
    return flagged.sort_values("outlier_score", ascending=False, kind="stable")["index"].head(_SHOWN).tolist()


def _compute(audit: Audit, _: Runner) -> Output:
    lists = neighbor_lists(audit)
    reach = np.where(lists.index < 0, 0, lists.distance).max(axis=1)
    scores = reach / (reach + 3 * np.median(reach) + np.finfo(float).tiny)
    flagged = scores > 0.5
    columns = Columns(audit.data)
    columns.add("outlier_score", scores)
    columns.add("outlier", flagged, "boolean")
    shown = shown_outliers(audit.data.table.join(columns.frame))
    return Output(sections=[Outliers(samples=int(flagged.sum()))], columns=columns, shown_rows=shown)


PART = Part(
    name="outliers",
    compute=_compute,
    sections=(Outliers,),
    columns={"outlier_score": "float64", "outlier": "boolean"},
    needs=("neighbors", "duplicates"),
)
