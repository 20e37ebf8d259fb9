"""A table that --labels names: its labels, and the ids and text that options take from it."""

from __future__ import annotations

from dataclasses import dataclass, replace

from wiggleroom._core.errors import InputError, counted, listing
from wiggleroom.data.labels import as_text
from wiggleroom.data.raw import Raw
from wiggleroom.data.reading import Reading
from wiggleroom.data.tables.columns import find_column, find_label_column, has_column
from wiggleroom.data.tables.ids import id_texts
from wiggleroom.data.tables.table import Table


@dataclass(frozen=True, eq=False)
class LabelTable:
    """Readers hand this on as the labels, and `unpacked` takes it apart."""

    table: Table
    label_column: str

    @classmethod
    def of(cls, table: Table, reading: Reading) -> LabelTable:
        frame = table.frame
        if len(frame.columns) == 1:
            return cls(table, frame.columns[0])
        if reading.label_column is not None:
            return cls(table, find_label_column(table, reading))
        named = [name for name in (reading.id_column, reading.show_column) if name and has_column(frame, name)]
        rest = frame.drop(columns=[find_column(frame, name, "--labels") for name in named])
        usual_label = rest.columns[0] if len(rest.columns) == 1 else table.usual_label
        candidates = replace(table, frame=rest if len(rest.columns) else frame, usual_label=usual_label)
        return cls(table, find_label_column(candidates, reading))

    def has(self, name: str | None) -> bool:
        return name is not None and has_column(self.table.frame, name)


def unpacked(raw: Raw, reading: Reading, *, has_named_ids: bool = False) -> Raw:
    """`has_named_ids` says that the samples' own table has the column that --id-column names."""
    given = raw.labels
    if not isinstance(given, LabelTable):
        return raw
    frame = given.table.frame
    if len(frame) != raw.row_count:
        raise InputError(f"The data has {counted(raw.row_count, 'sample')} but {counted(len(frame), 'label')}.")
    raw = replace(raw, labels=given.table.labels(given.label_column))
    reading.applied.update(("label_column", "id_column", "show_column"))

    if reading.show_column is not None and raw.shown is None:
        if given.has(reading.show_column):
            column = frame[find_column(frame, reading.show_column, "--show-column")]
            raw = replace(raw, shown=[as_text(cell) for cell in column])
        else:
            reading.notes.append(_lacks("--show-column", reading.show_column, given))

    if reading.id_column is None or not given.has(reading.id_column):
        if reading.id_column not in (None, "none") and not has_named_ids:
            reading.notes.append(_lacks("--id-column", reading.id_column, given))
        return raw
    ids = id_texts(frame[find_column(frame, reading.id_column, "--id-column")])
    if has_named_ids:
        if raw.ids is not None and ids != list(raw.ids) and set(ids) == set(raw.ids):
            raise InputError("The --labels table has the data's ids in another order. Sort both tables alike.")
        return raw
    if len(set(ids)) < len(ids):
        reading.notes.append(f"--id-column {reading.id_column} has no effect: its ids repeat in the --labels table.")
        return raw
    return replace(raw, ids=ids)


def _lacks(option: str, name: str | None, given: LabelTable) -> str:
    return f"{option} {name} has no effect: the --labels table has only {listing(given.table.frame.columns, 20)}."
