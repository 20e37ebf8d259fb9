"""Finds the columns that options name, and the column of labels. Where that is a guess, it says so."""

from __future__ import annotations

import re
from collections.abc import Sequence

import pandas as pd

from wiggleroom._core.errors import InputError, listing
from wiggleroom.data.reading import Reading
from wiggleroom.formats.cells import LABEL_NAMES, Table

_LIKELY_NAME = re.compile(
    r"(.*[ _.-])?(labels?|class(es)?|target|species|variety|survived|diagnosis|outcome|category|churn|quality)"
)
_WORD = r"\D*[^\W\d]\D*|[^\W\d].*"  # letters and no digit, or a letter first
_FEW_CLASSES = 50


def find_column(frame: pd.DataFrame, name: str, option: str) -> str:
    """A column by its name, in any letter case, or by its position."""
    columns = list(frame.columns)
    if name in columns:
        return name
    alike = [column for column in columns if column.casefold() == name.strip().casefold()]
    if len(alike) == 1:
        return alike[0]
    if re.fullmatch(r"-?\d+", name) and -len(columns) <= int(name) < len(columns):
        return columns[int(name)]
    raise InputError(f"{option} {name}: there is no such column. The columns are {listing(columns, 20)}.")


def find_columns(frame: pd.DataFrame, names: Sequence[str], option: str) -> list[str]:
    """Each name is that of a column, or several with commas between them."""
    found = []
    for name in names:
        parts = [name] if name in frame.columns else name.split(",")
        found += [find_column(frame, part, option) for part in parts]
    return found


def has_column(frame: pd.DataFrame, name: str) -> bool:
    try:
        find_column(frame, name, "")
    except InputError:
        return False
    return True


def find_label_column(table: Table, reading: Reading) -> str:
    if reading.label_column is not None:
        reading.applied.add("label_column")
        return find_column(table.frame, reading.label_column, "--label-column")
    return _guess_label_column(table, reading)


class LabelDoubtError(InputError):
    """No column is surely that of the labels."""

    def __init__(self, message: str, likeliest: str = "") -> None:
        super().__init__(message)
        self.likeliest = likeliest


def _guess_label_column(table: Table, reading: Reading) -> str:
    name = _guess(table)
    rivals = [repr(other) for other in table.frame.columns if other != name and _LIKELY_NAME.fullmatch(other.lower())]
    ending = f", not from {listing(rivals)}" if rivals else ""
    if rivals or name != "label":
        ending += " (--label-column chooses another)"
    if ending or reading.fitted is None:
        reading.note("label column", f"The labels are taken from column {name!r}{ending}.", column=name)
    return name


def _guess(table: Table) -> str:
    frame = table.frame
    if table.usual_label is not None and table.usual_label in frame.columns:
        return table.usual_label
    found = [column for column in frame.columns if column.lower() in LABEL_NAMES]
    if len(found) > 1 and "x" in map(str.lower, frame.columns):
        found = [column for column in found if column.lower() != "y"]  # x and y are coordinates.
    if len(found) == 1:
        return found[0]
    if found:
        raise _doubt(
            f"Any of the columns {listing(found)} could hold the labels. Choose with --label-column.", frame[found]
        )
    if table.has_header:
        raise _doubt(
            f"No column is named {listing(LABEL_NAMES)}. Say which holds the labels with --label-column. "
            f"The columns are {listing(frame.columns, 20)}.",
            frame,
        )
    texts = _columns_of_words(frame)
    names_rows = len(texts) > 1 and texts[0] == frame.columns[0] and not _could_be_classes(frame[texts[0]])
    texts = texts[1:] if names_rows else texts
    if len(texts) == 1 and frame[texts[0]].astype(str).nunique() < len(frame):
        return texts[0]
    raise _doubt(
        f"The table has no header, and its columns are numbered {listing(frame.columns, 12)}. Say which "
        "holds the labels with --label-column, for example --label-column=-1 for the last.",
        frame,
    )


def _doubt(message: str, candidates: pd.DataFrame) -> InputError:
    """Suggest a column with few values: one with a likely name, else the last, else one of words, else the first."""
    names = candidates.columns.tolist()
    of_words = set(_columns_of_words(candidates))

    def likelihood(name: str) -> tuple[bool, ...]:
        return name.lower() == "label", bool(_LIKELY_NAME.fullmatch(name.lower())), name == names[-1], name in of_words

    for name in sorted(names, key=likelihood, reverse=True):
        if _could_be_classes(candidates[name]):
            return LabelDoubtError(f"{message} The likeliest is {name!r}; check that.", name)
    return InputError(message)


def _columns_of_words(frame: pd.DataFrame) -> list[str]:
    """The first row rules out most of a wide table's columns at little cost."""
    first_cells = frame.head(1).to_numpy(object).T
    begin_so = [all(re.fullmatch(_WORD, str(cell)) for cell in cells) for cells in first_cells]
    return [name for name in frame.columns[begin_so] if _holds_words(frame[name])]


def _holds_words(column: pd.Series) -> bool:
    return column.dtype.kind == "O" and bool(column.astype(str).str.fullmatch(_WORD).all())


def _could_be_classes(column: pd.Series) -> bool:
    if not column.head(99).map(pd.api.types.is_scalar).all():
        return False
    return 2 <= column.astype(str).nunique() <= min(_FEW_CLASSES, len(column) // 2)
