"""Finds the image that a table's cell names: by its path or its name, with or without the suffix."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Mapping
from pathlib import Path

import pandas as pd

from wiggleroom.data.labels import as_text
from wiggleroom.data.readers.walking import portable_name
from wiggleroom.data.split_names import kind_of


class ImageNames:
    def __init__(self, images: Mapping[str, Path], root: Path, prefix: str = "") -> None:
        """A name that fits several of the `images` means the one whose id starts with `prefix`."""
        self.images = images
        self._kind = kind_of(root.resolve().name)
        preferred = {name: path for name, path in images.items() if prefix and name.startswith(prefix)}
        self._id_of = (
            _ids_by_alias(images, root, "")
            | _ids_by_alias(preferred, root, prefix)
            | {name: name for name in images}
            | {name.removeprefix(prefix): name for name in preferred}
        )

    def ids_in(self, column: pd.Series) -> list[str]:
        """A cell that names no image stays as it is."""
        paths = [portable_name(as_text(cell)).replace("\\", "/").removeprefix("./") for cell in column]
        lead = "" if self._id_of.keys() & paths else self._former_place(paths)
        return [self._id_of.get(path.removeprefix(lead), path) for path in paths]

    def _former_place(self, paths: list[str]) -> str:
        """Paths may start with the folder's name or place, from before it was renamed, moved or cleaned."""
        leads = Counter(
            path[: slash.end()]
            for path in paths
            for slash in re.finditer("/", path)
            if path[slash.end() :] in self.images
        )
        (lead, count), (_, second) = [*leads.most_common(2), ("", 0), ("", 0)][:2]
        is_other_split = self._kind is not None and kind_of(Path(lead).name) not in (None, self._kind)
        return "" if count == second or is_other_split else lead

    def count_in(self, column: pd.Series) -> int:
        if not len(column) or not pd.api.types.is_scalar(column.iloc[0]) or isinstance(column.iloc[0], bytes):
            return 0
        return len(self.images.keys() & self.ids_in(column))

    def best_column(self, frame: pd.DataFrame) -> str:
        """`file_name`, as Hugging Face has it, else the one that names the most images."""
        if "file_name" in frame.columns and self.count_in(frame["file_name"]):
            return "file_name"
        counts = {name: self.count_in(frame[name]) for name in frame.columns}
        return max(counts, key=counts.__getitem__)


def _ids_by_alias(images: Mapping[str, Path], root: Path, prefix: str) -> dict[str, str]:
    """Every way to name an image that fits no other."""
    root_name = root.resolve().name
    id_of = {}
    ambiguous = set()
    for name, path in images.items():
        file_name = name.rpartition("/")[2]
        stems = (text.rpartition(".")[0] for text in (file_name, name.removeprefix(prefix)))
        for alias in {f"{root_name}/{name}", file_name, *stems, path.absolute().as_posix()}:
            if alias in id_of:
                ambiguous.add(alias)
            id_of[alias] = name
    return {alias: name for alias, name in id_of.items() if alias not in ambiguous}
