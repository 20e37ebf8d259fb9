"""ONNX models, run by onnxruntime."""

from __future__ import annotations

import importlib.util
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Protocol, cast, runtime_checkable

import numpy as np

from wiggleroom._core.errors import InputError, import_extra, listing
from wiggleroom._core.runner import thread_count
from wiggleroom._core.types import Array
from wiggleroom.data.raw import reading_as
from wiggleroom.models.loading.backend import Backend, BatchSizes, LinearPart, sha256_of
from wiggleroom.models.loading.onnx_graphs import affine_graph, weight_files

_FLOATS = {"float": "float32", "double": "float64"}
_LABEL_OUTPUTS = ("label", "output_label")  # as the converters of scikit-learn and its like name `predict`


class _Port(Protocol):
    name: str
    type: str
    shape: Sequence[object]


@runtime_checkable
class Session(Protocol):
    def get_inputs(self) -> Sequence[_Port]: ...

    def run(self, outputs: list[str] | None, inputs: Mapping[str, Array], /) -> Sequence[object]: ...


def of_file(path: Path, threads: int | None) -> Backend:
    with reading_as("an ONNX model", path):
        backend = of_session(_session(str(path), threads))
        if importlib.util.find_spec("onnx") is None:
            note = "Without the package onnx, the hash covers no weights in other files. Install wiggleroom[onnx]."
            return replace(backend, sha256=sha256_of([path]), notes=(*backend.notes, note))
        sha256 = sha256_of([path, *weight_files(path)])

    def linear_part() -> LinearPart | None:
        graph = affine_graph(path)
        return graph and LinearPart(of_session(_session(graph.model, threads)).call, graph.activation)

    return replace(backend, sha256=sha256, linear_part=linear_part)


def of_session(session: Session) -> Backend:
    first, *more = session.get_inputs()
    if more:
        raise InputError(
            f"The ONNX model has the inputs {listing(port.name for port in (first, *more))}, and only one can be fed. "
            "Give --model NAME=file.py:factory, which returns a function that calls it."
        )
    element = first.type.removeprefix("tensor(").removesuffix(")")
    dtype = np.dtype(_FLOATS.get(element, element) if "int" in element or element in (*_FLOATS, "float16") else "f4")
    size = first.shape[0] if first.shape else None

    def fed(x: Array) -> dict[str, Array]:
        if dtype.kind != "f":
            x = np.rint(x).clip(np.iinfo(dtype).min, np.iinfo(dtype).max)
        return {first.name: x.astype(dtype)}

    def call(x: Array) -> object:
        outputs = session.run(None, fed(x))
        return next((out for out in outputs if isinstance(out, np.ndarray) and out.dtype.kind == "f"), outputs[0])

    ports: Sequence[_Port] = getattr(session, "get_outputs", list)()
    labels = [port.name for port in ports if port.name in _LABEL_OUTPUTS and "float" not in port.type][:1]
    return Backend(
        "ONNX",
        call,
        notes=() if dtype.kind == "f" else (f"Its input is {dtype}, so what it is given is rounded.",),
        batch_sizes=BatchSizes(size, size) if isinstance(size, int) and size > 0 else BatchSizes(),
        white=255.0 if dtype == np.uint8 else None,
        decide=(lambda x: session.run(labels, fed(x))[0]) if labels else None,
    )


def _session(model: str | bytes, threads: int | None) -> Session:
    runtime = import_extra("onnxruntime", "onnx", "Probing an ONNX model")
    options = runtime.SessionOptions()
    options.intra_op_num_threads = thread_count(threads)
    options.log_severity_level = 4
    return cast(Session, runtime.InferenceSession(model, options, providers=["CPUExecutionProvider"]))
