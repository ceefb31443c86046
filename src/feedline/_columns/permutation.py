"""Seeded permutations of any size."""

from collections.abc import Iterator

import numpy as np
from numpy.typing import NDArray

from feedline import _native
from feedline._columns.keys import Indices
from feedline._forking import Lock

LARGEST_STORED = 1 << 22  # changing this changes orders
_KEPT_POSITIONS = 2 * LARGEST_STORED
_KEPT_TABLES = 256


def shuffled_range(key: int, size: int) -> NDArray[np.int32]:
    order = np.empty(size, np.int32)
    _native.fisher_yates(key, order)
    return order


def permutation(key: int, size: int) -> Indices:
    """All of one that is needed only once."""
    if size <= LARGEST_STORED:
        return shuffled_range(key, size).astype(np.int64)
    return Permutations().apply(key, size, np.arange(size))


class Permutations:
    """Keeps the latest tables, because the tasks of one pass all need the same one."""

    def __init__(self) -> None:
        self._tables: dict[tuple[int, int], NDArray[np.int32]] = {}
        self._lock = Lock()

    def apply(self, key: int, size: int, positions: Indices) -> Indices:
        if size <= LARGEST_STORED:
            return self._table(key, size).take(positions).astype(np.int64)
        result = np.empty(len(positions), np.int64)
        _native.keyed_bijection(key, size, np.ascontiguousarray(positions), result)
        return result

    def _table(self, key: int, size: int) -> NDArray[np.int32]:
        with self._lock:
            table = self._tables.get((key, size))
            if table is None:
                while len(self._tables) >= min(_KEPT_TABLES, _KEPT_POSITIONS // max(size, 1)):
                    del self._tables[next(iter(self._tables))]
                table = self._tables[key, size] = shuffled_range(key, size)
            return table


def groups(values: NDArray[np.integer]) -> Iterator[tuple[int, Indices | slice]]:
    """Each distinct value, with the places that hold it."""
    if not len(values):
        return
    if (values == values[0]).all():
        yield int(values[0]), slice(None)
        return
    order = np.argsort(values, kind="stable")
    ordered = values[order]
    for places in np.split(order, np.flatnonzero(ordered[1:] != ordered[:-1]) + 1):
        yield int(values[places[0]]), places
