"""Finds where a hand-made table begins: below any title, with or without a header."""

from __future__ import annotations

import re
from collections import Counter
from typing import Any

from wiggleroom._core.errors import InputError, counted
from wiggleroom.data.labels import MISSING
from wiggleroom.data.reading import Reading
from wiggleroom.data.tables.columns import LABEL_NAMES

LOOKED_AT = 200  # rows
_NUMBER = re.compile(r"[+\-−]?[.,]?\d[\d.,'’\s]*(e[+-]?\d+)?|[+-]?inf|true|false", re.IGNORECASE)


def _is_text(cell: str) -> bool:
    return cell.lower() not in MISSING and not _NUMBER.fullmatch(cell)


def find_start(rows: list[list[str]], where: object, reading: Reading) -> tuple[int, bool]:
    """The number of the table's first row, and whether that row is a header."""
    rows = [[cell.strip() for cell in row] for row in rows]
    filled = [sum(map(bool, row)) for row in rows]
    if not any(filled):
        raise InputError(f"{where} is empty: it has no rows.")
    usual = Counter(count for count in filled[::-1] if count).most_common(1)[0][0]
    wanted = {*LABEL_NAMES, (reading.label_column or "y").lower()}

    def is_title(number: int) -> bool:
        row = rows[number]
        short = filled[number] <= min(max(1, usual // 2), usual - 1)
        return not filled[number] or (short and _is_text(next(filter(None, row)))) or "".join(row).startswith("# ")

    def names_labels(number: int) -> bool:
        below = [row for row in rows[number + 1 :] if row != rows[number]]
        return 2 * filled[number] >= usual and any(
            cell.lower() in wanted and _is_text(cell) and [cell] not in [row[at : at + 1] for row in below]
            for at, cell in enumerate(rows[number])
        )

    first = next((number for number in range(len(rows)) if not is_title(number)), 0)
    for number in range(first, min(first + 10, len(rows))):
        if names_labels(number):
            return _skipping(number, filled, reading), True
        if filled[number] >= usual and sum(not _is_text(cell) for cell in rows[number] if cell) > usual / 2:
            break
    top = rows[first]
    below = [row for row, count in zip(rows[first + 1 :], filled[first + 1 :], strict=True) if count]
    columns = [[row[at] for row in below if at < len(row)] for at in range(len(top))]
    numeric = [2 * sum(map(_is_text, column)) < len(column) for column in columns]
    counting = len(top) > 2 and [cell for cell in top if cell] == [str(n) for n in range(filled[first])]
    if any(numeric):
        header = counting or any(_is_text(cell) and number for cell, number in zip(top, numeric, strict=True))
    else:
        header = all(cell not in column for cell, column in zip(top, columns, strict=True))
        header &= len(top) > 1 or len(set(columns[0])) == len(columns[0])
    return _skipping(first, filled, reading), header


def _skipping(first: int, filled: list[int], reading: Reading) -> int:
    if titles := sum(map(bool, filled[:first])):
        reading.notes.append(f"Skipped {counted(titles, 'line')} above the table.")
    return first


def tidied(frame: Any, names: list[str] | None, reading: Reading) -> Any:
    """Name the columns, and drop blank rows, blank unnamed columns and repeats of the header."""
    blank = frame.apply(lambda column: column.astype(str).str.strip() == "").to_numpy(bool).reshape(frame.shape)
    given = [name.strip() for name in names or []] + [""] * len(frame.columns)
    columns = [number for number in range(len(frame.columns)) if given[number] or not blank[:, number].all()]
    unwanted = blank.all(axis=1)
    frame = frame.iloc[:, columns]
    if names is not None and columns:
        candidates = frame[frame.iloc[:, -1].astype(str).str.strip() == given[columns[-1]]]
        repeats = [
            row
            for row, cells in candidates.iterrows()
            if [str(c).strip() for c in cells] == [given[c] for c in columns]
        ]
        if repeats:
            unwanted[repeats] = True
            reading.notes.append(f"Skipped {counted(len(repeats), 'repeat')} of the header.")
    frame = frame[~unwanted].reset_index(drop=True)
    frame.columns = [str(number) for number in range(len(columns))] if names is None else [given[c] for c in columns]
    frame.attrs["headerless"] = names is None
    return frame
