"""`mix`: datasets in given proportions, which may change by a schedule."""

from __future__ import annotations

import dataclasses
import functools
import math
from collections.abc import Callable, Iterator, Sequence
from typing import Any, Self

import numpy as np

from feedline._budget import TASK_BYTES
from feedline._columns.chunk import Chunk, Request, SeedContext, scatter_chunks
from feedline._columns.context import TaskContext
from feedline._columns.keys import Indices, Purpose, fold
from feedline._columns.permutation import groups
from feedline._forking import cached_property
from feedline._ops.combining import Combining, all_indexed, combined
from feedline._ops.lanes import require_same_lanes
from feedline._ops.node import Binding, Indexed, Node, Run, Stream
from feedline._ops.patience import pause
from feedline._ops.quotas import Blocks, Shares, Weights, shares_of
from feedline._ops.repeat import repeat
from feedline._ops.stream import Cursor, Item, Reader
from feedline._ops.traits import ENDLESS, Traits
from feedline.errors import StateError

_EMPTY = "a mix with a schedule cannot take an empty dataset"


def mix(branches: Sequence[Node], schedule: dict[int, Weights], seed: int, stop: str) -> Node:
    """`schedule` is in order, and starts at 0."""
    require_same_lanes(branches, "mix")
    for weights in schedule.values():
        if len(weights) != len(branches):
            raise ValueError(f"mix has {len(weights)} weights for {len(branches)} datasets")
    branches = tuple(repeat(branch, -1) if stop == "never" else branch for branch in branches)
    ends = not all(branch.traits.endless for branch in branches)
    if len(schedule) > 1 and (ends or stop == "all"):
        raise ValueError("a schedule needs datasets that never end; pass stop='never', and end the mix with take(n)")
    if stop == "first" and ends and branches[0].traits.lanes:
        raise ValueError("with stop='first', each lane would stop at another place; pass stop='never' or stop='all'")
    if stop == "all" and not all(schedule[0]):
        raise ValueError("with stop='all', a dataset of weight 0 would never be used up; leave it out")
    kind = _IndexedMix if all_indexed(branches) else _StreamMix
    return kind(branches, schedule[0], seed, stop, tuple(schedule.items())[1:])


class _Mix(Combining):
    name = "mix"
    weights: Weights
    seed: int
    stop: str
    schedule: tuple[tuple[int, Weights], ...]  # the later weights, each with its first element
    # To check a checkpoint: the first element whose weights have changed, and the first that must not be needed.
    changed_at: int = ENDLESS
    barrier: int = ENDLESS

    def parameters(self) -> dict[str, Any]:
        later = {"schedule": [[start, list(weights)] for start, weights in self.schedule]} if self.schedule else {}
        return {"weights": list(self.weights), "seed": self.seed, "stop": self.stop, **later}

    def bind(self, binding: Binding) -> Self:
        bound = super().bind(binding)
        if not binding.saved:
            return bound
        saved = {(start, tuple(weights)) for start, weights in next(binding.saved[self.name]).get("schedule", ())}
        if not (changed := saved ^ set(self.schedule)):
            return bound
        return dataclasses.replace(bound, changed_at=min(changed)[0], barrier=min(changed)[0] - binding.unordered)

    def _reached(self) -> StateError:
        return StateError(
            f"the schedule of mix differs from the checkpoint's at element {self.changed_at:,}, which the run may have "
            "used already; change only later entries"
        )

    def derive_traits(self) -> Traits:
        drawn = [branch.traits.endless for branch, weight in zip(self.branches, self.weights, strict=True) if weight]
        width = sum(1 + branch.traits.cursor_width for branch in self.branches) + 2
        traits = combined(self.branches, lambda lengths: sum(self._totals_for(lengths)), width)
        label = traits.varies_by or self.label()
        return traits.reshuffled(self.name, label)._replace(endless=any(drawn) if self.stop == "all" else all(drawn))

    @cached_property
    def _shares(self) -> Shares:
        return shares_of(self.weights)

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
        if self.schedule and self.traits.indexed and not all(one.traits.extent.length for one in self.branches):
            raise ValueError(_EMPTY)
        if self.schedule or not self.traits.indexed:
            return [ENDLESS] * len(self.branches)
        return self._totals_for([branch.traits.extent.length for branch in self.branches])

    @cached_property
    def _salt(self) -> int:
        return fold(Purpose.MIX, self.ordinal, self.seed)

    def _in_lane(self, element: int, seeds: SeedContext) -> int:
        """How many of this lane's elements come before that one."""
        return -(-(element - max(seeds.lane, 0)) // (self.traits.lanes or 1))

    def _blocks(self, seeds: SeedContext) -> Blocks:
        schedule = {self._in_lane(start, seeds): weights for start, weights in ((0, self.weights), *self.schedule)}
        return Blocks(schedule, self._totals, (Purpose.MIX, self.ordinal, self.seed, seeds.by_lane(seeds.pass_)))


class _IndexedMix(_Mix, Indexed):
    @cached_property
    def _blocks_of(self) -> Callable[[SeedContext], Blocks]:
        return functools.lru_cache(8)(self._blocks)

    def fetch(self, request: Request, context: TaskContext) -> Chunk:
        if self.changed_at < ENDLESS and request.positions.max() >= self.barrier:
            raise self._reached()
        owners, positions = np.empty_like(request.positions), np.empty_like(request.positions)
        for pass_, chosen in groups(request.passes):
            rows, blocks = np.arange(len(request))[chosen], self._blocks_of(SeedContext(pass_))
            rows = rows[np.argsort(request.positions[rows])]
            while len(rows):
                block = blocks.block_of(int(request.positions[rows[0]]))
                block_owners, block_positions = blocks.places(block)
                places = request.positions[rows] - sum(blocks.drawn_before(block))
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
            above = cursor[start + 1 : start + 1 + branch.traits.cursor_width] if cursor and cursor[start] else None
            alive = self.schedule or (self._shares.ratios[number] and (not cursor or cursor[start]))
            yield Reader(self.open_branch(number, run, seeds.plus(salt=self._salt), above) if alive else iter(()))
            start += 1 + branch.traits.cursor_width

    def open(self, run: Run, seeds: SeedContext, cursor: Cursor) -> Iterator[Item]:
        readers, blocks = list(self._readers(run, seeds, cursor)), self._blocks(seeds)
        block, first = cursor[-2:] if cursor else (0, 0)
        shares: Shares | None = None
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
            if self.schedule and not all(reader.available for reader in readers):
                raise ValueError(_EMPTY)
            if self.schedule and shares is not blocks.shares_in(block):
                shares = blocks.shares_in(block)
                for branch, ratio in zip(self.branches, shares.ratios, strict=True):
                    pause(run, seeds, branch, not ratio)
            if not any(reader.available for reader in readers):
                return
            owners, place, allowed = blocks.places(block)[0], 0, ENDLESS
            if self.changed_at < ENDLESS:
                allowed = self._in_lane(self.barrier, seeds) - sum(blocks.drawn_before(block))
                owners = owners[: max(allowed, 0)]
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
            if allowed <= len(owners):
                raise self._reached()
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
