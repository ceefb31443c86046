"""Reads a table whose groups of rows must be decoded, so that no order of reading decodes one again and again."""

import contextlib
import threading
from collections import Counter, OrderedDict, deque
from collections.abc import Callable, Generator, Iterator

import numpy as np

from feedline._columns.columns import Column
from feedline._columns.keys import Indices
from feedline._readers.arrow.layout import Layout, RowError
from feedline._readers.arrow.piece import Piece, runs_of, take_in_order
from feedline._readers.arrow.row_store import RowStore
from feedline._storage.waiting import waiting
from feedline.errors import DataError

# A group is decoded in stretches of this size, and damage costs the rest of it from the start of a stretch.
STRETCH_BYTES = 1 << 25
_RECENT_BYTES, _LEAST_RECENT, _MOST_RECENT = 1 << 25, 2, 16
_MOST_DETOURS = 3
_READS_IN_FLIGHT = 32

Decode = Callable[[int], Generator[Piece, None, None]]


class _Stretch:
    def __init__(self, first: int, pieces: list[Piece]) -> None:
        self.pieces, self.firsts = pieces, np.cumsum([first, *map(len, pieces)])
        self.first, self.end, self.nbytes = first, int(self.firsts[-1]), sum(piece.nbytes for piece in pieces)


