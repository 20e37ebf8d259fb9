"""Finds where a hand-made table begins: below any title, with or without a header."""

from __future__ import annotations

import re
from collections import Counter
from typing import NamedTuple

from wiggleroom._core.errors import InputError, counted
from wiggleroom.data.labels import MISSING
from wiggleroom.data.reading import Reading
from wiggleroom.data.tables.label_column import LABEL_NAMES

TOP_ROWS = 200  # how many rows are looked at
_HEADER_WITHIN = 10  # rows below the titles
_NUMBER = re.compile(r"[+\-−]?[.,]?\d[\d.,'’\s]*(e[+-]?\d+)?|[+-]?inf|true|false", re.IGNORECASE)


class Start(NamedTuple):
    row: int  # the table's first
    is_header: bool

    @property
    def first_sample(self) -> int:
        return self.row + self.is_header


def find_start(top_rows: list[list[str]], where: object, reading: Reading) -> Start:
    rows = [[cell.strip() for cell in row] for row in top_rows]
    widths = Counter(_filled(row) for row in reversed(rows) if any(row))  # On a tie the lower rows win.
    if not widths:
        raise InputError(f"{where} is empty: it has no rows.")
    usual_width = widths.most_common(1)[0][0]
    first = next((number for number, row in enumerate(rows) if not _is_title(row, usual_width)), 0)

    header = _row_that_names_labels(rows, first, usual_width, reading)
    start = Start(first, _looks_like_header(rows[first], rows[first + 1 :])) if header is None else Start(header, True)
    titles = sum(any(row) for row in rows[: start.row])
    if titles:
        reading.notes.append(f"Skipped {counted(titles, 'line')} above the table.")
    return start


def _filled(row: list[str]) -> int:
    return sum(map(bool, row))


def _is_text(cell: str) -> bool:
    return cell.lower() not in MISSING and not _NUMBER.fullmatch(cell)


def _is_title(row: list[str], usual_width: int) -> bool:
    """A blank row, a comment, or a short row that begins with text."""
    cells = [cell for cell in row if cell]
    if not cells or "".join(cells).startswith("# "):
        return True
    is_short = len(cells) < usual_width and len(cells) <= max(1, usual_width // 2)
    return is_short and _is_text(cells[0])


def _row_that_names_labels(rows: list[list[str]], first: int, usual_width: int, reading: Reading) -> int | None:
    """The first row that names the labels or a column of the options, unless a row of numbers comes before it."""
    label_names = set(LABEL_NAMES)
    label_names |= {name.lower() for name in (reading.label_column, reading.id_column, reading.show_column) if name}
    label_names.discard("none")
    for number in range(first, min(first + _HEADER_WITHIN, len(rows))):
        row = rows[number]
        if 2 * _filled(row) >= usual_width and _names_labels(row, rows[number + 1 :], label_names):
            return number
        numbers = sum(not _is_text(cell) for cell in row if cell)
        if _filled(row) >= usual_width and numbers > usual_width / 2:
            break
    return None


def _names_labels(row: list[str], below: list[list[str]], label_names: set[str]) -> bool:
    """A cell such as "y" is a name only if it is not also a value of its column."""
    samples = [other for other in below if other != row]
    for position, cell in enumerate(row):
        if cell.lower() in label_names and _is_text(cell) and cell not in _column(samples, position):
            return True
    return False


def _looks_like_header(row: list[str], below: list[list[str]]) -> bool:
    samples = [other for other in below if any(other)]

    def is_above_numbers(position: int) -> bool:
        return _is_mostly_numbers(_column(samples, position))

    positions = range(len(row))
    if any(map(is_above_numbers, positions)):
        return _counts_columns(row) or any(is_above_numbers(place) for place in positions if _is_text(row[place]))
    columns = [_column(samples, position) for position in positions]
    if any(cell in column for cell, column in zip(row, columns, strict=True)):
        return False
    return len(row) > 1 or len(set(columns[0])) == len(columns[0])


def _column(rows: list[list[str]], position: int) -> list[str]:
    return [row[position] for row in rows if position < len(row)]


def _is_mostly_numbers(column: list[str]) -> bool:
    return 2 * sum(map(_is_text, column)) < len(column)


def _counts_columns(row: list[str]) -> bool:
    """0, 1, 2 and so on, as pandas names columns."""
    cells = [cell for cell in row if cell]
    return len(row) > 2 and cells == [str(number) for number in range(len(cells))]
