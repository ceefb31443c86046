"""`shard`: element i of the global order goes to rank i modulo the number of ranks."""

import dataclasses
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from feedline._columns.chunk import Chunk, Request, SeedContext
from feedline._columns.context import TaskContext
from feedline._ops.batch import Batch
from feedline._ops.enumerate import Enumerate
from feedline._ops.node import ENDLESS, Balance, Binder, Extent, Node, Reorder
from feedline._ops.padded_batch import TokenBatch
from feedline._ops.stage import OneToOne
from feedline._ops.stream import Cursor, Item, Reader, Run, Uneven

WAYS_OUT = (
    "To keep the ranks in step, use batches of at least two after shard(), end the chain with repeat().take(n), or "
    "shard the finished batches (batch(...).shard()); to let the ranks differ, pass even=False to shard"
)


@dataclass(frozen=True, eq=False)
class Shard(Reorder):
    name = "shard"
    num_shards: int | None
    index: int | None
    even: bool

    def bind(self, binder: Binder) -> Node:
        ranks, index = self.num_shards, self.index
        if ranks is None:
            ranks, index = binder.setting.world, binder.setting.rank
        upstream = self.upstream.bind(binder)
        return Shard(_in_multiples(upstream, ranks) if self.even else upstream, ranks, index, self.even)

    def parameters(self) -> dict[str, Any]:
        return {"num_shards": self.num_shards, "index": self.index, "even": self.even}

    def order_entry(self) -> dict[str, Any]:
        return {"op": self.name, "even": self.even}

    @property
    def ranks(self) -> int:
        return self.num_shards or 1

    @property
    def wants_even_steps(self) -> bool:
        return self.even and self.upstream.wants_even_steps

    @cached_property
    def _first(self) -> int:
        """This rank's first position. Its share stays the same wherever an epoch is resumed."""
        return ((self.index or 0) - self.upstream.extent.passed) % self.ranks

    @cached_property
    def extent(self) -> Extent:
        above, ranks = self.upstream.extent, self.ranks
        passed = (above.passed + self._first) // ranks
        if self.endless and above.shortest:
            return Extent(ENDLESS, ENDLESS, ENDLESS, ENDLESS, ranks, passed)
        length = len(range(self._first, above.length, ranks))
        return Extent(length, above.shortest // ranks, -(-above.longest // ranks), above.length, ranks, passed)

    def consumed(self, count: int) -> int:
        return min(count, self.upstream.extent.length)

    def locate(self, request: Request) -> Request:
        return request.at(request.positions * self.ranks + self._first)

    def substitute(self, request: Request, attempt: int, context: TaskContext) -> Chunk:
        return self.upstream.substitute(self.locate(request), attempt, context)

    @property
    def stream_balance(self) -> Balance:
        if self.ranks == 1:
            return self.upstream.balance
        return Balance.ANNOUNCED if self.even and self.upstream.balance is Balance.EVEN else Balance.UNKNOWN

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
                problem = f"the stream ends with {left} elements for {ranks} ranks, so their steps differ. {WAYS_OUT}"
                yield Uneven(ValueError(problem), longer_here=index < left)
            if index < left:
                last = reader.read(left)
                yield last.take(slice(index, index + 1)).with_cursors(last.cursors[:1])


def _in_multiples(node: Node, ranks: int) -> Node:
    """Where finished batches are dealt, has the last of them cut so that every rank gets one."""
    if isinstance(node, Batch | TokenBatch):
        return dataclasses.replace(node, multiple=ranks)
    return node.over(_in_multiples(node.upstream, ranks)) if isinstance(node, OneToOne | Enumerate) else node
