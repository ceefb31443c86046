"""Files as they are."""

from __future__ import annotations

import os
from typing import Any

from feedline._plan.columns import Choice, Column, Fields
from feedline._plan.digest import digest
from feedline._plan.files import read_whole
from feedline._plan.keys import Indices
from feedline._plan.paths import PathList, Paths
from feedline._plan.source import BuiltInSource
from feedline._plan.workspace import Workspace
from feedline._readers.listing import PathsLike, expand
from feedline.dataset import Dataset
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

    def values(self, space: Workspace) -> list[Any]:
        def read() -> list[bytes]:
            return list(map(read_whole, self._files.values(space), self._files.indices.tolist()))

        return list(space.deferred(lambda: "read_files: reading", read))

    def spec(self, space: Workspace) -> TensorSpec:
        return TensorSpec((), bytes)


class _Files(FileSource):
    def _label(self) -> str:
        return f"read_files({len(self)} files)"

    def _fingerprint(self) -> str:
        return digest([super()._fingerprint(), self.paths.prefix, self.paths.names])  # the paths are data here

    def _columns(self, indices: Indices, origins: Indices) -> Column:
        paths = Paths(self.paths, indices)
        return Fields(dict, {"path": paths, "bytes": _Contents(paths)}, len(indices))


def read_files(paths: PathsLike) -> Dataset:
    """The fields `path` and `bytes` of each file. `paths` is a path, a folder, a glob or a list of them."""
    found = expand(paths)
    prefix = os.path.join(os.path.commonpath([os.path.dirname(min(found)), os.path.dirname(max(found))]), b"")
    prefix = prefix if all(path.startswith(prefix) for path in found) else b""
    return Dataset(_Files(PathList([path[len(prefix) :] for path in found], prefix)))
