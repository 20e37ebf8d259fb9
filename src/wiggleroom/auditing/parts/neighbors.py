"""Each sample's nearest samples of any class: the lists that doubt, copies and outliers share.

Identical samples count as one, so that many repeats cannot fill a list: the first stands in the lists for all of them.
"""

import numpy as np

from wiggleroom._core.runner import Runner
from wiggleroom._core.types import Array
from wiggleroom.auditing.part import Audit, Cost, Output, Part
from wiggleroom.auditing.rates import product_seconds, step_seconds
from wiggleroom.data.labelled import LabelledData, is_image_shape
from wiggleroom.geometry.neighbors.components import fitting_steps
from wiggleroom.geometry.neighbors.lists import NeighborLists, nearest_lists, products_needed
from wiggleroom.quality.images import LEAST_SIDE, Images

LIST_LENGTH = 16
_STEPS_PER_SAMPLE = 8000
_STEPS_PER_VALUE = 25


def identical_groups(audit: Audit) -> Array:
    """For each sample the position of the first that is identical to it, which may be itself."""
    first = audit.positions("duplicate_of")
    return np.where(first < 0, np.arange(len(first)), first)


def neighbor_lists(audit: Audit) -> NeighborLists:
    """By position, with distances on the audit's scale."""
    stored = audit.result.arrays("neighbors")
    return NeighborLists(np.where(stored["row"] < 0, -1, audit.data.positions(stored["row"])), stored["distance"])


def images_of(data: LabelledData) -> Images | None:
    """The pixels that may be searched beside the lists."""
    shape = data.features.shape
    if data.miniatures is not None:
        return Images(data.miniatures, embedded=True)
    if is_image_shape(shape) and min(shape[:2]) >= LEAST_SIDE:
        return Images(data.features.values.reshape(-1, *shape), embedded=False)
    return None


def _compute(audit: Audit, runner: Runner) -> Output:
    data = audit.data
    distinct, group = np.unique(identical_groups(audit), return_inverse=True)
    lists = nearest_lists(
        data.features.values, distinct, distinct, LIST_LENGTH, runner.step("lists", "Nearest samples")
    )
    rows = np.where(lists.index < 0, -1, data.rows[lists.index]).astype(np.int32)
    return Output(arrays={"neighbors": {"row": rows[group], "distance": lists.distance[group] / data.features.scale}})


def _cost(audit: Audit) -> Cost:
    count = len(audit.data)
    features = audit.data.features.count
    steps = count * (_STEPS_PER_SAMPLE + _STEPS_PER_VALUE * features) + fitting_steps(features)
    return Cost(product_seconds(products_needed(count, count, features)) + step_seconds(steps), 1000 * count)


PART = Part(name="neighbors", compute=_compute, selectable=False, needs=("duplicates",), revision=1, cost=_cost)
