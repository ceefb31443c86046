"""Cached rows in this process's memory."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from feedline._columns.chunk import NO_CURSORS, Chunk
from feedline._columns.columns import Objects
from feedline._columns.context import TaskContext
from feedline._columns.keys import Indices


class MemoryStore:
    """Threads may add at once: they can only race to put equal rows under one position."""

    def __init__(self) -> None:
        self._rows: dict[int, tuple[Any, int, list[int], list[int]]] = {}
        self._length: int | None = None
        self._shards: list[Any] = []

    def __len__(self) -> int:
        return self._length or 0

    def keep_only(self, shards: list[Any]) -> None:
        """Forgets rows that were another rank's share."""
        if shards != self._shards:
            self._rows, self._length, self._shards = {}, None, shards

    def load(self, identity: Callable[[], str]) -> bool:
        return self._length is not None

    @contextmanager
    def writer(self, identity: Callable[[], str], wait: TaskContext | None) -> Iterator[Self | None]:
        yield self

    def add(self, positions: Indices, chunk: Chunk) -> None:
        assert isinstance(chunk.data, Objects)
        cursors = chunk.cursors.tolist() or [[]] * len(chunk)
        rows = zip(chunk.data.items, chunk.keys.tolist(), chunk.origins.tolist(), cursors, strict=True)
        self._rows.update(zip(positions.tolist(), rows, strict=True))

    def finish(self, length: int) -> None:
        self._length = length

    def holds(self, positions: Indices) -> NDArray[np.bool_]:
        return np.fromiter(map(self._rows.__contains__, positions.tolist()), bool, len(positions))

    def read(self, positions: Indices) -> Chunk:
        values, keys, origins, cursors = zip(*map(self._rows.__getitem__, positions.tolist()), strict=True)
        data = Objects(list(values), borrowed=True)
        return Chunk(
            data, np.array(keys, np.uint64), np.array(origins), np.array(cursors) if cursors[0] else NO_CURSORS
        )
