"""The chance that each label is wrong. It comes with the labels part."""

import hashlib
from typing import Annotated

import numpy as np

from wiggleroom._core.runner import Runner
from wiggleroom._core.types import Json
from wiggleroom.auditing.columns import Columns
from wiggleroom.auditing.part import Audit, Cost, Output, Part
from wiggleroom.auditing.parts.copies import copy_groups
from wiggleroom.auditing.parts.duplicates import indistinct
from wiggleroom.auditing.parts.neighbors import neighbor_lists
from wiggleroom.auditing.probabilities import Probabilities, read_probabilities
from wiggleroom.auditing.rates import product_seconds, step_seconds
from wiggleroom.auditing.suspects import shown_suspects
from wiggleroom.geometry.neighbors.components import fitting_steps
from wiggleroom.quality.doubt import label_doubts
from wiggleroom.quality.kernel_ridge import block_size, working_bytes
from wiggleroom.results.schema.section import Section

_WITH_PROBABILITIES = 1 << 32
_STEPS_PER_SAMPLE = 20_000


class LabelErrors(Section):
    place = "labels"
    estimated_errors: Annotated[int | None, "How many labels are probably wrong: the sum of doubt."] = None


def _probabilities(audit: Audit) -> Probabilities | None:
    given = audit.settings.probabilities
    return None if given is None else audit.shared("probabilities", lambda: read_probabilities(given, audit.data))


def _compute(audit: Audit, runner: Runner) -> Output:
    data = audit.data
    given = _probabilities(audit)
    groups = copy_groups(audit)
    found = label_doubts(
        data.features.values, data.labels, groups, neighbor_lists(audit), given and given.values, runner
    )
    unseen = indistinct(audit, groups)  # The features say nothing of what sets these apart.
    if unseen.any():
        found.chance[unseen] = np.minimum(found.chance[unseen], found.chance[~unseen].mean() if not unseen.all() else 0)
    columns = Columns(data)
    columns.add("doubt", found.chance)
    columns.add("likely_label", np.array([*data.classes, None], object)[found.likely], "string")
    is_known = not np.isnan(found.chance).any()
    record = LabelErrors(estimated_errors=round(found.chance.sum()) if is_known else None)
    samples = audit.result.samples.assign(doubt=columns.frame["doubt"], likely_label=columns.frame["likely_label"])
    rows = [row for suspect in shown_suspects(samples, audit.result) for row in suspect if row is not None]
    return Output(sections=[record], columns=columns, shown_rows=rows)


def _settings(audit: Audit) -> Json:
    """A call with no --probabilities keeps a result that had them."""
    given = _probabilities(audit)
    return {} if given is None else {"probabilities": hashlib.sha256(given.values.tobytes()).hexdigest()[:12]}


def _extent(audit: Audit) -> int:
    """More memory allows larger blocks, which give better evidence."""
    has_probabilities = audit.settings.probabilities is not None
    return block_size(len(audit.data), audit.runner.memory) + _WITH_PROBABILITIES * has_probabilities


def _warnings(audit: Audit) -> list[str]:
    given = _probabilities(audit)
    return [] if given is None else given.notes


def _cost(audit: Audit) -> Cost:
    count = len(audit.data)
    size = block_size(count, audit.runner.memory)
    steps = count * _STEPS_PER_SAMPLE + fitting_steps(audit.data.features.count)
    return Cost(product_seconds(count * size**2) + step_seconds(steps), working_bytes(size))


PART = Part(
    name="doubt",
    compute=_compute,
    sections=(LabelErrors,),
    columns={"doubt": "float64", "likely_label": "string"},
    selectable=False,
    joins=lambda audit: "labels" in audit.planned,
    needs=("labels", "neighbors", "copies"),
    settings=_settings,
    extent=_extent,
    revision=1,
    warnings=_warnings,
    cost=_cost,
)
