"""`take`."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from feedline._columns.chunk import Request, SeedContext
from feedline._ops.node import Extent, Reorder
from feedline._ops.stream import Cursor, Failure, Item, Run, split_cursor


@dataclass(frozen=True, eq=False)
class Take(Reorder):
    name = "take"
    count: int

    def parameters(self) -> dict[str, Any]:
        return {"count": self.count}

    @property
    def endless(self) -> bool:
        return self.count < 0 and self.upstream.endless

    @cached_property
    def extent(self) -> Extent:
        return self.upstream.extent.each(lambda length: length if self.count < 0 else min(length, self.count))

    def locate(self, request: Request) -> Request:
        return request

    @property
    def stream_width(self) -> int:
        return self.upstream.cursor_width + 1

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
