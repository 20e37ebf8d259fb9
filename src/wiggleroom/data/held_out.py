"""Reads a held-out set as the data was read, and never the data's own rows."""

from __future__ import annotations

from dataclasses import replace

from wiggleroom._core.errors import InputError
from wiggleroom.data.dataset import Dataset, data_of
from wiggleroom.data.embeddable import check_function_unchanged
from wiggleroom.data.labelled import LabelledData
from wiggleroom.data.loading import place_of, read
from wiggleroom.data.provenance import Transform
from wiggleroom.data.reading import NoSplitError, Reading
from wiggleroom.data.same_rows import are_same_rows, have_same_content
from wiggleroom.data.split_names import NO_SPLITS
from wiggleroom.data.stored_options import options_from


def read_held_out(
    source: object,
    data: LabelledData,
    reading: Reading,
    *,
    labels: object = None,
    split: str | None = None,
    data_source: object = None,
) -> LabelledData:
    """Read a test set with the options and fitted transform of `data`, and never the same rows.

    `labels` and `split` are its own. `data_source` is what `data` was read from, if that is still at hand.
    """
    data_place = data.source.location if data.source else place_of(data_source)
    if isinstance(source, Dataset):
        held_out = _loaded_alike(source, data)
        if labels is not None or split is not None:
            note = "--against-labels and --against-split have no effect on a Dataset, which has already been read."
            held_out = replace(held_out, notes=(*held_out.notes, note))
        place = held_out.source.location if held_out.source else None
        if place is not None and are_same_rows(data, data_place, held_out, place):
            raise _same_rows_error(held_out, place)
        return _noting_a_copy(held_out, data)
    if isinstance(source, tuple) and len(source) == 2:
        source, labels = source
    place = place_of(source)
    options = replace(options_from(data.transform.options), labels=labels, split=split, device=reading.options.device)
    if data.embedded is not None and data.embedded.function is not None:
        options = replace(options, embed=data.embedded.function)
    elif str(options.embed).startswith("<"):
        raise InputError("The data was embedded by a function that is no longer at hand. Load both sets with it.")
    if isinstance(data_source, Dataset) and data.embedded is not None:
        check_function_unchanged(data, replace(reading, options=options))

    def read_without(taken: str | None) -> LabelledData:
        try:
            return read(source, replace(reading, options=options, fitted=data.transform, notes=[]), taken=taken)
        except InputError as error:
            if "held-out" not in str(error):
                error.args = (f"In the held-out set: {error}",)
            raise

    same_source = source is data_source if place is None else place == data_place
    held_out = read_without(data.transform.split if same_source and labels is None else None)
    other_object = place is None and not same_source and not isinstance(data_source, Dataset)
    if other_object or not are_same_rows(data, data_place, held_out, place):
        return _noting_a_copy(held_out, data)
    if split is None and held_out.transform.split not in (None, NO_SPLITS):
        return _noting_a_copy(read_without(held_out.transform.split), data)
    raise _same_rows_error(held_out, place)


def _loaded_alike(dataset: Dataset, data: LabelledData) -> LabelledData:
    held_out = data_of(dataset)
    if not _transformed_alike(held_out.transform, data.transform):
        raise InputError(
            "The held-out Dataset was not transformed like the training set. Pass its source, or its (x, y), "
            "as `against`, so that the training set's transform is applied to it."
        )
    return held_out


def _same_rows_error(held_out: LabelledData, place: str | None) -> NoSplitError:
    where = place or "the source"
    split = held_out.transform.split
    if split in (None, NO_SPLITS):
        cause = f"{where} has no splits for --against-split to choose from. Give other rows with --against."
    else:
        cause = f"both are the split {split!r} of {where}. Choose another with --against-split."
    return NoSplitError(f"The held-out set is the same rows as the data: {cause}")


def _noting_a_copy(held_out: LabelledData, data: LabelledData) -> LabelledData:
    if not have_same_content(data, held_out):
        return held_out
    note = "The held-out samples are identical to the data's, row for row, so every one of them has a copy there."
    return replace(held_out, notes=(*held_out.notes, note))


def _transformed_alike(one: Transform, other: Transform) -> bool:
    return (
        one.mean == other.mean
        and one.std == other.std
        and one.unit_norm == other.unit_norm
        and one.categories == other.categories
        and (
            one.embedding.is_like(other.embedding)
            if one.embedding and other.embedding
            else one.embedding is other.embedding
        )
    )
