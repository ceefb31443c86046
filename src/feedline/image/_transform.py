"""The base of the transforms of images and clips."""

from __future__ import annotations

import os
from collections.abc import Hashable
from typing import Any, NoReturn

import numpy as np

from feedline import _tree
from feedline._columns.columns import ArrayRows, Column, Fields, Objects
from feedline._columns.context import TaskContext
from feedline._columns.keys import Indices
from feedline.image._clips import Clips
from feedline.image._pictures import Pictures, looks_planar
from feedline.image._recipe import Recipe
from feedline.transform import ColumnTransform, Transform

_TYPES = np.dtype(np.uint8), np.dtype(np.uint16), np.dtype(np.float32)


class ImageTransform(ColumnTransform):
    is_random, _defers = False, True
    _step_kind: str | None = None

    def __init__(self, name: str, arguments: str) -> None:
        self._name, self._arguments = name, arguments

    def __repr__(self) -> str:
        return f"{self._name}({self._arguments})"

    def __call__(self, *_: Any) -> NoReturn:
        raise TypeError(f"{self._name} goes into a dataset's map; for one image, write image.apply(array, {self!r})")

    def _default_field(self, fields: Fields) -> Hashable:
        if fields.layout.kind is not dict:
            return 0
        if "image" not in fields.columns and "video" in fields.columns:
            return "video"
        if "image" not in fields.columns:
            raise KeyError(f"{self._name} acts on the field 'image', but the element has {fields.layout}; pass field=")
        return "image"

    def _check_after(self, earlier: Transform) -> None:
        if isinstance(earlier, ImageTransform) and (name := earlier._name) in ("normalize", "channels_first"):
            raise ValueError(
                f"{self._name} takes images as they are decoded, so it cannot follow {name}; put {name} last"
            )

    def _pictures(self, column: Column, origins: Indices, context: TaskContext) -> Pictures:
        """`column` as images to whose recipe this transform can be added."""
        if isinstance(column, Pictures):
            recipe = column.recipe
            if recipe.normalization:
                raise ValueError(f"{self._name} cannot follow normalize or channels_first; put that last")
            if not (recipe.decoding and recipe.decoding.mode == "raw"):
                return column
        if isinstance(column, ArrayRows) and column.array.flags.c_contiguous:
            block = column.array[..., None] if column.array.ndim == 3 else column.array
            if block.dtype == np.uint8 and block.ndim == 4 and block.size and not looks_planar(block.shape[1:]):
                return Pictures(ArrayRows(block, column.indices), origins, Recipe())
        values = column.items if isinstance(column, Objects) else column.values(context)
        arrays = [self._as_picture(value, origin, context) for value, origin in zip(values, origins, strict=True)]
        if len(items := {array.dtype for array in arrays}) > 1:
            raise TypeError(f"{self._name} takes images of one type, not {sorted(map(str, items))}")
        if any(array.ndim > 3 for array in arrays):
            return Clips.of_arrays(arrays, origins, arrays[0].dtype)
        return Pictures(
            Objects([array.view(np.uint8) for array in arrays]), origins, Recipe(item=min(items, default=_TYPES[0]))
        )

    def _as_picture(self, value: Any, origin: Indices, context: TaskContext) -> Any:
        if isinstance(value, bytes | str | os.PathLike):
            problem = f"{self._name} needs pixels, but {context.name_sample(origin)} has {type(value).__name__}"
            raise TypeError(
                f"{problem}; put image.decode() before it, or image.load() for a path, or video.random_clip()"
            )
        if _tree.is_pil_image(value):
            from feedline.image._pillow import to_array

            value = to_array(value, "gray" if value.mode in ("L", "1") else "rgb")
        array = np.asarray(value)
        item = array.dtype.newbyteorder("=")
        if item not in _TYPES or array.ndim not in (2, 3, 4, 5) or not array.size or looks_planar(array.shape[-3:]):
            raise TypeError(
                f"{self._name} takes uint8 images, or uint16 or float32 ones, of shape (height, width, channels), "
                f"or clips of those, but {context.name_sample(origin)} has {array.dtype} of shape {array.shape}"
            )
        return np.require(np.atleast_3d(array), item, ["C", "A"])
