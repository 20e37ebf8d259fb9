"""Data sets known by name: embedded, installed by the system, cached or downloaded."""

from __future__ import annotations

import os
import time
from collections.abc import Callable
from contextlib import ExitStack
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple
from urllib.parse import urlsplit

from wiggleroom._core.errors import InputError
from wiggleroom._core.progress import Progress
from wiggleroom.data.reading import Reading
from wiggleroom.data.sources.files import read_path
from wiggleroom.formats.reading import Raw, SplitChoice

_DEBIAN_FASHION = Path("/usr/share/datasets/fashion-mnist")
_PAUSES = (0.5, 2.0)  # seconds before each further try


class Remote(NamedTuple):
    address: str
    splits: dict[str, dict[str, str]]  # each split's files, the one to read first, with their MD5 sums


def _idx(*sums: str) -> dict[str, dict[str, str]]:
    return {
        "train": {"train-images-idx3-ubyte.gz": sums[0], "train-labels-idx1-ubyte.gz": sums[1]},
        "test": {"t10k-images-idx3-ubyte.gz": sums[2], "t10k-labels-idx1-ubyte.gz": sums[3]},
    }


_CIFAR = {"cifar-10-python.tar.gz": "c58f30108f718f92721af3b95e74349a"}
REMOTES = {
    "mnist": Remote(
        "https://ossci-datasets.s3.amazonaws.com/mnist/",
        _idx(
            "f68b3c2dcbeaaa9fbdd348bbdeb94873",
            "d53e105ee54ea40749a09fcbcd1e9432",
            "9fb629c4189551a2d022fa330f9573f3",
            "ec29112dd5afa0611ce80d1b7f02629c",
        ),
    ),
    "fashion-mnist": Remote(
        "http://fashion-mnist.s3-website.eu-central-1.amazonaws.com/",
        _idx(
            "8d4fb7e6c68d591d4c3dfef9ec88bf0d",
            "25c81989df183df01b3e8a0aad5dffbe",
            "bef4ecab320f06d8554ea6380940ec79",
            "bb300cfdad3c16e7a12a480ee83cd310",
        ),
    ),
    "cifar10": Remote("https://www.cs.toronto.edu/~kriz/", {"train": _CIFAR, "test": _CIFAR}),
    "svhn": Remote(
        "http://ufldl.stanford.edu/housenumbers/",
        {
            "train": {"train_32x32.mat": "e26dedcc434d2e4c54c9b2d4a06d8373"},
            "test": {"test_32x32.mat": "eb5a983be6a315427106f1b164d9cef3"},
        },
    ),
}
NAMES = ("digits", *REMOTES)


def read_named(name: str, reading: Reading) -> Raw:
    if name == "digits":
        reading.refuse_split(name)
        return replace(read_path(Path(__file__).with_name("digits.npz"), reading), scale=16)
    split = reading.choose_split(list(REMOTES[name].splits), name)
    wanted = REMOTES[name].splits[split]
    if name == "fashion-mnist" and all((_DEBIAN_FASHION / file).is_file() for file in wanted):
        folder = _DEBIAN_FASHION
    else:
        folder = _fetch(name, REMOTES[name].address, wanted, reading.progress)
    options = replace(reading.options, split=split if name == "cifar10" else None)  # One file holds both there.
    inner = replace(reading, options=options, notes=[], splits=SplitChoice())
    return read_path(folder / next(iter(wanted)), inner)


def cache_folder() -> Path:
    import pooch

    return Path(os.environ.get("WIGGLEROOM_CACHE") or pooch.os_cache("wiggleroom"))


def _fetch(name: str, address: str, checksums: dict[str, str], progress: Progress) -> Path:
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
