"""`skip`."""

from collections.abc import Iterator
from typing import Any

from feedline._columns.chunk import Request, SeedContext
from feedline._ops.node import Node, Run, Stream, Unary
from feedline._ops.stage import Reorder
from feedline._ops.stream import Cursor, Failure, Item
from feedline._ops.traits import Traits


def skip(upstream: Node, count: int) -> Node:
    return (_IndexedSkip if upstream.traits.indexed else _StreamSkip)(upstream, count)


class _Skip(Unary):
    name = "skip"
    count: int

    def parameters(self) -> dict[str, Any]:
        return {"count": self.count}

    def derive_traits(self) -> Traits:
        if self.count >= 0 and self.above.endless:
            return self.above
        extent = self.above.extent.each(lambda length: 0 if self.count < 0 else max(length - self.count, 0))
        return self.above._replace(extent=extent, endless=False)


class _IndexedSkip(_Skip, Reorder):
    def locate(self, request: Request) -> Request:
        return request.at(request.positions + self.count)


class _StreamSkip(_Skip, Stream):
    def open(self, run: Run, seeds: SeedContext, cursor: Cursor) -> Iterator[Item]:
        if self.count < 0:
            return
        left, first = self.count if cursor is None else 0, None
        for item in run.stream(self.upstream, seeds, cursor):
            if isinstance(item, Failure) or not left:
                yield item
            else:
                first = item.cursors[0] if first is None else first
                run.ledger.forget(item.cursors[0], since=first)
                if len(item) > left:
                    yield item.take(slice(left, None))
                left = max(left - len(item), 0)
