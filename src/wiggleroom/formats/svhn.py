"""SVHN's .mat files."""

from __future__ import annotations

from pathlib import Path

import numpy as np

from wiggleroom._core.errors import InputError, listing
from wiggleroom.formats.limits import check_size, reading_as
from wiggleroom.formats.reading import FileReading, Raw


def read_folder(folder: Path, reading: FileReading) -> Raw | None:
    splits = {path.name.removesuffix("_32x32.mat"): path for path in sorted(folder.glob("[!.]*_32x32.mat"))}
    if not splits:
        return None
    return read_file(splits[reading.choose_split(list(splits), folder)])


def read_file(path: Path) -> Raw:
    from scipy.io import loadmat, whosmat

    with reading_as("a MATLAB file up to version 7", path):
        shapes = {name: shape for name, shape, _ in whosmat(path)}
        if "y" not in shapes or len(shapes.get("X", ())) not in (3, 4) or shapes["X"][:3] != (32, 32, 3):
            found = listing(f"{name} {shape}" for name, shape in shapes.items())
            raise InputError(f"{path} is not in SVHN's layout, X (32, 32, 3, N) and y: it holds {found}.")
        check_size(max(shapes["y"] + shapes["X"][3:]), (32, 32, 3), 2)
        content = loadmat(path, variable_names=["X", "y"])
    images = content["X"].reshape(32, 32, 3, -1).transpose(3, 0, 1, 2)
    labels = content["y"].ravel()
    return Raw(images, np.where(labels == 10, 0, labels))  # Label 10 is the digit 0.
