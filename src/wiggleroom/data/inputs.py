"""Samples as the user knows them, whatever features are measured. All are looked up by input row."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import TypeAlias

import numpy as np
import pandas as pd
from PIL import Image

from wiggleroom._core.errors import counted
from wiggleroom._core.types import Array

MOST_SHOWN_COLUMNS = 200

ImageSource: TypeAlias = Path | bytes | Image.Image | None  # None for one that is missing


@dataclass(frozen=True, eq=False)
class Photos:
    """Images as they came, yet to be decoded."""

    sources: Sequence[ImageSource]

    def __len__(self) -> int:
        return len(self.sources)


@dataclass(frozen=True, eq=False)
class Texts:
    """Texts that are embedded. One that is missing is empty."""

    texts: Sequence[str]
    left_out: Mapping[str, Sequence[str]] = field(default_factory=dict)  # a table's other columns of text, by name

    def __len__(self) -> int:
        return len(self.texts)


@dataclass(frozen=True, eq=False)
class TableRows:
    """The feature columns of a table as they came, before any encoding or scaling."""

    frame: pd.DataFrame
    whole: pd.DataFrame | None = None  # every column but the labels, whatever the options leave out


@dataclass(frozen=True, eq=False)
class Numbers:
    """Arrays, which are their own features."""

    digests: Array | None = None  # of the rows in use as they came, where an option has changed their values


Inputs: TypeAlias = Photos | Texts | TableRows | Numbers


def cell_text(cell: object) -> str:
    """A cell of a table, for people."""
    if isinstance(cell, list | tuple | np.ndarray):
        return counted(len(cell), "value")
    if cell is None or cell is pd.NA or cell != cell:
        return ""
    return f"{cell:.6g}" if isinstance(cell, float | np.floating) else str(cell)
