"""`read_parquet`."""

import os
import re
from collections.abc import Mapping, Sequence
from typing import Any
from urllib.parse import unquote

from feedline._extras import require
from feedline._ops.lanes import lane_count
from feedline._readers.lanes.files import FileList
from feedline._readers.lanes.stream import read_in_lanes
from feedline._readers.listing import Listing, PathLike, PathsLike
from feedline._readers.parquet.logged_tables import refuse_logged_tables
from feedline._readers.tables import Wanted
from feedline._storage.access import Access, StorageOptions
from feedline._storage.files import absolute, look_up
from feedline.dataset import Dataset

_NO_VALUE = "__HIVE_DEFAULT_PARTITION__"
_MARKERS = ("_SUCCESS", "_metadata", "_common_metadata")  # which Spark and Dask leave beside the data


def read_parquet(
    paths: PathsLike,
    *,
    columns: Sequence[str] | None = None,
    dtypes: Mapping[str, Any] | None = None,
    storage_options: StorageOptions = None,
    lanes: int | None = None,
    filters: Any = None,
) -> Dataset:
    """Reads Parquet files: a field for each column, and for each folder such as `year=2024`.

    A missing number is NaN, and all else that is missing None.

    Args:
        paths: Files, folders, globs or URLs.
        columns: The columns to decode; by default all.
        dtypes: Types in place of the files' own, by column.
        storage_options: fsspec's options for URLs.
        lanes: Makes it a stream in that many lanes, of which each rank reads only its own.
        filters: Keeps the rows that pass: a list of `(column, operator, value)` that must all hold, a list of such
            lists of which one must, or an expression of pyarrow. Its columns are read at the call, unless in lanes.

    Example:
        >>> import pandas as pd
        >>> pd.DataFrame({"year": [2023, 2024, 2025], "sales": [4.0, 5.5, 7.0]}).to_parquet("sales.parquet")
        >>> recent = fl.read_parquet("sales.parquet", columns=["sales"], filters=[("year", ">=", 2024)])
        >>> len(recent), recent.batch(2).peek()
        (2, {'sales': array([5.5, 7. ])})
    """
    require("pyarrow", "read_parquet")
    from feedline._readers.parquet.in_lanes import ParquetPieces
    from feedline._readers.parquet.source import ParquetFiles

    wanted, lanes = Wanted(columns, dtypes), None if lanes is None else lane_count(lanes)
    given = [paths] if isinstance(paths, str | os.PathLike) else list(paths)
    listing = Listing(given, access := Access(storage_options))
    refuse_logged_tables(listing.searched, access)
    names = [name for name in listing.names() if os.path.basename(name) not in _MARKERS] or listing.names()
    partitions = _partitions(names, given)
    if filters is not None and partitions:
        from feedline._readers.parquet.filters import in_passing_folders
        from feedline._readers.parquet.footer import read_footer

        kept = in_passing_folders(filters, read_footer(look_up(names[:1], access)[0]).schema, partitions)
        if kept is not None:  # if there are none, one file must still tell the types
            names, partitions = [names[n] for n in kept or [0]], {k: v.take(kept or [0]) for k, v in partitions.items()}
    if lanes:
        files = FileList(list(map(os.fsencode, names)), listing.described, access)
        return read_in_lanes(files, ParquetPieces(files, wanted, partitions, filters), lanes)
    return Dataset(ParquetFiles(look_up(names, access), wanted, partitions, filters))


def _partitions(names: Sequence[str], given: Sequence[PathLike]) -> dict[str, Any]:
    """Writers leave a column out of the files when they make folders such as `year=2024` of it."""
    import pyarrow

    named_folders = set.intersection(*(set(absolute(path).split("/")) for path in given))
    names = [name.partition("?")[0] if name.startswith("http") else name for name in names]  # a query may have slashes
    found = [
        dict(folder.split("=", 1) for folder in name.split("/")[:-1] if "=" in folder and folder not in named_folders)
        for name in names
    ]
    columns = {}
    for key in dict.fromkeys(key for one in found for key in one):
        texts = [None if (text := one.get(key, _NO_VALUE)) == _NO_VALUE else unquote(text) for one in found]
        whole = all(text is None or re.fullmatch(r"-?(0|[1-9][0-9]{0,17})", text) for text in texts)
        columns[unquote(key)] = pyarrow.array(texts, "string").cast("int64" if whole else "string")
    return columns
