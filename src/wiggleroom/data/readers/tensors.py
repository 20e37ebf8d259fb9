"""PyTorch's tensors, known by their methods so that PyTorch is never imported."""

from __future__ import annotations

import numpy as np


def from_tensors(value: object) -> object:
    """A tensor, or a list of them, as NumPy. Anything else is returned as it is."""
    if isinstance(value, list | tuple) and value and hasattr(value[0], "detach"):
        return [from_tensor_item(item) for item in value]
    if not hasattr(value, "detach"):
        return value
    tensor = value.detach().cpu()
    if "bfloat" in str(tensor.dtype):  # NumPy has no such type.
        tensor = tensor.float()
    return tensor.numpy()


def from_tensor_item(item: object) -> object:
    """As `from_tensors`, but a tensor with no axes becomes a number."""
    converted = from_tensors(item)
    return converted[()] if isinstance(converted, np.ndarray) else converted
