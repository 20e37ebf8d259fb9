"""Each sample's nearest other sample of its own class, in L2."""

from wiggleroom._core.runner import Runner
from wiggleroom.auditing.columns import Columns, nearest_types
from wiggleroom.auditing.part import Audit, Output, Part
from wiggleroom.geometry.l2.sweep import Request


def _compute(audit: Audit, _: Runner) -> Output:
    columns = Columns(audit.data)
    columns.add_nearest("own_l2", audit.l2_search().own)
    return Output(columns=columns)


PART = Part(
    name="own_l2",
    compute=_compute,
    columns=nearest_types("own_l2"),
    selectable=False,
    l2_request=lambda _: Request(own=True, others=False),
)
