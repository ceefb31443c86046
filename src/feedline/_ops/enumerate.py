"""`enumerate`."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from feedline._columns.chunk import Chunk, Request, SeedContext
from feedline._columns.columns import ArrayRows, Fields
from feedline._columns.context import TaskContext
from feedline._columns.keys import Indices
from feedline._ops.node import Indexed, Node, Probe, Role, Run, Stream, Unary
from feedline._ops.stage import fetch
from feedline._ops.stream import Cursor, Item, split_cursor
from feedline._ops.traits import Traits
from feedline.spec import TensorSpec


def numbered(upstream: Node, start: int) -> Node:
    return (_IndexedEnumerate if upstream.traits.indexed else _StreamEnumerate)(upstream, start)


class _Enumerate(Unary):
    name = "enumerate"
    role = Role.POSITIONAL
    start: int

    def derive_traits(self) -> Traits:
        return self.above.widened(1)

    def parameters(self) -> dict[str, Any]:
        return {"start": self.start}

    def spec(self, probe: Probe) -> Any:
        return TensorSpec((), np.int64), self.upstream.spec(probe)

    def _numbered(self, chunk: Chunk, positions: Indices) -> Chunk:
        return chunk.holding(Fields.numbered([ArrayRows(positions + self.start), chunk.data]))


class _IndexedEnumerate(_Enumerate, Indexed):
    def fetch(self, request: Request, context: TaskContext) -> Chunk:
        return self._numbered(fetch(self.upstream, request, context), request.positions + self.above.extent.passed)


class _StreamEnumerate(_Enumerate, Stream):
    def open(self, run: Run, seeds: SeedContext, cursor: Cursor) -> Iterator[Item]:
        above, (count,) = split_cursor(cursor, 0)
        for item in run.stream(self.upstream, seeds, above):
            if isinstance(item, Chunk):
                positions = np.arange(count, count + len(item))
                count += len(item)
                item = self._numbered(item, positions).with_cursors(item.cursors, positions)
            yield item
