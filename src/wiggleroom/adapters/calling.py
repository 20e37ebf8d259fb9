"""Calling a model on samples: normalised, laid out, and in batches of the size that it takes."""

from __future__ import annotations

import warnings
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from wiggleroom._core.types import Array
from wiggleroom.adapters.backends import Backend
from wiggleroom.adapters.layouts import laid_out
from wiggleroom.adapters.normalisation import Normalisation
from wiggleroom.adapters.outputs import check_finite
from wiggleroom.adapters.pytorch import Batch, library_of, scores_in, torch
from wiggleroom.adapters.units import ModelInput, Units


@dataclass(frozen=True)
class Caller:
    backend: Backend
    normalisation: Normalisation
    layout: str
    batch_size: int
    like: torch.Tensor | None  # for PyTorch: has the type and the device of the model's inputs
    model_input: ModelInput
    units: Units

    def tensor(self, x: Array) -> torch.Tensor:
        assert self.like is not None
        return torch.tensor(x, dtype=self.like.dtype, device=self.like.device)

    def outputs(self, samples: Array) -> Array:
        """What the model gives, for any number of samples."""
        starts = range(0, len(samples), self.batch_size)
        outputs = np.concatenate([self._one_batch(samples[start : start + self.batch_size]) for start in starts])
        check_finite(outputs)
        return outputs

    def outputs_with_gradients(self, samples: torch.Tensor) -> torch.Tensor:
        mean, std = map(self.tensor, self.normalisation)
        gain, offset = map(self.tensor, self.units)
        batch = laid_out((samples * gain + offset - mean) / std, self.layout)
        return _in_fixed_batches(self._call_on_tensor, batch, self.backend.fixed_batch_size)

    def _one_batch(self, samples: Array) -> Array:
        if self.backend.module is not None:
            with torch.no_grad():
                outputs = self.outputs_with_gradients(self.tensor(samples)).cpu()
            return (outputs.double() if outputs.is_floating_point() else outputs).numpy()
        mean, std = self.normalisation
        batch = laid_out((samples * self.units.gain + self.units.offset - mean) / std, self.layout)
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", "X does not have valid feature names")
            return _in_fixed_batches(self._call_on_array, batch, self.backend.fixed_batch_size)

    def _call_on_tensor(self, batch: torch.Tensor) -> torch.Tensor:
        return scores_in(self.backend.call(batch))

    def _call_on_array(self, batch: Array) -> Array:
        scores = scores_in(self.backend.call(batch))  # A function of arrays may answer with a tensor.
        return np.asarray(scores.detach().cpu() if hasattr(scores, "detach") else scores)


def _in_fixed_batches(call: Callable[[Batch], Batch], x: Batch, size: int | None) -> Batch:
    """The last batch is filled up with repeats."""
    if size is None:
        return call(x)
    filled = x[np.arange(-(-len(x) // size) * size) % len(x)]
    parts = [call(filled[start : start + size]) for start in range(0, len(filled), size)]
    outputs: Batch = library_of(x).concatenate(parts)
    return outputs[: len(x)]
