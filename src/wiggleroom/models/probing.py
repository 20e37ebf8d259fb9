"""`wiggleroom.models.probe`."""

from __future__ import annotations

import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from typing import Any

from wiggleroom._core.errors import InputError, listing, whole_number
from wiggleroom._core.progress import Progress
from wiggleroom._core.runner import thread_count
from wiggleroom._core.types import Json
from wiggleroom.adapters import backends
from wiggleroom.adapters.model import Model, Preparation
from wiggleroom.auditing.folder import strict
from wiggleroom.auditing.gates import enforce, parse_gates
from wiggleroom.auditing.result import AuditResult
from wiggleroom.auditing.settings import Epsilon
from wiggleroom.models.measures import Plan, Probe


def probe(
    result: AuditResult,
    models: Mapping[str, Any],
    *,
    weights: Mapping[str, Any] | None = None,
    normalize: Any = None,
    layout: Any = None,
    classes: Any = None,
    epsilon: Any = (),
    samples: int | str = 1000,
    draws: int = 32,
    seed: int = 0,
    device: Any = None,
    batch_size: int = 128,
    force: bool = False,
    require: str | Sequence[str] = (),
    threads: int | None = None,
    quiet: bool = False,
) -> AuditResult:
    """Hold models against an audit. The outcome is added to `result`, which is returned; `save` stores it.

    Each model is a torch module, a scikit-learn classifier, a function of a NumPy batch, or a spec as
    `wiggleroom probe --model` takes it. `normalize`, `layout` and `classes` hold for every model, or are
    mappings by name. The summary is under `probe.models.NAME`, and the tables are in `result.probes`.
    """
    if not isinstance(models, Mapping) or not models:
        raise InputError("Name at least one model: --model NAME=SPEC, or in Python {'name': model}.")
    if odd := [repr(name) for name in models if not re.fullmatch(r"\w[\w.-]{0,99}", str(name))]:
        raise InputError(f"A model's name may hold letters, digits, '_', '-' and '.', which {listing(odd)} does not.")
    each = {"normalize": normalize, "layout": layout, "classes": classes}
    for option, given in (each | {"weights": weights}).items():
        if isinstance(given, Mapping) and (stray := set(given) - set(models)):
            raise InputError(f"--{option} names {listing(sorted(stray))}, but the models are {listing(models)}.")
    gates = parse_gates(require)
    batch_size = whole_number(batch_size, "--batch-size")
    count = None if samples == "all" else whole_number(samples, "--samples, unless it is 'all',")
    held = result._set("against") if result.against is not None else None
    draws = whole_number(draws, "--draws")
    seed = whole_number(seed, "--seed", 0)
    plan = Plan(result, held, count, Epsilon.parse_all(epsilon), draws, seed, force, Progress(quiet))
    data = result.data
    probes = {}

    with ExitStack() as stack:
        for name, spec in models.items():  # Every model's accuracy is checked before anything slow starts.
            with _about(name):
                backend = backends.load(spec, (weights or {}).get(name), threads)
                if backend.module is not None:
                    stack.enter_context(torch_threads(threads))
                own: Json = {
                    key: given.get(name) if isinstance(given, Mapping) else given for key, given in each.items()
                }
                model = stack.enter_context(
                    Model.ready(backend, data, Preparation(**own, device=device, batch_size=batch_size))
                )
                probes[name] = Probe(name, model, plan)
        for name, measured in probes.items():
            with _about(name):
                measured.run()
    for name, measured in probes.items():
        store(result, name, measured)
    enforce(gates, summary_with(result, probes), result)
    return result


def summary_with(result: AuditResult, names: Iterable[str]) -> Json:
    """The summary as one call's gates see it: without the models of earlier calls."""
    return result.summary | {"probe": {"models": {name: result.summary["probe"]["models"][name] for name in names}}}


def store(result: AuditResult, name: str, measured: Probe) -> None:
    result.summary.setdefault("probe", {"models": {}})["models"][name] = strict(measured.summary)
    result._tables[f"probe-{name}"] = measured.table()
    result._arrays[f"probe-{name}"] = measured.arrays


@contextmanager
def torch_threads(threads: int | None) -> Iterator[None]:
    torch = backends.torch_module()
    before = torch.get_num_threads()
    torch.set_num_threads(before if threads is None else thread_count(threads))
    try:
        yield
    finally:
        torch.set_num_threads(before)


@contextmanager
def _about(name: str) -> Iterator[None]:
    try:
        yield
    except InputError as error:
        raise type(error)(f"Model {name!r}: {error}") from error
