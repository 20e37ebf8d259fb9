"""Data sets known by name: embedded, installed by the system, cached or downloaded."""

from __future__ import annotations

import os
from collections.abc import Callable
from contextlib import ExitStack
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

from wiggleroom._core.errors import InputError
from wiggleroom._core.progress import Progress
from wiggleroom.data.raw import Raw
from wiggleroom.data.readers import files
from wiggleroom.data.reading import Reading

_DEBIAN_FASHION = Path("/usr/share/datasets/fashion-mnist")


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


def read(name: str, reading: Reading) -> Raw:
    if name == "digits":
        reading.refuse_split(name)
        return replace(files.read(Path(__file__).with_name("digits.npz"), reading), scale=16)
    split = reading.choose_split(list(REMOTES[name].splits), name)
    wanted = REMOTES[name].splits[split]
    folder = _DEBIAN_FASHION
    if not (name == "fashion-mnist" and all((folder / file).is_file() for file in wanted)):
        folder = _fetch(name, wanted, reading.progress)
    options = replace(reading.options, split=split if name == "cifar10" else None)  # One file holds both there.
    inner = replace(reading, options=options, notes=[])
    return files.read(folder / next(iter(wanted)), inner)


def _fetch(name: str, wanted: dict[str, str], progress: Progress) -> Path:
    import pooch

    folder = Path(os.environ.get("WIGGLEROOM_CACHE") or pooch.os_cache("wiggleroom")) / name
    mirror = os.environ.get("WIGGLEROOM_MIRROR")
    address = f"{mirror.rstrip('/')}/{name}/" if mirror else REMOTES[name].address
    for file, checksum in wanted.items():
        if (folder / file).is_file() and pooch.file_hash(folder / file, "md5") == checksum:
            continue
        progress.say(f"Downloading {address}{file} to {folder}")
        logger = pooch.get_logger()
        level = pooch.get_logger().level
        logger.setLevel("ERROR")
        try:
            with ExitStack() as stack:
                downloader = pooch.HTTPDownloader(
                    progressbar=_Bar(progress, file, stack), chunk_size=1 << 16, timeout=30
                )
                pooch.retrieve(address + file, f"md5:{checksum}", file, folder, downloader=downloader)
        except (OSError, ValueError) as error:
            cause = "its checksum is wrong" if isinstance(error, ValueError) else type(error).__name__
            held = f" The {file} that is there now has the wrong checksum." if (folder / file).exists() else ""
            raise InputError(
                f"Could not download {address}{file} ({cause}). Place {' and '.join(wanted)} in {folder}, "
                f"or give the folder that holds them as the data.{held}"
            ) from error
        finally:
            logger.setLevel(level)
    return folder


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
