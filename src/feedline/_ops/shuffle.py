"""`shuffle`: a full permutation, or blocks in random order mixed within windows."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from feedline._columns.chunk import Chunk, Request, SeedContext
from feedline._columns.joining import permuted
from feedline._columns.keys import Indices, Purpose, fold
from feedline._columns.permutation import Permutations, groups, permutation
from feedline._forking import cached_property
from feedline._ops.node import Binding, Node, Run, Stream, Unary, require_finite, require_indexed
from feedline._ops.stage import Reorder
from feedline._ops.stream import Cursor, Item, Reader, split_cursor
from feedline._ops.traits import Traits

_BLOCKS_PER_WINDOW = 64


def shuffle(upstream: Node, buffer_size: int | None, seed: int, reshuffle: bool) -> Node:
    if buffer_size is None:
        require_indexed(upstream, "a full shuffle", "give a size, as in shuffle(10_000)")
        require_finite(upstream, "a full shuffle")
    return (_IndexedShuffle if upstream.traits.indexed else _StreamShuffle)(upstream, buffer_size, seed, reshuffle)


class _Shuffle(Unary):
    name = "shuffle"
    buffer_size: int | None
    seed: int
    reshuffle: bool

    def parameters(self) -> dict[str, Any]:
        return {"buffer_size": self.buffer_size, "seed": self.seed, "reshuffle_each_iteration": self.reshuffle}

    def derive_traits(self) -> Traits:
        return (self.above.reshuffled(self.name, self.label()) if self.reshuffle else self.above).widened(2)

    @cached_property
    def _salt(self) -> int:
        return fold(Purpose.SHUFFLE, self.ordinal, self.seed)

    def _key(self, pass_: int) -> int:
        return fold(self._salt, pass_ if self.reshuffle else 0)


class _IndexedShuffle(_Shuffle, Reorder):
    def bind(self, binding: Binding) -> Node:
        if binding.saved and self.buffer_size and self.above.endless and not self.above.batch_depth:
            return self.over(self.bound_input(binding, unordered=binding.unordered + self.buffer_size))
        return super().bind(binding)

    @cached_property
    def _permutations(self) -> Permutations:
        return Permutations()

    @cached_property
    def _block_orders(self) -> Permutations:
        return Permutations()

    def locate(self, request: Request) -> Request:
        positions = np.empty_like(request.positions)
        for pass_, rows in groups(request.passes):
            positions[rows] = self._permute(self._key(pass_), request.positions[rows])
        return request.at(positions, salt=self._salt)

    def _permute(self, key: int, positions: Indices) -> Indices:
        length, size = self.traits.extent.length, self.buffer_size
        if size is None or size >= length:
            return self._permutations.apply(key, length, positions)
        mixed = np.empty_like(positions)
        for window, rows in groups(positions // size):
            start, places = window * size, positions[rows] % size
            mixed[rows] = start + self._permutations.apply(fold(key, window), min(size, length - start), places)
        if self.traits.endless:
            return mixed
        block = max(1, size // _BLOCKS_PER_WINDOW)
        whole = mixed < length // block * block
        blocks, within = np.divmod(mixed[whole], block)
        mixed[whole] = self._block_orders.apply(key, length // block, blocks) * block + within
        # The rotation moves the blocks' borders, and the records of the incomplete block that comes last.
        return (mixed + key % length) % length


class _StreamShuffle(_Shuffle, Stream):
    def open(self, run: Run, seeds: SeedContext, cursor: Cursor) -> Iterator[Item]:
        assert self.buffer_size is not None
        above, (window, first) = split_cursor(cursor, 0, 0)
        size, key = -(-self.buffer_size // (self.above.lanes or 1)), seeds.by_lane(self._key(seeds.pass_))
        told = seeds.plus(salt=self._salt)._replace(
            shuffled=fold(seeds.shuffled, self._salt),
            reshuffled=seeds.reshuffled or self.reshuffle,
            window=seeds.window + size * bool(self.above.lanes),
        )
        reader = Reader(run.stream(self.upstream, told, above))
        while True:
            yield from reader.fill(size)
            if not reader.available:
                return
            chunk = reader.read(max(reader.available // size, 1) * size)  # small windows go many at once
            starts = range(0, len(chunk), size)
            orders = [permutation(fold(key, window + at // size), min(size, len(chunk) - at)) + at for at in starts]
            order, (windows, places) = np.concatenate(orders)[first:], np.divmod(np.arange(first, len(chunk)), size)
            rows = Chunk(permuted(chunk.data, order), chunk.keys[order], chunk.origins.take(order, 0))
            yield rows.with_cursors(chunk.cursors.take(windows * size, 0), window + windows, places)
            window, first = window + len(starts), 0
