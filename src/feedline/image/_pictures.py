"""The column of images whose transforms are put off, so that they run as one."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from feedline import _memory
from feedline._budget import budget
from feedline._columns.collate import BatchField
from feedline._columns.columns import ArrayRows, Choice, Column, Objects
from feedline._columns.context import TaskContext
from feedline._columns.keys import Indices, Keys
from feedline.image._job import Job, Measures
from feedline.image._recipe import Decoding, Normalization, Recipe, Size, Step
from feedline.spec import TensorSpec

_DECODED_AT_ONCE = 64


class _Sizes(NamedTuple):
    """The height and width of each image after that many steps, where those have been found out."""

    steps: int
    each: Indices


class Pictures(Column):
    """`inputs` holds paths or bytes if the recipe decodes, and otherwise contiguous uint8 arrays of three axes."""

    def __init__(
        self, inputs: Column, origins: Indices, recipe: Recipe, keys: Keys | None = None, sizes: _Sizes | None = None
    ) -> None:
        self._sizes = sizes
        self.inputs, self.origins, self.recipe = inputs, origins, recipe
        self.keys = np.empty((len(inputs), 0), np.uint64) if keys is None else keys  # per row and step

    @classmethod
    def encoded(cls, inputs: Column, origins: Indices, decoding: Decoding) -> Pictures:
        return cls(inputs, origins, Recipe(decoding, names=("decode",)))

    def __len__(self) -> int:
        return len(self.inputs)

    def take(self, rows: Choice) -> Pictures:
        sizes = self._sizes and _Sizes(self._sizes.steps, self._sizes.each[rows])
        return type(self)(self.inputs.take(rows), self.origins[rows], self.recipe, self.keys[rows], sizes)

    def with_step(self, step: Step, name: str, keys: Keys) -> Pictures:
        recipe = self.recipe._replace(steps=(*self.recipe.steps, step), names=(*self.recipe.names, name))
        return type(self)(
            self.inputs, self.origins, recipe, np.concatenate([self.keys, keys[:, None]], axis=1), self._sizes
        )

    def with_normalization(self, how: Normalization, name: str) -> Pictures:
        recipe = self.recipe._replace(normalization=how, names=(*self.recipe.names, name))
        return type(self)(self.inputs, self.origins, recipe, self.keys, self._sizes)

    def of_sizes(self, sizes: Indices) -> Pictures:
        return type(self)(self.inputs, self.origins, self.recipe, self.keys, _Sizes(len(self.recipe.steps), sizes))

    def measured(self, context: TaskContext) -> Measures:
        return context.timed("reading headers", lambda: self.job(context).measure())

    def _input_channels(self) -> set[int | None]:
        if self.recipe.decoding:
            return {self.recipe.decoding.channels}
        if isinstance(self.inputs, ArrayRows):
            return {self.inputs.array.shape[3] // self.recipe.item.itemsize}
        assert isinstance(self.inputs, Objects)
        return {array.shape[2] // self.recipe.item.itemsize for array in self.inputs.items}

    def channel_counts(self) -> set[int | None]:
        """Of the results."""
        return set(map(self.recipe.channels_after, self._input_channels()))

    def known_shape(self) -> tuple[Size | None, int | None]:
        """The size and channels of the results, as far as they are known to be the same for all."""
        size = self.inputs.array.shape[1:3] if isinstance(self.inputs, ArrayRows) else None
        counts, recipe = self.channel_counts(), self.recipe
        if self._sizes and len(each := self._sizes.each) and (each == each[0]).all():
            size, recipe = tuple(each[0].tolist()), Recipe(steps=recipe.steps[self._sizes.steps :])
        return recipe.size_after(size), counts.pop() if len(counts) == 1 else None

    def job(self, context: TaskContext, has_inputs: bool = True) -> Job:
        channels = max(count or 3 for count in self.channel_counts())
        return Job(self.inputs if has_inputs else Objects([]), self.origins, self.recipe, self.keys, channels, context)

    def _run(self, context: TaskContext, shape: tuple[int, int, int] | None) -> Any:
        return context.timed(" + ".join(self.recipe.names), lambda: self.job(context).run(shape))

    def values(self, context: TaskContext) -> list[Any]:
        pictures = list[Any]()
        for start in range(0, len(self), _DECODED_AT_ONCE):  # their sizes show only as they are decoded
            pictures += self.take(slice(start, start + _DECODED_AT_ONCE))._run(context, None)
            budget.spend(sum(picture.nbytes for picture in pictures[start:]))
        return pictures

    def stack(self, context: TaskContext, place: BatchField) -> Any:
        size, channels = self.known_shape()
        return self._run(context, (*size, channels)) if size and channels else super().stack(context, place)

    def stack_evenly(self, count: int, context: TaskContext) -> list[Any] | None:
        size, channels = self.known_shape()
        if not size or not channels or self.recipe.decoding:
            return None
        if len(self) // count * size[0] * size[1] * channels * self.recipe.dtype.itemsize % _memory.ALIGNMENT:
            return None
        block = self._run(context, (*size, channels))
        return list(block.reshape(count, -1, *block.shape[1:]))

    def spec(self, context: TaskContext) -> TensorSpec:
        if self._sizes:  # these few may have one size by chance
            return Pictures(self.inputs, self.origins, self.recipe, self.keys).spec(context)
        size, channels = self.known_shape()
        if self.recipe.decoding and self.recipe.decoding.mode == "raw":
            return TensorSpec((None, None, None), super().spec(context).dtype)
        if size is None and not self.recipe.decoding and all(step.size_after((9, 9)) for step in self.recipe.steps):
            return super().spec(context)  # type: ignore[no-any-return]
        height, width = size or (None, None)
        return TensorSpec(self.recipe.shape(height, width, channels), self.recipe.dtype)


def looks_planar(shape: Sequence[int]) -> bool:
    """Such a shape is far likelier that of an image with its channels first than of one with 1 row or 3."""
    return len(shape) == 3 and shape[0] in (1, 3) and min(shape[1:]) > 4
