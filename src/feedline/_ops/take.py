"""`take`."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from feedline._columns.chunk import Request, SeedContext
from feedline._ops.node import Node, Role, Run, Stream, Unary
from feedline._ops.stage import Reorder
from feedline._ops.stream import Cursor, Failure, Item, split_cursor
from feedline._ops.traits import Traits


def take(upstream: Node, count: int) -> Node:
    return (_IndexedTake if upstream.traits.indexed else _StreamTake)(upstream, count)


class _Take(Unary):
    name = "take"
    role = Role.LIMIT
    count: int

    def parameters(self) -> dict[str, Any]:
        return {"count": self.count}

    def derive_traits(self) -> Traits:
        extent = self.above.extent.each(lambda length: length if self.count < 0 else min(length, self.count))
        return self.above._replace(extent=extent, endless=self.count < 0 and self.above.endless).widened(1)


class _IndexedTake(_Take, Reorder):
    def locate(self, request: Request) -> Request:
        return request


class _StreamTake(_Take, Stream):
    def open(self, run: Run, seeds: SeedContext, cursor: Cursor) -> Iterator[Item]:
        above, (taken,) = split_cursor(cursor, 0)
        items = run.stream(self.upstream, seeds, above)
        while taken != self.count and (item := next(items, None)) is not None:
            if isinstance(item, Failure):
                yield item
                continue
            chunk = item if self.count < 0 else item.take(slice(self.count - taken))
            yield chunk.with_cursors(chunk.cursors, np.arange(taken, taken + len(chunk)))
            taken += len(chunk)
