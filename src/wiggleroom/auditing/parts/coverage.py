"""How many perceptual steps lie between each held-out image and the training set."""

import math
from typing import Annotated

import numpy as np

from wiggleroom._core.exact import clopper_pearson
from wiggleroom._core.runner import Runner
from wiggleroom._core.types import Array
from wiggleroom.auditing.estimate import chebyshev_cost
from wiggleroom.auditing.part import Audit, Output, Part
from wiggleroom.auditing.parts.perception import Perception, observer_of
from wiggleroom.auditing.stacking import held_out_nearest, stacked
from wiggleroom.geometry.classes import Classes
from wiggleroom.perception.search import nearest_steps
from wiggleroom.results.schema.section import Section


class Coverage(Section):
    place = "against.perception"
    order: Annotated[int | float | None, "The largest n with ρ ≥ 2n + 2."]
    coverage: Annotated[float | None, "The share of held-out samples within n steps of the training set."]
    coverage_interval: Annotated[tuple[float, float] | None, "Its 95% interval."]
    coherence_bound: Annotated[float | None, "Corollary 1's bound on the failure rate."]


def _compute(audit: Audit, runner: Runner) -> Output:
    both = stacked(audit)
    count = len(both.data)
    observer = observer_of(audit.result)
    assert observer is not None
    own = held_out_nearest(audit, "own_l2")
    other = held_out_nearest(audit, "l2")
    seeds = both.seeds(np.where(own.distance < other.distance, own.neighbor, other.neighbor))
    any_class = Classes.of(np.arange(len(both.values)) >= count, count)
    step = runner.step("steps", "Held-out steps")
    steps = nearest_steps(both.values, both.scale, any_class, observer, step, seeds=seeds).number[count:]
    columns = both.columns()
    columns.add("steps_to_training", steps)
    return Output(sections=[_coverage(steps, audit.result[Perception].conceptual_margin)], held_out_columns=columns)


def _coverage(steps: Array, margin: float) -> Coverage:
    """Corollary 1 at the largest order that the margin allows, which gives its best bound."""
    if margin < 2:
        return Coverage(order=None, coverage=None, coverage_interval=None, coherence_bound=None)
    order = (int(margin) - 2) // 2 if math.isfinite(margin) else math.inf
    covered = int(np.sum(np.isfinite(steps) & (steps <= order)))
    low, high = clopper_pearson(covered, len(steps))
    share = covered / len(steps)
    return Coverage(order=order, coverage=share, coverage_interval=(low, high), coherence_bound=1 - share)


PART = Part(
    name="coverage",
    compute=_compute,
    sections=(Coverage,),
    selectable=False,
    joins=lambda audit: audit.held_out is not None and audit.held_out.is_picture and audit.has("perception"),
    needs=("against",),
    after=("perception",),
    cost=lambda audit: chebyshev_cost(audit, len(audit.held_out or ())),
)
