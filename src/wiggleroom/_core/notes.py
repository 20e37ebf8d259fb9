"""Notes on what was guessed, converted or looks wrong. Code goes by a note's code and values, never by its words."""

from __future__ import annotations

from wiggleroom._core.records import Record, strict_dict
from wiggleroom._core.types import Json


class Note(Record):
    code: str  # what it is about, such as "divided"; empty for one that an earlier release stored as words alone
    text: str
    values: Json = {}  # noqa: RUF012 - Pydantic copies a default.

    def __str__(self) -> str:
        return self.text


def note(code: str, text: str, **values: object) -> Note:
    return Note(code=code, text=text, values=strict_dict(values))
