"""How much better each sample fits another class than its own."""

from typing import Annotated

import numpy as np

from wiggleroom._core.runner import Runner
from wiggleroom._core.types import Array
from wiggleroom.engine.part import Audit, Columns, Output, Part
from wiggleroom.findings.labels.finding import SUSPECT
from wiggleroom.geometry.l2.sweep import Request
from wiggleroom.results.schema import Section
from wiggleroom.robustness.hull import neighbors_of, search_k

_UNEQUAL = 10


class Labels(Section):
    place = "labels"
    suspects: Annotated[int, "Samples with a label score above 0.5."]
    max_score: Annotated[float | None, "The highest label score."]


def label_score(own_hull: Array, other_hull: Array) -> Array:
    """h / (h + r'), with 0/0 as 0.5. It is NaN where the sample is alone in its class."""
    total = own_hull + other_hull
    return np.where(total == 0, 0.5, own_hull / np.where(total == 0, 1, total))


def _compute(audit: Audit, _: Runner) -> Output:
    own_hull = audit.l2_search().own_hull
    scores = label_score(own_hull, audit.column("hull_distance"))
    suggested = np.where(np.isnan(scores), np.array(None), audit.column("hull_class", np.object_))
    columns = Columns(audit.data)
    columns.add("label_score", scores)
    columns.add("suggested_label", suggested, "string")
    columns.add("own_hull_distance", own_hull)
    record = Labels(suspects=int(np.sum(scores > SUSPECT)), max_score=np.fmax.reduce(scores))
    return Output(sections=[record], columns=columns)


def _warnings(audit: Audit) -> list[str]:
    sizes = np.bincount(audit.data.labels)
    if sizes.max() < _UNEQUAL * sizes.min():
        return []
    return [
        f"The classes are very unequal ({sizes.min():,} to {sizes.max():,} samples). Small classes have small "
        "hulls and high label scores, so go by doubt, which allows for that."
    ]


PART = Part(
    name="labels",
    compute=_compute,
    sections=(Labels,),
    columns={"label_score": "float64", "suggested_label": "string", "own_hull_distance": "float64"},
    needs=("hull", "own_l2", "duplicates"),
    l2_request=lambda audit: Request(search_k(neighbors_of(audit), audit.data), own=True, others=False),
    warnings=_warnings,
)
