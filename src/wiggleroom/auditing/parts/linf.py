"""Each sample's nearest sample of another class, in L∞."""

from wiggleroom._core.runner import Runner
from wiggleroom._core.types import Array
from wiggleroom.auditing.columns import Columns, nearest_types
from wiggleroom.auditing.estimate import chebyshev_cost
from wiggleroom.auditing.margins import Separation, class_margins, likely_neighbors
from wiggleroom.auditing.part import Audit, Output, Part
from wiggleroom.data.labelled import Features
from wiggleroom.geometry.classes import Classes, Margins, Nearest
from wiggleroom.geometry.linf import chebyshev


class Linf(Separation):
    place = "linf"


def search(features: Features, labels: Array, seeds: Array | None, runner: Runner) -> tuple[Nearest, Margins]:
    step = runner.step("linf", "L∞ neighbours")
    nearest, margins = chebyshev.search(features.values, Classes.of(labels), step, seeds=seeds)
    nearest.distance[:] /= features.scale
    margins.distance[:] /= features.scale
    return nearest, margins


def _compute(audit: Audit, runner: Runner) -> Output:
    data = audit.data
    nearest, margins = search(data.features, data.labels, likely_neighbors(audit, "l2"), runner)
    columns = Columns(data)
    columns.add_nearest("linf", nearest)
    record = Linf.of(nearest, data)
    arrays = class_margins("linf", margins, data)
    return Output(sections=[record], columns=columns, arrays=arrays, shown_rows=record.pair)


PART = Part(
    name="linf", compute=_compute, sections=(Linf,), columns=nearest_types("linf"), after=("l2",), cost=chebyshev_cost
)
