"""A record with a fixed place in the summary."""

from __future__ import annotations

from typing import Annotated, ClassVar

from wiggleroom._core.records import Record
from wiggleroom._core.types import Json


class Section(Record):
    place: ClassVar[str]  # its dotted key; another section may have a place within it

    def as_summary(self) -> Json:
        """The summary that holds this section alone."""
        return placed(self.place, self.as_json())


def placed(place: str, value: Json | None) -> Json:
    first, _, rest = place.partition(".")
    return {first: placed(rest, value) if rest else value}


class AtRadius(Record):
    norm: Annotated[str, "l2 or linf."]
    epsilon: Annotated[float, "The radius."]
