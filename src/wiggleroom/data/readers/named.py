"""Data sets known by name: embedded, installed by the system, cached or downloaded."""

from __future__ import annotations

from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

from wiggleroom.data.raw import Raw
from wiggleroom.data.readers import files
from wiggleroom.data.readers.downloads import fetch
from wiggleroom.data.reading import Reading, SplitChoice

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
    if name == "fashion-mnist" and all((_DEBIAN_FASHION / file).is_file() for file in wanted):
        folder = _DEBIAN_FASHION
    else:
        folder = fetch(name, REMOTES[name].address, wanted, reading.progress)
    options = replace(reading.options, split=split if name == "cifar10" else None)  # One file holds both there.
    inner = replace(reading, options=options, notes=[], splits=SplitChoice())
    return files.read(folder / next(iter(wanted)), inner)
