"""The one step that turns what any reader found into LabelledData, or says why it cannot."""

from __future__ import annotations

import copy
from dataclasses import dataclass, field, replace

import numpy as np
import pandas as pd

from wiggleroom._core.errors import InputError, counted
from wiggleroom._core.types import Array
from wiggleroom.data.classes import Classes, check_classes, find_classes
from wiggleroom.data.drop_checks import check_drop_lists
from wiggleroom.data.embeddable import embed, find_inputs, with_texts_shown
from wiggleroom.data.features.layout import arranged
from wiggleroom.data.features.missing import completed
from wiggleroom.data.features.normalising import normalised
from wiggleroom.data.features.oddities import oddities
from wiggleroom.data.features.scaling import scaled
from wiggleroom.data.identity import may_merge_samples
from wiggleroom.data.images.stacking import decode_all
from wiggleroom.data.inputs import Inputs, Numbers, Photos, TableRows
from wiggleroom.data.labelled import AsGiven, Features, LabelledData
from wiggleroom.data.labels import as_text, label_texts, renamed_classes
from wiggleroom.data.phrases import itemised
from wiggleroom.data.provenance import Transform
from wiggleroom.data.raw import Raw
from wiggleroom.data.reading import Reading
from wiggleroom.data.row_digests import array_digests, table_digests
from wiggleroom.data.row_status import RowStatus
from wiggleroom.data.stored_options import inherited_options
from wiggleroom.data.tables.encoding import encode_table
from wiggleroom.data.tables.fixes import UnlabelledError
from wiggleroom.data.tables.label_tables import unpacked
from wiggleroom.data.tables.problems import validated_or_explained
from wiggleroom.data.tables.totals import refuse_totals

_LARGEST_COPY = 1 << 30
_RAW_PIXELS = "The photos are measured as raw pixels. To find wrong labels, --embed auto does far better."


@dataclass(frozen=True)
class _Numeric:
    """The rows in use as one array. Only a table has the other fields."""

    x: Array
    feature_names: list[str] = field(default_factory=list)
    columns: tuple[str, ...] | None = None
    categories: dict[str, tuple[str, ...]] | None = None


def validate(raw: Raw, reading: Reading) -> LabelledData:
    if isinstance(raw.samples, np.ndarray) and raw.samples.ndim == 0:
        raise InputError("The data is a single value, not an array of samples.")
    raw = unpacked(raw, reading)
    if isinstance(raw.samples, TableRows) and reading.fitted is None:
        return validated_or_explained(raw, reading, _validated)
    if raw.label_doubt is not None:
        raise raw.label_doubt
    return _validated(raw, reading)


def _validated(raw: Raw, reading: Reading) -> LabelledData:
    labels = _label_of_each_row(raw, reading)
    status = RowStatus(raw, reading.options)
    check_drop_lists(raw, labels, status.ids, reading, validate)
    if isinstance(raw.samples, TableRows):
        refuse_totals(labels, status.ids, status.used)
    _skip_unlabelled(labels, status, reading)

    if reading.options.embed is not None:
        return _embedded(raw, labels, status, reading)
    numeric = _as_numbers(raw, status, reading)
    features, transform, as_given = _features(numeric, raw, status, reading)
    advice = oddities(features, numeric.feature_names) if reading.fitted is None else []
    if isinstance(raw.samples, Photos):
        advice.append(_RAW_PIXELS)
    inputs = _inputs(raw, transform, status.used, reading)
    return replace(_labelled(raw, inputs, features, transform, labels, status, reading, advice), as_given=as_given)


def _embedded(raw: Raw, labels: Array, status: RowStatus, reading: Reading) -> LabelledData:
    inputs, columns = find_inputs(raw, status, reading)
    if reading.fitted is None:  # Labels that cannot be used are refused before the slow part.
        check_classes(_classes(raw, labels[status.used], reading).names, len(status.used))
    vectors, embedded = embed(inputs, status, reading)
    vectors.values.flags.writeable = False
    features = Features(vectors.values, 1.0, vectors.values.shape[1:])
    transform = Transform(
        options=inherited_options(reading),
        shape=features.shape,
        columns=columns,
        unit_norm=True,
        embedding=vectors.embedding,
    )
    data = _labelled(with_texts_shown(raw, inputs), inputs, features, transform, labels, status, reading, [])
    return replace(data, miniatures=vectors.miniatures, embedded=embedded)


def _classes(raw: Raw, labels: Array, reading: Reading) -> Classes:
    return find_classes(labels, renamed_classes(raw.class_names, reading.options))


def _labelled(
    raw: Raw,
    inputs: Inputs,
    features: Features,
    transform: Transform,
    labels: Array,
    status: RowStatus,
    reading: Reading,
    advice: list[str],
) -> LabelledData:
    rows = status.used
    classes = _classes(raw, labels[rows], reading)
    if reading.fitted is None:
        reading.notes.extend([*check_classes(classes.names, len(rows)), *advice])
    return LabelledData(
        inputs=inputs,
        features=features,
        labels=classes.labels,
        classes=classes.names,
        class_numbers=classes.numbers,
        rows=rows,
        table=status.table(labels, raw.shown),
        notes=(*reading.notes, *status.notes()),
        transform=transform,
    )


