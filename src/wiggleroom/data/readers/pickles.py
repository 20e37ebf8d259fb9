"""Reads a pickle of plain values and numeric arrays without running anything.

NumPy's own constructors are never called with what the file says: stand-ins collect the arguments, and the
array is then a view of bytes that the file really holds.
"""

from __future__ import annotations

import io
import pickle
import pickletools
from typing import Any

import numpy as np

from wiggleroom._core.errors import InputError

_MOST_TUPLES = 1000  # Hashing a deeply nested tuple would overflow the C stack.


class _Dtype:
    __slots__ = ("code",)

    def __init__(self, code: str) -> None:
        self.code = code

    def __setstate__(self, state: Any) -> None:
        self.code = state[1] + self.code


class _Array:
    __slots__ = ("value",)

    def __setstate__(self, state: Any) -> None:
        _, shape, dtype, fortran, data = state
        self.value = _view(data, dtype, shape, "F" if fortran else "C")


def _view(data: Any, dtype: _Dtype, shape: Any, order: Any) -> Any:
    if np.dtype(dtype.code).kind not in "iuf":
        raise pickle.UnpicklingError(f"it holds an array of type {dtype.code}")
    data = data.encode("latin1") if isinstance(data, str) else data
    return np.frombuffer(data, dtype.code).reshape(shape, order=order)


class _Unpickler(pickle.Unpickler):
    where: object

    def find_class(self, module: str, name: str) -> Any:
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


def load_dict(data: bytes, where: object) -> dict[str, Any]:
    tuples = 0
    for opcode, argument, _ in pickletools.genops(data):  # This also checks each claimed length against the data.
        tuples += "TUPLE" in opcode.name
        if tuples > _MOST_TUPLES or (opcode.name.endswith(("PUT", "FRAME")) and int(argument or 0) > len(data)):
            raise pickle.UnpicklingError("its pickle claims more than it holds")
    unpickler = _Unpickler(io.BytesIO(data), encoding="latin1")
    unpickler.where = where
    return {
        key.decode("latin1") if isinstance(key, bytes) else key: value.value if isinstance(value, _Array) else value
        for key, value in unpickler.load().items()
    }
