"""The plan node that reads and packs the minibatches of a schedule."""

from __future__ import annotations

import itertools
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
import scipy.sparse

from feedline._columns.chunk import Chunk, FetchLog, Request
from feedline._columns.collate import BatchField
from feedline._columns.columns import Column, Fields, Objects
from feedline._columns.context import TaskContext
from feedline._columns.joining import Joined, count_within, starts_of
from feedline._columns.keys import Indices, Purpose, fold, fold_each
from feedline._columns.sequences import Sequences
from feedline._ops.node import Indexed, Unary
from feedline._ops.stage import fetch
from feedline._ops.traits import ENDLESS, Extent, Traits
from feedline._storage.faults import is_machine_fault
from feedline.cntk._data import MinibatchData
from feedline.cntk._schedule import IDLE, Entry, Schedule
from feedline.cntk._streams import StreamInformation
from feedline.cntk._timeline import Timeline
from feedline.errors import DataError


class Packed(NamedTuple):
    entry: Entry
    streams: list[MinibatchData]
    errors: list[tuple[DataError, int]]  # of the sequences that were left out, each with its record


class _Part(NamedTuple):
    streams: Sequence[tuple[Any, Indices]]  # each one's samples end to end, and their sequences' lengths
    origins: Indices


class _PackedColumn(Objects):
    def row_bytes(self) -> int:
        arrays = [
            data.data.data if data.is_sparse else data.data for item in self.items[:1] if item for data in item.streams
        ]
        return sum(array.size * array.dtype.itemsize for array in arrays)


class Minibatches(Unary, Indexed):
    """Element i is entry i of the schedule, packed; None past its end."""

    name = "minibatches"
    infos: Sequence[StreamInformation]
    timeline: Timeline
    schedule: Schedule
    seed: int
    truncation: int
    tolerant: bool

    def derive_traits(self) -> Traits:
        return self.above._replace(extent=Extent.of(ENDLESS))

    def fetch(self, request: Request, context: TaskContext) -> Chunk:
        entries = [self.schedule[index] for index in request.positions.tolist()]
        packed: list[Packed | None] = [*self._read([entry for entry in entries if entry], context)]
        packed += [None] * (len(entries) - len(packed))
        return Chunk(_PackedColumn(packed), request.passes, np.zeros((len(request), 3), np.int64))

    def _sequences(self, numbers: Indices, context: TaskContext) -> Chunk | None:
        if not len(numbers):
            return None
        records, sweeps = self.timeline.records_of(numbers)
        passes = fold_each(fold(Purpose.EPOCH, self.seed), sweeps)
        return fetch(self.upstream, Request(records, passes, np.zeros_like(passes), FetchLog()), context)

    def _read(self, entries: Sequence[Entry], context: TaskContext) -> list[Packed]:
        slots = [
            np.arange(n.start, n.stop, n.step) if isinstance(n := entry.numbers, range) else n for entry in entries
        ]
        busy = [numbers[numbers != IDLE] for numbers in slots] if self.truncation else slots
        try:
            chunk = self._sequences(np.concatenate(busy), context) if busy else None
            parts = self._parts(chunk, [0, *itertools.accumulate(map(len, busy))], context)
            return [
                Packed(entry, self._pack(entry, numbers, part, context), [])
                for entry, numbers, part in zip(entries, slots, parts, strict=True)
            ]
        except DataError as error:
            if not self.tolerant or is_machine_fault(error):
                raise
        return [
            self._without_bad(entry, numbers.copy(), context) for entry, numbers in zip(entries, slots, strict=True)
        ]

    def _without_bad(self, entry: Entry, numbers: Indices, context: TaskContext) -> Packed:
        errors = []
        for row in np.flatnonzero(numbers != IDLE):
            try:
                chunk = self._sequences(numbers[row : row + 1], context)
                assert chunk is not None
                chunk.materialize(context)
            except DataError as error:
                if is_machine_fault(error):
                    raise
                errors.append((error, int(self.timeline.records_of(numbers[row : row + 1])[0][0])))
                numbers[row] = IDLE
        good = numbers[numbers != IDLE]
        (part,) = self._parts(self._sequences(good, context), [0, len(good)], context)
        return Packed(entry, self._pack(entry, numbers if self.truncation else good, part, context), errors)

    def _parts(self, chunk: Chunk | None, bounds: list[int], context: TaskContext) -> list[_Part | None]:
        """Of the sequences between each two bounds; None where there are none."""
        if chunk is None:
            return [None] * (len(bounds) - 1)
        assert isinstance(chunk.data, Fields)
        distinct = sorted(set(bounds))
        streams = [_flats(chunk.data.columns[info.name], distinct, chunk.origins, context) for info in self.infos]
        by_start = dict(zip(distinct[:-1], zip(*streams, strict=True), strict=True))
        return [_Part(by_start[a], chunk.origins[a:b]) if a < b else None for a, b in itertools.pairwise(bounds)]

    def _pack(self, entry: Entry, numbers: Indices, part: _Part | None, context: TaskContext) -> list[MinibatchData]:
        streams = part.streams if part else [_nothing(info, context) for info in self.infos]
        if entry.first_steps is None:
            return [
                MinibatchData._of_flat(flat, lengths, entry.end_of_sweep, context.pool) for flat, lengths in streams
            ]
        for _, lengths in streams:
            if part and len(differing := np.flatnonzero(lengths != streams[0][1])):
                name = context.name_sample(part.origins[differing[0]])
                raise DataError(f"truncation needs streams of equal length, but those of the sequence at {name} differ")
        return [self._piece(*stream, entry, numbers != IDLE, context) for stream in streams]

    def _piece(self, flat: Any, lengths: Indices, entry: Entry, busy: Any, context: TaskContext) -> MinibatchData:
        assert entry.first_steps is not None
        firsts, counts = entry.first_steps[busy], np.zeros(len(busy), np.int64)
        counts[busy] = np.minimum(lengths - firsts, self.truncation)
        piece = flat[np.repeat(starts_of(lengths) + firsts, counts[busy]) + count_within(counts[busy])]
        piece = context.pool.copy(piece) if isinstance(piece, np.ndarray) else piece
        return MinibatchData._of_flat(
            piece, counts, entry.end_of_sweep, context.pool, self.truncation, entry.first_steps > 0
        )


def _flats(column: Column, bounds: list[int], origins: Indices, context: TaskContext) -> list[tuple[Any, Indices]]:
    parts = list(itertools.starmap(slice, itertools.pairwise(bounds)))
    if isinstance(column, Sequences):
        return list(zip(column.flat_parts(bounds, context.pool), (column.lengths[part] for part in parts), strict=True))
    return [_flat(column.take(part), origins[part], context) for part in parts]


def _flat(column: Column, origins: Indices, context: TaskContext) -> tuple[Any, Indices]:
    if isinstance(column, Joined):
        column = Sequences.of_list(column.values(context))
    if isinstance(column, Sequences):
        return column.flat(context.pool), column.lengths
    place = BatchField(lambda row: context.name_sample(origins[row]))
    return column.stack(context, place), np.ones(len(column), np.int64)


def _nothing(info: StreamInformation, context: TaskContext) -> tuple[Any, Indices]:
    flat: Any = context.pool.empty((0, *(size or 0 for size in info.sample_shape)), info.dtype)
    if info.storage_format == "sparse":
        flat = scipy.sparse.csr_matrix(flat.shape, dtype=info.dtype)
    return flat, np.zeros(0, np.int64)
