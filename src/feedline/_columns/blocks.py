"""Large arrays that are made only when it is known where they go, as into a padded batch."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from feedline._columns.columns import Choice, Column
from feedline._columns.context import TaskContext


class Block(NamedTuple):
    shape: tuple[int, ...]
    dtype: np.dtype[Any]
    write: Callable[[NDArray[Any], TaskContext], Any]  # into a contiguous array that is not empty

    def made(self, context: TaskContext, out: NDArray[Any] | None = None) -> NDArray[Any]:
        out = context.pool.empty(self.shape, self.dtype) if out is None else out
        if out.dtype != self.dtype or not out.flags.c_contiguous:
            out[...] = self.made(context)
        elif out.size:
            self.write(out, context)
        return out


class Blocks(Column):
    def __init__(self, blocks: Sequence[Block]) -> None:
        self.blocks = blocks

    def __len__(self) -> int:
        return len(self.blocks)

    def take(self, rows: Choice) -> Blocks:
        return Blocks([self.blocks[row] for row in np.arange(len(self))[rows]])

    def values(self, context: TaskContext) -> list[Any]:
        return [block.made(context) for block in self.blocks]

    def stand_ins(self) -> list[NDArray[Any]]:
        """Arrays of the same shapes and types, which take no memory."""
        return [np.broadcast_to(np.zeros((), block.dtype), block.shape) for block in self.blocks]
