"""The words that name splits, which are those of Hugging Face's `datasets`."""

from __future__ import annotations

import re
from collections.abc import Sequence

NO_SPLITS = "none"  # as --split: every folder is a class

_WORDS = {
    "train": ("train", "training"),
    "validation": ("validation", "valid", "val", "dev"),
    "test": ("test", "testing", "eval", "evaluation"),
}
_KIND_OF = {word: kind for kind, words in _WORDS.items() for word in words}
_WORD = re.compile(rf"(?<![^-._ 0-9])({'|'.join(_KIND_OF)})(?![^-._ 0-9])")


def split_word(name: str) -> re.Match[str] | None:
    """The word for a split in a name, as in `seg_train` or `val2017`, but not in `trainer`."""
    return _WORD.search(name.lower())


def is_split_word(name: str) -> bool:
    return name.lower() in _KIND_OF


def kind_of(name: str) -> str | None:
    """Whether a name speaks of train, validation or test."""
    word = split_word(name)
    return _KIND_OF[word[0]] if word else None


def find_split(wanted: str, available: Sequence[str]) -> str | None:
    """The split of that name, else the only one that means the same, as `valid` does for `val`."""
    if wanted in available:
        return wanted
    same_letters = [name for name in available if name.lower() == wanted.lower()]
    same_kind = [name for name in available if is_split_word(wanted) and kind_of(name) == kind_of(wanted)]
    for found in (same_letters, list(filter(is_split_word, same_kind)), same_kind):
        if len(found) == 1:
            return found[0]
    return None
