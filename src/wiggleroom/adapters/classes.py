"""`--classes`: which of the data's classes each of a model's outputs stands for."""

from __future__ import annotations

import unicodedata
from collections.abc import Iterable
from typing import cast

from wiggleroom._core.errors import InputError, listing
from wiggleroom.data.labelled import LabelledData
from wiggleroom.data.labels import as_text, class_named


def given_labels(given: object, data: LabelledData) -> list[str] | None:
    """The labels that the user or the model lists. The classes' integer labels stand for their names."""
    if given is None:
        return None
    listed = given.split(",") if isinstance(given, str) else cast(Iterable[object], given)
    labels = [class_named(label, data.classes) for label in listed]
    if data.class_numbers and set(labels).isdisjoint(data.classes):
        names = dict(zip(map(str, data.class_numbers), data.classes, strict=True))
        labels = [names.get(label, label) for label in labels]
    if set(labels).isdisjoint(data.classes):
        raise InputError(
            f"The model's classes ({listing(labels)}) are not the data's ({listing(data.classes)}). See --classes."
        )
    return labels


def score_labels(given: list[str] | None, count: int, data: LabelledData) -> list[str]:
    """The label of each of a model's `count` scores."""
    numbers = data.class_numbers
    if given is not None:
        if len(given) == count:
            return given
    elif count == len(data.classes):
        return list(data.classes)
    elif numbers and min(numbers) >= 0 and max(numbers) < count:
        names = dict(zip(numbers, data.classes, strict=True))
        return [names.get(column, f"output {column}") for column in range(count)]
    mismatch = f"the data has {len(data.classes)} classes" if given is None else f"--classes names {len(given)}"
    raise InputError(f"The model has {count} outputs, and {mismatch}. List the label of each output with --classes.")


def answer_columns(given: list[str] | None, data: LabelledData) -> dict[str, int]:
    """For a model that answers with labels: where each name or number that it may give stands among them."""
    labels = given or data.classes
    numbers = data.class_numbers if given is None and data.class_numbers else range(len(labels))
    by_number = {str(number): column for column, number in enumerate(numbers)}
    columns = {label: column for column, label in enumerate(labels)}
    respelt = {
        as_text(unicodedata.normalize(form, label)): column
        for label, column in columns.items()
        for form in ("NFC", "NFD")
    }
    return by_number | respelt | columns
