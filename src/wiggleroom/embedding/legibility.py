"""How much of each text a tokenizer reads. What it does not know becomes one token, so such texts get alike vectors."""

from __future__ import annotations

import unicodedata
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from wiggleroom._core.types import Array
from wiggleroom.data.tables.free_text import encodable

_AT_ONCE = 256
_MOST_LETTERS = 20_000  # of one text that are judged
_LAST_LATIN = "\u024f"
_UNDECODED = "\ufffd"


class Vocabulary(NamedTuple):
    tokenizer: Any  # of the library `tokenizers`, with no padding or truncation
    unknown: set[int | None]  # the tokens for what it lacks


@dataclass(frozen=True, eq=False)
class Legibility:
    """Each array has a number for each text."""

    lost: Array  # the share of its letters, digits and signs that are unknown or dropped
    spelt: Array  # the share that are letters of other scripts than the Latin, and are taken one by one
    tokens: Array

    def unread(self, *, spelling: bool = False) -> Array:
        """Which texts are mostly lost. To a model of English, so are those that it can only spell."""
        return np.asarray(self.lost + spelling * self.spelt > 0.5)


def legibility(vocabulary: Vocabulary, texts: Sequence[str]) -> Legibility:
    lines = []
    for start in range(0, len(texts), _AT_ONCE):
        some = [encodable(text[:_MOST_LETTERS]) for text in texts[start : start + _AT_ONCE]]
        encodings = vocabulary.tokenizer.encode_batch(some, add_special_tokens=False)
        for text, encoding in zip(some, encodings, strict=True):
            is_plain = text.isascii() and vocabulary.unknown.isdisjoint(encoding.ids)
            lines.append((*((0, 0) if is_plain else _shares(text, encoding, vocabulary.unknown)), len(encoding)))
    return Legibility(*np.array(lines, float).T)


def tokens_per_word(vocabulary: Vocabulary, texts: Sequence[str]) -> float:
    """On texts from all over the data. It is near 1 for the language that the vocabulary was made for."""
    some = texts[:: 1 + len(texts) // 1000]
    words = [word for text in some for word in text[:1000].split() if word.isalpha()]
    return len(vocabulary.tokenizer.encode(" ".join(words), add_special_tokens=False)) / max(len(words), 1)


def _shares(text: str, encoding: Any, unknown: set[int | None]) -> tuple[float, float]:
    width = np.zeros(len(text), int)  # of the token that reads each character
    spans = list(zip(encoding.ids, encoding.offsets, strict=True))
    for token, (start, end) in sorted(spans, key=lambda span: span[0] in unknown):  # Spans may overlap.
        width[start:end] = 0 if token in unknown else end - start
    counts = np.array([unicodedata.category(sign)[0] in "LNPS" and sign != _UNDECODED for sign in text])
    foreign = np.array([sign > _LAST_LATIN and sign.isalpha() for sign in text])
    total = max(counts.sum(), 1)
    return (counts & (width == 0)).sum() / total, (foreign & (width > 0) & (width <= 2)).sum() / total
