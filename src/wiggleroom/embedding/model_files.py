"""The files of a pretrained model, in a folder or on the Hugging Face hub. Reading them needs no PyTorch."""

from __future__ import annotations

import hashlib
import json
import logging
import re
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from http import HTTPStatus
from pathlib import Path
from typing import Any

from wiggleroom._core.errors import InputError, import_extra
from wiggleroom._core.terminal import quoted

_HUB_NAME = re.compile(r"\w[\w.-]*(/\w[\w.-]*)?")
_MODEL_SUFFIXES = (".json", ".safetensors", ".bin", ".txt", ".model", ".spm", ".codes")


class ModelFiles:
    """A hub model stays at the revision that was downloaded, so that a later run needs no network."""

    def __init__(self, name: str) -> None:
        folder = Path(name).expanduser()
        self.name = name
        self._folder = folder if folder.is_dir() else None
        if self._folder is None and not _HUB_NAME.fullmatch(name):
            raise InputError(f"--embed {name}: there is no such folder. Give auto, a hub name, or file.py:function.")
        if self._folder is not None and not (folder / "config.json").is_file():
            raise InputError(f"--embed {name}: the folder has no config.json. Give one that save_pretrained wrote.")
        self.revision = self._downloaded_revision() if self._folder is None else _folder_digest(folder)
        self.location = name if self._folder is None else str(folder)
        self.hub_revision = self.revision if self._folder is None else None

    def find(self, file: str) -> Path | None:
        """None only if the model is known to have no such file."""
        if self._folder is not None:
            return self._folder / file if (self._folder / file).is_file() else None
        known = _hub().try_to_load_from_cache(self.name, file, revision=self.revision)
        if known is not None:
            return Path(known) if isinstance(known, str) else None
        with suppress(_hub().errors.CachedRepoTreeNotFoundError):  # `hf download` keeps a list of the files.
            if all(entry.path != file for entry in _hub().get_cached_repo_tree(self.name, revision=self.revision)):
                return None
        try:
            with _hub_silenced():
                return Path(_hub().hf_hub_download(self.name, file, revision=self.revision))
        except _hub().errors.RemoteEntryNotFoundError:
            return None
        except Exception as error:  # The hub's client raises those of its HTTP library too.
            if self._mirror_lacks_the_file(error):
                return None
            raise InputError(
                f"--embed {self.name}: its {file} has not been downloaded, and the hub did not say whether there is "
                "one. The vectors depend on it. Give the folder of the whole model, or with a network run: "
                + quoted("hf", "download", self.name)
            ) from error

    def settings(self, file: str, *, needed: bool = False) -> Any:
        """What a JSON file holds; an empty dict if there is no such file."""
        path = self.find(file)
        if path is None and needed:
            raise InputError(f"--embed {self.name}: {file} is missing. Copy the model again.")
        try:
            return {} if path is None else json.loads(path.read_bytes())
        except (OSError, ValueError) as error:
            raise InputError(f"--embed {self.name}: {path} is damaged. Download or copy it again.") from error

    def _mirror_lacks_the_file(self, error: Exception) -> bool:
        """Mirrors of the hub answer a bare 404, also when they lack the whole revision."""
        if getattr(getattr(error.__cause__, "response", None), "status_code", None) != HTTPStatus.NOT_FOUND:
            return False
        with suppress(Exception), _hub_silenced():
            return bool(
                _hub().get_hf_file_metadata(_hub().hf_hub_url(self.name, "config.json", revision=self.revision))
            )
        return False

    def _downloaded_revision(self) -> str:
        hub = _hub()
        try:
            path = hub.try_to_load_from_cache(self.name, "config.json")
            if not isinstance(path, str):
                with _hub_silenced():
                    path = hub.hf_hub_download(self.name, "config.json")
        except hub.errors.RepositoryNotFoundError as error:
            raise InputError(
                f"--embed {self.name}: there is no such folder, and the hub has no such model that you may read. "
                "Check the name, or for a private or gated model run 'hf auth login'."
            ) from error
        except Exception as error:  # The hub's client raises those of its HTTP library too.
            raise InputError(
                f"--embed {self.name}: there is no such folder, and the hub did not give its config.json. Check the "
                "name and the network. Without a network, download the model elsewhere and give its folder."
            ) from error
        return Path(path).parent.name


def _hub() -> Any:
    return import_extra("huggingface_hub", "embed", "--embed")


@contextmanager
def _hub_silenced() -> Iterator[None]:
    with quiet_logger("huggingface_hub"), _hub().utils.disable_progress_bars():
        yield


@contextmanager
def quiet_logger(name: str) -> Iterator[None]:
    logger = logging.getLogger(name)
    level = logger.level
    logger.setLevel(logging.CRITICAL)
    try:
        yield
    finally:
        logger.setLevel(level)


def _folder_digest(folder: Path) -> str:
    """Of the files that may bear on the model: its own, and those of its numbered modules."""
    digest = hashlib.sha256()
    for path in sorted([*folder.glob("*"), *folder.glob("[0-9]*_*/*")]):
        if path.suffix in _MODEL_SUFFIXES and path.is_file():
            digest.update(path.relative_to(folder).as_posix().encode())
            with path.open("rb") as file:
                digest.update(hashlib.file_digest(file, "sha256").digest())
    return digest.hexdigest()
