"""Calling a model on samples: in its units, normalised, laid out, and in batches of a size that it takes.

`working_caller` finds the form that a model takes, by trying the usual ones.
"""

from __future__ import annotations

import warnings
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from wiggleroom._core.errors import InputError, WiggleroomError, listing
from wiggleroom._core.pytorch import Batch, library_of, scores_in, torch
from wiggleroom._core.types import Array
from wiggleroom.data.labelled import LabelledData
from wiggleroom.models.loading.backend import Backend, BatchSizes, Preparation
from wiggleroom.models.loading.columns import Column, Columns, columns_of, lacking_error, matched_by_name
from wiggleroom.models.loading.inputs import (
    AUDITED,
    ModelInput,
    Normalisation,
    Units,
    checked_model_input,
    is_rescaled,
    laid_out,
    layouts_to_try,
    pixel_units,
    raw_units,
)
from wiggleroom.models.loading.outputs import check_finite, check_shape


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
            return as_array(self._with_gradients(call, self.tensor(samples)))

    def _on_arrays(self, call: Callable[..., object], samples: Array) -> Array:
        def on_batch(batch: Array) -> Array:
            scores = scores_in(call(batch if self.columns is None else self.columns.of(batch)))
            if not hasattr(scores, "__len__"):
                raise TypeError(f"it gives a {type(scores).__name__}, not an answer for each sample")
            return as_array(scores) if hasattr(scores, "detach") else np.asarray(scores)

        mean, std = self.normalisation
        batch = laid_out((self.units.of(samples) - mean) / std, self.layout)
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", "X (does not have valid|has) feature names")
            return _in_allowed_batches(on_batch, batch, self.batch_sizes)


def last_line(error: BaseException) -> str:
    return (str(error).strip().splitlines() or [type(error).__name__])[-1][:200]


def as_array(tensor: torch.Tensor) -> Array:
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


def working_caller(
    backend: Backend, data: LabelledData, preparation: Preparation, like: torch.Tensor | None, trial: Array
) -> tuple[Caller, Array]:
    """The first caller that the model accepts, with its outputs for the trial samples."""
    failures = []
    callers = _callers(backend, data, preparation, like)
    may_be_raw = callers[0].model_input == "audited" and (is_rescaled(data) or bool(data.transform.categories))
    hint = " If it takes the data as it came, give --model-input raw." if may_be_raw else ""
    for caller in callers:
        try:
            outputs = caller.trying(backend.call, trial)
            check_shape(outputs, len(trial))
        except InputError:
            raise
        except Exception as error:  # Whatever the user's model raises.
            failures.append(f"{_form(caller, trial)}: {last_line(error)}")
            continue
        check_finite(outputs, hint)
        allowing = _with_missing_cells(caller, trial[:1])
        return allowing, outputs if allowing is caller else allowing.outputs(trial)
    if callers[0].columns is not None and callers[0].columns.lacking:
        raise lacking_error(callers[0].columns)
    see = "" if callers[0].columns else " See --layout, and the audit's --size."
    raise InputError(f"The model does not take the audited samples as {failures[0].rstrip('.')}.{see}{hint}")


def _form(caller: Caller, trial: Array) -> str:
    if caller.columns is not None:
        return f"the columns {listing(part.name for part in caller.columns.parts)}"
    return f"{caller.layout}, shape {laid_out(trial, caller.layout).shape}"


