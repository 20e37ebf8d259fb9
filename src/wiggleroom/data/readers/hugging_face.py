"""Hugging Face data sets, loaded or streaming, as Arrow tables. They are known by their methods."""

from __future__ import annotations

from collections.abc import Iterator, Sized
from typing import Protocol, TypeGuard

import pyarrow as pa

from wiggleroom._core.errors import InputError
from wiggleroom._core.memory import format_size, free_memory
from wiggleroom.data.reading import Reading

_BATCH = 256


class _Features(Protocol):
    @property
    def arrow_schema(self) -> pa.Schema: ...


class _DataSet(Protocol):
    features: _Features

    def with_format(self, kind: str, /) -> _DataSet: ...

    def iter(self, batch_size: int) -> Iterator[pa.Table]: ...

    def __getitem__(self, rows: slice) -> pa.Table: ...


def is_data_set(source: object) -> TypeGuard[_DataSet]:
    """A stream that does not know its features is not one: its items are read as those of any iterable."""
    return hasattr(source, "with_format") and getattr(source, "features", None) is not None


def table_of(source: _DataSet, reading: Reading) -> pa.Table:
    if getattr(source, "format", {}).get("type") == "custom":
        reading.notes.append(
            "The data set's transform (with_transform or set_transform) is not applied: the stored samples are read. "
            "To audit what it gives, apply it with .map()."
        )
    in_arrow = source.with_format("arrow")
    if isinstance(source, Sized):
        return in_arrow[:]
    return _streamed(in_arrow, reading).replace_schema_metadata(source.features.arrow_schema.metadata)


def _streamed(source: _DataSet, reading: Reading) -> pa.Table:
    most = free_memory() // 2  # It is held once as Arrow, and once as samples.
    batches = []
    size = 0
    with reading.progress.bar("Reading samples", 0) as advance:
        for batch in source.iter(batch_size=_BATCH):
            size += batch.nbytes
            if size > most:
                raise InputError(
                    f"The stream holds over {format_size(most)}, half of the free memory. Pass a part, as .take(N)."
                )
            batches.append(batch)
            advance(len(batch))
    if not batches:
        raise InputError("The data has no rows.")
    return pa.concat_tables(batches, promote_options="permissive")
