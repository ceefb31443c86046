"""`enumerate`."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np

from feedline._plan.chunk import Chunk, Lineage, Request
from feedline._plan.columns import ArrayRows, Fields
from feedline._plan.keys import Indices
from feedline._plan.node import Probe, Unary
from feedline._plan.stream import Cursor, Item, Run, split_cursor
from feedline._plan.workspace import Workspace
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

    def fetch(self, request: Request, space: Workspace) -> Chunk:
        return self._numbered(self.upstream.fetch(request, space), request.positions + self.extent.passed)

    def substitute(self, request: Request, attempt: int, space: Workspace) -> Chunk:
        return self._numbered(self.upstream.substitute(request, attempt, space), request.positions + self.extent.passed)

    @property
    def stream_width(self) -> int:
        return self.upstream.cursor_width + 1

    def open(self, run: Run, lineage: Lineage, cursor: Cursor) -> Iterator[Item]:
        anchor, (count,) = split_cursor(cursor, 0)
        for item in run.stream(self.upstream, lineage, anchor):
            if isinstance(item, Chunk):
                positions = np.arange(count, count + len(item))
                count += len(item)
                item = self._numbered(item, positions).marked(item.cursors, positions)
            yield item
