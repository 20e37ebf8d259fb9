"""The sparse text format of LIBSVM and SVMlight."""

from __future__ import annotations

import io
import math
import re
from pathlib import Path

import numpy as np
import pandas as pd

from wiggleroom._core.errors import InputError
from wiggleroom.formats.cells import LARGEST_INTEGER, Table, is_too_large
from wiggleroom.formats.edits import NotIntactError
from wiggleroom.formats.limits import MOST_FEATURES, check_size, reading_as
from wiggleroom.formats.reading import FileReading
from wiggleroom.formats.text import Span, TextFile, first_bytes, read_text

SUFFIXES = (".libsvm", ".svm", ".svmlight")
_NUMBER = rb"[-+.\d][-+.,\deE]*+"
_COMMENTS_AND_EMPTY_SAMPLES = rb"(?:[ \t]*+(?:#.*+|%b)?[ \t\r]*+\n)*+" % _NUMBER
_START = re.compile(rb"%b[ \t]*+%b[ \t]++(?:qid|\d+):%b\s" % (_COMMENTS_AND_EMPTY_SAMPLES, _NUMBER, _NUMBER))
_LABEL = re.compile(r"[ \t]*+([^\s#]+)")
_BYTES_PER_VALUE = 32  # as float64, with the copies that encoding a table makes


def is_libsvm(path: Path) -> bool:
    """By its content, since these files are published with any suffix or none."""
    return _START.match(first_bytes(path)) is not None


def read(path: Path, reading: FileReading) -> Table:
    """Columns are named by the file's own indices, so that a held-out file lines up with the training set."""
    from sklearn.datasets import load_svmlight_file

    text = read_text(path, reading)
    if re.search(r"(?m)^[ \t]*\d+,\d", text):
        raise InputError(f"{path} is multi-label. Give one class for each sample.")
    with reading_as("a LIBSVM file", path):
        try:
            matrix, labels = load_svmlight_file(io.BytesIO(text.encode()), zero_based=True)
        except OverflowError as error:
            raise InputError(f"{path} has an index past the limit of {MOST_FEATURES:,} features.") from error
    if not len(labels):
        raise InputError(f"{path} is empty: it has no rows.")
    if max(np.abs(values).max(initial=0) for values in (matrix.data, labels)) >= LARGEST_INTEGER:
        numbers = re.split(r"[\s:]+", re.sub(r"#.*|qid:\d+", "", text))
        if large := next(filter(is_too_large, numbers), None):
            raise InputError(f"{path} has {large[:40]}, and integers over 2^53 may be rounded. Subtract an offset.")
    in_file = range(0 if (matrix.indices == 0).any() else 1, matrix.shape[1])
    indices = _with_training_indices(in_file, reading)
    check_size(len(labels), [len(indices)], _BYTES_PER_VALUE)
    matrix.resize(len(labels), indices.stop)
    reading.note("libsvm", f"Read as LIBSVM, with the features {indices.start} to {indices.stop - 1}.")
    frame = pd.DataFrame(matrix[:, indices.start :].toarray(), columns=[str(index) for index in indices])
    return Table(frame.assign(label=labels), usual_label="label")


def _with_training_indices(indices: range, reading: FileReading) -> range:
    """A held-out file leaves out the features that are zero in all its rows."""
    if reading.fitted is None:
        return indices
    trained = [int(name) for name in reading.fitted.columns or () if name.isdecimal()]
    if not trained:
        return range(indices.start, max(indices.stop, indices.start + math.prod(reading.fitted.shape)))
    return range(min(indices.start, *trained), max(indices.stop, max(trained) + 1))


class LibsvmFile(TextFile):
    def __init__(self, path: Path, table: Table, column: int) -> None:
        if table.frame.columns[column] != table.usual_label:
            raise NotIntactError(f"the labels are a feature of {path.name}")
        super().__init__(path)
        self.rows = [line for line in self.lines() if _LABEL.match(self.text, *line)]

    def label_span(self, row: int) -> Span:
        match = _LABEL.match(self.text, *self.rows[row])
        assert match is not None
        return Span(*match.span(1))
