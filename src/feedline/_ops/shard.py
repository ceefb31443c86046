"""`shard`: element i of the global order goes to rank i modulo the number of ranks."""

import warnings
from collections.abc import Iterator
from typing import Any

import numpy as np

from feedline._columns.chunk import Request, SeedContext
from feedline._forking import cached_property
from feedline._ops.join import ShardedJoin, check_divides
from feedline._ops.node import Binding, Node, Role, Run, Stream, Unary
from feedline._ops.stage import Reorder
from feedline._ops.stream import Cursor, Item, Reader, Uneven
from feedline._ops.traits import ENDLESS, WAYS_TO_EVEN_STEPS, Balance, Extent, Traits


def shard(upstream: Node, num_shards: int | None, index: int | None, even: bool) -> Node:
    if upstream.traits.lanes:
        check_divides(num_shards or 1, upstream.traits.lanes)
        return ShardedJoin(upstream, num_shards=num_shards, index=index, even=even)
    if upstream.traits.joined and not upstream.traits.shards and num_shards != 1:
        problem = "take, skip and enumerate join the lanes, so with shard after them each rank reads all lanes"
        warnings.warn(f"{problem}; put shard before them", stacklevel=3)
    return (_IndexedShard if upstream.traits.indexed else _StreamShard)(upstream, num_shards, index, even)


class _Shard(Unary):
    name = "shard"
    role = Role.SHARD
    num_shards: int | None
    index: int | None
    even: bool

    def bind(self, binding: Binding) -> Node:
        ranks, index = (binding.world, binding.rank) if self.num_shards is None else (self.num_shards, self.index)
        # Where finished batches are dealt, the last of them are cut so that every rank gets one.
        upstream = self.bound_input(binding, dealt_to=ranks if self.even else 1, is_sharded=ranks > 1)
        return self.over(upstream, num_shards=ranks, index=index)

    def parameters(self) -> dict[str, Any]:
        return {"num_shards": self.num_shards, "index": self.index, "even": self.even}

    def order_entry(self, inputs: list[Any]) -> dict[str, Any]:
        return {"op": self.name, "even": self.even}

    @property
    def ranks(self) -> int:
        return self.num_shards or 1

    def derive_traits(self) -> Traits:
        return self.above.sharded(self.num_shards, self.index, self.even)


class _IndexedShard(_Shard, Reorder):
    @cached_property
    def _first(self) -> int:
        """This rank's first position. Its share stays the same wherever an epoch is resumed."""
        return ((self.index or 0) - self.above.extent.passed) % self.ranks

    def derive_traits(self) -> Traits:
        above, ranks = self.above.extent, self.ranks
        counts = len(range(self._first, above.length, ranks)), above.shortest // ranks, -(-above.longest // ranks)
        totals = (ENDLESS,) * 4 if self.above.endless and above.shortest else (*counts, above.length)
        return super().derive_traits()._replace(extent=Extent(*totals, ranks, (above.passed + self._first) // ranks))

    def consumed(self, count: int) -> int:
        return min(count, self.above.extent.length)

    def locate(self, request: Request) -> Request:
        return request.at(request.positions * self.ranks + self._first)


class _StreamShard(_Shard, Stream):
    def derive_traits(self) -> Traits:
        dealt = Balance.ANNOUNCED if self.even and self.above.balance is Balance.EVEN else Balance.UNKNOWN
        return super().derive_traits()._replace(balance=self.above.balance if self.ranks == 1 else dealt)

    def open(self, run: Run, seeds: SeedContext, cursor: Cursor) -> Iterator[Item]:
        reader, ranks, index = Reader(run.stream(self.upstream, seeds, cursor)), self.ranks, self.index or 0
        while True:
            yield from reader.fill(ranks)
            if reader.available < ranks:
                break
            rounds = reader.read(reader.available // ranks * ranks)
            yield rounds.kept(np.arange(index, len(rounds), ranks)).with_cursors(rounds.cursors[::ranks])
        if left := reader.available:
            if self.even:
                problem = f"the stream ends with {left} elements for {ranks} ranks, so their steps differ"
                yield Uneven(ValueError(f"{problem}. {WAYS_TO_EVEN_STEPS}"), longer_here=index < left)
            if index < left:
                last = reader.read(left)
                yield last.take(slice(index, index + 1)).with_cursors(last.cursors[:1])
