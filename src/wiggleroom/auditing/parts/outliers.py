"""Samples that are unlike the real ones: far from every class, or nearly constant."""

from typing import Annotated

import pandas as pd

from wiggleroom._core.runner import Runner
from wiggleroom.auditing.columns import Columns
from wiggleroom.auditing.part import Audit, Cost, Output, Part
from wiggleroom.auditing.parts.neighbors import images_of, neighbor_lists
from wiggleroom.auditing.rates import step_seconds
from wiggleroom.geometry.neighbors.components import fitting_steps
from wiggleroom.quality.outliers import outlier_scores
from wiggleroom.results.schema.section import Section

_SHOWN = 24
_STEPS_PER_SAMPLE = 8000
_STEPS_PER_VALUE = 30


class Outliers(Section):
    place = "outliers"
    samples: Annotated[int, "Samples that are far from every class, nearly constant, or noise."]


def shown_outliers(samples: pd.DataFrame) -> list[int]:
    """The rows of some flagged samples, worst first."""
    flagged = samples[samples["outlier"].to_numpy(bool, na_value=False)]
    return flagged.sort_values("outlier_score", ascending=False, kind="stable")["index"].head(_SHOWN).tolist()


def _compute(audit: Audit, runner: Runner) -> Output:
    data = audit.data
    lists = neighbor_lists(audit)
    lists = lists._replace(distance=lists.distance * data.features.scale)
    scores = outlier_scores(data.features.values, data.labels, lists, images_of(data), runner)
    flagged = scores > 0.5
    columns = Columns(data)
    columns.add("outlier_score", scores)
    columns.add("outlier", flagged, "boolean")
    shown = shown_outliers(data.table.join(columns.frame))
    return Output(sections=[Outliers(samples=int(flagged.sum()))], columns=columns, shown_rows=shown)


def _cost(audit: Audit) -> Cost:
    count = len(audit.data)
    features = audit.data.features.count
    steps = count * (_STEPS_PER_SAMPLE + _STEPS_PER_VALUE * features) + fitting_steps(features)
    return Cost(step_seconds(steps), 1000 * count)


PART = Part(
    name="outliers",
    compute=_compute,
    sections=(Outliers,),
    columns={"outlier_score": "float64", "outlier": "boolean"},
    needs=("neighbors", "duplicates"),
    cost=_cost,
)
