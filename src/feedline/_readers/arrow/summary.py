"""What must be known of each part of a table before the types of its columns can be settled."""

import dataclasses
from collections.abc import Iterator
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from feedline._columns.collate import LARGEST_EXACT


@dataclasses.dataclass(frozen=True)
class Summary:
    name: str  # a file's path
    schema: Any
    rows: list[int]  # of each of its groups of rows
    # Paths of columns, as Parquet has them:
    with_nulls: set[str] = dataclasses.field(default_factory=set)
    with_large: set[str] = dataclasses.field(default_factory=set)  # integers that float64 may round

    def note_gaps(self, table: Any, is_whole: bool) -> None:
        """Of a table or a record batch. Large integers matter only beside gaps, which another part may have."""
        for field, column in zip(table.schema, table.columns, strict=True):
            for path, leaf in _leaves(column, field.name):
                if leaf.null_count:
                    self.with_nulls.add(path)
                if (leaf.null_count or not is_whole) and ".list.element" not in path and _has_large(leaf):
                    self.with_large.add(path)


def _leaves(array: Any, path: str) -> Iterator[tuple[str, Any]]:
    kind = array.type
    if isinstance(kind, pa.BaseExtensionType):
        chunks = getattr(array, "chunks", [array])
        yield from _leaves(pa.chunked_array([chunk.storage for chunk in chunks], kind.storage_type), path)
    elif pa.types.is_dictionary(kind):
        yield path, array
        for chunk in getattr(array, "chunks", [array]):
            yield from _leaves(chunk.dictionary, path)
    elif pa.types.is_run_end_encoded(kind):
        yield from _leaves(pc.run_end_decode(array), path)
    elif pa.types.is_struct(kind):
        for field, inner in zip(kind, array.flatten(), strict=True):
            yield from _leaves(inner, f"{path}.{field.name}")
    elif pa.types.is_map(kind):
        yield from _leaves(array.cast(pa.list_(pa.struct([kind.key_field, kind.item_field]))), path)
    elif hasattr(kind, "value_field"):
        yield from _leaves(pc.list_flatten(array), f"{path}.list.element")
    else:
        yield path, array


def _has_large(array: Any) -> bool:
    if array.type not in (pa.int64(), pa.uint64()) and getattr(array.type, "scale", None) != 0:
        return False
    return any(abs(bound or 0) >= LARGEST_EXACT for bound in pc.min_max(array).as_py().values())
