"""A column whose rows are runs of elements, each of which is to become a batch."""

from __future__ import annotations

from typing import Any

import numpy as np

from feedline._columns.chunk import Chunk
from feedline._columns.columns import Choice, Column
from feedline._columns.context import TaskContext
from feedline._columns.keys import Indices


class Groups(Column):
    def __init__(self, samples: Chunk, sizes: Indices) -> None:
        self.samples, self.sizes = samples, sizes

    def __len__(self) -> int:
        return len(self.sizes)

    def take(self, rows: Choice) -> Groups:
        assert isinstance(rows, slice)  # tasks take neighbours, and nothing else sees groups
        start, stop, _ = rows.indices(len(self))
        samples = slice(int(self.sizes[:start].sum()), int(self.sizes[:stop].sum()))
        return self if stop - start == len(self) else Groups(self.samples.take(samples), self.sizes[rows])

    def values(self, context: TaskContext) -> list[Any]:
        return [self.take(slice(row, row + 1)).samples.data.values(context) for row in np.arange(len(self))]

    def borrow(self) -> Groups:
        return Groups(self.samples.holding(self.samples.data.borrow()), self.sizes)
