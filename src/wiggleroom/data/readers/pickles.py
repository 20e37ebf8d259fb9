"""Reads a pickle of plain values and numeric arrays without running anything.

NumPy's own constructors are never called with what the file says: stand-ins collect the arguments, and the
array is then a view of bytes that the file really holds.
"""

from __future__ import annotations

import io
import pickle
import pickletools
from typing import Literal

import numpy as np

from wiggleroom._core.errors import InputError
from wiggleroom._core.types import Array

_MOST_TUPLES = 1000  # Hashing a deeply nested tuple would overflow the C stack.


class _Dtype:
    __slots__ = ("code",)

    def __init__(self, code: str) -> None:
        self.code = code

    def __setstate__(self, state: tuple[int, str]) -> None:
        byte_order = state[1]
        self.code = byte_order + self.code


class _Array:
    __slots__ = ("value",)

    def __setstate__(self, state: tuple[int, tuple[int, ...], _Dtype, bool, bytes | str]) -> None:
        _, shape, dtype, fortran, data = state
        self.value = _view(data, dtype, shape, "F" if fortran else "C")


def _view(data: bytes | str, dtype: _Dtype, shape: tuple[int, ...], order: Literal["C", "F"]) -> Array:
    if np.dtype(dtype.code).kind not in "iuf":
        raise pickle.UnpicklingError(f"it holds an array of type {dtype.code}")
    data = data.encode("latin1") if isinstance(data, str) else data
    return np.frombuffer(data, dtype.code).reshape(shape, order=order)


class _Unpickler(pickle.Unpickler):
    where: object

    def find_class(self, module: str, name: str) -> object:
        # Fresh functions each time, since a pickle can set attributes on whatever it is handed.
        stand_ins = {
            "numpy.ndarray": None,
            "numpy.dtype": lambda code, *_: _Dtype(code),
            "numpy.core.multiarray._reconstruct": lambda *_: _Array(),
            "numpy.core.multiarray.scalar": lambda dtype, data: _view(data, dtype, (), "C").item(),
            "numpy.core.numeric._frombuffer": lambda *parts: _view(*parts),
            "_codecs.encode": lambda text, _: text.encode("latin1"),
        }
        key = f"{module.replace('._core', '.core')}.{name}"
        if key not in stand_ins:
            raise InputError(
                f"{self.where} is refused: its pickle names {key[:80]!r}, and only NumPy arrays are allowed."
            )
        return stand_ins[key]


def load_dict(data: bytes, where: object) -> dict[str, object]:
    _check_claims(data)
    unpickler = _Unpickler(io.BytesIO(data), encoding="latin1")
    unpickler.where = where
    loaded = {}
    for key, value in unpickler.load().items():
        name = key.decode("latin1") if isinstance(key, bytes) else key
        loaded[name] = value.value if isinstance(value, _Array) else value
    return loaded


def _check_claims(data: bytes) -> None:
    tuples = 0
    for opcode, argument, _ in pickletools.genops(data):  # This also checks each claimed length against the data.
        tuples += "TUPLE" in opcode.name
        reserves_too_much = opcode.name.endswith(("PUT", "FRAME")) and int(argument or 0) > len(data)
        if tuples > _MOST_TUPLES or reserves_too_much:
            raise pickle.UnpicklingError("its pickle claims more than it holds")
