"""The cache of named data sets, and the downloads that fill it."""

from __future__ import annotations

import os
import time
from collections.abc import Callable
from contextlib import ExitStack
from pathlib import Path
from urllib.parse import urlsplit

from wiggleroom._core.errors import InputError
from wiggleroom._core.progress import Progress

_PAUSES = (0.5, 2.0)  # seconds before each further try


def cache_folder() -> Path:
    import pooch

    return Path(os.environ.get("WIGGLEROOM_CACHE") or pooch.os_cache("wiggleroom"))


def fetch(name: str, address: str, checksums: dict[str, str], progress: Progress) -> Path:
    """The folder that holds these files. Any that is absent, or has another MD5 sum, is downloaded."""
    import pooch

    folder = cache_folder() / name
    mirror = os.environ.get("WIGGLEROOM_MIRROR")
    if mirror:
        address = f"{mirror.rstrip('/')}/{name}/"
    for file, checksum in checksums.items():
        path = folder / file
        if path.is_file() and pooch.file_hash(path, "md5") == checksum:
            continue
        if mirror:
            _check_mirror(mirror)
        progress.say(f"Downloading {address}{file} to {folder}")
        try:
            _download_with_retries(address + file, checksum, path, progress)
        except (OSError, ValueError) as error:
            cause = _cause(error)
            stale = f" The {file} that is there now has the wrong checksum." if path.exists() else ""
            raise InputError(
                f"Could not download {address}{file} ({cause}). Place {' and '.join(checksums)} in {folder}, "
                f"or give the folder that holds them as the data.{stale}"
            ) from error
    return folder


def _check_mirror(mirror: str) -> None:
    try:
        parts = urlsplit(mirror)
    except ValueError:
        parts = urlsplit("")
    if parts.scheme not in ("http", "https") or not parts.hostname:
        raise InputError(
            f"WIGGLEROOM_MIRROR is a bad address: {mirror!r}. It must start with https:// or http://, and name a host."
        )


def _cause(error: OSError | ValueError) -> str:
    """The errors of `requests` are OSErrors, and those for a bad address are ValueErrors too."""
    if isinstance(error, ValueError):
        return "its checksum is wrong" if type(error) is ValueError else "it is a bad address"
    status = _status(error)
    return f"HTTP status {status}" if status else type(error).__name__


def _status(error: Exception) -> int | None:
    return getattr(getattr(error, "response", None), "status_code", None)


def _download_with_retries(url: str, checksum: str, path: Path, progress: Progress) -> None:
    for pause in _PAUSES:
        try:
            return _download(url, checksum, path, progress)
        except (OSError, ValueError) as error:
            if _status(error) in (401, 403, 404, 410) or isinstance(error, PermissionError):
                raise
            progress.say(f"The download failed ({_cause(error)}). Trying again.")
            time.sleep(pause)
    return _download(url, checksum, path, progress)


def _download(url: str, checksum: str, path: Path, progress: Progress) -> None:
    import pooch

    with ExitStack() as stack:
        logger = pooch.get_logger()
        stack.callback(logger.setLevel, logger.level)
        logger.setLevel("ERROR")
        bar = _Bar(progress, path.name, stack)
        downloader = pooch.HTTPDownloader(progressbar=bar, chunk_size=1 << 16, timeout=30)
        pooch.retrieve(url, f"md5:{checksum}", path.name, path.parent, downloader=downloader)


class _Bar:
    """Our progress bar, behind the part of tqdm's interface that pooch uses."""

    total = 0

    def __init__(self, progress: Progress, title: str, stack: ExitStack) -> None:
        self._progress = progress
        self._title = title
        self._stack = stack
        self._advance: Callable[[float], None] | None = None

    def update(self, amount: int) -> None:
        self._advance = self._advance or self._stack.enter_context(self._progress.bar(self._title, self.total))
        self._advance(amount)

    def reset(self) -> None:
        """The bar vanishes when it is done, so there is nothing to redraw."""

    close = reset
