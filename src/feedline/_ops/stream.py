"""Streams: elements that can only be had in sequence.

A stream yields chunks and failures. Every row carries a cursor, a fixed number of integers from which the stream can
be opened again with that row first. Cursors do not depend on how rows fall into chunks.
"""

from __future__ import annotations

from collections import deque
from collections.abc import Hashable, Iterator, Sequence
from dataclasses import dataclass

from feedline._columns.chunk import Chunk, join_chunks, sample_of
from feedline._columns.keys import Indices
from feedline._ops.tally import Tally
from feedline._storage.faults import is_machine_fault


@dataclass(frozen=True)
class Failure:
    """Stands where an element could not be made. Unless it is `fatal`, the stream goes on after it."""

    error: BaseException
    fatal: bool = False
    sample: Hashable = None

    @classmethod
    def of(cls, error: Exception, origins: Sequence[Indices] = ()) -> Failure:
        return cls(error, is_machine_fault(error), sample_of(error, origins))


@dataclass(frozen=True)
class Uneven(Failure):
    """A sharded stream is ending with one element more on some ranks; a `batch` downstream can even that out."""

    fatal: bool = True
    longer_here: bool = False


@dataclass(frozen=True, kw_only=True)
class Skipped(Failure):
    """A bad sample that a lane has dropped. It is counted where the lanes are joined, in an order that is fixed."""

    tally: Tally


class ConsumerOnly:
    """A part of a plan that only its streams use. Workers get None for it, so it need not be picklable."""


Item = Chunk | Failure
Cursor = Sequence[int] | None


def split_cursor(cursor: Cursor, *defaults: int) -> tuple[Cursor, Sequence[int]]:
    """The upstream part of a cursor, and the numbers that a node has put after it."""
    return (None, defaults) if cursor is None else (cursor[: -len(defaults)], cursor[-len(defaults) :])


class Reader:
    """Regroups the rows of a stream."""

    def __init__(self, items: Iterator[Item]) -> None:
        self._items = items
        self._chunks: deque[Chunk] = deque()
        self._failure: Failure | None = None  # that was met in reading ahead, and comes after the available rows
        self.available = 0
        self.ended = False

    def read_on(self) -> Chunk | None:
        """One more chunk, unless a failure or the end comes first."""
        if self._failure or self.ended:
            return None
        item = next(self._items, None)
        if not isinstance(item, Chunk):
            self._failure, self.ended = item, item is None
            return None
        self._chunks.append(item)
        self.available += len(item)
        return item

    def fill(self, count: int) -> Iterator[Failure]:
        """Reads until `count` rows are available or the stream ends, and yields the failures on the way."""
        while self.available < count and not self.ended:
            if self.read_on() is None and (failure := self._failure):
                self._failure = None
                yield failure

    def read_ahead(self, count: int, most_bytes: int) -> None:
        """Like `fill`, but it stops at a failure, and once the available rows hold about that many bytes."""
        held = sum(len(chunk) * chunk.data.row_bytes() for chunk in self._chunks) if self.available < count else 0
        while self.available < count and held < most_bytes and (chunk := self.read_on()) is not None:
            held += len(chunk) * chunk.data.row_bytes()

    @property
    def in_first_chunk(self) -> int:
        return len(self._chunks[0])

    def row_bytes(self) -> int:
        return self._chunks[0].data.row_bytes()

    def first(self) -> Chunk:
        """The next row, which stays available."""
        return self._chunks[0].take(slice(1))

    def read(self, count: int) -> Chunk:
        """Up to `count` of the available rows, of which there must be one."""
        return join_chunks(self.read_parts(count))

    def read_parts(self, count: int) -> list[Chunk]:
        taken = []
        while count and self._chunks:
            chunk = self._chunks.popleft()
            if len(chunk) > count:
                self._chunks.appendleft(chunk.take(slice(count, None)))
                chunk = chunk.take(slice(count))
            taken.append(chunk)
            count -= len(chunk)
            self.available -= len(chunk)
        return taken
