"""`skip`, and the node that leaves out what a resumed epoch has already seen."""

import dataclasses
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from feedline._columns.chunk import Chunk, Request, SeedContext
from feedline._columns.context import TaskContext
from feedline._ops.node import Binder, Extent, Node, Reorder
from feedline._ops.stream import Cursor, Failure, Item, Run


@dataclass(frozen=True, eq=False)
class Skip(Reorder):
    name = "skip"
    count: int

    def parameters(self) -> dict[str, Any]:
        return {"count": self.count}

    @property
    def endless(self) -> bool:
        return self.count >= 0 and self.upstream.endless

    @cached_property
    def extent(self) -> Extent:
        if self.endless:
            return self.upstream.extent
        return self.upstream.extent.each(lambda length: 0 if self.count < 0 else max(length - self.count, 0))

    def locate(self, request: Request) -> Request:
        return request.at(request.positions + self.count)

    def open(self, run: Run, seeds: SeedContext, cursor: Cursor) -> Iterator[Item]:
        if self.count < 0:
            return
        left = self.count if cursor is None else 0
        for item in run.stream(self.upstream, seeds, cursor):
            if isinstance(item, Failure) or not left:
                yield item
            else:
                if len(item) > left:
                    yield item.take(slice(left, None))
                left = max(left - len(item), 0)


@dataclass(frozen=True, eq=False)
class Resume(Skip):
    name = "resume"

    def bind(self, binder: Binder) -> Node:
        return Resume(self.upstream.bind(binder), binder.setting.position)

    @cached_property
    def extent(self) -> Extent:
        left = Skip(self.upstream, self.count).extent
        return dataclasses.replace(left, total=left.length, world=1, passed=self.count)

    def consumed(self, count: int) -> int:
        return self.count + count

    def substitute(self, request: Request, attempt: int, context: TaskContext) -> Chunk:
        return self.upstream.substitute(self.locate(request), attempt, context)