class DecodedRows:
    """Reading in order keeps the latest stretches alone. Any other reading stores each group that it touches."""

    def __init__(self, layout: Layout, firsts: Indices, decode: Decode, is_worker: bool) -> None:
        self._layout, self._firsts, self._decode = layout, firsts, decode
        self._locks: dict[int, threading.Lock] = {}
        self._bookkeeping = threading.Lock()
        self._damage: dict[int, tuple[int, DataError]] = {}  # by group, with the first row that is lost
        self._latest = 0  # the row after the last that was read
        # Where recent reads began and ended: a task that was too large is done again, in turns with later ones.
        self._borders = deque[int](maxlen=2 * _READS_IN_FLIGHT)
        self._recent: OrderedDict[tuple[int, int], _Stretch] = OrderedDict()  # by group and first row
        self._under_way: OrderedDict[int, tuple[int, Iterator[_Stretch]]] = OrderedDict()  # with the next row
        self._detours = Counter[int]()  # how often a group was decoded from its start for a later stretch
        self._store = RowStore(int(firsts[-1]), layout.widths, is_worker)
        self._is_stored = np.zeros(len(firsts) - 1, bool)
        self._places = np.zeros((2, 0), np.int64)  # of the stored pieces, by their first rows: that, and the store's

    def read(self, rows: Indices, error: RowError) -> Column:
        latest, self._latest = self._latest, int(rows[-1]) + 1
        goes_on = len(rows) <= 2 and int(rows[0]) in self._borders
        self._borders.extend((int(rows[0]), int(rows[-1]) + 1))
        if (np.diff(rows) > 0).all():
            runs = list(runs_of(self._firsts, rows))
            groups = [group for group, _ in runs]
            before = int(np.searchsorted(self._firsts, latest, "right")) - 1
            is_in_order = groups[-1] - groups[0] < len(groups) + self._empty_within(groups[0], groups[-1])
            is_in_order = is_in_order and (len(rows) > 2 or goes_on or abs(groups[0] - before) <= 1)
            if is_in_order and self._detours[groups[0]] < _MOST_DETOURS and not self._is_stored[groups].all():
                try:
                    return take_in_order((run for group, at in runs for run in self._runs(group, rows[at])), error)
                except DataError:
                    self._check_damage(rows, error)  # which names the row
                    raise
        if not self._is_stored.all():
            self._store_groups(np.flatnonzero(np.bincount(np.searchsorted(self._firsts, rows, "right") - 1)))
        self._check_damage(rows, error)
        firsts, places = self._places
        owners = np.searchsorted(firsts, rows, "right") - 1
        return self._layout.rebuilt(iter(self._store.read(places[owners], rows - firsts[owners])), len(rows), error)

    def _empty_within(self, first: int, last: int) -> int:
        return int((np.diff(self._firsts[first : last + 1]) == 0).sum())

    def _check_damage(self, rows: Indices, error: RowError) -> None:
        found = [
            (int(lost.argmax()), cause)
            for group, (first, cause) in list(self._damage.items())
            if (lost := (rows >= first) & (rows < self._firsts[group + 1])).any()
        ]
        if found:
            row, cause = min(found, key=lambda one: one[0])
            raise error(row, str(cause)) from cause.__cause__

    def _stretches(self, group: int) -> Iterator[_Stretch]:
        """The last comes only when the group has turned out to be whole."""
        first, pieces, size = int(self._firsts[group]), list[Piece](), 0
        try:
            with contextlib.closing(self._decode(group)) as decoded:
                for piece in filter(None, decoded):
                    waiting.check() if waiting.check else None
                    if size >= STRETCH_BYTES:
                        yield (stretch := _Stretch(first, pieces))
                        first, pieces, size = stretch.end, [], 0
                    pieces.append(piece)
                    size += piece.nbytes
        except DataError as error:
            self._damage[group] = first, error
            raise
        yield _Stretch(first, pieces)

    def _runs(self, group: int, rows: Indices) -> Iterator[tuple[Piece, Indices]]:
        while len(rows):
            stretch = self._stretch_with(group, int(rows[0]))
            own, rows = np.split(rows, [np.searchsorted(rows, stretch.end)])
            for number, at in runs_of(stretch.firsts, own):
                yield stretch.pieces[number], own[at] - stretch.firsts[number]

    def _recent_with(self, row: int) -> _Stretch | None:
        with self._bookkeeping:
            return next((one for one in reversed(self._recent.values()) if one.first <= row < one.end), None)

    def _stretch_with(self, group: int, row: int) -> _Stretch:
        if stretch := self._recent_with(row):
            return stretch
        with self._locks.setdefault(group, threading.Lock()):
            if stretch := self._recent_with(row):
                return stretch
            if group in self._damage and row >= self._damage[group][0]:
                raise DataError("it is damaged")
            with self._bookkeeping:
                following, stretches = self._under_way.pop(group, (row + 1, iter(())))
            for stretch in stretches if following <= row else (stretches := self._stretches(group)):
                self._remember(group, stretch)
                if row < stretch.end:
                    break
            assert stretch is not None
            self._detours[group] += following > row and stretch.first > self._firsts[group]
            if stretch.end < self._firsts[group + 1]:
                with self._bookkeeping:
                    self._under_way[group] = stretch.end, stretches
                    if len(self._under_way) > _LEAST_RECENT:
                        self._under_way.popitem(last=False)
            return stretch

    def _remember(self, group: int, stretch: _Stretch) -> None:
        with self._bookkeeping:
            recent = self._recent
            recent[group, stretch.first] = stretch
            while len(recent) > _LEAST_RECENT and (
                len(recent) > _MOST_RECENT or sum(one.nbytes for one in recent.values()) > _RECENT_BYTES
            ):
                recent.popitem(last=False)

    def _store_groups(self, groups: Indices) -> None:
        for wait in (False, True):  # first those that no other thread is decoding
            for group in groups[~self._is_stored[groups]].tolist():
                if (lock := self._locks.setdefault(group, threading.Lock())).acquire(wait):
                    try:
                        None if self._is_stored[group] else self._store_group(group)
                    finally:
                        lock.release()

    def _store_group(self, group: int) -> None:
        places = list[tuple[int, int]]()
        with contextlib.suppress(DataError):  # it is noted, for the rows that it concerns
            for stretch in self._stretches(group):
                places += zip(
                    stretch.firsts.tolist(), (self._store.add(one.leaves) for one in stretch.pieces), strict=False
                )
        with self._bookkeeping:
            at = np.searchsorted(self._places[0], self._firsts[group])
            self._places = np.insert(self._places, [at], np.array(places, np.int64).reshape(-1, 2).T, axis=1)
        self._is_stored[group] = True
