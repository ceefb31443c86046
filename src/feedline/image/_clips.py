"""The column of clips: images with axes of time before their own, all of which get one draw."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from typing import Any, Protocol

import numpy as np
from numpy.typing import NDArray

from feedline import _native
from feedline._columns.collate import BatchField
from feedline._columns.columns import Column, Objects
from feedline._columns.context import TaskContext
from feedline._columns.keys import Indices
from feedline._columns.sharing import for_each_row
from feedline.image._job import Measures, native_job
from feedline.image._pictures import Pictures
from feedline.image._recipe import Recipe
from feedline.spec import TensorSpec

MAX_CLIP_BYTES = 1 << 32


class FrameSource(Protocol):
    shape: tuple[int, ...]  # upright, with the bytes of a pixel last
    orientation: int

    def give(self, take: Callable[[int, Any], None], context: TaskContext) -> None: ...


class _InMemory:
    orientation = 1

    def __init__(self, array: NDArray[np.uint8]) -> None:
        self._array, self.shape = array, array.shape

    def give(self, take: Callable[[int, Any], None], context: TaskContext) -> None:
        for place, frame in enumerate(self._array.reshape(-1, *self.shape[-3:])):
            take(place, frame)


class Clips(Pictures):
    """`inputs` holds a `FrameSource` for each."""

    inputs: Objects

    @classmethod
    def of_files(cls, sources: Sequence[FrameSource], origins: Indices) -> Clips:
        return cls(Objects(list(sources)), origins, Recipe(names=("video",)))

    @classmethod
    def of_arrays(cls, arrays: Sequence[NDArray[Any]], origins: Indices, item: np.dtype[Any]) -> Clips:
        return cls(Objects([_InMemory(array.view(np.uint8)) for array in arrays]), origins, Recipe(item=item))

    def _input_channels(self) -> set[int | None]:
        return {source.shape[-1] // self.recipe.item.itemsize for source in self.inputs.items}

    def measured(self, context: TaskContext) -> Measures:
        blanks = Objects([np.empty(source.shape[-3:], np.uint8) for source in self.inputs.items])
        return Pictures(blanks, self.origins, self.recipe, self.keys).measured(context)

    def _shapes(self, context: TaskContext) -> list[tuple[int, ...]]:
        """Of the results, with their channels last."""
        if None in (known := self.known_shape()):
            measures = self.measured(context)
            shapes = zip(measures.results.tolist(), measures.channels.tolist(), strict=True)
            pictures = [(*size, channels // self.recipe.item.itemsize) for size, channels in shapes]
        else:
            pictures = [(*known[0], known[1])] * len(self)  # type: ignore[misc]
        return [(*source.shape[:-3], *own) for source, own in zip(self.inputs.items, pictures, strict=True)]

    def _laid_out(self, shape: tuple[int, ...], origin: Indices, context: TaskContext) -> tuple[int, ...]:
        if math.prod(shape) * self.recipe.dtype.itemsize > MAX_CLIP_BYTES:
            problem = f"{context.name_sample(origin)} would give a clip of the shape {shape}"
            raise ValueError(f"{problem}, over the limit of {MAX_CLIP_BYTES:,} bytes; resize it, or take fewer frames")
        return (*shape[:-3], *self.recipe.shape(*shape[-3:]))

    def _render(self, shapes: list[tuple[int, ...]], outs: Any, context: TaskContext) -> None:
        def render(row: int) -> None:
            source, (*lead, height, width, channels) = self.inputs.items[row], shapes[row]
            job, count = native_job(self.recipe, channels), math.prod(lead)
            job.add_frames(count)
            frames = outs[row].reshape(count, -1).view(np.uint8)
            job.start(
                np.tile(self.keys[row], (count, 1)), frames, (height, width, channels * self.recipe.item.itemsize)
            )
            worker = _native.ImageWorker(job)

            def take(place: int, pixels: Any) -> None:
                if stop := worker.work_on(place, pixels, source.orientation):
                    raise ValueError(f"cannot transform {context.name_sample(self.origins[row])}: {stop[2]}")

            source.give(take, context)

        context.timed(" + ".join(self.recipe.names), for_each_row, render, len(self), context)

    def values(self, context: TaskContext) -> list[Any]:
        shapes = self._shapes(context) if len(self) else []
        pairs = zip(shapes, self.origins, strict=True)
        outs = [context.pool.empty(self._laid_out(*pair, context), self.recipe.dtype) for pair in pairs]
        self._render(shapes, outs, context)
        return outs

    def stack(self, context: TaskContext, place: BatchField) -> Any:
        if len(set(shapes := self._shapes(context))) > 1:
            return Column.stack(self, context, place)
        out = context.pool.empty((len(self), *self._laid_out(shapes[0], self.origins[0], context)), self.recipe.dtype)
        self._render(shapes, out, context)
        return out

    def stack_evenly(self, count: int, context: TaskContext) -> None:
        return None

    def spec(self, context: TaskContext) -> TensorSpec:
        if "video" not in self.recipe.names:
            return Column.spec(self, context)  # type: ignore[no-any-return]
        size, channels = self.known_shape()
        leads = zip(*(source.shape[:-3] for source in self.inputs.items), strict=True)
        lead = [sizes[0] if len(set(sizes)) == 1 else None for sizes in leads]
        height, width = size or (None, None)
        return TensorSpec((*lead, *self.recipe.shape(height, width, channels)), self.recipe.dtype)
