"""Long lists of paths as two flat arrays, which cost no Python objects and which worker processes share."""

from __future__ import annotations

import os
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np

from feedline._columns.columns import Choice, Column
from feedline._columns.context import TaskContext
from feedline._columns.digest import digest, digest_files
from feedline._columns.keys import Indices
from feedline._storage.access import DEFAULT_ACCESS, Access
from feedline._storage.files import read_each, remote_stamp
from feedline.spec import TensorSpec


class PathList:
    def __init__(
        self, paths: Sequence[bytes], access: Access, prefix: bytes = b"", described: Sequence[Mapping[str, Any]] = ()
    ) -> None:
        """`described` has what a listing has told of each remote file."""
        self.prefix, names = prefix, b"".join(paths)
        self.names = np.frombuffer(names, np.uint8)
        self.has_urls = b"://" in prefix + names
        self._access = access if self.has_urls else None
        sizes = [about.get("size") for about in described]
        self.sizes = np.array(sizes, np.int64) if sizes and None not in sizes else None
        self._listed = None if self.sizes is None else digest([names, *map(remote_stamp, described)])
        self.ends = np.cumsum(np.fromiter(map(len, paths), np.int64, len(paths)))

    @property
    def access(self) -> Access:
        return self._access or DEFAULT_ACCESS

    def __len__(self) -> int:
        return len(self.ends)

    def __getitem__(self, index: int) -> str:
        return os.fsdecode(self.prefix + self.names[self.ends[index - 1] if index else 0 : self.ends[index]].tobytes())

    def __iter__(self) -> Iterator[str]:
        return map(self.__getitem__, range(len(self)))

    def subset(self, indices: Indices) -> PathList:
        chosen = PathList([os.fsencode(self[index]) for index in indices.tolist()], self.access)
        chosen.sizes = None if self.sizes is None else self.sizes[indices]
        return chosen

    def fingerprint(self) -> str:
        return self._listed or digest_files(self, self.access)


class Paths(Column):
    def __init__(self, paths: PathList, indices: Indices) -> None:
        self.paths, self.indices = paths, indices

    def __len__(self) -> int:
        return len(self.indices)

    def take(self, rows: Choice) -> Paths:
        return Paths(self.paths, self.indices[rows])

    def values(self, context: TaskContext) -> list[Any]:
        return [self.paths[index] for index in self.indices.tolist()]

    def contents(self, context: TaskContext) -> list[bytes | OSError]:
        sizes = [None] * len(self) if self.paths.sizes is None else self.paths.sizes[self.indices].tolist()
        return read_each(self.values(context), sizes, self.paths.access)

    def spec(self, context: TaskContext) -> TensorSpec:
        return TensorSpec((), str)

    def __reduce__(self) -> tuple[Any, ...]:
        """A few rows travel to a worker without the whole list."""
        return Paths, (self.paths.subset(self.indices), np.arange(len(self)))
