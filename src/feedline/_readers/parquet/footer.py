"""Opens a Parquet file, and reads what its footer says."""

import contextlib
import dataclasses
import os
from collections.abc import Iterator
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from feedline import _native
from feedline._readers.arrow.faults import reading
from feedline._readers.arrow.summary import Summary
from feedline._storage.files import File, is_url, open_file
from feedline._storage.signatures import START_BYTES, refuse_lfs_pointer

MAX_ROWS = 1 << 40
_TAIL_BYTES = 1 << 16
_NULLS, _LARGE_SIGNED, _LARGE_UNSIGNED, _LARGE_DECIMAL = 1, 2, 4, 8  # as in native/records/parquet.h


@dataclasses.dataclass(frozen=True)
class Footer(Summary):
    int96: list[str] = dataclasses.field(default_factory=list)  # paths of columns


@contextlib.contextmanager
def opened(file: File, subject: str) -> Iterator[Any]:
    with (
        reading(file.path, subject),
        open_file(file, 1) if is_url(file.path) else pa.OSFile(os.fsencode(file.path)) as source,
    ):
        yield source


def _footer_bytes(tail: bytes) -> int:
    """With the length and the magic word that follow it."""
    return 8 + int.from_bytes(tail[-8:-4], "little") * tail.endswith(b"PAR1")


def _tail(source: Any) -> bytes:
    """The end of a file with all of its footer, mostly from one read."""
    size = source.seek(0, os.SEEK_END)
    source.seek(max(size - _TAIL_BYTES, 0))
    tail = bytes(source.read(min(size, _TAIL_BYTES)))
    if len(tail) < (wanted := _footer_bytes(tail)) <= size:
        source.seek(size - wanted)
        tail = source.read(wanted)
    return bytes(tail)


def _large_flag(column: Any) -> int:
    if column.physical_type == "INT64":
        return _LARGE_UNSIGNED if column.converted_type == "UINT_64" else _LARGE_SIGNED
    return _LARGE_DECIMAL if column.converted_type == "DECIMAL" else 0


def _paths(tail: bytes, metadata: Any) -> tuple[set[str], set[str]]:
    found = _native.parquet_statistics(np.frombuffer(tail, np.uint8)[-_footer_bytes(tail) :])
    if found is None or max(found, default=-1) >= metadata.num_columns:
        raise pa.ArrowInvalid("its statistics are damaged")
    columns = list(enumerate(map(metadata.schema.column, range(metadata.num_columns))))
    return (
        {column.path for number, column in columns if found.get(number, 0) & _NULLS},
        {column.path for number, column in columns if found.get(number, 0) & _large_flag(column)},
    )


class Metadata:
    """All that is needed to read a file's row groups."""

    def __init__(self, source: Any) -> None:
        self.parsed = parsed = pq.read_metadata(pa.BufferReader(tail := _tail(source)))
        self.footer = np.frombuffer(tail, np.uint8)[-_footer_bytes(tail) :]
        schema = parsed.schema.to_arrow_schema()
        self.names, self.texts = (
            schema.names,
            {one.name for one in schema if one.type in (pa.string(), pa.large_string())},
        )
        self.paths = [parsed.schema.column(number).path for number in range(parsed.num_columns)]
        chunks = _native.parquet_chunks(self.footer)
        if len(chunks) != 4 * parsed.num_row_groups * len(self.paths):
            raise pa.ArrowInvalid("its row groups do not have the columns of its schema")
        # Each by row group and column.
        self.unpacked_bytes, self.packed_bytes, data, dictionaries = (
            np.minimum(chunks, MAX_ROWS).reshape(parsed.num_row_groups, len(self.paths), 4).transpose(2, 0, 1)
        )
        self.starts = np.where(dictionaries, dictionaries, data)
        self.dictionary_bytes = data - self.starts


def read_footer(file: File, int96_unit: str = "ns") -> Footer:
    with opened(file, f"{file.path} as Parquet") as source:
        refuse_lfs_pointer((tail := _tail(source))[:START_BYTES], file.path)
        parquet = pq.ParquetFile(pa.BufferReader(tail), coerce_int96_timestamp_unit=int96_unit)
        footer, (nulls, large) = footer_of(parquet, file.path), _paths(tail, parquet.metadata)
        return dataclasses.replace(footer, with_nulls=nulls, with_large=large)


def footer_of(parquet: Any, path: str) -> Footer:
    """Without what the statistics say."""
    rows = [parquet.metadata.row_group(number).num_rows for number in range(parquet.num_row_groups)]
    # Some old writers leave the total at 0.
    if min(rows, default=0) < 0 or parquet.metadata.num_rows not in (0, sum(rows)) or sum(rows) > MAX_ROWS:
        raise pa.ArrowInvalid("its counts of rows are damaged")
    if len(set(parquet.schema_arrow.names)) < len(parquet.schema_arrow):
        raise pa.ArrowInvalid("two of its columns have one name")
    int96 = [column.path for column in parquet.schema if column.physical_type == "INT96"]
    return Footer(path, parquet.schema_arrow, rows, int96=int96)
