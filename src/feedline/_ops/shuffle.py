"""`shuffle`: a full permutation, or blocks in random order mixed within windows."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from feedline._columns.chunk import Request, SeedContext
from feedline._columns.keys import Indices, Purpose, fold
from feedline._columns.permutation import Permutations, groups
from feedline._ops.node import Reorder, require_finite, require_indexed
from feedline._ops.stream import Cursor, Item, Reader, Run, split_cursor

_BLOCKS_PER_WINDOW = 64


@dataclass(frozen=True, eq=False)
class Shuffle(Reorder):
    name = "shuffle"
    buffer_size: int | None
    seed: int
    reshuffle: bool

    def __post_init__(self) -> None:
        if self.buffer_size is None:
            require_indexed(self.upstream, "a full shuffle", "give a size, as in shuffle(10_000)")
            require_finite(self.upstream, "a full shuffle")

    def parameters(self) -> dict[str, Any]:
        return {"buffer_size": self.buffer_size, "seed": self.seed, "reshuffle_each_iteration": self.reshuffle}

    @property
    def is_random(self) -> bool:
        return self.reshuffle

    @cached_property
    def _permutations(self) -> Permutations:
        return Permutations()

    @cached_property
    def _block_orders(self) -> Permutations:
        return Permutations()

    @cached_property
    def _salt(self) -> int:
        return fold(Purpose.SHUFFLE, self.ordinal, self.seed)

    def _key(self, pass_: int) -> int:
        return fold(self._salt, pass_ if self.reshuffle else 0)

    def locate(self, request: Request) -> Request:
        positions = np.empty_like(request.positions)
        for pass_, rows in groups(request.passes):
            positions[rows] = self._permute(self._key(pass_), request.positions[rows])
        return request.at(positions, salt=self._salt)

    def _permute(self, key: int, positions: Indices) -> Indices:
        length, size = self.extent.length, self.buffer_size
        if size is None or size >= length:
            return self._permutations.apply(key, length, positions)
        mixed = np.empty_like(positions)
        for window, rows in groups(positions // size):
            start = window * size
            mixed[rows] = start + self._in_window(key, window, min(size, length - start), positions[rows] - start)
        if self.endless:
            return mixed
        block = max(1, size // _BLOCKS_PER_WINDOW)
        whole = mixed < length // block * block
        blocks, within = np.divmod(mixed[whole], block)
        mixed[whole] = self._block_orders.apply(key, length // block, blocks) * block + within
        # The rotation moves the blocks' borders, and the records of the incomplete block that comes last.
        return (mixed + key % length) % length

    def _in_window(self, key: int, window: int, size: int, positions: Indices) -> Indices:
        return self._permutations.apply(fold(key, window), size, positions)

    @property
    def stream_width(self) -> int:
        return self.upstream.cursor_width + 2

    def open(self, run: Run, seeds: SeedContext, cursor: Cursor) -> Iterator[Item]:
        assert self.buffer_size is not None
        above, (window, first) = split_cursor(cursor, 0, 0)
        reader = Reader(run.stream(self.upstream, seeds.plus(salt=self._salt), above))
        while True:
            yield from reader.fill(self.buffer_size)
            if not reader.available:
                return
            chunk = reader.read(self.buffer_size)
            places = np.arange(first, len(chunk))
            order = self._in_window(self._key(seeds.pass_), window, len(chunk), places)
            yield chunk.take(order).with_cursors(np.tile(chunk.cursors[0], (len(order), 1)), window, places)
            window, first = window + 1, 0
