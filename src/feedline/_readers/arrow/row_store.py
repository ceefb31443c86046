"""Keeps decoded rows, packed, so that any of them is one read: in memory, or in a scratch file if they are too many."""

import errno
import threading
import weakref
from typing import IO

import numpy as np

from feedline import _native
from feedline._budget import budget
from feedline._columns.joining import starts_of
from feedline._columns.keys import Indices
from feedline._host import memory_share
from feedline._memory import Bytes, Pool
from feedline._storage.folder import cache_folder, naming_cache_folder, scratch_file

_PAGE_BITS = 16  # Linux maps so much of a file at each fault
_ROWS_WORTH_A_PAGE = 8


def kept_in_memory(is_worker: bool) -> int:
    """A rank may have many worker processes, each with a store of its own."""
    return 1 << 26 if is_worker else min(max(memory_share() // 32, 1 << 26), 1 << 30)


class RowStore:
    """Bytes that are only ever added to. Several threads may add and read at once."""

    def __init__(self, rows: int, widths: list[int], is_worker: bool) -> None:
        self._rows, self._widths, self._limit = rows, widths, kept_in_memory(is_worker)
        self._row_bytes = sum(widths) if min(widths) >= 0 else 0  # where all are alike
        self._memory: Bytes | None = np.empty(0, np.uint8)
        self._file: IO[bytes] | None = None
        self._mapped, self._touched = np.empty(0, np.uint8), set[int]()
        self._size, self._lock, self._pool = 0, threading.Lock(), Pool()

    def add(self, leaves: _native.Leaves) -> int:
        """Gives the place of the first row or, if the rows vary, of a table with the start and the size of each."""
        sizes = leaves.packed_sizes()
        with budget.paused():
            leaves.pack(packed := self._pool.bytes(int(sizes.sum())))
        start = self._append(packed, len(packed) * self._rows // len(sizes) + 16 * self._rows * (not self._row_bytes))
        if self._row_bytes:
            return start
        return self._append(np.column_stack([start + starts_of(sizes), sizes]).reshape(-1).view(np.uint8), 0)

    def _append(self, data: Bytes, expected: int) -> int:
        with self._lock:
            start, end = self._size, self._size + len(data)
            if self._memory is not None and max(end, expected * (not start)) <= self._limit:
                if end > len(self._memory):  # a reader may go on with the old block
                    larger = np.empty(min(2 * max(end, expected), self._limit), np.uint8)  # taken as it is written
                    larger[:start] = self._memory[:start]
                    self._memory = larger
                self._memory[start:end] = data
            else:
                self._write(start, data)
            self._size = end
            return start

    def _write(self, start: int, data: Bytes) -> None:
        with naming_cache_folder():
            if self._file is None:
                self._file = scratch_file()
                weakref.finalize(self, self._file.close)
            if self._memory is not None:
                self._file.seek(0)
                self._file.write(self._memory[:start].data)
            self._file.seek(start)
            self._file.write(data.data)
            self._file.flush()
        self._memory = None

    def read(self, places: Indices, rows: Indices) -> list[Bytes]:
        """The leaves of those rows, each counted from a place that `add` has given."""
        if self._row_bytes:
            starts, sizes = places + self._row_bytes * rows, np.full(len(rows), self._row_bytes)
        else:
            memory, entries = self._holding(places + 16 * rows, sizes := np.full(len(rows), 16))
            _native.gather_runs(memory, 1, entries, sizes, table := np.empty(16 * len(rows), np.uint8))
            starts, sizes = map(np.ascontiguousarray, table.view(np.int64).reshape(-1, 2).T)
        return _native.unpack_rows(*self._holding(starts, sizes), self._widths, self._pool.bytes)

    def _holding(self, starts: Indices, sizes: Indices) -> tuple[Bytes, Indices]:
        """Memory that has those spans, and where they start in it."""
        if (memory := self._memory) is not None:
            return memory, starts
        assert self._file is not None
        are_many = self._size >> _PAGE_BITS <= 16 * len(starts)  # enough for counting them by page to be cheap
        if are_many and _ROWS_WORTH_A_PAGE * len(pages := np.flatnonzero(np.bincount(starts >> _PAGE_BITS))) <= len(
            starts
        ):
            return self._mapping(self._file, pages.tolist()), starts
        out, places = self._pool.bytes(int(sizes.sum())), starts_of(sizes)
        if not _native.read_spans(self._file.fileno(), starts, sizes, places, out):
            raise OSError(errno.EIO, f"cannot read decoded rows back from {cache_folder()}")
        return out, places

    def _mapping(self, file: IO[bytes], pages: list[int]) -> Bytes:
        """For rows that lie close together, as a window's. Pages count as this process's until it is made anew."""
        with self._lock:
            self._touched.update(pages)
            if len(self._mapped) < self._size or len(self._touched) << _PAGE_BITS > self._limit:
                self._mapped, self._touched = _native.map_file(file.fileno(), self._size), set(pages)
            return self._mapped
