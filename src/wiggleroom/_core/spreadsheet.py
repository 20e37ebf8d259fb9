"""CSV for people: text from the data stays text when a spreadsheet opens it."""

import re
from typing import Any

_FORMULA = re.compile(r"'*\s*[=+\-@\t\r]")
_QUOTED_OR_ROW_END = re.compile(r'("[^"]*")|\r\n')
_NUMBER = re.compile(r"[+-]?\d+(\.\d+)?")


def guarded(cell: Any) -> Any:
    risky = isinstance(cell, str) and _FORMULA.match(cell) and not _NUMBER.fullmatch(cell)
    return f"'{cell}" if risky else cell


def unguarded(cell: str) -> str:
    return cell[1:] if cell.startswith("'") and _FORMULA.match(cell) else cell


def to_csv(frame: Any) -> str:
    texts = {name: column.map(guarded) for name, column in frame.items() if column.dtype.kind not in "biuf"}
    # The writer quotes a cell for the characters of its row end alone, so it is given both kinds.
    text = frame.assign(**texts).to_csv(index=False, lineterminator="\r\n")
    return _QUOTED_OR_ROW_END.sub(lambda found: found[1] or "\n", text)
