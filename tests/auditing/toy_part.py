"""A whole part in one file: the example of docs/development.md."""

from typing import Annotated

import numpy as np

from wiggleroom.engine.part import Columns, Output, Part
from wiggleroom.results.schema import Section


class Loners(Section):
    place = "loners"
    samples: Annotated[int, "Samples that are nearer to another class than to their own."]


def compute(audit, runner):
    alone = audit.column("l2_distance") < audit.column("own_l2_distance")
    columns = Columns(audit.data)
    columns.add("loner", alone, "boolean")
    return Output(sections=[Loners(samples=np.sum(alone))], columns=columns)


PART = Part(name="loners", title="Loners", compute=compute, sections=(Loners,), needs=("l2", "own_l2"))
