"""Each kind of model behind one call: a batch in the model's own layout in, its raw outputs out."""

from __future__ import annotations

import hashlib
import os
import warnings
import zipfile
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from wiggleroom._core.errors import InputError, import_extra
from wiggleroom._core.files import import_object
from wiggleroom._core.types import Array
from wiggleroom.data.raw import reading_as


@dataclass
class Backend:
    kind: str
    call: Callable[[Any], Any]
    module: Any = None  # set for PyTorch, whose `call` takes tensors and has gradients
    batch: int | None = None  # if it is fixed
    classes: Any = None
    coefficients: tuple[Array, Array] | None = None
    sha256: str | None = None


def torch_module() -> Any:
    return import_extra("torch", "torch", "Working with PyTorch models")


def is_module(model: Any) -> bool:
    return any(kind.__module__ == "torch.nn.modules.module" for kind in type(model).__mro__)


def load(spec: Any, weights: Any = None, threads: int | None = None) -> Backend:
    """`spec` is a model, a model file, or `file.py:factory` or `package.module:factory`."""
    path = None
    if not isinstance(spec, str | os.PathLike):
        backend = _of_object(spec)
    elif Path(spec).is_file() and Path(spec).suffix != ".py":
        backend = _of_file(path := Path(spec), threads)
    elif ":" in str(spec):
        backend = _of_object(built(str(spec)))
    else:
        raise InputError(f"The model {os.fspath(spec)!r} is neither a model file nor of the form file.py:factory.")
    if weights is not None:
        _load_weights(backend, path := Path(weights))
    if path is not None:
        with path.open("rb") as file:
            backend.sha256 = hashlib.file_digest(file, "sha256").hexdigest()
    return backend


def built(spec: str) -> Any:
    try:
        found = import_object(spec)
    except InputError as error:
        if getattr(error.__cause__, "name", None) == "torch":
            torch_module()
        raise
    if is_module(found) or not callable(found):
        return found
    try:
        return found()
    except Exception as error:
        raise InputError(f"Calling {spec} with no arguments failed: {type(error).__name__}: {error}") from error


def _of_object(model: Any) -> Backend:
    if is_module(model):
        inputs = _placeholders(model)
        size = inputs[0].shape[0] if inputs else None
        return Backend("torch", model, model, size if isinstance(size, int) else None)
    if type(model).__name__ == "ExportedProgram":
        return _of_object(model.module())
    if hasattr(model, "get_inputs") and hasattr(model, "run"):
        return _of_session(model)
    for method in ("predict_proba", "decision_function", "predict"):
        if hasattr(model, method):
            linear = (np.atleast_2d(model.coef_), np.atleast_1d(model.intercept_)) if hasattr(model, "coef_") else None
            return Backend(
                "scikit-learn", getattr(model, method), classes=getattr(model, "classes_", None), coefficients=linear
            )
    if callable(model):
        return Backend("function", model)
    raise InputError(
        f"A {type(model).__name__} is not a model: give a torch module, a scikit-learn classifier or a function."
    )


def _placeholders(module: Any) -> list[Any]:
    """The example inputs of an exported module."""
    if not isinstance(module, torch_module().fx.GraphModule):
        return []
    return [node.meta["val"] for node in module.graph.nodes if node.op == "placeholder" and "val" in node.meta]


def _of_file(path: Path, threads: int | None) -> Backend:
    if path.suffix.lower() == ".onnx":
        runtime = import_extra("onnxruntime", "onnx", "Probing an ONNX model")
        options = runtime.SessionOptions()
        options.intra_op_num_threads = threads or 0
        options.log_severity_level = 4
        with reading_as("an ONNX model", path):
            return _of_session(runtime.InferenceSession(str(path), options, providers=["CPUExecutionProvider"]))
    torch = torch_module()
    with reading_as("a torch.export or TorchScript file", path), warnings.catch_warnings(action="ignore"):
        with zipfile.ZipFile(path) as archive:
            names = {name.partition("/")[2] for name in archive.namelist()}
        if "constants.pkl" in names:
            backend = _of_object(torch.jit.load(path, map_location="cpu"))
        elif "data.pkl" in names:
            raise InputError(
                f"{path} was written by torch.save, so it does not describe the network. Give the network as "
                f"--model NAME=file.py:factory, and its state dict as --weights NAME={path}."
            )
        else:
            with path.open("rb") as file:
                backend = _of_object(torch.export.load(file))
    backend.kind = "TorchScript" if "constants.pkl" in names else "torch.export"
    return backend


def _of_session(session: Any) -> Backend:
    first = session.get_inputs()[0]
    kind = {"tensor(double)": np.float64, "tensor(float16)": np.float16}.get(first.type, np.float32)

    def call(x: Array) -> Any:
        outputs = session.run(None, {first.name: x.astype(kind)})
        return next((out for out in outputs if isinstance(out, np.ndarray) and out.dtype.kind == "f"), outputs[0])

    return Backend("ONNX", call, batch=first.shape[0] if first.shape and isinstance(first.shape[0], int) else None)


def _load_weights(backend: Backend, path: Path) -> None:
    if backend.module is None:
        raise InputError(f"--weights needs a PyTorch module, and this model is of the kind {backend.kind}.")
    if not path.is_file():
        raise InputError(f"--weights: there is no file {path}.")
    with reading_as("a state dict of tensors alone", path):
        state = torch_module().load(path, map_location="cpu", weights_only=True)
        state = next(
            (state[key] for key in ("state_dict", "model_state_dict", "model") if isinstance(state.get(key), Mapping)),
            state,
        )
    try:
        backend.module.load_state_dict(state, strict=True)
    except RuntimeError as error:
        raise InputError(f"The weights in {path} do not fit the model: {' '.join(str(error).split())[:400]}") from error


def tensor_of(output: Any) -> Any:
    """The scores among whatever a network returns."""
    if isinstance(output, Mapping):
        return output["logits"] if "logits" in output else next(iter(output.values()))
    return output[0] if isinstance(output, tuple) else getattr(output, "logits", output)


def device_named(name: Any) -> Any:
    torch = torch_module()
    try:
        return torch.empty(0, device=name).device
    except (RuntimeError, AssertionError) as error:
        raise InputError(f"The device {name!r} is not available: {str(error).splitlines()[0]}") from error


@contextmanager
def evaluating(module: Any, device: Any = None) -> Iterator[Any]:
    """Put a module in eval mode, on a device, and afterwards back as it was. Yields a tensor of its kind."""
    torch = torch_module()
    parts = list(module.modules()) if is_module(module) else []
    tensors = [tensor for part in parts[:1] for tensor in (*part.parameters(), *part.buffers())]
    like = next((tensor for tensor in tensors if tensor.is_floating_point()), torch.empty(0)).detach().new_empty(0)
    target = like.device if device is None else device_named(device)
    modes = [getattr(part, "training", None) for part in parts]
    try:
        for part, mode in zip(parts, modes, strict=True):
            if mode:  # Set directly, since an exported module's eval() raises.
                part.training = False
        if target != like.device and parts:
            module.to(target)
        with torch.inference_mode(False):
            yield like.to(target)
    finally:
        if target != like.device and parts:
            module.to(like.device)
        for part, mode in zip(parts, modes, strict=True):
            if mode:
                part.training = True
