"""Each kind of model behind one call: a batch in the model's own layout in, its raw outputs out."""

from __future__ import annotations

import hashlib
import os
import warnings
import zipfile
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Protocol, runtime_checkable

import numpy as np

from wiggleroom._core.errors import InputError, import_extra
from wiggleroom._core.files import import_object
from wiggleroom._core.types import Array
from wiggleroom.adapters.pytorch import is_module, require_torch, torch
from wiggleroom.data.raw import reading_as
from wiggleroom.options.shared import PathLike

_CHECKPOINT_KEYS = ("state_dict", "model_state_dict", "model")  # where training scripts keep the weights


@dataclass(frozen=True)
class Backend:
    kind: str
    call: Callable[..., object]
    module: torch.nn.Module | None = None  # set for PyTorch, whose `call` takes tensors and has gradients
    fixed_batch_size: int | None = None
    classes: object = None  # the label of each output, if the model knows them
    coefficients: tuple[Array, Array] | None = None  # of a scikit-learn model that has them
    sha256: str | None = None
    notes: tuple[str, ...] = ()


class _OnnxInput(Protocol):
    name: str
    type: str
    shape: Sequence[object]


@runtime_checkable
class _OnnxSession(Protocol):
    def get_inputs(self) -> Sequence[_OnnxInput]: ...

    def run(self, outputs: None, inputs: Mapping[str, Array], /) -> Sequence[object]: ...


def load(spec: object, weights: PathLike | None = None, threads: int | None = None) -> Backend:
    """`spec` is a model, a model file, or `file.py:factory` or `package.module:factory`."""
    if not isinstance(spec, str | os.PathLike):
        backend = _of_object(spec)
    elif (path := Path(spec)).is_file() and path.suffix != ".py":
        backend = _of_onnx_file(path, threads) if path.suffix.lower() == ".onnx" else _of_torch_file(path)
        backend = replace(backend, sha256=_sha256(path))
    elif ":" in str(spec):
        backend = _of_object(build(str(spec)))
    else:
        raise InputError(f"The model {os.fspath(spec)!r} is neither a model file nor of the form file.py:factory.")
    if weights is None:
        return backend
    _load_weights(backend, Path(weights))
    return replace(backend, sha256=_sha256(Path(weights)))


def build(spec: str) -> object:
    """The model that `file.py:name` holds or, if that is a factory, returns."""
    try:
        found: object = import_object(spec)
    except InputError as error:
        if getattr(error.__cause__, "name", None) == "torch":
            require_torch()  # Its message says how to install it.
        raise
    if is_module(found) or not callable(found):
        return found
    try:
        return found()
    except Exception as error:
        raise InputError(f"Calling {spec} with no arguments failed: {type(error).__name__}: {error}") from error


def _of_object(model: object) -> Backend:
    if is_module(model):
        return Backend("torch", model, model, _exported_batch_size(model))
    if type(model).__name__ == "ExportedProgram" and hasattr(model, "module"):
        return _of_object(model.module())
    if isinstance(model, _OnnxSession):
        return _of_session(model)
    for method in ("predict_proba", "decision_function", "predict"):
        if hasattr(model, method):
            classes = getattr(model, "classes_", None)
            return Backend("scikit-learn", getattr(model, method), classes=classes, coefficients=_coefficients(model))
    if callable(model):
        return Backend("function", model)
    raise InputError(
        f"A {type(model).__name__} is not a model: give a torch module, a scikit-learn classifier or a function."
    )


def _coefficients(model: object) -> tuple[Array, Array] | None:
    if hasattr(model, "coef_") and hasattr(model, "intercept_"):
        return np.atleast_2d(model.coef_), np.atleast_1d(model.intercept_)
    return None


def _exported_batch_size(module: torch.nn.Module) -> int | None:
    """That of an exported module's example input, unless it was exported as variable."""
    if not isinstance(module, torch.fx.GraphModule):
        return None
    examples = [node.meta["val"] for node in module.graph.nodes if node.op == "placeholder" and "val" in node.meta]
    size = examples[0].shape[0] if examples else None
    return size if isinstance(size, int) else None


def _of_torch_file(path: Path) -> Backend:
    require_torch()
    with reading_as("a torch.export or TorchScript file", path), warnings.catch_warnings(action="ignore"):
        with zipfile.ZipFile(path) as archive:
            names = {name.partition("/")[2] for name in archive.namelist()}
        if "constants.pkl" in names:
            return replace(_of_object(torch.jit.load(path, map_location="cpu")), kind="TorchScript")
        if "data.pkl" in names:
            raise InputError(
                f"{path} was written by torch.save, so it does not describe the network. Give the network as "
                f"--model NAME=file.py:factory, and its state dict as --weights NAME={path}."
            )
        with path.open("rb") as file:
            return replace(_of_object(torch.export.load(file)), kind="torch.export")


def _of_onnx_file(path: Path, threads: int | None) -> Backend:
    runtime = import_extra("onnxruntime", "onnx", "Probing an ONNX model")
    options = runtime.SessionOptions()
    options.intra_op_num_threads = threads or 0
    options.log_severity_level = 4
    with reading_as("an ONNX model", path):
        return _of_session(runtime.InferenceSession(str(path), options, providers=["CPUExecutionProvider"]))


def _of_session(session: _OnnxSession) -> Backend:
    first = session.get_inputs()[0]
    dtype = {"tensor(double)": "float64", "tensor(float16)": "float16"}.get(first.type, "float32")
    size = first.shape[0] if first.shape else None

    def call(x: Array) -> object:
        outputs = session.run(None, {first.name: x.astype(dtype)})
        return next((out for out in outputs if isinstance(out, np.ndarray) and out.dtype.kind == "f"), outputs[0])

    return Backend("ONNX", call, fixed_batch_size=size if isinstance(size, int) else None)


def _load_weights(backend: Backend, path: Path) -> None:
    if backend.module is None:
        raise InputError(f"--weights needs a PyTorch module, and this model is of the kind {backend.kind}.")
    if not path.is_file():
        raise InputError(f"--weights: there is no file {path}.")
    with reading_as("a state dict of tensors alone", path):
        saved = torch.load(path, map_location="cpu", weights_only=True)
        state = next((saved[key] for key in _CHECKPOINT_KEYS if isinstance(saved.get(key), Mapping)), saved)
    try:
        backend.module.load_state_dict(state, strict=True)
    except RuntimeError as error:
        raise InputError(f"The weights in {path} do not fit the model: {' '.join(str(error).split())[:400]}") from error


def _sha256(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()
