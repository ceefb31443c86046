"""A list of CNTK's transforms, as one transform from undecoded images to float32 BGR planes."""

from __future__ import annotations

import itertools
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from feedline import _native
from feedline._columns.collate import BatchField, stack_values
from feedline._columns.columns import Choice, Column, Objects
from feedline._columns.context import TaskContext
from feedline._columns.keys import Indices, Keys, fold, fold_each
from feedline.cntk._streams import SetupError
from feedline.errors import DataError
from feedline.image._pictures import Pictures
from feedline.image._recipe import Decoding, Normalization, Recipe, Step
from feedline.transform import ColumnTransform

_AS_THEY_ARE = Normalization((0.0,), (1 / 255,), planar=True, dtype=np.dtype(np.float32), bgr=True)


class Crop(NamedTuple):
    step: Step
    views: int


class Scale(NamedTuple):
    step: Step
    channels: int


class Mean(NamedTuple):
    path: str
    planes: NDArray[np.float32] | None

    def apply(self, batch: NDArray[np.float32], keys: Keys) -> None:
        assert self.planes is not None
        if batch.shape[1:] != self.planes.shape:
            problem = f"has the channels, rows and columns {self.planes.shape}, but the images have {batch.shape[1:]}"
            raise SetupError(f"the mean file {self.path} {problem}")
        batch -= self.planes


class Color(NamedTuple):
    radii: tuple[float, ...]

    def apply(self, batch: NDArray[np.float32], keys: Keys) -> None:
        _native.jitter_color(batch, self.radii, keys)


def _is_idle(transform: Any) -> bool:
    return (
        transform.planes is None
        if isinstance(transform, Mean)
        else isinstance(transform, Color) and not any(transform.radii)
    )


class ImageStream(ColumnTransform):
    """The crops and scales that come first fuse with decoding. From the first colour step on, pixels are floats."""

    def __init__(self, transforms: Sequence[Any], grayscale: bool) -> None:
        if not isinstance(transforms, list | tuple) or not all(
            isinstance(t, Crop | Scale | Mean | Color) for t in transforms
        ):
            raise SetupError("transforms must be a list of what crop, scale, mean and color return")
        self.transforms = [transform for transform in transforms if not _is_idle(transform)]
        channels = {t.channels for t in transforms if isinstance(t, Scale)} | ({1} if grayscale else set())
        if len(channels) > 1:
            raise SetupError("scale and grayscale ask for both one channel and three; give scale channels=1 for grey")
        self.channels = channels.pop() if channels else 3
        self.decoding = Decoding("gray" if self.channels == 1 else "rgb", exif=True, exact=True)
        views = [t.views for t in transforms if isinstance(t, Crop) and t.views > 1]
        if len(views) > 1:
            raise SetupError("only one crop can be multiview10")
        self.views = max(views, default=1)
        self.steps = tuple(t.step for t in itertools.takewhile(lambda t: isinstance(t, Crop | Scale), self.transforms))
        self.size = Recipe(steps=tuple(t.step for t in self.transforms if isinstance(t, Crop | Scale))).size_after(None)

    def __repr__(self) -> str:
        return ", ".join(type(transform).__name__.lower() for transform in self.transforms)

    def _apply(self, column: Column, keys: Keys, origins: Indices, context: TaskContext) -> Column:
        by_step = np.empty((len(keys), len(self.transforms)), np.uint64)
        for number, transform in enumerate(self.transforms):
            has_views = isinstance(transform, Crop) and transform.views > 1
            by_step[:, number] = origins[:, 1] % self.views if has_views else fold_each(fold(number), keys)
        recipe, fused = Recipe(self.decoding, self.steps, _AS_THEY_ARE, ("decode", "transforms")), len(self.steps)
        pictures = Pictures(column, origins, recipe, np.ascontiguousarray(by_step[:, :fused]))
        return Planes(pictures, self.transforms[fused:], by_step[:, fused:])


class Planes(Column):
    def __init__(self, pictures: Pictures, later: Sequence[Any], keys: Keys) -> None:
        self._pictures, self._later, self._keys = pictures, later, keys

    def __len__(self) -> int:
        return len(self._pictures)

    def take(self, rows: Choice) -> Planes:
        return Planes(self._pictures.take(rows), self._later, self._keys[rows])

    def values(self, context: TaskContext) -> list[Any]:
        pictures = self._pictures.values(context)
        for transform, keys in zip(self._later, self._keys.T, strict=True):
            if isinstance(transform, Crop | Scale):
                pictures = self._moved(pictures, transform.step, keys, context)
            else:
                for picture, key in zip(pictures, keys, strict=True):
                    transform.apply(picture[None], key[None])
        return pictures

    def _moved(self, pictures: list[Any], step: Step, keys: Keys, context: TaskContext) -> list[Any]:
        as_bytes = Objects([np.ascontiguousarray(picture.transpose(1, 2, 0)).view(np.uint8) for picture in pictures])
        recipe = Recipe(steps=(step,), item=np.dtype(np.float32))
        moved = Pictures(as_bytes, self._pictures.origins, recipe, keys[:, None].copy())
        return [np.ascontiguousarray(picture.transpose(2, 0, 1)) for picture in moved.values(context)]

    def stack(self, context: TaskContext, place: BatchField) -> Any:
        if self._pictures.recipe.size_after(None) is None or any(isinstance(t, Crop | Scale) for t in self._later):
            pictures = self.values(context)
            for row, picture in enumerate(pictures):
                if picture.shape != pictures[0].shape:
                    sizes = f"{place.name_row(0)} is {pictures[0].shape} and {place.name_row(row)} {picture.shape}"
                    raise DataError(f"the images of a minibatch need one size, but {sizes}; add a scale transform")
            return stack_values(pictures, context.pool, place)
        batch = self._pictures.stack(context, place)
        for transform, keys in zip(self._later, self._keys.T, strict=True):
            transform.apply(batch, np.ascontiguousarray(keys))
        return batch
