"""`--classes`: which of the data's classes each of a model's outputs stands for."""

from __future__ import annotations

import unicodedata
from collections.abc import Iterable
from typing import cast

import numpy as np
import pandas as pd

from wiggleroom._core.errors import InputError, listing
from wiggleroom._core.types import Array
from wiggleroom.data.class_names import class_names
from wiggleroom.data.labelled import LabelledData
from wiggleroom.data.labels import as_text, class_named
from wiggleroom.models.loading.backend import Backend


def labels_of(backend: Backend, asked: object, data: LabelledData) -> tuple[list[str] | None, list[str]]:
    """The label of each output, if the user or the model lists them, and the notes on that."""
    if asked is not None or backend.classes is None:
        return given_labels(asked, data), []
    own = [class_named(label, data.classes) for label in cast(Iterable[object], backend.classes)]
    notes: list[str] = []
    if backend.kind == "Hugging Face":
        own, notes = _respelt(own, data)
        if set(own).isdisjoint(data.classes) and data.class_numbers and max(data.class_numbers) < len(own):
            return None, [f"The data's classes are numbers, and are taken for those of its labels ({listing(own, 3)})."]
    labels = given_labels(own, data) or []
    if unknown := [name for name in data.classes if name not in labels]:
        notes.append(f"It has no output for the classes {listing(unknown)}, so it gets those wrong. See --classes.")
    return labels, notes


def _respelt(labels: list[str], data: LabelledData) -> tuple[list[str], list[str]]:
    """A hub model's "tabby, tabby cat" is the data's Tabby_Cat, where nothing else could be meant."""
    spellings = [{_plain(one) for one in (label, *label.split(","))} for label in labels]
    titles = class_names(data) or {}
    claims: dict[int, list[str]] = {}
    for name in data.classes:
        fitting = [column for column, ways in enumerate(spellings) if _plain(titles.get(name, name)) in ways]
        if name not in labels and len(fitting) == 1 and labels[fitting[0]] not in data.classes:
            claims.setdefault(fitting[0], []).append(name)
    matched = {column: names[0] for column, names in claims.items() if len(names) == 1}
    pairs = [f"{labels[column]!r} for {name!r}" for column, name in matched.items()]
    notes = [f"Its labels are spelt otherwise, and are taken as {listing(pairs, 3)}."] if pairs else []
    return [matched.get(column, label) for column, label in enumerate(labels)], notes


def _plain(label: str) -> str:
    return "".join(filter(str.isalnum, label.casefold()))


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


class Answers:
    """Turns the labels that a model answers with, as names or numbers, into positions among its `labels`."""

    def __init__(self, labels: list[str], are_given: bool, own_classes: object, data: LabelledData) -> None:
        are_the_data = not are_given and len(labels) == len(data.classes)
        numbers = data.class_numbers if are_the_data and data.class_numbers else range(len(labels))
        by_number = {str(number): column for column, number in enumerate(numbers)}
        by_name = {label: column for column, label in enumerate(labels)}
        respelt = {
            as_text(unicodedata.normalize(form, label)): column
            for label, column in by_name.items()
            for form in ("NFC", "NFD")
        }
        truths = {"False": 0, "True": 1} if labels == ["0", "1"] else {}
        self._by_text = truths | by_number | respelt | by_name
        own = [] if own_classes is None else list(cast(Iterable[object], own_classes))
        self._seen = {answer: column for column, answer in enumerate(own)} if len(own) == len(labels) else {}

    def __call__(self, answers: Array) -> Array:
        codes, distinct = pd.factorize(answers.ravel(), use_na_sentinel=False)
        new = {answer: class_named(answer, self._by_text) for answer in distinct if answer not in self._seen}
        if stray := set(new.values()) - set(self._by_text):
            raise InputError(
                f"The model answers {listing(sorted(stray))}, which is not a class of the data. See --classes or, if "
                "it is a score, --threshold."
            )
        self._seen |= {answer: self._by_text[text] for answer, text in new.items()}
        return np.array([self._seen[answer] for answer in distinct], np.intp)[codes]
