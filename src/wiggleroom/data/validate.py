"""The one step that turns what any reader found into a Dataset, or says why it cannot."""

from __future__ import annotations

import numpy as np
import pandas as pd

from wiggleroom._core.errors import InputError, counted, listing
from wiggleroom._core.types import Array, Json
from wiggleroom.data import labels as labelling
from wiggleroom.data import transform as steps
from wiggleroom.data.dataset import Dataset
from wiggleroom.data.exclusions import excluded_rows
from wiggleroom.data.images.decoding import decode_all
from wiggleroom.data.options import Reading
from wiggleroom.data.raw import Pictures, Raw
from wiggleroom.data.tables.features import check_last_row, table_features

_OWN_OPTIONS = ("labels", "split", "sheet", "exclude")  # Held-out data does not inherit these.
_LARGEST_COPY = 1 << 30


class _Rows:
    """The fate of each input row."""

    def __init__(self, raw: Raw, reading: Reading) -> None:
        count = len(raw.samples)
        self._strict = reading.options.strict
        self.ids = np.array(np.arange(count).astype(str) if raw.ids is None else raw.ids, object)
        self.status = np.full(count, "used", object)
        self.reason = np.full(count, None, object)
        self.status[excluded_rows(reading.options.exclude, self.ids)] = "excluded"

    @property
    def used(self) -> Array:
        rows = np.flatnonzero(self.status == "used")
        if not len(rows):
            raise InputError("No rows are left: all of them are excluded or skipped.")
        return rows

    def skip(self, reasons: dict[int, str]) -> None:
        reasons = {row: reason for row, reason in reasons.items() if self.status[row] == "used"}
        if reasons and self._strict:
            found = listing((f"{self.ids[row]} ({reason})" for row, reason in reasons.items()), 5)
            raise InputError(f"--strict refuses to skip {found}.")
        self.status[list(reasons)] = "skipped"
        self.reason[list(reasons)] = list(reasons.values())

    def notes(self) -> list[str]:
        notes = []
        skipped = np.flatnonzero(self.status == "skipped")
        if excluded := int(np.sum(self.status == "excluded")):
            notes.append(f"Excluded {counted(excluded, 'row')}.")
        if len(skipped):
            found = listing((f"{self.ids[row]} ({self.reason[row]})" for row in skipped), 5)
            notes.append(f"Skipped {counted(len(skipped), 'row')}: {found}.")
        return notes


def validate(raw: Raw, reading: Reading) -> Dataset:
    options = reading.options
    if isinstance(raw.samples, np.ndarray) and raw.samples.ndim == 0:
        raise InputError("The data is a single value, not an array of samples.")
    if not len(raw.samples):
        raise InputError("The data has no rows.")
    texts = labelling.label_texts(raw.labels, raw.names)
    if len(texts) != len(raw.samples):
        raise InputError(f"There are {len(raw.samples):,} samples but {len(texts):,} labels.")
    fates = _Rows(raw, reading)
    fates.skip(raw.skipped)
    if isinstance(raw.samples, pd.DataFrame) and fates.used[-1] == len(texts) - 1 and np.sum(texts == texts[-1]) == 1:
        check_last_row([texts[-1], fates.ids[-1]], len(texts) - 1)
    unlabelled = fates.used[texts[fates.used] == ""]
    if len(unlabelled) and options.missing != "drop":
        raise InputError(
            f"The label is missing in {counted(len(unlabelled), 'row')}: rows {listing(unlabelled, 5)}. "
            "Use --missing drop to leave them out."
        )
    fates.skip(dict.fromkeys(unlabelled.tolist(), "no label"))

    transform: Json = {"options": {name: value for name, value in vars(options).items() if name not in _OWN_OPTIONS}}
    x, names = _samples(raw, fates, reading, transform)
    x, dropped = steps.completed(steps.arranged(x, reading, transform), fates.used, names, reading, transform)
    fates.skip(dict.fromkeys(fates.used[dropped].tolist(), "missing values"))
    rows = fates.used
    x, scale = steps.scaled(x, raw.scale, reading)
    shape = x.shape[1:]
    transform["shape"] = list(shape)
    if reading.fitted is not None and list(shape) != reading.fitted["shape"]:
        raise InputError(
            f"The held-out samples have the shape {shape}, and the training set's {tuple(reading.fitted['shape'])}. "
            "They must agree; for images of another size, use --size."
        )
    values, scale = steps.normalised(np.ascontiguousarray(x).reshape(len(x), -1), scale, rows, reading, transform)
    codes, classes, numbers = labelling.encode(texts[rows], raw.names)
    if reading.fitted is None:
        reading.notes.extend(labelling.check_classes(classes, len(rows)) + steps.oddities(values, shape, scale, names))

    table = pd.DataFrame({"index": np.arange(len(texts)), "id": fates.ids, "status": fates.status})
    table["label"] = pd.Series(texts, dtype="string").mask(texts == "")
    if any(fates.reason):
        table["reason"] = pd.array(fates.reason, "string")
    if raw.shown is not None:
        table["shown"] = raw.shown
    notes = tuple(reading.notes + fates.notes())
    return Dataset(shape, classes, rows, notes, _owned(values, raw), scale, codes, table, numbers, transform)


def _samples(raw: Raw, fates: _Rows, reading: Reading, transform: Json) -> tuple[Array, list[str]]:
    rows = fates.used
    options = reading.options
    if isinstance(raw.samples, pd.DataFrame):
        return table_features(raw.samples, rows, raw.decimal, reading, transform)
    if options.categorical:
        raise InputError("--categorical applies to the columns of a table, and this data has none.")
    if isinstance(raw.samples, Pictures):
        x, problems = decode_all([raw.samples[row] for row in rows], list(fates.ids[rows]), reading)
        fates.skip({int(rows[number]): problem for number, problem in problems.items()})
        return x, []
    return (raw.samples if len(rows) == len(raw.samples) else raw.samples[rows]), []


def _owned(values: Array, raw: Raw) -> Array:
    """Read-only values that later changes to the caller's array do not reach, unless it is too large to copy."""
    borrowed = isinstance(raw.samples, np.ndarray) and raw.borrowed and np.may_share_memory(values, raw.samples)
    values = (values.copy() if borrowed and values.nbytes <= _LARGEST_COPY else values).view(np.ndarray)
    values.flags.writeable = False
    return values
