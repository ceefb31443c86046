"""`repeat`: each repetition is a pass of its own."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from feedline._columns.chunk import Chunk, Request, SeedContext
from feedline._columns.keys import Indices, Keys, Purpose, fold, fold_each
from feedline._ops.node import ENDLESS, Balance, Extent, Reorder
from feedline._ops.stream import Cursor, Item, Run, Uneven, split_cursor


@dataclass(frozen=True, eq=False)
class Repeat(Reorder):
    name = "repeat"
    count: int

    def parameters(self) -> dict[str, Any]:
        return {"count": self.count}

    @property
    def endless(self) -> bool:
        return self.count < 0 or (self.count > 0 and self.upstream.endless)

    @cached_property
    def extent(self) -> Extent:
        count = ENDLESS if self.endless else self.count
        return self.upstream.extent.each(lambda length: min(length * count, ENDLESS))

    def _pass_offsets(self, repetitions: Indices) -> Keys:
        """Zero for the first repetition, which is thus the same as the epoch without `repeat`."""
        return fold_each(fold(Purpose.REPEAT, self.ordinal), repetitions) * (repetitions > 0)

    def locate(self, request: Request) -> Request:
        length = self.upstream.extent.length
        first, last = request.positions.min() // length, request.positions.max() // length
        repetitions = np.array([first]) if first == last else request.positions // length
        return request.at(request.positions - repetitions * length, pass_=self._pass_offsets(repetitions))

    @property
    def stream_width(self) -> int:
        return self.upstream.cursor_width + 1

    @property
    def stream_balance(self) -> Balance:
        return Balance.EVEN if self.upstream.balance is Balance.EVEN else Balance.UNKNOWN

    def open(self, run: Run, seeds: SeedContext, cursor: Cursor) -> Iterator[Item]:
        above, (repetition,) = split_cursor(cursor, 0)
        while self.count < 0 or repetition < self.count:
            empty = True
            offset = int(self._pass_offsets(np.array([repetition]))[0])
            for item in run.stream(self.upstream, seeds.plus(pass_=offset), above):
                if isinstance(item, Chunk):
                    empty = False
                    yield item.with_cursors(item.cursors, repetition)
                elif not isinstance(item, Uneven):
                    yield item
            if empty and self.count < 0:
                return
            above, repetition = None, repetition + 1
