"""Table formats keep the files of deleted and overwritten rows, and only their log says which those are."""

import glob
import os
from collections.abc import Sequence

from feedline._readers.listing import for_each_path
from feedline._storage.access import Access
from feedline._storage.faults import UnreachableError
from feedline._storage.files import is_url, split_chain
from feedline.errors import DataError

_MOST_FOLDERS = 64  # beyond this, one such as year=2024 is taken for a partition without a look
# The folder that each has beside its data, what is in that, and how to get the current files.
_LOGS = {
    "_delta_log": ("Delta Lake", "*.json", "deltalake's DeltaTable(path).file_uris()"),
    ".hoodie": ("Hudi", "hoodie.properties", "hudi"),
    "metadata": ("Iceberg", "*.metadata.json*", "pyiceberg's scan().plan_files()"),
}


def refuse_logged_tables(found: Sequence[bytes], access: Access) -> None:
    """`found` are paths from folders and globs. A table's root may be any folder above them."""
    folders: dict[tuple[str, str, str], set[str]] = {}  # each with the names of its subfolders on the way
    chains = map(split_chain, map(os.fsdecode, found))
    for before, folder, after in {(before, link.rpartition("/")[0], after) for before, link, after in chains}:
        folder, below = folder if "://" in folder else os.path.realpath(folder), ""
        while folder and not folder.endswith(":/") and below not in folders.get((before, folder, after), ()):
            folders.setdefault((before, folder, after), set()).add(below)
            folder, _, below = folder.rpartition("/")
    places = [
        (folder, log, f"{before}{folder}/{log}/{after}")
        for (before, folder, after), subfolders in sorted(folders.items())
        for log in _LOGS
        if log != "metadata" or "data" in subfolders
        if len(folders) <= _MOST_FOLDERS or "=" not in folder.rpartition("/")[2]
    ]

    def check(number: int) -> None:
        folder, log, place = places[number]
        name, inside, way_out = _LOGS[log]
        if _has(place, inside, access):
            raise DataError(
                f"{folder} is a table of {name}, whose folder keeps deleted and overwritten rows. Export it to plain "
                f"Parquet or, if it marks no single rows as deleted, list its current files with {way_out}",
                path=folder,
            )

    for_each_path(check, [place for _, _, place in places])


def _has(folder: str, pattern: str, access: Access) -> bool:
    if not is_url(folder):
        return next(glob.iglob(pattern, root_dir=folder), None) is not None
    from feedline._storage import remote

    try:
        return bool(remote.find(folder, pattern, access))
    except UnreachableError as error:
        if error.refused:  # credentials are often good for the data's own folder alone
            return False
        raise
