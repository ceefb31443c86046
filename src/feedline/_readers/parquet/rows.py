"""Keeps the packed rows of decoded row groups, so that no order of reading decodes one again and again."""

import contextlib
import errno
import os
import threading
import weakref
from collections import OrderedDict
from collections.abc import Callable, Generator
from typing import IO

import numpy as np

from feedline import _native
from feedline._budget import budget
from feedline._columns.joining import starts_of
from feedline._columns.keys import Indices
from feedline._columns.permutation import groups
from feedline._memory import Bytes
from feedline._storage.folder import cache_folder, naming_cache_folder, scratch_file
from feedline._storage.waiting import waiting

KEPT_IN_MEMORY = 1 << 26  # by one shelf; beyond that it moves to a scratch file
_RECENT_GROUPS = 2

Pieces = Generator[tuple[Bytes, Indices], None, None]  # packed rows, and their sizes


class _Shelf:
    """Bytes that are only ever added to. Several threads may add and read at once."""

    def __init__(self) -> None:
        self._memory: Bytes | None = np.empty(0, np.uint8)
        self._file: IO[bytes] | None = None
        self._size = 0
        self._lock = threading.Lock()

    def add(self, data: Bytes) -> int:
        with self._lock:
            start, end = self._size, self._size + len(data)
            if self._memory is not None and end <= KEPT_IN_MEMORY:
                if end > len(self._memory):  # a reader may go on with the old block
                    larger = np.empty(min(8 * end, KEPT_IN_MEMORY), np.uint8)  # pages are taken as they are written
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

    def store(self, pieces: Pieces) -> int:
        """Gives the place of a table with the start and the size of each row."""
        table = [np.column_stack([self.add(data) + starts_of(sizes), sizes]) for data, sizes in pieces]
        return self.add(np.concatenate(table).reshape(-1).view(np.uint8))

    def read(self, starts: Indices, sizes: Indices) -> Bytes:
        budget.spend(int(sizes.sum()))
        out = np.empty(int(sizes.sum()), np.uint8)
        if (memory := self._memory) is not None:
            _native.gather_runs(memory, 1, starts, sizes, out)
        elif not (self._file and _native.read_spans(self._file.fileno(), starts, sizes, starts_of(sizes), out)):
            raise OSError(errno.EIO, f"cannot read decoded Parquet rows back from {cache_folder()}")
        return out

    def rows(self, tables: Indices, rows: Indices) -> Bytes:
        spans = self.read(tables + 16 * rows, np.full(len(rows), 16)).view(np.int64)
        return self.read(spans[0::2], spans[1::2])


class RowStore:
    """Reading in order keeps the latest groups alone. Any other reading keeps each group that it touches."""

    def __init__(self, count: int) -> None:
        self.pid = os.getpid()
        self._shelf = _Shelf()
        self._tables = np.full(count, -1)
        self._recent: OrderedDict[int, tuple[_Shelf, int]] = OrderedDict()
        self._locks: dict[int, threading.Lock] = {}
        self._bookkeeping = threading.Lock()
        self._latest = 0

    def read(self, owners: Indices, rows: Indices, decode: Callable[[int], Pieces]) -> Bytes:
        steps = np.diff(owners)
        in_order = (steps <= 1).all() and ((steps > 0) | ((steps == 0) & (np.diff(rows) > 0))).all()
        in_order = in_order and (len(rows) > 2 or abs(owners[0] - self._latest) <= 1)
        self._latest = int(owners[-1])
        absent = np.unique(owners[self._tables[owners] < 0])
        if len(absent) and in_order:
            return np.concatenate([self._from_recent(owner, rows[at], decode) for owner, at in groups(owners)])
        for wait in (False, True):  # first those that no other thread is decoding
            for owner in absent.tolist():
                if (lock := self._locks.setdefault(owner, threading.Lock())).acquire(wait):
                    try:
                        if self._tables[owner] < 0:
                            self._tables[owner] = self._shelf.store(_stoppable(decode(owner)))
                    finally:
                        lock.release()
        return self._shelf.rows(self._tables[owners], rows)

    def _from_recent(self, owner: int, rows: Indices, decode: Callable[[int], Pieces]) -> Bytes:
        with self._locks.setdefault(owner, threading.Lock()):
            if (kept := self._recent.get(owner)) is None:
                shelf = _Shelf()
                kept = shelf, shelf.store(_stoppable(decode(owner)))
                with self._bookkeeping:
                    self._recent[owner] = kept
                    if len(self._recent) > _RECENT_GROUPS:
                        self._recent.popitem(last=False)
        return kept[0].rows(np.full(len(rows), kept[1]), rows)


def _stoppable(pieces: Pieces) -> Pieces:
    with contextlib.closing(pieces):  # a traceback would keep their file open
        for piece in pieces:
            if waiting.check:
                waiting.check()
            yield piece
