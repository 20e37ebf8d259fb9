"""One finished piece of work: a part of an audit, a probe or a study."""

from __future__ import annotations

import time
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple, TypeAlias

import pandas as pd

from wiggleroom._core.types import Array, Arrays, Json

UNLIMITED = 1 << 62  # the extent of work that more memory would not improve


class StoredFile(NamedTuple):
    """A file of a result folder that is read only when it is needed."""

    path: Path
    checksum: str | None


Content: TypeAlias = bytes | Array | StoredFile  # An array is written as a .npy file.


@dataclass(frozen=True, eq=False, kw_only=True)
class Entry:
    """Entries may share a table or a set of arrays: each holds its own columns or members of it."""

    summary: Json = field(default_factory=dict)  # its share of the summary, from the root
    notes: tuple[str, ...] = ()
    tables: Mapping[str, pd.DataFrame] = field(default_factory=dict)  # stored as NAME.parquet
    arrays: Mapping[str, Arrays] = field(default_factory=dict)  # stored as NAME.npz
    files: Mapping[str, Content] = field(default_factory=dict)
    details: Json = field(default_factory=dict)  # what its maker needs later, and the summary does not show
    settings: Json = field(default_factory=dict)  # Replacing it by an entry with other settings needs --overwrite.
    extent: int = 0  # With the same settings, a greater extent holds all that a smaller one does.
    revision: int = 0  # of the method. A later one mends what an earlier one got wrong.
    repeatable: bool = True  # whether the data and the settings are enough to compute it again
    made: int = field(default_factory=time.time_ns)
