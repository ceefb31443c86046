"""`repeat`: each repetition is a pass of its own."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from feedline._columns.chunk import Chunk, Request, SeedContext
from feedline._columns.keys import Indices, Keys, Purpose, fold, fold_each
from feedline._ops.node import Node, Run, Stream, Unary
from feedline._ops.patience import check_idle, passes_in
from feedline._ops.stage import Reorder
from feedline._ops.stream import Cursor, Item, Uneven, split_cursor
from feedline._ops.traits import ENDLESS, Balance, Traits


def repeat(upstream: Node, count: int) -> Node:
    return (_IndexedRepeat if upstream.traits.indexed else _StreamRepeat)(upstream, count)


class _Repeat(Unary):
    name = "repeat"
    count: int

    def parameters(self) -> dict[str, Any]:
        return {"count": self.count}

    def derive_traits(self) -> Traits:
        endless = self.count < 0 or (self.count > 0 and self.above.endless)
        extent = self.above.extent.each(lambda length: min(length * (ENDLESS if endless else self.count), ENDLESS))
        balance = Balance.EVEN if self.above.balance is Balance.EVEN else Balance.UNKNOWN
        return self.above.widened(1).unsplittable(self.name)._replace(extent=extent, endless=endless, balance=balance)

    def _pass_offsets(self, repetitions: Indices) -> Keys:
        """Zero for the first repetition, which is thus the same as the epoch without `repeat`."""
        return fold_each(fold(Purpose.REPEAT, self.ordinal), repetitions) * (repetitions > 0)


class _IndexedRepeat(_Repeat, Reorder):
    def locate(self, request: Request) -> Request:
        length = self.above.extent.length
        first, last = request.positions.min() // length, request.positions.max() // length
        repetitions = np.array([first]) if first == last else request.positions // length
        return request.at(request.positions - repetitions * length, pass_=self._pass_offsets(repetitions))


class _StreamRepeat(_Repeat, Stream):
    def open(self, run: Run, seeds: SeedContext, cursor: Cursor) -> Iterator[Item]:
        above, (repetition,) = split_cursor(cursor, 0)
        # A lane's share, or a rank's lanes, may be empty in one pass and not in the next.
        shares = self.above.lanes or (self.above.joined if self.above.joined > 1 else 0)
        idle = 0
        while self.count < 0 or repetition < self.count:
            run.context.check()
            if self.count < 0 and not self.above.endless:
                passes_in(run, seeds)[self] = repetition
            offset, idle = int(self._pass_offsets(np.array([repetition]))[0]), idle + 1
            told = seeds.plus(pass_=offset)._replace(rotation=seeds.rotation + repetition)
            for item in run.stream(self.upstream, told, above):
                if isinstance(item, Chunk):
                    idle = 0
                    yield item.with_cursors(item.cursors, repetition)
                elif not isinstance(item, Uneven):
                    yield item
            if idle and self.count < 0:
                if not shares:
                    return
                check_idle(idle, shares, seeds, "what comes before repeat")
            above, repetition = None, repetition + 1
