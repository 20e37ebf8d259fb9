"""The building blocks of the page. The template tells them apart by `kind`."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass
from typing import ClassVar, NamedTuple, TypeAlias

from wiggleroom.report.wording import Statement


class Grid(NamedTuple):
    header: list[str]
    rows: list[list[str]]


class Item(NamedTuple):
    """One sample or picture on a card."""

    role: str
    text: str = ""
    detail: str = ""
    image: str | None = None  # a data address
    words: str = ""  # the sample's own text
    cells: Mapping[str, str] | None = None  # its row of a table, by column


class Tile(NamedTuple):
    lead: str
    value: str
    basis: str  # the samples on which it is counted


class Card(NamedTuple):
    items: list[Item]
    caption: str


@dataclass(frozen=True)
class Text:
    kind: ClassVar[str] = "text"
    content: str
    title: str = ""


@dataclass(frozen=True)
class Bullets:
    kind: ClassVar[str] = "list"
    content: list[str]
    title: str = ""


@dataclass(frozen=True)
class Statements:
    kind: ClassVar[str] = "statements"
    content: list[Statement]
    title: str = ""


@dataclass(frozen=True)
class Tiles:
    kind: ClassVar[str] = "tiles"
    content: list[Tile]
    title: str = ""


@dataclass(frozen=True)
class Figures:
    kind: ClassVar[str] = "figures"
    content: list[str]  # the starts of their names
    title: str = ""


@dataclass(frozen=True)
class Table:
    kind: ClassVar[str] = "grid"
    content: Grid
    title: str = ""
    folded: bool = False


@dataclass(frozen=True)
class Cards:
    kind: ClassVar[str] = "cards"
    content: list[Card]
    title: str = ""
    folded: bool = False


@dataclass(frozen=True)
class Strips(Cards):
    """Cards of many small pictures."""

    kind: ClassVar[str] = "strips"


@dataclass(frozen=True)
class Groups(Cards):
    """Cards that each hold as many samples as belong together."""

    kind: ClassVar[str] = "groups"


Block: TypeAlias = Text | Bullets | Statements | Tiles | Figures | Table | Cards


class Chapter(NamedTuple):
    id: str
    title: str
    blocks: list[Block]
