"""The keys that a summary can have, from its records. Gates are checked against them, and the docs list them."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from types import NoneType, UnionType
from typing import Annotated, NamedTuple, Union, get_args, get_origin

from wiggleroom._core.records import Record
from wiggleroom.results.schema.section import Section

ANY_NAME = "NAME"  # stands for a key of a mapping, such as a class or a model
ANY_NUMBER = "N"  # stands for a position in a list


class Key(NamedTuple):
    path: str
    meaning: str
    is_number: bool
    record: type[Record] | None = None  # if the value is a record, whose own keys follow


_TOP = (
    Key("format_version", "The version of the result folder's format.", True),
    Key("notes.N", "Every conversion and warning.", False),
)


def summary_keys(sections: Iterable[type[Section]]) -> list[Key]:
    found = [key for section in sections for key in record_keys(section, section.place)]
    return [*found, *_TOP]


def record_keys(record: type[Record], prefix: str) -> Iterator[Key]:
    record.model_rebuild()
    for name, field in record.model_fields.items():
        yield from _value_keys(field.annotation, f"{prefix}.{field.alias or name}", meaning_of(record, name))


def meaning_of(record: type[Record], field: str) -> str:
    return next((extra for extra in record.model_fields[field].metadata if isinstance(extra, str)), "")


def _value_keys(kind: object, path: str, meaning: str) -> Iterator[Key]:
    origin = get_origin(kind)
    arguments = [argument for argument in get_args(kind) if argument not in (NoneType, ...)]
    if origin in (Union, UnionType):
        found = [key for option in arguments for key in _value_keys(option, path, meaning)]
        numbers = {key.path for key in found if key.is_number}
        yield from dict.fromkeys(key._replace(is_number=key.path in numbers) for key in found)
    elif origin is Annotated:
        yield from _value_keys(arguments[0], path, meaning)
    elif origin is dict:
        yield from _value_keys(arguments[1], f"{path}.{ANY_NAME}", meaning)
    elif origin in (list, tuple):
        yield from _value_keys(arguments[0], f"{path}.{ANY_NUMBER}", meaning)
    elif isinstance(kind, type) and issubclass(kind, Record):
        yield Key(path, meaning, False, kind)
        yield from record_keys(kind, path)
    else:
        yield Key(path, meaning, kind in (int, float, bool))
