"""The column of instance masks, which are drawn only when they are asked for."""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from feedline import _native
from feedline._columns.columns import Choice, Column
from feedline._columns.context import TaskContext
from feedline._columns.keys import Indices
from feedline.spec import TensorSpec


class Segmentations(NamedTuple):
    """Each object has `sizes` numbers of `parts` from `starts` on, in the form that native/coco/masks.h describes."""

    parts: NDArray[np.int32]
    starts: Indices
    sizes: Indices


class Masks(Column):
    """Each row has its first object, and the shape of its masks: objects, height and width."""

    def __init__(self, segmentations: Segmentations, firsts: Indices, shapes: Indices) -> None:
        self._segmentations, self._firsts, self._shapes = segmentations, firsts, shapes

    def __len__(self) -> int:
        return len(self._firsts)

    def take(self, rows: Choice) -> Masks:
        return Masks(self._segmentations, self._firsts[rows], self._shapes[rows])

    def values(self, context: TaskContext) -> list[Any]:
        def paint() -> list[Any]:
            masks = [context.pool.empty(shape, np.dtype(np.uint8)) for shape in self._shapes.tolist()]
            _native.paint_masks(*self._segmentations, np.ascontiguousarray(self._firsts), masks)
            return masks

        return context.timed("read_coco: masks", paint)

    def spec(self, context: TaskContext) -> TensorSpec:
        return TensorSpec((None, None, None), np.uint8)
