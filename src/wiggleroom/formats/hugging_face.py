"""The folders of Hugging Face's `datasets`: what `save_to_disk` writes, and the files that describe a split."""

from __future__ import annotations

import hashlib
import json
import re
from pathlib import Path

from wiggleroom._core.errors import InputError
from wiggleroom.formats.edits import Edit, require
from wiggleroom.formats.limits import reading_as
from wiggleroom.formats.reading import FileReading, find_split

_KIND = "what save_to_disk writes"
# One split of a card's YAML, as a list item or in braces, which is also how JSON has it.
_SPLIT = re.compile(r"(?m)^ *- +\w+: .+\n(?: +\w+: .+\n)*|\{[^{}]*\}")
_NAME = re.compile(r"""\bname["']?: *["']?([\w.-]+)""")
_WORDS = re.compile(rb"(\w+)")


def arrow_files(folder: Path, reading: FileReading) -> list[Path] | None:
    """The files of the chosen split in order, or None for another kind of folder."""
    index = folder / "dataset_dict.json"
    if index.is_file():
        with reading_as(_KIND, index):
            splits = _plain_names(json.loads(index.read_bytes())["splits"])
        return _files_of_dataset(folder / reading.choose_split(splits, folder))
    if (folder / "state.json").is_file() and (folder / "dataset_info.json").is_file():
        reading.refuse_split(folder)
        return _files_of_dataset(folder)
    return None


def _files_of_dataset(folder: Path) -> list[Path]:
    state = folder / "state.json"
    with reading_as(_KIND, state):
        names = _plain_names([entry["filename"] for entry in json.loads(state.read_bytes())["_data_files"]])
    for name in names:
        if not (folder / name).is_file():
            raise InputError(f"{folder} is incomplete: it lacks {name}. Copy or save it again.")
    return [folder / name for name in names]


def _plain_names(names: object) -> list[str]:
    """Names of what is in the folder itself, so that no index leads out of it."""
    if not isinstance(names, list) or not names:
        raise ValueError("it lists no data")
    for name in names:
        if not isinstance(name, str) or name in ("", "..") or Path(name).name != name:
            raise ValueError(f"it lists {name!r}, which is no plain name")
    return names


def new_descriptions(root: Path, folder: Path, split: str, edit: Edit) -> dict[Path, bytes]:
    """`datasets` refuses a split of another size than its card gives, and trusts its cache by the fingerprint."""
    contents = {}
    count = re.compile(rf"""(\bnum_examples["']?: *){len(edit.kept)}\b""")
    for path in (root / "README.md", root / "dataset_infos.json", folder / "dataset_info.json"):
        text = path.read_bytes().decode("latin-1") if path.is_file() and not edit.kept.all() else ""
        entries = {
            name[1]: entry
            for entry in _SPLIT.finditer(text)
            if count.search(entry[0]) and (name := _NAME.search(entry[0]))
        }
        if found := find_split(split, list(entries)):
            entry = entries[found]
            mended = count.sub(rf"\g<1>{edit.kept.sum()}", entry[0])
            contents[path] = (text[: entry.start()] + mended + text[entry.end() :]).encode("latin-1")
    if (folder / "state.json").is_file() and (folder / "dataset_info.json").is_file():
        saved = (folder / "state.json").read_bytes()
        if old := json.loads(saved).get("_fingerprint"):
            change = repr((old, sorted(edit.relabels.items()))).encode() + edit.kept.tobytes()
            new = hashlib.sha256(change).hexdigest()[:16]
            contents[folder / "state.json"] = saved.replace(f'"{old}"'.encode(), f'"{new}"'.encode())
    return contents


def check_description(source: Path, target: Path, edit: Edit) -> None:
    """One word differs: the split's size, or the fingerprint."""
    before, after = (_WORDS.split(path.read_bytes()) for path in (source, target))
    changes = [(old, new) for old, new in zip(before, after, strict=False) if old != new]
    sizes = (b"%d" % len(edit.kept), b"%d" % edit.kept.sum())
    is_right = len(changes) == 1 if source.name == "state.json" else changes == [sizes]
    require(len(before) == len(after) and is_right, "the text", source)
