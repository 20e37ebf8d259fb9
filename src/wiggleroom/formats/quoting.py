"""Whether the quotation marks of a delimited file enclose cells, or are text.

Spreadsheets and pandas put a cell in quotes when it holds a separator, a line break or a quote. Many published TSV
files have no quoting at all, and a text in them may begin with a quote. Read in the wrong way, such a quote swallows
every row up to the next one.
"""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Iterator
from itertools import dropwhile
from pathlib import Path
from typing import NamedTuple

from wiggleroom._core.errors import InputError
from wiggleroom.formats.reading import FileReading

QUOTED = r'"(?:[^"]++|"")*+"'
_OFTEN_UNQUOTED = "\t|"  # With the other separators, quoting is the standard.
_NUMBER = re.compile(r"[+-]?[\d.,]+(e[+-]?\d+)?", re.IGNORECASE)
_MANY_LINES = 8


class _Stretch(NamedTuple):
    """The whole lines that a quote opens and closes in."""

    start: int
    end: int
    lines: list[list[str]]  # split at every separator, without the blank ones
    is_cell: bool  # whether it ends as a quoted cell must: with a quote, and then the end of the cell
    is_closed: bool


def plain_width(lines: list[str], separator: str) -> int | None:
    """How many cells every line below any titles has, if quotes are text. None if they differ."""
    widths = [line.count(separator) + 1 for line in lines if line.replace(separator, "").strip()]
    usual = Counter(reversed(widths)).most_common(1)[0][0] if widths else 1
    return usual if all(width == usual for width in dropwhile(usual.__ne__, widths)) else None


def quotes_enclose_cells(text: str, separator: str, width: int, path: Path, reading: FileReading) -> bool:
    """False if they are text. A file that could lose rows to a quote is refused. `width` is that of a usual row."""
    stretches = list(_doubtful_stretches(text, separator))
    if not stretches:
        return True
    lines = text.split("\n")
    is_even = plain_width(lines, separator) == width
    long = [each for each in stretches if len(each.lines) > 1]
    strays = [each for each in stretches if not each.is_cell and (len(each.lines) > 1 or not each.is_closed)]
    like_rows = _like_rows(long, text, separator, width, is_even)
    may_be_text = is_even and separator in _OFTEN_UNQUOTED and not _is_quoted_throughout(lines, separator)
    if like_rows and _doubles_its_quotes(text, separator):
        may_be_text = False
        like_rows = [each for each in like_rows if not _doubles_its_quotes(text[each.start : each.end], separator)]
    misfits = (not each.is_cell or _width(text, each, separator) != width for each in stretches)
    if may_be_text and (like_rows or any(misfits)):
        reading.note(
            "quotes as text", f"The quotation marks in {path.name} are read as text, so that each line is one row."
        )
        return False

    def line(stretch: _Stretch) -> int:
        return text.count("\n", 0, stretch.start) + 1

    mend = 'put its cell in quotes and double the mark, as in """Hi"" she said"'
    if strays:
        raise InputError(
            f"A quote opens a cell in line {line(strays[0])} of {path}, and none closes it at the end of a cell: "
            f"{separator.join(strays[0].lines[0])[:60]!r}. Remove it or, if it is text, {mend}."
        )
    if like_rows:
        raise InputError(
            f"A quote in line {line(like_rows[0])} of {path} joins {len(like_rows[0].lines):,} lines into one row, "
            f"though they look like rows of their own. If the quote is text, {mend}. If they are one row, save the "
            "table as Parquet or JSON Lines."
        )
    if is_even and long:
        reading.note(
            "row of several lines",
            f"The row in line {line(long[0])} of {path.name} goes on below, within a quoted cell.",
        )
    return True


def _doubtful_stretches(text: str, separator: str) -> Iterator[_Stretch]:
    """All but the quoted cells that are sound, and that hold no line break and none of the rarer separators."""
    if '"' not in text:
        return
    mark = re.escape(separator)
    end_of_cell = rf" *+(?:{mark}|\n|\Z)" if separator != " " else r"(?: |\n|\Z)"
    rare = mark if separator in _OFTEN_UNQUOTED else ""
    sound = rf'"(?:[^"\n{rare}]++|"")*+"(?={end_of_cell})'
    within_text = rf'(?<=[^{mark}\n ])[ "]++|(?<=[{mark}\n]) ++|\A ++' if separator != " " else r'(?<=[^ \n])"| '
    passing = re.compile(rf'(?:[^" ]++|{within_text}|{sound})*+')
    enclosing = re.compile(rf"{QUOTED}(?P<end>(?={end_of_cell}))?")
    position = 0
    while (passed := passing.match(text, position)) and passed.end() < len(text):
        cell = enclosing.match(text, passed.end())
        position = cell.end() if cell else len(text)
        start, end = text.rfind("\n", 0, passed.end()) + 1, text.find("\n", position)
        end = len(text) if end < 0 else end
        lines = [line.split(separator) for line in text[start:end].split("\n") if line.strip()]
        yield _Stretch(start, end, lines, bool(cell and cell["end"] is not None), bool(cell))


def _width(text: str, stretch: _Stretch, separator: str) -> int:
    """How many cells the row has, if quotes enclose cells."""
    row = re.sub(rf"(?<![^{re.escape(separator)}]) *+{QUOTED}", "", text[stretch.start : stretch.end])
    return row.count(separator) + 1


def _doubles_its_quotes(text: str, separator: str) -> bool:
    """Whether it has quotes within cells, and all of them as a program that quotes would write them."""
    mark = re.escape(separator)
    pieces = re.split(rf"(?<![^{mark}\n])({QUOTED})(?![^{mark}\n])", text)
    return not any('"' in between for between in pieces[::2]) and any('"' in cell[1:-1] for cell in pieces[1::2])


def _is_quoted_throughout(lines: list[str], separator: str) -> bool:
    mark = re.escape(separator)
    quoted_cell = re.compile(rf"(?:^|{mark}){QUOTED}(?:{mark}|$)")
    return 2 * sum(bool(quoted_cell.search(line)) for line in lines) > sum(map(bool, lines))


def _like_rows(long: list[_Stretch], text: str, separator: str, width: int, is_even: bool) -> list[_Stretch]:
    """Those whose lines mostly have a row's cells, with what the other rows have in columns of classes or numbers."""
    full = [each for each in long if 2 * sum(len(line) == width for line in each.lines) > len(each.lines)]
    if not full:
        return []
    gaps = zip([0, *(each.end for each in long)], [*(each.start for each in long), len(text)], strict=True)
    others = [line.split(separator) for start, end in gaps for line in text[start:end].split("\n") if line]
    classes, numbers = {}, []
    for place, column in enumerate(zip(*(line for line in others if len(line) == width), strict=True)):
        values = set(column) - {""}
        if 0 < len(values) <= len(column) / 2:
            classes[place] = values
        elif 2 * sum(bool(_NUMBER.fullmatch(cell)) for cell in column) > len(column):
            numbers.append(place)

    def is_row(line: list[str]) -> bool:
        if len(line) != width:
            return False
        usual = sum(line[place] in values for place, values in classes.items())
        usual += sum(bool(_NUMBER.fullmatch(line[place])) for place in numbers)
        return 2 * usual > len(classes) + len(numbers)

    found = [each for each in full if 2 * sum(map(is_row, each.lines)) > len(each.lines)]
    if 2 * len(found) < len(long):  # Among many cells with line breaks, a short one may look so by chance.
        found = [each for each in found if len(each.lines) >= _MANY_LINES]
    return found or [each for each in full if is_even and width > 1 and len(each.lines) >= _MANY_LINES]
