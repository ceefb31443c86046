"""Text files, line by line."""

from feedline._columns.columns import Column, Fields, Objects
from feedline._readers.listing import PathsLike
from feedline._readers.records.format import Records
from feedline._readers.records.lines import Lines
from feedline._readers.records.opening import read_records
from feedline._storage.access import StorageOptions
from feedline.dataset import Dataset


class _Text(Lines):
    name = "read_text"
    documents = "doubtful"

    def parse(self, records: Records) -> Column:
        return Fields(dict, {"text": Objects(self.texts(records))}, len(records.starts))


def read_text(
    paths: PathsLike, *, encoding: str = "utf-8", storage_options: StorageOptions = None, lanes: int | None = None
) -> Dataset:
    r"""Reads text files, plain or compressed: the field `text` has a line without its end.

    Empty lines count, so that parallel files stay aligned.

    Args:
        paths: A file, a folder, a glob or a URL, or a list of those.
        encoding: Of the files.
        storage_options: fsspec's options for URLs.
        lanes: Makes it a stream in that many lanes, of which each rank reads only its own. No index is built.

    Example:
        >>> _ = Path("poem.txt").write_text("roses\nviolets\n")
        >>> fl.read_text("poem.txt")[1]
        {'text': 'violets'}
    """
    return read_records(paths, _Text(encoding), storage_options, lanes)
