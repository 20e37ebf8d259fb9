"""The expected time and memory of an audit, from rates measured on one core (see docs/performance.md)."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from wiggleroom._core.errors import InputError
from wiggleroom._core.memory import format_size, free_memory
from wiggleroom._core.progress import duration
from wiggleroom._core.runner import Runner
from wiggleroom.auditing.margins import wanted_in_l2
from wiggleroom.auditing.settings import Settings
from wiggleroom.data.dataset import Dataset
from wiggleroom.geometry import tree
from wiggleroom.geometry.classes import Classes
from wiggleroom.geometry.l2.plan import make_plan
from wiggleroom.geometry.products import byte_product

_LONG_SECONDS = 15
_FLOAT_PRODUCTS = 4e10  # a second
_BYTE_PRODUCTS = 2.5e11
_PER_DISTANCE = 4e-9  # to select from a row and screen it
_PER_SOLVED_VERTEX = 1.5e-7
_PER_CHEBYSHEV_PAIR = 2e-9
_PER_TREE_QUERY = 6e-6
_BYTES_PER_SAMPLE = 1000


class Estimate(NamedTuple):
    seconds: float
    results: int  # bytes
    working: int


def estimate(data: Dataset, settings: Settings, runner: Runner) -> Estimate:
    values = data._values
    classes = Classes.of(data._labels)
    count, features = values.shape
    is_bytes = values.dtype == np.uint8
    seconds = 0.0
    working = 0
    by_tree = count * classes.count * _PER_TREE_QUERY
    if (wanted := wanted_in_l2(data, settings, "labels" in settings)) is not None:
        plan = make_plan(values, classes, wanted, runner.memory)
        entries = sum(task.cost / (2 if task.mirror >= 0 else 1) for task in plan.tasks)
        rate = _BYTE_PRODUCTS if is_bytes and byte_product.AVAILABLE else _FLOAT_PRODUCTS
        seconds = (
            by_tree
            if plan.use_tree
            else entries * features / rate + count**2 * _PER_DISTANCE / (1 if plan.with_gram.any() else 4)
        )
        solved = count * (classes.count if wanted.all_pairs else 1 + wanted.own)
        seconds += solved * min(wanted.neighbors, classes.sizes.mean()) * _PER_SOLVED_VERTEX
        working = plan.shared_bytes + plan.thread_bytes * min(runner.threads, plan.workers(runner.memory))
    if passes := ("linf" in settings) + ("perception" in settings):
        seconds += passes * (by_tree if tree.suits(classes, features) else count**2 * _PER_CHEBYSHEV_PAIR)
        working = max(working, min(values.size * (1 if is_bytes else 10), runner.memory))
    results = count * (_BYTES_PER_SAMPLE + 300 * classes.count * settings.all_pairs)
    return Estimate(seconds / runner.threads, results, working)


def announce(data: Dataset, settings: Settings, runner: Runner) -> None:
    """Refuse what cannot fit, and say what a long run will take."""
    expected = estimate(data, settings, runner)
    if expected.results > (free := free_memory()):
        raise InputError(
            f"The results of this audit need {format_size(expected.results)} of memory, and {format_size(free)} is "
            "free. Leave out --all-pairs, or --exclude some rows."
        )
    if expected.seconds > _LONG_SECONDS:
        where = "here, less on a larger cluster" if runner.cluster else f"on {runner.threads} threads"
        memory = format_size(expected.results + expected.working)
        runner.progress.say(
            f"Expect roughly {duration(expected.seconds)} {where}, and {memory} of memory beyond the data."
        )
