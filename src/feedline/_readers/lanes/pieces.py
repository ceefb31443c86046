"""Cuts files into pieces, and deals those to lanes. Every number here is part of the order."""

import heapq
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from feedline._columns.keys import Indices, fold, fold_each
from feedline._columns.permutation import shuffled_range
from feedline._ops.stream import ConsumerOnly

_LARGEST_RANGE = 1 << 28  # a pass has pieces to shuffle, however large the files
_RANGES_FOR_A_LANE = (1, 2, 4, 8, 16)
_EVEN_ENOUGH = 0.05  # no finer cut is tried below this imbalance
_PRICE_OF_A_NEW_DEAL = 0.01  # in imbalance


class Piece(NamedTuple):
    """Of the records that start in a range of a file's bytes, those whose number is `turn` modulo `turns`."""

    file: int
    start: int
    end: int
    turn: int
    turns: int


class Deal(NamedTuple):
    pieces: Indices  # share by share
    borders: Indices

    def share(self, number: int) -> Indices:
        return self.pieces[self.borders[number] : self.borders[number + 1]]


def _owners(sizes: Indices, order: Indices, lanes: int) -> NDArray[np.int32]:
    """Each piece in turn goes to the share with the fewest bytes, or to the first of those."""
    heap, taken = list(range(lanes)), []
    for size in (sizes[order].astype(object) * lanes).tolist():  # a share's bytes and its number are one integer
        taken.append(heapq.heapreplace(heap, heap[0] + size) % lanes)
    owners = np.empty(len(sizes), np.int32)
    owners[order] = taken
    return owners


class Pieces(ConsumerOnly):
    def __init__(self, sizes: Indices, lanes: int, can_cut: bool) -> None:
        """Files are cut as little as equal shares allow."""
        self._sizes, self._lanes = sizes, lanes
        filled = (sizes > 0).astype(np.int64)
        self.are_shared = not can_cut and 0 < filled.sum() < lanes
        if not can_cut:
            self._divide(self._lanes_for_each_file(filled) if self.are_shared else filled)
            return
        share = -(-int(sizes.sum()) // lanes)
        for limit in (_LARGEST_RANGE, *(-(-share // count) for count in _RANGES_FOR_A_LANE)):
            self._divide(-(-sizes // min(max(limit, 1), _LARGEST_RANGE)))
            if self.imbalance <= _EVEN_ENOUGH:
                break

    def _lanes_for_each_file(self, counts: Indices) -> Indices:
        heap = sorted((-size, file) for file, size in enumerate(self._sizes.tolist()) if size)
        for _ in range(self._lanes - int(counts.sum())):
            counts[file := heap[0][1]] += 1
            heapq.heapreplace(heap, (-int(self._sizes[file] // counts[file]), file))
        return counts

    def _divide(self, counts: Indices) -> None:
        """Each file into that many equal pieces."""
        self._files, self._firsts = (
            np.repeat(np.arange(len(counts), dtype=np.int32), counts),
            np.append(0, np.cumsum(counts)),
        )
        self._bytes = -(-self._sizes[self._files] // counts[self._files])
        owners = _owners(self._bytes, np.argsort(-self._bytes, kind="stable"), self._lanes)
        firsts = np.full(self._lanes, len(owners))
        np.minimum.at(firsts, owners, np.arange(len(owners)))
        self._owners = np.argsort(np.argsort(firsts, kind="stable")).astype(np.int32)[owners]  # in the files' order
        self.imbalance, self.largest = self._imbalance_of(owners), int(self._bytes.max(initial=0))

    def _imbalance_of(self, owners: NDArray[np.int32]) -> float:
        """By how much the largest share is above the mean."""
        loads = np.zeros(self._lanes, np.int64)
        np.add.at(loads, owners, self._bytes)
        return int(loads.max()) * self._lanes / int(loads.sum()) - 1 if len(owners) else 0.0

    def __len__(self) -> int:
        return len(self._files)

    def __getitem__(self, number: int) -> Piece:
        file, step = int(self._files[number]), int(self._bytes[number])
        first, size = int(self._firsts[file]), int(self._sizes[file])
        if self.are_shared:
            return Piece(file, 0, size, number - first, int(self._firsts[file + 1]) - first)
        return Piece(file, min((number - first) * step, size), min((number - first + 1) * step, size), 0, 1)

    def deal(self, key: int | None) -> Deal:
        """Without a key, each share is in the order of the files."""
        owners, order = self._owners, np.arange(len(self))
        if key is not None:
            order = shuffled_range(fold(key, 0), len(self)).astype(np.int64)
            # Large pieces must go first, for small ones to fill the gaps, so sizes are only blurred by a factor of 2.
            blurred = self._bytes[order] * (256 + (fold_each(key, order) & np.uint64(255)).astype(np.int64))
            fresh = _owners(self._bytes, order[np.argsort(-blurred, kind="stable")], self._lanes)
            owners = fresh if self._imbalance_of(fresh) <= self.imbalance + _PRICE_OF_A_NEW_DEAL else owners
            owners = shuffled_range(fold(key, 1), self._lanes)[owners]
        borders = np.append(0, np.cumsum(np.bincount(owners, minlength=self._lanes)))
        return Deal(order[np.argsort(owners[order], kind="stable")], borders)
