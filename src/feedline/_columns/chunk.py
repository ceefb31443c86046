"""What flows through a plan: requests go up, and chunks of elements come down."""

from __future__ import annotations

from collections.abc import Hashable, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np

from feedline._columns.columns import Choice, Column
from feedline._columns.context import TaskContext
from feedline._columns.joining import join, starts_of
from feedline._columns.keys import MASK, Indices, Keys, Purpose, fold, fold_each
from feedline.errors import DataError

NO_CURSORS = np.empty((0, 0), np.int64)
_RECORD_KEY = fold(Purpose.RECORD)


class SeedContext(NamedTuple):
    """What a stream learns from downstream: two parts of its keys (see `keys`), and which share of the data it is."""

    pass_: int = 0
    salt: int = 0
    lane: int = -1  # none
    beside: range = range(0)  # the lanes that are read together with it
    rotation: int = 0  # the epoch plus the repetitions
    # Of the shuffles downstream: a hash of their seeds, whether one differs by pass, and their windows in this lane.
    shuffled: int = 0
    reshuffled: bool = False
    window: int = 0

    def plus(self, pass_: int = 0, salt: int = 0) -> SeedContext:
        return self._replace(pass_=(self.pass_ + pass_) & MASK, salt=(self.salt + salt) & MASK)

    def by_lane(self, key: int) -> int:
        """So that no two lanes have the same order."""
        return key if self.lane < 0 else fold(Purpose.LANE, key, self.lane)

    def request(self, positions: Indices, log: FetchLog | None = None) -> Request:
        passes, salts = (np.full(len(positions), part, np.uint64) for part in (self.pass_, self.salt))
        return Request(positions, passes, salts, log or FetchLog())


class Replacement(NamedTuple):
    """A bad sample for which `skip_errors` number `stage` has put another in."""

    error: Exception
    sample: Hashable
    stage: int
    limit: int


@dataclass(slots=True)
class FetchLog:
    """What has happened on the way of one request, and of all that derive from it."""

    replacements: list[Replacement] = field(default_factory=list)
    origins: list[Indices] = field(default_factory=list)  # of what the sources were asked for


def sample_of(error: BaseException, origins: Sequence[Indices]) -> Hashable:
    """Tells a failed sample from all others, and is the same when it comes again. None if that is not known."""
    records = frozenset(tuple(row) for part in origins for row in part.tolist())
    if len(records) > 1 and isinstance(error, DataError) and error.path and error.record is not None:
        return error.path, error.record  # under zip, it has other partners in each pass
    return records or None


@dataclass(frozen=True, slots=True)
class Request:
    positions: Indices
    passes: Keys
    salts: Keys
    log: FetchLog
    redraw: int | None = None  # the number of the attempt, where other elements are wanted in place of these

    def __len__(self) -> int:
        return len(self.positions)

    def take(self, rows: Choice) -> Request:
        return Request(self.positions[rows], self.passes[rows], self.salts[rows], self.log, self.redraw)

    def spread(self, starts: Indices, counts: Indices) -> Request:
        """For each row, a run of positions."""
        positions = np.repeat(starts - starts_of(counts), counts)
        positions += np.arange(len(positions))
        return Request(positions, self.passes.repeat(counts), self.salts.repeat(counts), self.log)

    def at(self, positions: Indices, pass_: Keys | None = None, salt: Keys | int | None = None) -> Request:
        """Other positions for the same rows, with `pass_` and `salt` added to theirs."""
        passes = self.passes if pass_ is None else self.passes + pass_
        salts = self.salts if salt is None else self.salts + np.asarray(salt, np.uint64)
        return Request(positions, passes, salts, self.log, self.redraw)

    def redrawn(self, length: int | None) -> Request:
        """Other positions among so many, or among endless ones: drawn by position and pass, as an order is."""
        seed = fold(Purpose.SUBSTITUTE, self.redraw or 0)
        draws = fold_each(seed, fold_each(seed, self.positions) + self.passes)
        room = (self.positions + 1024).astype(np.uint64) if length is None else np.uint64(length)
        return Request((draws % room).astype(np.int64), self.passes, self.salts + draws, self.log)


@dataclass(frozen=True, slots=True, eq=False)
class Chunk:
    data: Column
    keys: Keys
    origins: Indices  # per row: the number of its source, its record, and which part of that it is (0 for all)
    cursors: Indices = field(default_factory=lambda: NO_CURSORS)  # per row: from where a stream starts with that row

    def __len__(self) -> int:
        return len(self.keys)

    def take(self, rows: Choice) -> Chunk:
        def pick(array: Any) -> Any:
            return array[rows] if isinstance(rows, slice) else array.take(rows, 0)

        cursors = pick(self.cursors) if len(self.cursors) else self.cursors
        return Chunk(self.data.take(rows), pick(self.keys), pick(self.origins), cursors)

    def holding(self, data: Column) -> Chunk:
        return Chunk(data, self.keys, self.origins, self.cursors)

    def materialize(self, context: TaskContext) -> Chunk:
        return self.holding(self.data.materialize(context))

    def kept(self, rows: Indices) -> Chunk:
        """Like `take`, where the other rows are dropped for good: a few rows do not keep the memory of many."""
        chunk = self.take(rows)
        return chunk.holding(chunk.data.compact()) if 0 < 2 * len(rows) < len(self) else chunk

    def with_cursors(self, *parts: Indices | int) -> Chunk:
        """Takes its cursors from columns of numbers, and numbers that hold for every row."""
        count = len(self)
        columns = [np.full(count, part, np.int64) if isinstance(part, int) else part for part in parts]
        return Chunk(self.data, self.keys, self.origins, np.column_stack(columns))


def record_keys(request: Request) -> Keys:
    return fold_each(_RECORD_KEY, request.positions) + request.passes + request.salts


def origins_of(source: int, records: Indices) -> Indices:
    origins = np.zeros((len(records), 3), np.int64)
    origins[:, 0], origins[:, 1] = source, records
    return origins


def origins_of_parts(origins: Indices, numbers: Indices) -> Indices:
    """Of the children of elements. The factor keeps those of several generations apart."""
    return np.column_stack([origins[:, :2], origins[:, 2] * 0x9E3779B1 + numbers + 1])


def join_chunks(chunks: Sequence[Chunk]) -> Chunk:
    if len(chunks) == 1:
        return chunks[0]
    return Chunk(
        join([chunk.data for chunk in chunks]),
        np.concatenate([chunk.keys for chunk in chunks]),
        np.concatenate([chunk.origins for chunk in chunks]),
        np.concatenate([chunk.cursors for chunk in chunks]),
    )


def scatter_chunks(pieces: Sequence[tuple[Chunk, Choice]]) -> Chunk:
    """The chunk in which each piece fills the rows given with it."""
    if len(pieces) == 1:
        return pieces[0][0]
    order = np.argsort(np.concatenate([np.asarray(rows) for _, rows in pieces]))
    return join_chunks([chunk for chunk, _ in pieces]).take(order)
