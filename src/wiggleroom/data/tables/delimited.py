"""CSV and TSV, in whatever encoding and with whatever separator they were saved."""

from __future__ import annotations

import codecs
import csv
import gzip
import io
import re
from collections import Counter
from itertools import islice
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.csv as arrow_csv

from wiggleroom._core.errors import InputError
from wiggleroom._core.memory import format_size, free_memory
from wiggleroom.data.raw import reading_as
from wiggleroom.data.reading import Reading
from wiggleroom.data.tables.header import LOOKED_AT, find_start, tidied

_SEPARATORS = "\t;|, "  # On a tie the earlier wins, since commas and spaces also occur inside cells.
_BYTES_PER_BYTE = 12


def decoded(path: Path, notes: list[str]) -> str:
    most = free_memory() // _BYTES_PER_BYTE
    data = bytearray()
    with reading_as("a text table", path), (gzip.open if path.suffix.lower() == ".gz" else open)(path, "rb") as file:
        while max(len(data), path.stat().st_size) <= most and (more := file.read(1 << 24)):
            data += more
        if max(len(data), path.stat().st_size) > most:
            raise InputError(
                f"{path} holds over {format_size(most)} of text, and reading that takes more than the free memory, "
                f"{format_size(most * _BYTES_PER_BYTE)}. Save it as Parquet, or as .npy with --labels."
            )
        if data.startswith((codecs.BOM_UTF32_LE, codecs.BOM_UTF32_BE)):
            text = data.decode("utf-32")
        elif data.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
            text = data.decode("utf-16")
        elif data[:200].count(0) > len(data[:200]) / 3:
            text = data.decode("utf-16-be" if data[0] == 0 else "utf-16-le")
        else:
            try:
                text = data.decode("utf-8-sig")
            except UnicodeDecodeError:
                text = data.decode("cp1252")
                notes.append(f"{path.name} is not UTF-8, and is read as Windows-1252.")
    if "\0" in text.rstrip("\0"):
        raise InputError(f"{path} is damaged, or is not a text table: it holds binary data.")
    return text.replace("\r\n", "\n").replace("\r", "\n").lstrip("\ufeff").rstrip("\0\x1a")


def _rows(lines: list[str], separator: str) -> tuple[list[list[str]], list[int]]:
    """The first rows, and the number of lines before each and after the last."""
    reader = csv.reader(lines, delimiter=separator, skipinitialspace=True)
    rows = []
    offsets = [0]
    try:
        for row in islice(reader, LOOKED_AT):
            rows.append(row)
            offsets.append(reader.line_num)
    except csv.Error:  # With the wrong separator a long line is one overlong cell.
        return [], [0]
    return rows, offsets


def _width(rows: list[list[str]]) -> tuple[int, int]:
    """The usual number of cells, and how many rows have it."""
    widths = Counter(len(row) for row in rows[::-1] if "".join(row).strip())
    return widths.most_common(1)[0] if widths else (1, 0)


def _separator(lines: list[str], least_columns: int) -> str:
    def score(separator: str) -> float:
        width, agreeing = _width(_rows(lines, separator)[0])
        if separator == " ":
            return 0.5 if width >= least_columns > 1 else -1
        return agreeing if width > 1 else 0

    return max(_SEPARATORS, key=score)


def read_frame(path: Path, reading: Reading, least_columns: int = 2) -> Any:
    """The table's cells, as text."""
    text = decoded(path, reading.notes)
    if declared := re.match(r'"?sep=(.)"?\n', text, re.IGNORECASE):
        text = "\n" + text[declared.end() :]
    lines = list(islice(io.StringIO(text[: 1 << 24]), 10 * LOOKED_AT))
    separator = declared[1] if declared else _separator(lines, least_columns)
    rows, offsets = _rows(lines, separator)
    first, has_header = find_start(rows, path, reading)
    names = rows[first] if has_header else None
    skipped = offsets[first + has_header]
    body = text[sum(map(len, lines[:skipped])) :]
    if separator == " ":
        body = re.sub(r"(?m)^ +| +$| (?= )", "", body)
    elif f'{separator} "' in body:
        body = re.sub(rf'({re.escape(separator)}) +"', r'\1"', body)
    if not body.strip():
        raise InputError(f"{path} has a header and no rows.")
    width = _width(_rows(body[: 1 << 24].splitlines(True), separator)[0])[0]
    with reading_as("a text table", path):
        frame = _parse(body, separator, width, path, skipped)
    if names is not None:
        while len(names) > width and not names[-1].strip():
            names.pop()
        used = max((n + 1 for n in range(width) if n < len(names) or frame.iloc[:, n].str.strip().any()), default=0)
        if len(names) > width or used > len(names) + 1 or (used > len(names) and not frame.iloc[:, 0].is_unique):
            raise InputError(
                f"The header of {path} has {len(names)} cells, and its rows have {used}. "
                "Perhaps unquoted cells or decimal commas hold the separator."
            )
        if used > len(names):
            names.insert(0, "")
            reading.notes.append("The header is one cell short, so the first column is taken as row names.")
    frame = tidied(frame, names, reading)
    frame.attrs["decimal"] = None if separator == ";" else "."
    return frame


def _parse(body: str, separator: str, width: int, path: Path, skipped: int) -> Any:
    odd = []

    def judge(row: Any) -> str:
        if row.text.replace(separator, "").strip():
            odd.append(row)
        return "skip"

    names = [str(number) for number in range(width)]
    table = arrow_csv.read_csv(
        pa.BufferReader(body.encode()),
        arrow_csv.ReadOptions(column_names=names, use_threads=False, block_size=1 << 26),
        arrow_csv.ParseOptions(delimiter=separator, newlines_in_values=True, invalid_row_handler=judge),
        arrow_csv.ConvertOptions(column_types=dict.fromkeys(names, pa.string())),
    )
    if odd:
        line = skipped + body.count("\n", 0, ("\n" + body).find("\n" + odd[0].text)) + 1
        raise InputError(
            f"Line {line} of {path} has {odd[0].actual_columns} cells, where the others have {width}: "
            f"{odd[0].text[:60]!r}. Mend or remove it."
        )
    frame = table.to_pandas()
    # A quote that is never closed swallows the following rows into one cell.
    for _, column in frame.items() if '"' in body else ():
        for cell in column[column.str.contains("\n", regex=False)]:
            if (
                width > 1
                and any(line.count(separator) == width - 1 for line in cell.split("\n")[1:])
                and body.count('"') % 2
            ):
                raise InputError(f"{path} has a quote that is never closed, before {cell[:40]!r}. Mend or remove it.")
    return frame
