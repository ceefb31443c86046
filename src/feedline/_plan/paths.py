"""Long lists of paths as two flat arrays, which cost no Python objects and which worker processes share."""

from __future__ import annotations

import os
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from feedline._plan.columns import Choice, Column
from feedline._plan.digest import digest_files
from feedline._plan.keys import Indices
from feedline._plan.workspace import Workspace
from feedline.spec import TensorSpec


class PathList:
    def __init__(self, paths: Sequence[bytes], prefix: bytes = b"") -> None:
        self.prefix = prefix
        self.names = np.frombuffer(b"".join(paths), np.uint8)
        self.ends = np.cumsum(np.fromiter(map(len, paths), np.int64, len(paths)))

    def __len__(self) -> int:
        return len(self.ends)

    def __getitem__(self, index: int) -> str:
        return os.fsdecode(self.prefix + self.names[self.ends[index - 1] if index else 0 : self.ends[index]].tobytes())

    def __iter__(self) -> Iterator[str]:
        return map(self.__getitem__, range(len(self)))

    def fingerprint(self) -> str:
        return digest_files(self)


class Paths(Column):
    def __init__(self, paths: PathList, indices: Indices) -> None:
        self.paths, self.indices = paths, indices

    def __len__(self) -> int:
        return len(self.indices)

    def take(self, rows: Choice) -> Paths:
        return Paths(self.paths, self.indices[rows])

    def values(self, space: Workspace) -> list[Any]:
        return [self.paths[index] for index in self.indices.tolist()]

    def spec(self, space: Workspace) -> TensorSpec:
        return TensorSpec((), str)
