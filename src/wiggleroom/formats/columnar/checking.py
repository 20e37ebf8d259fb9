"""Parquet and Arrow files: the schema, the metadata, the index that pandas saved, and every value."""

from __future__ import annotations

from collections.abc import Collection
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from wiggleroom._core.types import Array
from wiggleroom.formats.columnar.reading import is_parquet, read_columnar, saved_range
from wiggleroom.formats.edits import require

_BLOCK_BYTES = 1 << 24


def check_columnar(
    source: Path, target: Path, kept: Array, first_row: int, decided: Collection[int]
) -> tuple[list[list[object]], list[list[object]]]:
    """The `decided` columns are left to the caller, who gets their cells before and after."""
    before, after = read_columnar(source), read_columnar(target)
    require(after.num_rows == kept.sum(), "the number of rows", source)
    after = _without_new_index(before, after, kept, first_row, source)
    require(before.column_names == after.column_names, "the columns", source)
    require(_metadata(before.schema.metadata) == _metadata(after.schema.metadata), "the metadata", source)
    for old, new, cells, found in zip(before.schema, after.schema, before.columns, after.columns, strict=True):
        is_same = old.equals(new) and (old.metadata or {}) == (new.metadata or {})
        if is_same and pa.types.is_dictionary(old.type) and len(found):
            categories = [column.combine_chunks().dictionary.to_pylist() for column in (cells, found)]
            is_same = categories[0] == categories[1][: len(categories[0])]
        require(is_same, f"the type of the column {old.name!r}", source)
    others = [number for number in range(before.num_columns) if number not in decided]
    check_rows(before.select(others), after.select(others), kept, source)
    if is_parquet(source):
        _check_parquet(source, target, kept)
    old_cells, new_cells = ([table[number].to_pylist() for number in decided] for table in (before, after))
    return old_cells, new_cells


def _metadata(metadata: dict[bytes, bytes] | None) -> dict[bytes, bytes]:
    return {key: value for key, value in (metadata or {}).items() if key not in (b"pandas", b"ARROW:schema")}


def _without_new_index(before: pa.Table, after: pa.Table, kept: Array, first_row: int, source: Path) -> pa.Table:
    """Ids that were saved as a range have become a last column. Row numbers may count from 0 again."""
    old, new = (table.schema.pandas_metadata or {} for table in (before, after))
    index, found = saved_range(before), saved_range(after)
    if index is not None:
        levels, _ = new.pop("index_columns"), old.pop("index_columns")
        if found is None:
            added = new["columns"].pop()
            is_same = levels == [added["field_name"]] == after.column_names[-1:] and added["name"] == index.name
            require(is_same and np.array_equal(after[-1].to_numpy(), index[kept]), "the index", source)
            after = after.remove_column(after.num_columns - 1)
        else:
            counts_rows = index.name is None and index.step == 1 and index.start in (0, first_row)
            require(found.name == index.name and (counts_rows or found.equals(index[kept])), "the index", source)
    require(old == new, "the types that pandas saved", source)
    return after


def _check_parquet(source: Path, target: Path, kept: Array) -> None:
    """What other programs see, and Arrow's types do not show."""
    with pq.ParquetFile(source) as before, pq.ParquetFile(target) as after:
        require(_metadata(before.metadata.metadata).items() <= after.metadata.metadata.items(), "the metadata", source)
        int96 = set()
        for old, new in zip(before.schema, after.schema, strict=False):
            kinds = {(c.logical_type.type.replace("INT", "NONE"), c.physical_type == "INT96") for c in (old, new)}
            require(len(kinds) == 1, f"the type of the column {old.path!r}", source)
            if old.physical_type == "INT96":
                int96.add(old.path)
        for name in before.schema_arrow.names:  # Read as nanoseconds, they show the digits that microseconds lack.
            if any(f"{path}.".startswith(f"{name}.") for path in int96):
                check_rows(before.read([name]), after.read([name]), kept, source)


def check_rows(before: pa.Table, after: pa.Table, kept: Array, source: Path) -> None:
    step = max(1, _BLOCK_BYTES * len(kept) // max(1, before.get_total_buffer_size()))
    position = 0
    for start in range(0, len(kept), step):
        rows = start + np.flatnonzero(kept[start : start + step])
        if not len(rows):
            continue
        runs = np.split(rows, np.flatnonzero(np.diff(rows) > 1) + 1)
        expected = pa.concat_tables([before.slice(run[0], len(run)) for run in runs])
        found = after.slice(position, len(rows))
        for name, old, new in zip(before.column_names, expected.columns, found.columns, strict=True):
            require(_are_same(old.combine_chunks(), new.combine_chunks()), f"the column {name!r}", source)
        position += len(rows)


def _are_same(old: pa.Array, new: pa.Array) -> bool:
    """Arrow's own test takes NaN to differ from itself."""
    if old.equals(new):
        return True
    kind = old.type
    if not old.is_null().equals(new.is_null()):
        return False
    if isinstance(kind, pa.BaseExtensionType):
        return _are_same(old.storage, new.storage)
    if pa.types.is_dictionary(kind):
        return _are_same(old.dictionary_decode(), new.dictionary_decode())
    if pa.types.is_floating(kind):
        return np.array_equal(old.to_numpy(zero_copy_only=False), new.to_numpy(zero_copy_only=False), equal_nan=True)
    if pa.types.is_struct(kind):
        return all(map(_are_same, old.flatten(), new.flatten()))
    if pa.types.is_map(kind):
        entries = pa.list_(pa.struct([kind.key_field, kind.item_field]))
        return _are_same(old.cast(entries), new.cast(entries))
    if hasattr(old, "value_lengths"):
        return bool(pc.list_value_length(old) == pc.list_value_length(new)) and _are_same(old.flatten(), new.flatten())
    return False