def _callers(backend: Backend, data: LabelledData, preparation: Preparation, like: torch.Tensor | None) -> list[Caller]:
    """The likeliest first."""
    asked = checked_model_input(preparation.model_input)
    normalisation = Normalisation.parse(preparation.normalize, data.features.shape)
    base = Caller(backend, "audited", AUDITED, normalisation, "", preparation.batch_size, like)
    base = _in_units(base, data, asked, preparation)
    plain = [replace(base, layout=layout) for layout in layouts_to_try(preparation.layout, backend.kind, data)]
    table = None if backend.module is not None else columns_of(data, backend.categories)
    flat = replace(base, layout="flat-chw" if data.transform.channels_first else "flat")

    if backend.columns is not None:
        if table is not None and (named := matched_by_name(backend.columns, table, data)) is not None:
            if named.groups and asked is None:
                names = listing(group.name for group in named.groups)
                flat = _with_raw_input(flat, data, f"It encodes {names} itself, so it is given the raw data.")
            return [_taking(named, flat, data)]
        note = (
            f"The audit has none of its columns' names ({listing(backend.columns, 3)}), so they are matched in order."
        )
        order = Columns(tuple(Column(name, start) for start, name in enumerate(backend.columns)), notes=(note,))
        return [_taking(order, flat, data)] if len(order.parts) == data.features.count else plain

    if base.model_input == "raw" and data.transform.categories:
        note = f"It is given {listing(data.transform.categories)} one-hot encoded, as in the audit."
        plain = [replace(caller, notes=(*caller.notes, note)) for caller in plain]
    if table is None or (preparation.normalize is not None and table.groups):
        return plain
    as_table = [] if backend.kind == "ONNX" else [_taking(table, flat, data)]
    if base.model_input == "raw" and table.groups:
        return [*as_table, _taking(replace(table, named=False), flat, data), *plain]
    return [*plain, *as_table] if backend.kind == "function" else plain


def _in_units(caller: Caller, data: LabelledData, asked: str | None, preparation: Preparation) -> Caller:
    backend = caller.backend
    if backend.kind == "Hugging Face":
        if preparation.normalize is not None:
            raise InputError("A Hugging Face model normalises its images itself. Leave out --normalize for it.")
        units = pixel_units(data, 1)
        if units is None:
            raise InputError("It classifies images, and the audited samples are no images in [0, 1]. See --scale.")
        if asked is not None or not units.change_nothing:
            caller = replace(caller, notes=("It is given the images themselves, whatever the audit's units.",))
        return replace(caller, model_input="audited" if units.change_nothing else "raw", units=units)
    if backend.white is not None and asked != "audited":
        units = pixel_units(data, backend.white)
        if units is None:
            return _with_raw_input(caller, data, "It is given the raw data.")
        return replace(
            caller, model_input="raw", units=units, notes=(f"It is given pixels from 0 to {backend.white:g}.",)
        )
    return _with_raw_input(caller, data) if asked == "raw" else caller


def _with_raw_input(caller: Caller, data: LabelledData, *reasons: str) -> Caller:
    units = raw_units(data)
    notes = list(reasons)
    if data.transform.options.get("size"):
        notes.append("Its raw images keep the audit's --size.")
    if data.transform.medians is not None:
        notes.append("In its raw input, missing numbers stay filled with the audit's medians.")
    return replace(caller, model_input="raw", units=units, notes=tuple(notes))


def _taking(columns: Columns, caller: Caller, data: LabelledData) -> Caller:
    """A one-hot group is decoded in its own units, whichever the numbers have."""
    if not columns.are_plain and not caller.normalisation.changes_nothing:
        raise InputError("--normalize cannot apply to a model that takes categories. Leave it out for this one.")
    units = caller.units
    if caller.model_input == "audited" and not columns.are_plain and is_rescaled(data):
        is_category = np.zeros(data.features.count, bool)
        for part in columns.parts:
            is_category[part.features] = part.categories is not None or part.levels is not None
        raw = raw_units(data)
        units = Units(np.where(is_category, raw.gain, 1), np.where(is_category, raw.offset, 0))
    return replace(caller, units=units, columns=columns, notes=(*caller.notes, *columns.notes))


def _with_missing_cells(caller: Caller, sample: Array) -> Caller:
    """A one-hot group with no member was a missing cell, and is given as one wherever the model accepts that."""
    for group in caller.columns.groups if caller.columns else ():
        assert caller.columns is not None
        emptied = sample.copy()
        zero = np.broadcast_to(-caller.units.offset / caller.units.gain, sample.shape)
        emptied[:, group.features] = zero[:, group.features]
        allowing = replace(caller, columns=caller.columns.allowing_missing(group.name))
        with suppress(Exception), warnings.catch_warnings(action="ignore"):  # Whatever the user's model raises.
            allowing.outputs(emptied)
            caller = allowing
    return caller
