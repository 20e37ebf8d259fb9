"""Calling a model on samples: in its units, normalised, laid out, and in batches of a size that it takes."""

from __future__ import annotations

import warnings
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from wiggleroom._core.errors import InputError, WiggleroomError
from wiggleroom._core.pytorch import Batch, library_of, scores_in, torch
from wiggleroom._core.types import Array
from wiggleroom.models.loading.backend import Backend, BatchSizes
from wiggleroom.models.loading.columns import Columns
from wiggleroom.models.loading.layouts import laid_out
from wiggleroom.models.loading.normalisation import Normalisation
from wiggleroom.models.loading.outputs import check_finite
from wiggleroom.models.loading.units import ModelInput, Units


@dataclass(frozen=True)
class Caller:
    backend: Backend
    model_input: ModelInput
    units: Units
    normalisation: Normalisation
    layout: str
    batch_size: int
    like: torch.Tensor | None  # for PyTorch: has the type and the device of the model's inputs
    columns: Columns | None = None  # for a model that takes a table
    notes: tuple[str, ...] = ()

    def tensor(self, x: Array) -> torch.Tensor:
        assert self.like is not None
        return torch.tensor(np.ascontiguousarray(x), dtype=self.like.dtype, device=self.like.device)

    def outputs(self, samples: Array) -> Array:
        """What the model gives, for any number of samples."""
        outputs = self.through(self.backend.call, samples)
        check_finite(outputs)
        return outputs

    def through(self, call: Callable[..., object], samples: Array) -> Array:
        """What a function gives that takes the model's inputs."""
        try:
            return self.trying(call, samples)
        except WiggleroomError:
            raise
        except Exception as error:  # Whatever the user's model raises.
            raise InputError(
                f"It works on the audit's first samples, but fails on others, or on changed ones: {last_line(error)}"
            ) from error

    def trying(self, call: Callable[..., object], samples: Array) -> Array:
        """The same, with the model's own errors."""
        one_batch = self._on_arrays if self.backend.module is None else self._on_tensors
        starts = range(0, len(samples), self.batch_size)
        return np.concatenate([one_batch(call, samples[start : start + self.batch_size]) for start in starts])

    def outputs_with_gradients(self, samples: torch.Tensor) -> torch.Tensor:
        return self._with_gradients(self.backend.call, samples)

    def model_tensor(self, samples: torch.Tensor) -> torch.Tensor:
        """What a module is given. It is never the caller's own tensor, which the module might change."""
        if self._tensor_units is None:
            return laid_out(samples.clone(), self.layout)
        gain, offset = self._tensor_units
        return laid_out(torch.addcmul(offset, samples, gain), self.layout)

    @cached_property
    def batch_sizes(self) -> BatchSizes:
        """A lone sample goes in twice where it may, since many models end in a `squeeze` that would drop its axis."""
        least, most = self.backend.batch_sizes
        return BatchSizes(max(least, min(2, most or 2, self.batch_size)), most)

    @cached_property
    def all_units(self) -> Units:
        """With the normalisation."""
        mean, std = self.normalisation
        return Units(self.units.gain / std, (self.units.offset - mean) / std)

    @cached_property
    def _tensor_units(self) -> tuple[torch.Tensor, torch.Tensor] | None:
        gain, offset = self.all_units
        with torch.inference_mode(False):
            return None if self.all_units.change_nothing else (self.tensor(gain), self.tensor(offset))

    def _with_gradients(self, call: Callable[..., object], samples: torch.Tensor) -> torch.Tensor:
        def on_batch(batch: torch.Tensor) -> torch.Tensor:
            return torch.as_tensor(scores_in(call(batch)))  # A module may leave PyTorch, and answer with an array.

        return _in_allowed_batches(on_batch, self.model_tensor(samples), self.batch_sizes)

    def _on_tensors(self, call: Callable[..., object], samples: Array) -> Array:
        with torch.no_grad():
            return _as_array(self._with_gradients(call, self.tensor(samples)))

    def _on_arrays(self, call: Callable[..., object], samples: Array) -> Array:
        def on_batch(batch: Array) -> Array:
            scores = scores_in(call(batch if self.columns is None else self.columns.of(batch)))
            if not hasattr(scores, "__len__"):
                raise TypeError(f"it gives a {type(scores).__name__}, not an answer for each sample")
            return _as_array(scores) if hasattr(scores, "detach") else np.asarray(scores)

        mean, std = self.normalisation
        batch = laid_out((self.units.of(samples) - mean) / std, self.layout)
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", "X (does not have valid|has) feature names")
            return _in_allowed_batches(on_batch, batch, self.batch_sizes)


def last_line(error: Exception) -> str:
    return (str(error).strip().splitlines() or [type(error).__name__])[-1][:200]


def _as_array(tensor: torch.Tensor) -> Array:
    outputs = tensor.detach().cpu()  # First, since some devices have no float64.
    return (outputs.double() if outputs.is_floating_point() else outputs).numpy()


def _in_allowed_batches(call: Callable[[Batch], Batch], x: Batch, sizes: BatchSizes) -> Batch:
    """A batch that is too small is filled up with repeats."""
    most = sizes.most or len(x)
    if sizes.least <= len(x) <= most:
        return call(x)
    parts = []
    for start in range(0, len(x), most):
        part = x[start : start + most]
        count = len(part)
        filled = part if count >= sizes.least else part[np.arange(sizes.least) % count]
        parts.append(call(filled)[:count])
    outputs: Batch = library_of(x).concatenate(parts)
    return outputs
