"""Refuses a drop list that was made for other data. Row numbers fit any data, so the list is held against the rows."""

from __future__ import annotations

from contextlib import suppress
from dataclasses import replace
from typing import NoReturn

import numpy as np

from wiggleroom._core.errors import InputError, agreeing, itemised
from wiggleroom._core.records import Record
from wiggleroom._core.types import Array
from wiggleroom.data.columns.describing import describe, label_of_each_row, row_ids
from wiggleroom.data.columns.problems import Problems
from wiggleroom.data.columns.roles import Roles
from wiggleroom.data.exclusions import IdList, Listed, id_lists, record_path
from wiggleroom.data.features.making import make_features
from wiggleroom.data.labelled import LabelledData, TableRows
from wiggleroom.data.labels import likeness, renames
from wiggleroom.data.provenance import Transform, options_from
from wiggleroom.data.reading import Reading, inputs_only

_ROUNDING = 1e-6  # Samples that were saved again as float32 are the same samples.


class Mark(Record):
    """What tells a sample from others: its label, and two sums of its features or, if embedded, its input's digest."""

    label: str
    magnitude: float = 0
    projection: float = 0
    digest: str | None = None

    def has_features_of(self, other: Mark) -> bool:
        gap = max(abs(self.magnitude - other.magnitude), abs(self.projection - other.projection))
        return self.digest == other.digest and gap <= _ROUNDING * self.magnitude


class ListedSamples(Record):
    """The samples of a drop list by id, and how they were read. Read in that way again, they give the same marks."""

    transform: Transform
    marks: dict[str, Mark]

    @classmethod
    def of(cls, data: LabelledData, rows: Array) -> ListedSamples:
        """Of these rows, those that are in use."""
        weights = np.sin(np.arange(1.0, data.features.count + 1) ** 2)  # as good as random, and the same everywhere
        ids = data.table["id"].to_numpy(object)
        marks = {}
        for position in np.flatnonzero(np.isin(data.rows, rows)).tolist():
            label = data.classes[data.labels[position]]
            if data.embedded is not None:
                digest = data.embedded.digests[position].tobytes().hex()
                marks[ids[data.rows[position]]] = Mark(label=label, digest=digest)
                continue
            values = data.features.take(position, np.float64).ravel()
            marks[ids[data.rows[position]]] = Mark(
                label=label, magnitude=float(np.abs(values).sum()), projection=float(values @ weights)
            )
        return cls(transform=data.transform, marks=marks)


def check_drop_lists(roles: Roles, reading: Reading) -> None:
    for listed in id_lists(reading.options.exclude):
        labels, ids = label_of_each_row(roles, reading.silently()), row_ids(roles)
        ids_count_rows = all(name == str(row) for row, name in enumerate(ids))
        numbered = [line for line in listed.lines if line.row]
        if not (ids_count_rows or (numbered and all(line.row == line.id for line in numbered))):
            continue  # Real ids follow their samples.
        lines = dict(zip(listed.rows(ids), listed.lines, strict=True))
        record = _record_of(listed)
        confirmed: set[int] = set()
        if record is not None:
            rows = [row for row in lines if ids[row] in record.marks]
            confirmed = _confirmed_rows(listed, record, rows, roles, reading)
        open_lines = {row: line for row, line in lines.items() if row not in confirmed}
        if ids_count_rows and not confirmed:
            _check_row_numbers(listed, open_lines)
        if record is None or _has_same_label_column(record, reading):
            _check_labels(listed, open_lines, labels, reading)


def _record_of(listed: IdList) -> ListedSamples | None:
    path = None if listed.path is None else record_path(listed.path)
    try:
        text = path.read_bytes() if path is not None and path.is_file() else listed.record
        return None if text is None else ListedSamples.model_validate_json(text)
    except (OSError, ValueError) as error:
        where = path or "the record in the table's attrs"
        raise InputError(f"--exclude: {where} cannot be read. Delete it, or run clean again.") from error


def _confirmed_rows(listed: IdList, record: ListedSamples, rows: list[int], roles: Roles, reading: Reading) -> set[int]:
    """Those rows that are shown to hold the recorded samples. One that holds another is refused."""
    if not rows:
        return set()
    columns = record.transform.columns
    if isinstance(roles.samples, TableRows) and columns is not None:
        lacking = [name for name in columns if name not in roles.samples.frame.columns]
        if lacking:
            reading.note(
                "drop list checked by labels",
                f"--exclude: {listed.name} was made with the {itemised('column', lacking)}, no longer measured, "
                "so it is checked by its labels alone.",
            )
            return set()
        roles = replace(roles, samples=TableRows(roles.samples.frame[list(columns)]), text_columns=())
    options = replace(options_from(record.transform.options), strict=False)
    as_audited = Reading(options, threads=reading.threads, fitted=record.transform, embedder=inputs_only)
    others = np.setdiff1d(np.arange(roles.row_count), rows).tolist()
    try:
        data = _as_audited(roles, replace(as_audited, options=replace(options, exclude=others)))
    except InputError as error:
        _refuse(listed, "its samples were of another shape or kind", error)
    changed = _changed_ids(record, data, rows, reading)
    if changed and options.size is not None:
        with suppress(InputError):  # Whether resized pixels are rounded depends on all the samples.
            changed = _changed_ids(record, _as_audited(roles, as_audited), rows, reading)
    if changed:
        _refuse(
            listed,
            f"{itemised('row', changed, 5)} now {agreeing(len(changed), 'holds', 'hold')} other samples or labels",
        )
    return set(rows)


def _as_audited(roles: Roles, reading: Reading) -> LabelledData:
    """The rows as the audit behind the list read them, whatever the options are now."""
    problems = Problems(replace(roles, label_doubt=None), reading)
    return make_features(describe(roles, reading, problems), reading, problems)


def _changed_ids(record: ListedSamples, data: LabelledData, rows: list[int], reading: Reading) -> list[str]:
    found = ListedSamples.of(data, np.array(rows)).marks
    same_labels = _has_same_label_column(record, reading)
    return [
        name
        for name in data.table["id"].iloc[rows]
        if name not in found
        or not record.marks[name].has_features_of(found[name])
        or (same_labels and likeness(record.marks[name].label) != likeness(found[name].label))
    ]


def _has_same_label_column(record: ListedSamples, reading: Reading) -> bool:
    return bool(record.transform.options.get("label_column") == reading.label_column) or reading.label_column is None


def _check_row_numbers(listed: IdList, lines: dict[int, Listed]) -> None:
    for row, line in lines.items():
        if line.row and line.row != str(row):
            _refuse(listed, f"it has the id {line.id} in row {line.row}, and this data's ids are its row numbers")


def _check_labels(listed: IdList, lines: dict[int, Listed], labels: Array, reading: Reading) -> None:
    """A spreadsheet saves 01 as 1 and True as TRUE, so near-twins agree."""
    new_names = renames(reading.options, {line.label for line in lines.values()})
    for row, line in lines.items():
        fitting = (likeness(line.label), likeness(new_names.get(line.label, line.label)))
        if line.label and likeness(labels[row]) not in fitting:
            _refuse(listed, f"it has the label {line.label!r} for row {row}, and the data has {labels[row]!r}")


def _refuse(listed: IdList, finding: str, cause: Exception | None = None) -> NoReturn:
    unchecked = "pass its column 'index'" if listed.path is None else "put its ids alone in a file of another name"
    raise InputError(
        f"--exclude: {listed.name} was made for other data, or the data has since been shuffled or changed: {finding}. "
        f"Audit this data and run clean again. To leave out these rows all the same, {unchecked}."
    ) from cause
