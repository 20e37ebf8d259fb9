"""The expected time and memory of an audit, from rates measured on one core (see docs/performance.md)."""

from __future__ import annotations

import numpy as np

from wiggleroom._core.errors import InputError
from wiggleroom._core.memory import format_size, free_memory
from wiggleroom._core.progress import duration
from wiggleroom.auditing.part import Audit, Cost, Part
from wiggleroom.geometry import tree
from wiggleroom.geometry.classes import Classes
from wiggleroom.geometry.l2.plan import make_plan
from wiggleroom.geometry.l2.sweep import Request
from wiggleroom.geometry.products import byte_product

_LONG_SECONDS = 15
_FLOAT_PRODUCTS = 4e10  # a second
_BYTE_PRODUCTS = 2.5e11
_PER_DISTANCE = 4e-9  # to select from a row and screen it
_PER_SOLVED_VERTEX = 1.5e-7
_PER_CHEBYSHEV_PAIR = 2e-9
_PER_TREE_QUERY = 6e-6
_BYTES_PER_SAMPLE = 1000
_BYTES_PER_PAIR = 300


def announce(audit: Audit, pending: list[Part]) -> None:
    """Refuse what cannot fit, and say what a long run will take."""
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
    costs = [part.cost(audit) for part in pending]
    costs.append(Cost() if request is None else _l2_cost(audit, request))
    seconds = sum(cost.seconds for cost in costs) / runner.threads
    if seconds > _LONG_SECONDS:
        where = "here, less on a larger cluster" if runner.cluster else f"on {runner.threads} threads"
        memory = format_size(results + max(cost.working_bytes for cost in costs))
        runner.progress.say(f"Expect roughly {duration(seconds)} {where}, and {memory} of memory beyond the data.")


def product_seconds(multiply_adds: float) -> float:
    """For float32 matrix products."""
    return multiply_adds / _FLOAT_PRODUCTS


def chebyshev_cost(audit: Audit) -> Cost:
    values = audit.data.features.values
    classes = Classes.of(audit.data.labels)
    if tree.suits(classes, values.shape[1]):
        seconds = len(values) * classes.count * _PER_TREE_QUERY
    else:
        seconds = len(values) ** 2 * _PER_CHEBYSHEV_PAIR
    return Cost(seconds, min(values.size * (1 if values.dtype == np.uint8 else 10), audit.runner.memory))


def _l2_cost(audit: Audit, request: Request) -> Cost:
    values = audit.data.features.values
    count, features = values.shape
    classes = Classes.of(audit.data.labels)
    runner = audit.runner
    plan = make_plan(values, classes, request, runner.memory)
    distances = sum(task.cost for task in plan.tasks)
    if plan.use_tree:
        seconds = distances * _PER_TREE_QUERY
    else:
        products = features * sum(task.cost / (2 if task.mirror >= 0 else 1) for task in plan.tasks)
        rate = _BYTE_PRODUCTS if values.dtype == np.uint8 and byte_product.AVAILABLE else _FLOAT_PRODUCTS
        seconds = products / rate + distances * _PER_DISTANCE / (1 if plan.with_gram.any() else 4)
    solved = count * (classes.count if request.all_pairs else request.others + request.own)
    seconds += solved * min(request.neighbors, classes.sizes.mean()) * _PER_SOLVED_VERTEX
    workers = min(runner.threads, plan.workers(runner.memory))
    return Cost(seconds, plan.shared_bytes + plan.thread_bytes * workers)
