"""Opens a Parquet file, and reads what its footer says."""

import contextlib
import os
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from feedline import _native
from feedline._storage.faults import is_machine_fault
from feedline._storage.files import File, is_url, open_file
from feedline._storage.signatures import START_BYTES, refuse_lfs_pointer
from feedline.errors import DataError

MAX_ROWS = 1 << 40
_TAIL_BYTES = 1 << 16
_NULLS, _LARGE_SIGNED, _LARGE_UNSIGNED, _LARGE_DECIMAL = 1, 2, 4, 8  # as in native/records/parquet.h


class Footer(NamedTuple):
    schema: Any
    rows: list[int]  # of each row group
    # Paths of columns:
    with_nulls: set[str]
    with_large: set[str]  # integers that float64 may round
    int96: list[str]


@contextlib.contextmanager
def opened(file: File, subject: str) -> Iterator[Any]:
    with (
        reading(file, subject),
        open_file(file, 1) if is_url(file.path) else pa.OSFile(os.fsencode(file.path)) as source,
    ):
        yield source


@contextlib.contextmanager
def reading(file: File, subject: str) -> Iterator[None]:
    """Makes Arrow's errors those of the data, where they are."""
    try:
        yield
    except (pa.ArrowException, OSError, UnicodeError) as error:
        if isinstance(error, FileNotFoundError | PermissionError) or is_machine_fault(error):
            raise
        raise DataError(f"cannot read {subject}: {str(error).strip()}", path=file.path) from error


def _footer_bytes(tail: bytes) -> int:
    """With the length and the magic word that follow it."""
    return 8 + int.from_bytes(tail[-8:-4], "little") * tail.endswith(b"PAR1")


def _tail(source: Any) -> bytes:
    """The end of a file with all of its footer, mostly from one read."""
    size = source.seek(0, os.SEEK_END)
    source.seek(max(size - _TAIL_BYTES, 0))
    tail = source.read(min(size, _TAIL_BYTES))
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


def read_footer(file: File, int96_unit: str = "ns") -> Footer:
    with opened(file, f"{file.path} as Parquet") as source:
        refuse_lfs_pointer((tail := _tail(source))[:START_BYTES], file.path)
        parquet = pq.ParquetFile(pa.BufferReader(tail), coerce_int96_timestamp_unit=int96_unit)
        footer, (nulls, large) = footer_of(parquet), _paths(tail, parquet.metadata)
        return footer._replace(with_nulls=nulls, with_large=large)


def footer_of(parquet: Any) -> Footer:
    """Without what the statistics say."""
    rows = [parquet.metadata.row_group(number).num_rows for number in range(parquet.num_row_groups)]
    # Some old writers leave the total at 0.
    if min(rows, default=0) < 0 or parquet.metadata.num_rows not in (0, sum(rows)) or sum(rows) > MAX_ROWS:
        raise pa.ArrowInvalid("its counts of rows are damaged")
    if len(set(parquet.schema_arrow.names)) < len(parquet.schema_arrow):
        raise pa.ArrowInvalid("two of its columns have one name")
    int96 = [column.path for column in parquet.schema if column.physical_type == "INT96"]
    return Footer(parquet.schema_arrow, rows, set(), set(), int96)
