"""`enumerate`."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np

from feedline._columns.chunk import Chunk, Request, SeedContext
from feedline._columns.columns import ArrayRows, Fields
from feedline._columns.context import TaskContext
from feedline._columns.keys import Indices
from feedline._ops.node import Probe, Unary
from feedline._ops.stream import Cursor, Item, Run, split_cursor
from feedline.spec import TensorSpec


@dataclass(frozen=True, eq=False)
class Enumerate(Unary):
    name = "enumerate"
    start: int

    def parameters(self) -> dict[str, Any]:
        return {"start": self.start}

    def spec(self, probe: Probe) -> Any:
        return TensorSpec((), np.int64), self.upstream.spec(probe)

    def _numbered(self, chunk: Chunk, positions: Indices) -> Chunk:
        return chunk.holding(Fields.numbered([ArrayRows(positions + self.start), chunk.data]))

    def fetch(self, request: Request, context: TaskContext) -> Chunk:
        return self._numbered(self.upstream.fetch(request, context), request.positions + self.extent.passed)

    def substitute(self, request: Request, attempt: int, context: TaskContext) -> Chunk:
        return self._numbered(
            self.upstream.substitute(request, attempt, context), request.positions + self.extent.passed
        )

    @property
    def stream_width(self) -> int:
        return self.upstream.cursor_width + 1

    def open(self, run: Run, seeds: SeedContext, cursor: Cursor) -> Iterator[Item]:
        above, (count,) = split_cursor(cursor, 0)
        for item in run.stream(self.upstream, seeds, above):
            if isinstance(item, Chunk):
                positions = np.arange(count, count + len(item))
                count += len(item)
                item = self._numbered(item, positions).with_cursors(item.cursors, positions)
            yield item
