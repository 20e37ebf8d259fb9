"""The expected time and memory of an audit: counts of its work, at the rates of this machine.

`benchmarks/estimate.py` checks them.
"""

from __future__ import annotations

import numpy as np

from wiggleroom._core.errors import InputError, counted
from wiggleroom._core.memory import format_size, free_memory
from wiggleroom._core.processors import usable_processors
from wiggleroom._core.runner import Runner
from wiggleroom.auditing.forecast import Forecast
from wiggleroom.auditing.part import Audit, Cost, Part
from wiggleroom.auditing.rates import product_seconds, step_seconds
from wiggleroom.geometry import tree
from wiggleroom.geometry.classes import Classes
from wiggleroom.geometry.l2.plan import make_plan
from wiggleroom.geometry.l2.sweep import Request
from wiggleroom.geometry.products import byte_product

_BYTE_SPEED_UP = 4 if byte_product.VNNI else 1.3  # of the byte product over the float32 one

# In steps.
_PER_CHEBYSHEV_PAIR = (0.3, 1.5)  # with few features, and with _MANY_FEATURES
_PER_CHEBYSHEV_VALUE = 30
_PER_CHEBYSHEV_CLASS = 130
_PER_TREE_QUERY = 2000
_PER_SAMPLE = 15_000  # for all the small work, and for saving
_FOR_THE_REPORT = 1e9
_MANY_FEATURES = 512

_BYTES_PER_SAMPLE = 1000
_BYTES_PER_PAIR = 300


def announce(audit: Audit, pending: list[Part], forecast: Forecast) -> None:
    """Refuse what cannot fit, and give the forecast its first figures."""
    runner = audit.runner
    request = audit.l2_request
    kept_pairs = len(audit.data.classes) if request is not None and request.all_pairs else 0
    results = len(audit.data) * (_BYTES_PER_SAMPLE + _BYTES_PER_PAIR * kept_pairs)
    free = free_memory()
    if results > free:
        raise InputError(
            f"The results of this audit need {format_size(results)} of memory, and {format_size(free)} is "
            "free. Leave out --all-pairs, or --exclude some rows."
        )
    costs = {} if runner.progress.quiet else expected_costs(audit, pending)
    stages = {name: cost.seconds / _parallel(runner) for name, cost in costs.items()}
    if costs:
        is_saved = runner.checkpoints is not None
        stages["the rest"] = step_seconds(_PER_SAMPLE * len(audit.data) + _FOR_THE_REPORT * is_saved)
    where = "here, less on a larger cluster" if runner.cluster else f"on {counted(runner.threads, 'thread')}"
    memory = format_size(results + max((cost.working_bytes for cost in costs.values()), default=0))
    forecast.expect(stages, f" {where}, and {memory} of memory beyond the data")


def foresee_embedded(forecast: Forecast, runner: Runner, count: int, features: int) -> None:
    """While samples are embedded, only their number and size tell of the audit that follows."""
    seconds = product_seconds(count * (count + 2e4) * features) + step_seconds(count * (10 * count + 2e5))
    forecast.expect({"audit": seconds / _parallel(runner)}, " for the rest of the embedding and the audit")


def expected_costs(audit: Audit, pending: list[Part]) -> dict[str, Cost]:
    """The joint L2 search falls to the first part that wants it."""
    costs = {part.name: part.cost(audit) for part in pending}
    if audit.l2_request is not None:
        first = next(part.name for part in pending if part.l2_request is not None)
        costs[first] = costs[first].then(l2_cost(audit, audit.l2_request))
    return costs


def chebyshev_cost(audit: Audit, queries: int | None = None) -> Cost:
    """Of one search among the data, by default for each of its samples."""
    values = audit.data.features.values
    queries = len(values) if queries is None else queries
    classes = Classes.of(audit.data.labels)
    if tree.suits(classes, values.shape[1]):
        steps = float(queries * classes.count * _PER_TREE_QUERY)
    else:
        per_pair = float(np.interp(values.shape[1], (0, _MANY_FEATURES), _PER_CHEBYSHEV_PAIR))
        steps = queries * (len(values) * per_pair + classes.keeps_margins * classes.count * _PER_CHEBYSHEV_CLASS)
        steps += values.size * _PER_CHEBYSHEV_VALUE
    return Cost(step_seconds(steps), min(values.size * (3 if values.dtype == np.uint8 else 12), audit.runner.memory))


def l2_cost(audit: Audit, request: Request) -> Cost:
    values = audit.data.features.values
    classes = Classes.of(audit.data.labels)
    runner = audit.runner
    plan = make_plan(values, classes, request, runner.memory)
    products, steps = plan.effort
    products /= _BYTE_SPEED_UP if values.dtype == np.uint8 and byte_product.AVAILABLE else 1
    workers = min(runner.threads, plan.workers(runner.memory))
    return Cost(product_seconds(products) + step_seconds(steps), plan.shared_bytes + plan.thread_bytes * workers)


def _parallel(runner: Runner) -> int:
    return min(runner.threads, usable_processors())
