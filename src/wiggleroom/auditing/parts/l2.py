"""Each sample's nearest sample of another class, in L2."""

from wiggleroom._core.runner import Runner
from wiggleroom.auditing.columns import Columns, nearest_types
from wiggleroom.auditing.margins import Separation, class_margins
from wiggleroom.auditing.part import Audit, Output, Part
from wiggleroom.geometry.l2.sweep import Request


class L2(Separation):
    place = "l2"


def _compute(audit: Audit, _: Runner) -> Output:
    found = audit.l2_search()
    columns = Columns(audit.data)
    columns.add_nearest("l2", found.other)
    record = L2.of(found.other, audit.data)
    arrays = class_margins("l2", found.margins, audit.data)
    return Output(sections=[record], columns=columns, arrays=arrays, shown_rows=record.pair)


PART = Part(
    name="l2",
    compute=_compute,
    sections=(L2,),
    columns=nearest_types("l2"),
    selectable=False,
    l2_request=lambda _: Request(),
)
