"""Samples as the user knows them, whatever features are measured. All are looked up by input row."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TypeAlias

import pandas as pd
from PIL import Image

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

    def __len__(self) -> int:
        return len(self.texts)


@dataclass(frozen=True, eq=False)
class TableRows:
    """The feature columns of a table as they came, before any encoding or scaling."""

    frame: pd.DataFrame


@dataclass(frozen=True, eq=False)
class Numbers:
    """Arrays, which are their own features."""


Inputs: TypeAlias = Photos | Texts | TableRows | Numbers
