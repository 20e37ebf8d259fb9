"""Finds the form in which a model takes the audited samples, by trying the usual ones."""

from __future__ import annotations

import warnings
from contextlib import suppress
from dataclasses import replace

import numpy as np

from wiggleroom._core.errors import InputError, listing
from wiggleroom._core.pytorch import torch
from wiggleroom._core.types import Array
from wiggleroom.data.labelled import LabelledData
from wiggleroom.models.loading.backend import Backend
from wiggleroom.models.loading.calling import Caller, last_line
from wiggleroom.models.loading.columns import Column, Columns, columns_of, lacking_error, matched_by_name
from wiggleroom.models.loading.layouts import laid_out, layouts_to_try
from wiggleroom.models.loading.normalisation import Normalisation
from wiggleroom.models.loading.outputs import check_finite, check_shape
from wiggleroom.models.loading.preparation import Preparation
from wiggleroom.models.loading.units import AUDITED, Units, checked_model_input, is_rescaled, pixel_units, raw_units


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
