"""The classes that the labels make, and whether they look like classes."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd

from wiggleroom._core.errors import InputError, listing
from wiggleroom._core.types import Array
from wiggleroom.data.labels import MISSING, as_number, is_integer, near_twins

_MOST_FRACTIONAL_CLASSES = 12


@dataclass(frozen=True)
class Classes:
    names: tuple[str, ...]  # in their natural order
    numbers: tuple[int, ...] | None  # their integer labels, where they have them
    labels: Array  # each sample's position in `names`


def find_classes(texts: Array, class_names: Sequence[str] | None) -> Classes:
    """Classes follow the data's own list of names, else their value as numbers, else the alphabet."""
    codes, distinct = pd.factorize(texts)
    numbers = None
    if class_names is not None:
        number_of = {name: number for number, name in reversed(list(enumerate(class_names)))}
        names = sorted(distinct, key=number_of.__getitem__)
        numbers = tuple(number_of[name] for name in names)
    elif all(as_number(text) is not None for text in distinct):
        names = sorted(distinct, key=lambda text: (as_number(text), text))
        if all(map(is_integer, names)):
            numbers = tuple(map(int, names))
    else:
        names = sorted(distinct)
    positions = pd.Index(names).get_indexer(pd.Index(distinct))
    return Classes(tuple(names), numbers, positions[codes].astype(np.int64))


def check_classes(classes: Sequence[str], count: int) -> list[str]:
    """Refuse labels that are not classes of `count` samples, and return notes on those that look wrong."""
    if len(classes) == 1:
        raise InputError(
            f"Every sample has the label {classes[0]!r}: one class has no margin. At least two are needed."
        )
    mostly_distinct = 2 * len(classes) > count
    if _are_fractional(classes) and (mostly_distinct or len(classes) > _MOST_FRACTIONAL_CLASSES):
        raise InputError(
            f"The labels look continuous ({listing(classes, 4)}), not like classes. Bin them, or name "
            "another column with --label-column."
        )
    if len(classes) == count:
        raise InputError(
            f"There are as many classes as rows ({count:,}), so the labels look like ids. "
            "Name the classes with --labels or --label-column."
        )
    notes = []
    if mostly_distinct and count >= 20:
        notes.append(f"There are {len(classes):,} classes for {count:,} samples. Check that the labels are classes.")
    alike = [" and ".join(map(repr, group)) for group in near_twins(classes)]
    if alike:
        notes.append(
            "These labels differ only in case, spaces, punctuation or the way that a letter or number is written, "
            f"and are kept apart: {listing(alike)}. --rename-labels OLD=NEW joins them."
        )
    doubtful = [repr(text) for text in classes if text.lower() in MISSING]
    if doubtful:
        notes.append(f"The label {listing(doubtful)} is taken as a class, not as a missing label.")
    return notes


def _are_fractional(classes: Sequence[str]) -> bool:
    """Whether all are numbers, and not all of them whole. With both 1.1 and 1.10 among them, they are codes."""
    numbers = {number for number in map(as_number, classes) if number is not None}
    return len(numbers) == len(classes) and any(number % 1 for number in numbers)