def _label_of_each_row(raw: Raw, reading: Reading) -> Array:
    if not raw.row_count:
        raise InputError("The data has no rows.")
    labels = label_texts(raw.labels, raw.class_names, reading)
    if len(labels) != raw.row_count:
        raise InputError(f"The data has {counted(raw.row_count, 'sample')} but {counted(len(labels), 'label')}.")
    return labels


def _skip_unlabelled(labels: Array, status: RowStatus, reading: Reading) -> None:
    rows = status.used
    unlabelled = rows[labels[rows] == ""]
    if len(unlabelled) and reading.options.missing != "drop":
        where = "" if reading.fitted is None else " of the held-out set"
        raise UnlabelledError(
            f"The label is missing in {counted(len(unlabelled), 'row')}{where}: {itemised('row', unlabelled, 5)}. "
            "Use --missing drop to leave them out.",
            tuple(unlabelled.tolist()),
        )
    status.skip_all(unlabelled, "no label")


def _as_numbers(raw: Raw, status: RowStatus, reading: Reading) -> _Numeric:
    samples = raw.samples
    rows = status.used
    if isinstance(samples, TableRows):
        table = encode_table(samples.frame, rows, raw.decimal, reading)
        return _Numeric(table.x, table.feature_names, table.columns, table.categories or None)
    if reading.categorical:
        raise InputError("--categorical applies to the columns of a table, and this data has none.")
    if isinstance(samples, Photos):
        sources = [samples.sources[row] for row in rows]
        pixels, problems = decode_all(sources, list(status.ids[rows]), reading)
        status.skip({int(rows[position]): problem for position, problem in problems.items()})
        return _Numeric(pixels)
    return _Numeric(samples if len(rows) == len(samples) else samples[rows])


def _features(
    numeric: _Numeric, raw: Raw, status: RowStatus, reading: Reading
) -> tuple[Features, Transform, AsGiven | None]:
    """Run the steps of `features/`, and record what they did."""
    x, channels_first = arranged(numeric.x, reading)
    given, rows_given = x, status.used
    x, dropped_rows, medians = completed(x, status.used, numeric.feature_names, reading)
    status.skip_all(dropped_rows, "missing values")
    rows = status.used
    x, scale = scaled(x, raw.scale, reading)
    shape = x.shape[1:]
    if reading.fitted is not None and shape != reading.fitted.shape:
        raise InputError(
            f"The held-out samples have the shape {shape}, and the training set's {reading.fitted.shape}. "
            "They must agree; for images of another size, use --size."
        )
    values = np.ascontiguousarray(x).reshape(len(x), -1)
    values, scale, mean, std = normalised(values, scale, rows, reading)
    transform = Transform(
        options=inherited_options(reading),
        shape=shape,
        channels_first=channels_first or None,
        columns=numeric.columns,
        categories=numeric.categories,
        medians=medians,
        mean=mean,
        std=std,
        unit_norm=True if reading.options.unit_norm else None,
    )
    as_given = _as_given(given, np.searchsorted(rows_given, rows), rows, transform, raw)
    return Features(_owned(values, raw), scale, shape), transform, as_given


def _as_given(given: Array, positions: Array, rows: Array, transform: Transform, raw: Raw) -> AsGiven | None:
    """`positions` are those of the `rows` in use among the `given` numbers. Photos can be read again."""
    if isinstance(raw.samples, Photos) or not may_merge_samples(transform):
        return None
    digests = array_digests(given, positions)
    if isinstance(raw.samples, TableRows) and transform.categories:
        # A category that the training set lacks has the features of a gap.
        cells = raw.samples.frame[list(transform.categories)].iloc[rows].astype(object)
        digests += table_digests(cells.map(as_text), transform.categories)[0]
    return AsGiven(digests, given[positions] if given.shape[1:] != transform.shape else None)


def _owned(values: Array, raw: Raw) -> Array:
    """Read-only values that later changes to the caller's array do not reach, unless it is too large to copy."""
    shared = raw.borrowed and isinstance(raw.samples, np.ndarray) and np.may_share_memory(values, raw.samples)
    if shared and values.nbytes <= _LARGEST_COPY:
        values = values.copy()
    values = values.view(np.ndarray)
    values.flags.writeable = False
    return values


def _inputs(raw: Raw, transform: Transform, rows: Array, reading: Reading) -> Inputs:
    if isinstance(raw.samples, Photos):
        return raw.samples
    if not isinstance(raw.samples, TableRows):
        is_changed = {"size", "standardize", "unit_norm", "missing", "shape"} & set(reading.options.given())
        return Numbers(array_digests(raw.samples, rows) if is_changed else None)
    frame = raw.samples.frame[list(transform.columns or ())].reset_index(drop=True)
    if raw.borrowed:
        frame = frame.copy()
        for name in frame.columns[frame.dtypes == np.dtype(object)]:  # pandas' copy shares the lists in cells.
            cells = (_own_cell(cell) for cell in frame[name])
            frame[name] = pd.Series(np.fromiter(cells, object, len(frame)), dtype=object)
    whole = raw.samples.whole
    return TableRows(frame, whole.copy() if raw.borrowed and whole is not None else whole)


def _own_cell(cell: object) -> object:
    if isinstance(cell, np.ndarray):
        return copy.deepcopy(cell)
    if not isinstance(cell, list | tuple):
        return cell
    nested = len(cell) > 0 and isinstance(cell[0], list | tuple | np.ndarray)
    return copy.deepcopy(cell) if nested else cell[:]
