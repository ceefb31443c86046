"""Spark's timestamps reach further than nanoseconds in 64 bits do, and have no statistics that would show it."""

import json
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from feedline._columns.keys import Indices
from feedline._readers.listing import for_each_file
from feedline._readers.parquet.footer import Footer, opened
from feedline._storage.files import File
from feedline._storage.indexes import Notes, index_of
from feedline.errors import DataError

_MOST_MICROSECONDS = (2**63 - 1) // 1000  # that are as many nanoseconds


def unit_of(files: Sequence[File], footers: Sequence[Footer], names: Sequence[str]) -> str:
    """Nanoseconds, unless a date in those columns is before 1678 or after 2261."""

    def look(number: int) -> Notes:
        paths = [path for path in footers[number].int96 if any(f"{path}.".startswith(f"{name}.") for name in names)]
        kind = json.dumps(["read_parquet", "int96", paths])
        return index_of(files[number], kind, lambda notes: _scan(files[number], paths, notes)).notes if paths else {}

    found = for_each_file(look, files) if any(footer.int96 for footer in footers) else []
    far, fine = (
        [file.path for file, one in zip(files, found, strict=False) if one.get(key)] for key in ("far", "fine")
    )
    if far and fine:
        problem = f"{far[0]} has a date before 1678 or after 2261, and {fine[0]} has nanoseconds; no type holds both"
        raise DataError(f"{problem}. Leave one of them out with columns=", path=far[0])
    return "us" if far else "ns"


def _scan(file: File, paths: list[str], notes: Notes) -> Iterator[Indices]:
    with opened(file, f"the timestamps of {file.path}") as source:
        coarse, exact = (pq.ParquetFile(source, coerce_int96_timestamp_unit=unit) for unit in ("us", "ns"))
        for group in range(coarse.num_row_groups):
            tables = (one.read_row_group(group, paths, use_threads=False) for one in (coarse, exact))
            for micro, nano in zip(*(_leaves(table.columns) for table in tables), strict=True):
                far = np.abs(micro) >= _MOST_MICROSECONDS
                notes["far"] = notes.get("far") or bool(far.any())
                notes["fine"] = notes.get("fine") or bool((nano != micro * 1000)[~far].any())
    yield from ()


def _leaves(columns: Sequence[Any]) -> Iterator[Indices]:
    for column in columns:
        array = column.combine_chunks() if isinstance(column, pa.ChunkedArray) else column
        if pa.types.is_timestamp(array.type):
            yield array.drop_null().cast(pa.int64()).to_numpy()
        elif pa.types.is_struct(array.type):
            yield from _leaves(array.flatten())
        elif pa.types.is_nested(array.type):
            yield from _leaves([array.values])
