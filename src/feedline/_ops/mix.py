"""`mix`: blocks with a fixed quota for each dataset, shuffled within."""

from __future__ import annotations

import bisect
import functools
import math
from collections.abc import Iterator, Sequence
from fractions import Fraction
from functools import cached_property
from typing import Any

import numpy as np

from feedline._budget import TASK_BYTES
from feedline._columns.chunk import Chunk, Request, SeedContext, scatter_chunks
from feedline._columns.context import TaskContext
from feedline._columns.joining import count_within
from feedline._columns.keys import Indices, Purpose, fold
from feedline._columns.permutation import groups, shuffled_range
from feedline._ops.combining import Combining, all_indexed, combined
from feedline._ops.node import Indexed, Node, Run, Stream
from feedline._ops.repeat import repeat
from feedline._ops.stream import Cursor, Item, Reader
from feedline._ops.traits import ENDLESS, Traits

_BLOCK = 256  # changing this changes orders
_LARGEST_DENOMINATOR = 10**12
_SHARE_BITS = 128


class _Shares:
    """Exact, and read as people mean them: 0.3 is three tenths."""

    def __init__(self, weights: Sequence[float]) -> None:
        self._weights, most = weights, max(weights)
        self.ratios = [Fraction(weight / most).limit_denominator(_LARGEST_DENOMINATOR) for weight in weights]
        self._total = total = sum(self.ratios, Fraction())
        # The total of many has thousands of digits, so each share is kept rounded down, to less than 3 in its last bit.
        unit = (total.denominator << _SHARE_BITS) // total.numerator
        self._rounded = [unit * ratio.numerator // ratio.denominator for ratio in self.ratios]
        self.of = functools.lru_cache(32)(self._of)

    def __reduce__(self) -> tuple[Any, ...]:
        return _Shares, (self._weights,)

    def _of(self, count: int) -> list[int]:
        """Each share of `count`, rounded down."""
        parts = [count * share >> _SHARE_BITS for share in self._rounded]
        for number, share in enumerate(self._rounded):
            if count * (share + 3) >> _SHARE_BITS != parts[number]:
                parts[number] = count * self.ratios[number] // self._total
        return parts


_shares_of = functools.lru_cache(16)(_Shares)


def mix(branches: Sequence[Node], weights: Sequence[float], seed: int, stop: str) -> Node:
    if len(weights) != len(branches):
        raise ValueError(f"mix has {len(weights)} weights for {len(branches)} datasets")
    if stop == "all" and not all(weights):
        raise ValueError("with stop='all', a dataset of weight 0 would never be used up; leave it out")
    branches = tuple(repeat(branch, -1) if stop == "never" else branch for branch in branches)
    return (_IndexedMix if all_indexed(branches) else _StreamMix)(branches, tuple(weights), seed, stop)


class _Mix(Combining):
    name = "mix"
    weights: tuple[float, ...]
    seed: int
    stop: str

    def parameters(self) -> dict[str, Any]:
        return {"weights": list(self.weights), "seed": self.seed, "stop": self.stop}

    def derive_traits(self) -> Traits:
        drawn = [branch.traits.endless for branch, weight in zip(self.branches, self.weights, strict=True) if weight]
        width = sum(1 + branch.traits.cursor_width for branch in self.branches) + 2
        traits = combined(self.branches, lambda lengths: sum(self._totals_for(lengths)), width)
        label = traits.varies_by or self.label()
        return traits.reshuffled(self.name, label)._replace(endless=any(drawn) if self.stop == "all" else all(drawn))

    @cached_property
    def _shares(self) -> _Shares:
        return _shares_of(self.weights)

    def _totals_for(self, lengths: Sequence[int]) -> list[int]:
        if self.stop == "all":
            return list(lengths)
        pairs = list(zip(lengths, self._shares.ratios, strict=True))
        if self.stop == "never":
            return [ENDLESS if length and ratio else 0 for length, ratio in pairs]
        reach = min(length / ratio for length, ratio in pairs if ratio)
        return [math.floor(reach * ratio) for _, ratio in pairs]

    @cached_property
    def _totals(self) -> list[int]:
        """How many elements each branch gives."""
        if not self.traits.indexed:
            return [ENDLESS] * len(self.branches)
        return self._totals_for([branch.traits.extent.length for branch in self.branches])

    @cached_property
    def _salt(self) -> int:
        return fold(Purpose.MIX, self.ordinal, self.seed)

    def _drawn_before(self, block: int) -> list[int]:
        return list(map(min, self._totals, self._shares.of(block * _BLOCK)))

    def _schedule(self, block: int, pass_: int) -> tuple[Indices, Indices]:
        """For each place in a block: the branch, and the position within that branch."""
        before = np.array(self._drawn_before(block))
        quotas = np.array(self._drawn_before(block + 1)) - before
        owners = np.repeat(np.arange(len(quotas)), quotas)
        owners = owners[shuffled_range(fold(Purpose.MIX, self.ordinal, self.seed, pass_, block), len(owners))]
        positions = np.empty_like(owners)
        positions[np.argsort(owners, kind="stable")] = count_within(quotas)
        return owners, positions + before[owners]


class _IndexedMix(_Mix, Indexed):
    def _block_of(self, position: int) -> int:
        low = position // _BLOCK
        high = low + 1
        while sum(self._drawn_before(high)) <= position:
            low, high = high, high + 2 * (high - low)
        return bisect.bisect_right(range(high), position, low, key=lambda block: sum(self._drawn_before(block))) - 1

    def fetch(self, request: Request, context: TaskContext) -> Chunk:
        owners, positions = np.empty_like(request.positions), np.empty_like(request.positions)
        for pass_, chosen in groups(request.passes):
            rows = np.arange(len(request))[chosen]
            rows = rows[np.argsort(request.positions[rows])]
            while len(rows):
                block = self._block_of(int(request.positions[rows[0]]))
                block_owners, block_positions = self._schedule(block, pass_)
                places = request.positions[rows] - sum(self._drawn_before(block))
                count = int(np.searchsorted(places, len(block_owners)))
                owners[rows[:count]] = block_owners[places[:count]]
                positions[rows[:count]] = block_positions[places[:count]]
                rows = rows[count:]
        return self.fetch_from(owners, request.at(positions, salt=self._salt), context)


class _StreamMix(_Mix, Stream):
    """A cursor holds, for each branch at the start of the block, whether it has rows left and the next one's cursor.

    Then come the block, and the place in it.
    """

    def _readers(self, run: Run, seeds: SeedContext, cursor: Cursor) -> Iterator[Reader]:
        start = 0
        for number, branch in enumerate(self.branches):
            above = cursor[start + 1 : start + 1 + branch.traits.cursor_width] if cursor else None
            alive = self._shares.ratios[number] and (not cursor or cursor[start])
            yield Reader(self.open_branch(number, run, seeds.plus(salt=self._salt), above) if alive else iter(()))
            start += 1 + branch.traits.cursor_width

    def open(self, run: Run, seeds: SeedContext, cursor: Cursor) -> Iterator[Item]:
        readers = list(self._readers(run, seeds, cursor))
        block, first = cursor[-2:] if cursor else (0, 0)
        while True:
            run.context.check()
            above: list[int] = []
            for reader, branch in zip(readers, self.branches, strict=True):
                yield from reader.fill(1)
                above += (
                    [1, *reader.first().cursors[0].tolist()]
                    if reader.available
                    else [0] * (1 + branch.traits.cursor_width)
                )
            if not any(reader.available for reader in readers):
                return
            owners, place = self._schedule(block, seeds.pass_)[0], 0
            while place < len(owners):
                yield from readers[owners[place]].fill(1)
                if self.stop == "first" and not readers[owners[place]].available:
                    return
                pieces, count = self._next_rows(readers, owners[place:])
                places = place + np.sort(np.concatenate([rows for _, rows in pieces])) if pieces else owners[:0]
                if len(rows := np.flatnonzero(places >= first)):
                    yield (
                        scatter_chunks(pieces)
                        .take(rows)
                        .with_cursors(np.tile(above, (len(rows), 1)), block, places[rows])
                    )
                place += count
            block, first = block + 1, 0

    def _next_rows(self, readers: Sequence[Reader], owners: Indices) -> tuple[list[tuple[Chunk, Indices]], int]:
        """For as many of these places as a task's bytes allow, and that number: each branch's rows and their places."""
        wanted = [(readers[owner], np.arange(len(owners))[places]) for owner, places in groups(owners)]
        count = len(owners)
        for reader, places in wanted:
            reader.read_ahead(len(places), TASK_BYTES // len(wanted))
            if reader.available < len(places) and (self.stop == "first" or not reader.ended):
                count = min(count, int(places[reader.available]))
        served = [(reader, places[places < count][: reader.available]) for reader, places in wanted]
        return [(reader.read(len(places)).with_cursors(0), places) for reader, places in served if len(places)], count
