"""Reads the tensors of a checkpoint without running any code.

PyTorch's weights-only loader refuses a file that names any class it does not know. Here each such name is given an
inert stand-in, so that nothing is imported or called, and the tensors beside it load.
"""

from __future__ import annotations

import pickle
import pickletools
import re
import warnings
import zipfile
from collections import OrderedDict
from collections.abc import Callable, Mapping
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from wiggleroom._core.errors import InputError, import_extra
from wiggleroom._core.pytorch import torch
from wiggleroom.data.raw import reading_as

_OLD_FORMAT = b"\x8a\x0al\xfc\x9cF\xf9 j\xa8P\x19"  # the number that opened a file before PyTorch 1.6
_OLD_PICKLES = 4  # that number, a version, the system, and then what was saved
_RENAMED = {"__builtin__": "builtins", "copy_reg": "copyreg"}


class Checkpoint(NamedTuple):
    saved: object
    skipped: list[str]  # the classes and functions that it names, and that were left alone


class _Inert:
    def __init__(self, *_: object) -> None:
        pass

    def __setstate__(self, _: object) -> None:
        pass


def _as_inert_class(*_: object) -> type:
    """For `getattr`, whose result a pickle may call."""
    return _Inert


def _as_mapping(*_: object) -> object:
    return OrderedDict()


# For a subclass of dict, since the loader sets items on plain ones only.
_InertMapping = type("_InertMapping", (), {"__new__": _as_mapping})


def is_checkpoint(path: Path) -> bool:
    """Whether `torch.save` or safetensors wrote it."""
    if not zipfile.is_zipfile(path):
        return _OLD_FORMAT in _opening(path) or _is_safetensors(path)
    with zipfile.ZipFile(path) as archive:
        names = {name.partition("/")[2] for name in archive.namelist()}
    return "data.pkl" in names and "constants.pkl" not in names


def read_checkpoint(path: Path) -> Checkpoint:
    with reading_as("a checkpoint of torch.save or safetensors", path), warnings.catch_warnings(action="ignore"):
        if _is_safetensors(path):
            reader = import_extra("safetensors.torch", "torch", "Reading a .safetensors file")
            return Checkpoint(reader.load_file(path), [])
        if not is_checkpoint(path):
            raise InputError(
                f"--weights: {path} is damaged, or is not a checkpoint of torch.save or safetensors. A TorchScript, "
                "torch.export, ONNX or joblib file holds a whole model: give it as --model."
            )
        with suppress(pickle.UnpicklingError):
            return Checkpoint(_tensors(path, {}), [])
        unknown = _unknown_names(path)
        with suppress(pickle.UnpicklingError):
            return Checkpoint(_tensors(path, dict.fromkeys(unknown, _Inert)), unknown)
        stand_ins = {name: _Inert if name.startswith("numpy") else _InertMapping for name in unknown}
        try:
            return Checkpoint(_tensors(path, stand_ins), unknown)
        except (pickle.UnpicklingError, TypeError, ValueError) as error:
            raise InputError(
                f"--weights: {path} cannot be read without running code ({_cause(error)}). If you trust it, load it "
                "yourself, and save the weights alone: torch.save(model.state_dict(), 'weights.pt')."
            ) from error


def _opening(path: Path) -> bytes:
    with path.open("rb") as file:
        return file.read(32)


def _is_safetensors(path: Path) -> bool:
    return _opening(path)[5:10] == b'\0\0\0{"'  # the header's length in 8 bytes, and then the header


def _tensors(path: Path, stand_ins: Mapping[str, Callable[..., object]]) -> object:
    if "builtins.getattr" in stand_ins:
        stand_ins = {**stand_ins, "builtins.getattr": _as_inert_class, __name__: _Inert}
    allowed: list[Callable[..., object] | tuple[Callable[..., object], str]]
    allowed = [(stand_in, name) for name, stand_in in stand_ins.items()]
    with torch.serialization.safe_globals(allowed), path.open("rb") as file:
        return torch.load(file, map_location="cpu", weights_only=True)


def _unknown_names(path: Path) -> list[str]:
    if zipfile.is_zipfile(path):
        with suppress(pickle.UnpicklingError):
            return sorted(torch.serialization.get_unsafe_globals_in_checkpoint(path))
        return []
    with path.open("rb") as file:
        steps = [step for _ in range(_OLD_PICKLES) for step in pickletools.genops(file)]
    named = (str(argument).split(" ", 1) for opcode, argument, _ in steps if opcode.name == "GLOBAL")
    foreign = ((module, name) for module, name in named if not module.startswith(("torch", "_codecs")))
    return sorted({f"{_RENAMED.get(module, module)}.{name}" for module, name in foreign} - {"collections.OrderedDict"})


def _cause(error: Exception) -> str:
    """PyTorch's own reason, without the advice and the terminal codes around it."""
    text = " ".join(re.sub(r"\x1b\[\d*m", "", str(error)).split())
    found = re.search(r"(Trying to|Unsupported|Can only).*?(?=\. |\.?\s*Check the|$)", text)
    return (found[0] if found else text)[:160]
