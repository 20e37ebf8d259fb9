"""A whole kind of finding in one file: the example of docs/development.md."""

from typing import Annotated

import numpy as np
import pandas as pd

from wiggleroom.engine.part import Columns, Output, Part
from wiggleroom.findings.kind import Kind
from wiggleroom.results.schema import Section


class Loners(Section):
    place = "loners"
    samples: Annotated[int, "Samples that are nearer to another class than to their own."]


def compute(audit, runner):
    alone = audit.column("l2_distance") < audit.column("own_l2_distance")
    columns = Columns(audit.data)
    columns.add("loner", alone, "boolean")
    return Output(sections=[Loners(samples=np.sum(alone))], columns=columns)


KIND = Kind(
    name="loners",
    title="Loners",
    question="loner",
    parts=(Part(name="loners", compute=compute, sections=(Loners,), needs=("l2", "own_l2")),),
    find=lambda result: pd.DataFrame({"row": result.samples.query("loner == True")["index"]}),
)
