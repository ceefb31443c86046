"""`from_table` and `read_arrow`."""

import os
import re
from collections.abc import Mapping, Sequence
from typing import Any

from feedline._extras import require
from feedline._ops.lanes import lane_count
from feedline._readers.lanes.files import FileList
from feedline._readers.lanes.stream import read_in_lanes
from feedline._readers.listing import Listing, PathsLike
from feedline._readers.tables import Wanted
from feedline._secrets import without_secrets
from feedline._storage.access import Access, StorageOptions
from feedline._storage.files import look_up
from feedline.dataset import Dataset

_LEFT_BY_DATASETS = re.compile(rb"cache-[0-9a-f]+(_\d+_of_\d+)?\.arrow|tmp\w{8}")  # by its `map`, beside the data


def from_table(table: Any) -> Dataset:
    """The rows of a data frame or table, with the types that `read_parquet` would give.

    Numbers without gaps and text are not copied, so do not change the table while the dataset is in use.

    Args:
        table: Of pandas, Polars, Arrow or Hugging Face `datasets`, or any other with Arrow's stream interface. Of a
            `datasets` object, it takes the rows and columns that are selected. A named index of pandas is a field.

    Example:
        >>> import pandas as pd
        >>> frame = pd.DataFrame({"city": ["Oslo", None, "Lima"], "visits": [3, 5, 8]})
        >>> fl.from_table(frame).batch(3).peek()
        {'city': ['Oslo', None, 'Lima'], 'visits': array([3, 5, 8])}
    """
    require("pyarrow", "from_table")
    from feedline._readers.arrow.frames import Frame

    return Dataset(Frame(table))


def read_arrow(
    paths: PathsLike,
    *,
    columns: Sequence[str] | None = None,
    dtypes: Mapping[str, Any] | None = None,
    storage_options: StorageOptions = None,
    lanes: int | None = None,
) -> Dataset:
    """Reads Arrow IPC and Feather files, and what `datasets` has saved. Files that are not compressed are mapped.

    Args:
        paths: Files, folders, globs or URLs. A folder may be one of `save_to_disk`.
        columns: The columns to read; by default all.
        dtypes: Types in place of the files' own, by column.
        storage_options: fsspec's options for URLs.
        lanes: Makes it a stream in that many lanes, of whole files, of which each rank reads only its own.

    Example:
        >>> import pandas as pd
        >>> pd.DataFrame({"x": [0.5, 1.5], "y": [0, 1]}).to_feather("table.feather")
        >>> fl.read_arrow("table.feather", columns=["y"]).batch(2).peek()
        {'y': array([0, 1])}
    """
    require("pyarrow", "read_arrow")
    from feedline._readers.arrow.ipc import ArrowFiles, ArrowPieces

    wanted, lanes = Wanted(columns, dtypes), None if lanes is None else lane_count(lanes)
    listing = Listing(paths, access := Access(storage_options))
    found = {path: os.path.basename(path) for path in listing.searched}
    for folder in listing.given:
        if (
            os.path.exists(splits := f"{folder.rstrip('/')}/dataset_dict.json")
            or os.fsencode(splits) in listing.described
        ):
            raise ValueError(without_secrets(f"{folder} has several splits; name the folder of one, such as train"))
    names = [path for path in listing.paths if not _LEFT_BY_DATASETS.fullmatch(found.get(path, b""))] or listing.paths
    if lanes:
        files = FileList(names, listing.described, access)
        return read_in_lanes(files, ArrowPieces(files, wanted), lanes)
    return Dataset(ArrowFiles(look_up(list(map(os.fsdecode, names)), access), wanted))
