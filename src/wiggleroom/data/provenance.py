"""Where data came from and what was done to it: all that is needed to read it again, or to read more alike."""

from __future__ import annotations

from pathlib import Path
from typing import Annotated

from wiggleroom._core.records import Record
from wiggleroom._core.types import Json


class Source(Record):
    name: str | None = None  # of a named data set
    path: str | None = None
    options: Json  # the reading options

    @property
    def location(self) -> str:
        return self.name or self.path or ""

    @property
    def title(self) -> str:
        return self.name or Path(self.location).name or "data"


class Embedding(Record):
    model: Annotated[str, "The hub name, folder or function that embedded the samples."]
    revision: Annotated[str | None, "The hub's commit, or a digest of the model's files; null for a bare function."]
    features: Annotated[int, "How many features a vector has. Each vector has length 1."]
    inputs: Annotated[str, "What was embedded: images or texts."]
    preprocessing: Annotated[str, "What is done to a sample on its way to a vector."]
    long_texts: Annotated[
        int | None, "With a pretrained model of text: how many texts were over its limit, and were read in windows."
    ] = None

    @property
    def identity(self) -> tuple[str | int, ...]:
        """For the fingerprint. Earlier releases cut long texts, so only data without any has the identity of then."""
        return (*self._encoder, "windows") if self.long_texts else self._encoder

    def is_like(self, other: Embedding) -> bool:
        """Whether their vectors can be compared. Where `long_texts` is unknown, such texts may have been cut."""
        counts = (self.long_texts, other.long_texts)
        return self._encoder == other._encoder and not (None in counts and any(counts))

    @property
    def _encoder(self) -> tuple[str, str, int]:
        """The same for a model under another name or in another folder."""
        return self.revision or self.model, self.preprocessing, self.features

    @property
    def title(self) -> str:
        revision = f" at {self.revision[:8]}" if self.revision else ""
        return f"{self.model}{revision} ({self.preprocessing})"


class Transform(Record):
    options: Json  # the reading options that a held-out set inherits
    shape: tuple[int, ...]
    channels_first: bool | None = None  # whether the input had them so
    columns: tuple[str, ...] | None = None
    categories: dict[str, tuple[str, ...]] | None = None
    medians: tuple[float | None, ...] | None = None
    mean: tuple[float, ...] | None = None
    std: tuple[float, ...] | None = None
    unit_norm: bool | None = None
    split: str | None = None  # the one that was read, where the source has splits
    embedding: Embedding | None = None


def title_of(source: Source | None) -> str:
    return "data" if source is None else source.title
