"""Which keys of a .npz file or a mapping hold the samples and the labels."""

from __future__ import annotations

from typing import NamedTuple

from wiggleroom._core.errors import InputError, listing
from wiggleroom.data.reading import Reading

_NAMES = (("x", "y"), ("images", "labels"))


class Keys(NamedTuple):
    samples: str
    labels: str | None


def choose_keys(keys: list[str], where: object, reading: Reading, *, labels_given: bool) -> Keys:
    splits = {split: pair for split, pair in _keys_by_split(keys).items() if pair.labels or labels_given}
    if not splits:
        raise InputError(
            f"{where} has the keys {listing(keys) or '(none)'}. It needs x and y, X and y, images and labels, "
            "x_train and y_train, or train_images and train_labels."
        )
    if list(splits) == [""]:
        reading.refuse_split(where)
        return splits[""]
    if "" in splits and "train" not in splits:
        splits["train"] = splits.pop("")
    return splits[reading.choose_split(list(splits), where)]


def _keys_by_split(keys: list[str]) -> dict[str, Keys]:
    """Plain x and y stand under ""."""
    by_lower_case = {key.lower(): key for key in keys}
    found = {}
    for samples, labels in _NAMES:
        for key, original in by_lower_case.items():
            if not (key == samples or key.startswith(f"{samples}_") or key.endswith(f"_{samples}")):
                continue
            if key.startswith(samples):
                split = key.removeprefix(samples)
                labels_key = labels + split
            else:
                split = key.removesuffix(samples)
                labels_key = split + labels
            found[split.strip("_")] = Keys(original, by_lower_case.get(labels_key))
    return found
