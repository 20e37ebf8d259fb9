"""The folders that `save_to_disk` of Hugging Face's `datasets` writes."""

from __future__ import annotations

import json
from pathlib import Path

from wiggleroom._core.errors import InputError
from wiggleroom.data.raw import reading_as
from wiggleroom.data.reading import Reading

_KIND = "what save_to_disk writes"


def arrow_files(folder: Path, reading: Reading) -> list[Path] | None:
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
