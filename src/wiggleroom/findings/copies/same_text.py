"""Whether two texts are one text, judged on their words.

Case, spacing, punctuation and slips of one letter do not count. Two texts that differ by more must share much more
than that, and only wording that is rare in the set counts as shared: a template, a footer or a stock question is no
sign that one was copied from the other.
"""

from __future__ import annotations

import re
import unicodedata
from collections import Counter
from collections.abc import Iterable, Sequence
from typing import TypeAlias

Words: TypeAlias = tuple[str, ...]
Fields: TypeAlias = Sequence[str]  # a sample's texts, one for each column

_RUN = 3  # words in a row that show shared wording
_RARE = 8  # A run in more texts than this is stock wording.
_LEAST_SHARED = 8  # words, if any differ
_SHARED_PER_CHANGED = 2
_LEAST_LETTERS = 4  # of a word with a slip. Shorter ones are a letter away from other words.
# Thai, Lao, Burmese, Khmer, Japanese and Chinese have no spaces, so each letter counts as a word.
_UNSPACED = "\u0e00-\u0eff\u1000-\u109f\u1780-\u17ff\u3040-\u30ff\u3400-\u9fff"
_WORD = re.compile(f"[{_UNSPACED}]|[^\\s{_UNSPACED}]+")


def same_texts(pairs: Sequence[tuple[Fields, Fields]], whole_set: Iterable[Fields]) -> list[bool]:
    """For each pair, whether every column holds one text twice. `whole_set` shows which wording is common."""
    words = {text: _words(text) for pair in pairs for fields in pair for text in fields}
    wanted = {run for text in words.values() for run in _runs(text)}
    distinct = {text for fields in whole_set for text in fields}
    counts = Counter(run for text in distinct for run in wanted.intersection(_runs(_words(text))))
    common = {run for run, count in counts.items() if count > _RARE}
    return [
        len(one) == len(other)
        and all(a == b or _are_one(words[a], words[b], common) for a, b in zip(one, other, strict=True))
        for one, other in pairs
    ]


class _Spacing(dict[int, str]):
    """For `str.translate`: punctuation becomes a space, and a symbol or an emoji a word of its own."""

    def __missing__(self, code: int) -> str:
        letter = chr(code)
        self[code] = {"P": " ", "S": f" {letter} "}.get(unicodedata.category(letter)[0], letter)
        return self[code]


_SPACING = _Spacing()


def _words(text: str) -> Words:
    return tuple(_WORD.findall(unicodedata.normalize("NFKC", text).casefold().translate(_SPACING)))


def _runs(words: Words) -> list[Words]:
    return [words[start : start + _RUN] for start in range(len(words) - _RUN + 1)]


def _are_one(one: Words, other: Words, common: set[Words]) -> bool:
    if not one or not other:
        return False
    mended = _without_slips(other, one)
    if "".join(one) in ("".join(other), "".join(mended)):
        return True
    shared = set(_runs(one)) & set(_runs(mended))
    changed = max(len(words) - _words_in(shared, words) for words in (one, mended))
    return _words_in(shared - common, one) >= max(_LEAST_SHARED, _SHARED_PER_CHANGED * changed)


def _words_in(runs: set[Words], words: Words) -> int:
    return len({start + step for start, run in enumerate(_runs(words)) if run in runs for step in range(_RUN)})


def _without_slips(words: Words, model: Words) -> Words:
    """Each word that the model lacks, as the model's word that is one slip of the hand away. Numbers stay."""
    spellings = {short: word for word in sorted(set(model) - set(words)) for short in _less_a_letter(word)}
    known = set(model)
    return tuple(
        word if word in known else next((spellings[s] for s in _less_a_letter(word) if s in spellings), word)
        for word in words
    )


def _less_a_letter(word: str) -> list[str]:
    """Two words have one of these in common if a letter was added, left out, replaced or swapped with the next."""
    if not word.isalpha():
        return []
    shorter = [word[:place] + word[place + 1 :] for place in range(len(word))] if len(word) >= _LEAST_LETTERS else []
    return [word, *shorter]
