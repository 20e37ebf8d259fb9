"""CSV for people: text from the data stays text when a spreadsheet opens it."""

import re
from typing import Any

_FORMULA = re.compile(r"'*\s*[=+\-@\t\r]")
_NUMBER = re.compile(r"[+-]?\d+(\.\d+)?")


def guarded(cell: Any) -> Any:
    risky = isinstance(cell, str) and _FORMULA.match(cell) and not _NUMBER.fullmatch(cell)
    return f"'{cell}" if risky else cell


def unguarded(cell: str) -> str:
    return cell[1:] if cell.startswith("'") and _FORMULA.match(cell) else cell


def to_csv(frame: Any) -> str:
    texts = {name: column.map(guarded) for name, column in frame.items() if column.dtype.kind not in "biuf"}
    return str(frame.assign(**texts).to_csv(index=False, lineterminator="\n"))
