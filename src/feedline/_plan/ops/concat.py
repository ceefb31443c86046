"""`concat`: one dataset after the other."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from feedline._plan.chunk import Chunk, Lineage, Request
from feedline._plan.keys import Indices
from feedline._plan.node import ENDLESS, Extent
from feedline._plan.ops.combining import Combining
from feedline._plan.stream import Cursor, Item, Run
from feedline._plan.workspace import Workspace


@dataclass(frozen=True, eq=False)
class Concat(Combining):
    name = "concat"

    def __post_init__(self) -> None:
        if any(branch.endless for branch in self.branches[:-1]):
            raise ValueError("concat would never get past an endless dataset; add take(n) to it, or use mix")

    @cached_property
    def extent(self) -> Extent:
        return self.combined_extent(lambda lengths: min(sum(lengths), ENDLESS))

    @cached_property
    def _starts(self) -> Indices:
        return np.cumsum([0, *(branch.extent.length for branch in self.branches[:-1])])

    def fetch(self, request: Request, space: Workspace) -> Chunk:
        owners = np.searchsorted(self._starts, request.positions, "right") - 1
        return self.fetch_from(owners, request.at(request.positions - self._starts[owners]), space)

    @property
    def stream_width(self) -> int:
        return 1 + max(branch.cursor_width for branch in self.branches)

    def open(self, run: Run, lineage: Lineage, cursor: Cursor) -> Iterator[Item]:
        for number in range(cursor[0] if cursor else 0, len(self.branches)):
            width = self.branches[number].cursor_width
            filler = [0] * (self.stream_width - 1 - width)
            for item in self.open_branch(number, run, lineage, cursor[1 : 1 + width] if cursor else None):
                yield item.marked(number, item.cursors, *filler) if isinstance(item, Chunk) else item
            cursor = None
