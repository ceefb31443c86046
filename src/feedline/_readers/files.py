"""Files as they are."""

from __future__ import annotations

import itertools
import os
from typing import Any

from feedline._columns.columns import Choice, Column, Fields
from feedline._columns.context import TaskContext
from feedline._columns.digest import digest
from feedline._columns.keys import Indices
from feedline._columns.paths import PathList, Paths
from feedline._readers.listing import Listing, PathsLike
from feedline._storage.access import Access, StorageOptions
from feedline._storage.files import look_up, unreadable
from feedline.dataset import Dataset
from feedline.source import BuiltInSource
from feedline.spec import TensorSpec


class FileSource(BuiltInSource):
    """A source with one file for each record."""

    def __init__(self, paths: PathList) -> None:
        self.paths = paths

    def __len__(self) -> int:
        return len(self.paths)

    def _name_record(self, record: int) -> str:
        return self.paths[record]

    def _path_of(self, record: int) -> str:
        return self.paths[record]

    def _fingerprint(self) -> str:
        return self.paths.fingerprint()


class _Contents(Column):
    def __init__(self, files: Paths) -> None:
        self._files = files

    def __len__(self) -> int:
        return len(self._files)

    def take(self, rows: Choice) -> _Contents:
        return _Contents(self._files.take(rows))

    def values(self, context: TaskContext) -> list[Any]:
        def read() -> list[bytes]:
            contents = []
            for index, answer in zip(self._files.indices.tolist(), self._files.contents(context), strict=True):
                if not isinstance(answer, bytes):
                    raise unreadable(answer, self._files.paths[index], index) from answer
                contents.append(answer)
            return contents

        return list(context.timed("read_files: reading", read))

    def spec(self, context: TaskContext) -> TensorSpec:
        return TensorSpec((), bytes)


class _Files(FileSource):
    def _label(self) -> str:
        return f"read_files({len(self)} files)"

    def _fingerprint(self) -> str:
        return digest([super()._fingerprint(), self.paths.prefix, self.paths.names])  # the paths are data here

    def _columns(self, indices: Indices, origins: Indices) -> Column:
        paths = Paths(self.paths, indices)
        return Fields(dict, {"path": paths, "bytes": _Contents(paths)}, len(indices))


def read_files(paths: PathsLike, *, storage_options: StorageOptions = None) -> Dataset:
    """Reads whole files of any kind: the fields `path` and `bytes`.

    Args:
        paths: A file, a folder, a glob or a URL, or a list of those.
        storage_options: fsspec's options for URLs.

    Example:
        >>> _ = Path("note.txt").write_text("hello")
        >>> fl.read_files("note*.txt")[0]["bytes"]
        b'hello'
    """
    listing = Listing(paths, access := Access(storage_options), documents="data")
    found, described = listing.paths, listing.described
    pairs = zip(min(found).split(b"/")[:-1], max(found).split(b"/")[:-1], strict=False)
    prefix = b"".join(name + b"/" for name, _ in itertools.takewhile(lambda pair: pair[0] == pair[1], pairs))
    # Without its size, a body that is cut short could pass for the file.
    for file in look_up([os.fsdecode(url) for url, about in described.items() if about["size"] is None], access):
        described[os.fsencode(file.path)] = {"size": file.size, "etag": file.stamp}
    abouts = [described.get(path, {}) for path in found] if described else []
    return Dataset(_Files(PathList([path[len(prefix) :] for path in found], access, prefix, abouts)))
