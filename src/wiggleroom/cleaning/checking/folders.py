"""A cleaned folder: every file that stays is there with its bytes, no other is, and the photos have their labels."""

from __future__ import annotations

import filecmp
import re
from collections import Counter
from collections.abc import Iterator, Mapping
from dataclasses import replace
from pathlib import Path

from wiggleroom._core.progress import Progress
from wiggleroom.cleaning.checking.differences import reading_back, require
from wiggleroom.cleaning.edit import Edit
from wiggleroom.cleaning.original import Original
from wiggleroom.cleaning.plan import NotIntactError
from wiggleroom.data.inputs import Photos
from wiggleroom.data.labels import label_texts
from wiggleroom.data.readers import files
from wiggleroom.data.readers.walking import is_result_folder
from wiggleroom.data.reading import Reading

_WORDS = re.compile(rb"(\w+)")


def check_folder(
    root: Path, target: Path, places: Mapping[Path, Path | None], rewritten: Mapping[Path, Path], progress: Progress
) -> None:
    """`rewritten` has the files that were checked on their own. A link to one of them shows the cleaned data."""
    cleaned = {path.resolve() for path in rewritten.values()}
    expected = {
        target / place.relative_to(root): path
        for path in _files(root)
        if path not in rewritten and (place := places.get(path, path))
    }
    found = set(_files(target)) - set(rewritten.values())
    for path in sorted(found ^ expected.keys()):
        raise NotIntactError(f"{path.relative_to(target)} would be {'added' if path in found else 'missing'}")
    with progress.bar("Checking files", len(expected)) as advance:
        for copy, path in expected.items():
            is_same = copy.samefile(path) or filecmp.cmp(path, copy, shallow=False) or copy.resolve() in cleaned
            require(is_same, "the content", path)
            advance(1)


def _files(folder: Path, ancestors: tuple[Path, ...] = ()) -> Iterator[Path]:
    """Through links, but for those that lead back up."""
    ancestors = (*ancestors, folder.resolve())
    for path in folder.iterdir():
        if path.is_file():
            yield path
        elif path.is_dir() and path.resolve() not in ancestors and not is_result_folder(path):
            yield from _files(path, ancestors)


def check_description(source: Path, target: Path, edit: Edit) -> None:
    """One word differs: the split's size, or the fingerprint."""
    before, after = (_WORDS.split(path.read_bytes()) for path in (source, target))
    changes = [(old, new) for old, new in zip(before, after, strict=False) if old != new]
    sizes = (b"%d" % len(edit.kept), b"%d" % edit.kept.sum())
    is_right = len(changes) == 1 if source.name == "state.json" else changes == [sizes]
    require(len(before) == len(after) and is_right, "the text", source)


def check_photos(original: Original, root: Path, target: Path, edit: Edit, rewritten: Mapping[Path, Path]) -> None:
    """The folder is read as the audit read its source, and must give the decided classes."""
    options = original.reading.options
    if original.labels_path is not None:
        options = replace(options, labels=str(rewritten[original.labels_path]))
    with reading_back(root):
        found = _classes(target, Reading(options))
    assert original.raw is not None and isinstance(original.raw.samples, Photos)
    sources = original.raw.samples.sources
    expected = Counter(label for row, label in enumerate(edit.new_labels) if edit.kept[row] and sources[row])
    require(found == expected, "the classes", root)


def _classes(folder: Path, reading: Reading) -> Counter[str]:
    raw = files.read(folder, reading)
    assert isinstance(raw.samples, Photos)
    labels = label_texts(raw.labels, raw.class_names, reading)
    return Counter(label for label, source in zip(labels, raw.samples.sources, strict=True) if source)
