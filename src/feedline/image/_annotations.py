"""Masks, boxes and keypoints, which follow the geometry of their image."""

from collections.abc import Hashable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from feedline import _native
from feedline._columns.blocks import Block
from feedline._columns.columns import ArrayRows, Objects
from feedline._columns.context import TaskContext
from feedline._columns.keys import Indices, Keys
from feedline._columns.pad_lengths import exactly
from feedline.errors import DataError
from feedline.image._pictures import Pictures
from feedline.image._recipe import Recipe, Step


def bad_sample(problem: str, origin: Indices, context: TaskContext) -> DataError:
    path = context.path_of_sample(origin)
    return DataError(f"together cannot take {context.name_sample(origin)}: {problem}", path=path, record=int(origin[1]))


def check_size(
    name: Hashable, own: list[int], first: Hashable, theirs: list[int], origin: Indices, context: TaskContext
) -> None:
    if own != theirs:
        problem = f"its {name!r} has the height and width {own}, and its {first!r} {theirs}"
        hint = "; one was turned upright by its EXIF tag, which exif=False prevents" * (own[::-1] == theirs)
        raise bad_sample(problem + hint, origin, context)


def _recipe(steps: Sequence[Step]) -> Recipe:
    """A mask's bytes go through as channels, which nearest neighbours leave as they are."""
    return Recipe(steps=tuple(steps), names=("together",), masks=True)


def as_masks(name: Hashable, values: list[Any], origins: Indices, context: TaskContext) -> list[NDArray[Any]]:
    masks = list(map(np.ascontiguousarray, values))
    for mask, origin in zip(masks, origins, strict=True):
        if mask.ndim not in (2, 3) or mask.dtype.kind not in "biuf" or not mask.size:
            raise TypeError(
                f"a mask has the shape (height, width) or (height, width, channels), but {name!r} of "
                f"{context.name_sample(origin)} has {mask.dtype} of shape {mask.shape}; see image.load(mode='raw')"
            )
    return masks


def moved_masks(
    masks: list[NDArray[Any]], fill: float, steps: Sequence[Step], keys: Keys, origins: Indices, context: TaskContext
) -> list[Any]:
    def exchanged(mask: NDArray[Any]) -> NDArray[Any]:
        """Padding is zeros, so the fill's bits are flipped before and after."""
        bits = np.dtype(f"u{mask.itemsize}")
        return (mask.view(bits) ^ exactly(fill, mask.dtype, "mask_fill").view(bits)).view(mask.dtype) if fill else mask

    inputs = Objects([np.atleast_3d(exchanged(mask)).view(np.uint8) for mask in masks])
    pairs = zip(Pictures(inputs, origins, _recipe(steps), keys).values(context), masks, strict=True)
    return [exchanged(one.view(mask.dtype).reshape(*one.shape[:2], *mask.shape[2:])) for one, mask in pairs]


@dataclass(frozen=True)
class Instances:
    """The fields that have a row for each object in an image."""

    boxes: Hashable
    box_fields: tuple[Hashable, ...]
    masks: Hashable
    keypoints: Hashable
    keypoint_flip: tuple[int, ...] | None

    @property
    def names(self) -> list[Hashable]:
        return [name for name in (self.boxes, *self.box_fields, self.masks, self.keypoints) if name is not None]

    def moved(
        self,
        row: dict[Any, Any],
        size: list[int],
        steps: Sequence[Step],
        keys: Keys,
        origin: Indices,
        context: TaskContext,
    ) -> dict[Any, Any]:
        """It changes the keys of crops that depend on the boxes."""
        boxes, points = self._boxes(row, origin, context), self._points(row, origin, context)
        for name in self.names[1:] if self.boxes is not None else ():
            if (
                not hasattr(row[name], "__len__")
                or isinstance(row[name], str | dict)
                or getattr(row[name], "ndim", 1) == 0
                or len(row[name]) != len(boxes)
            ):
                raise bad_sample(f"{name!r} must have a row for each of its {len(boxes)} boxes", origin, context)
        try:
            height, width, mirrored = _native.move_annotations(steps, keys, *size, boxes, points.reshape(-1, 3))
        except ValueError as error:
            raise ValueError(f"cannot transform {context.name_sample(origin)}: {error}") from None
        moved, kept = dict(row), None
        if self.keypoints is not None:
            moved[self.keypoints] = (points[..., self.keypoint_flip, :] if mirrored and points.size else points).astype(
                np.float32
            )
        if self.boxes is not None:
            moved[self.boxes] = boxes = boxes.astype(np.float32)
            kept = np.flatnonzero((boxes[:, :2] < boxes[:, 2:]).all(axis=1))
            moved |= {name: _rows(one, kept) for name, one in moved.items() if name != self.masks}
        if self.masks is not None:
            planes = self._planes(row[self.masks], size, origin, context)
            rows = np.arange(len(planes)) if kept is None else kept
            inputs = ArrayRows(planes[..., None].view(np.uint8), rows)
            pictures = Pictures(inputs, np.tile(origin, (len(rows), 1)), _recipe(steps), np.tile(keys, (len(rows), 1)))
            moved[self.masks] = Block((len(rows), height, width), planes.dtype, partial(_write_planes, pictures))
        return moved

    def _boxes(self, row: dict[Any, Any], origin: Indices, context: TaskContext) -> NDArray[Any]:
        boxes = np.array(row.get(self.boxes, ()), np.float64, order="C")
        boxes = boxes if boxes.size else np.empty((0, 4))
        if boxes.shape[1:] != (4,) or not np.isfinite(boxes).all() or (boxes[:, :2] > boxes[:, 2:]).any():
            raise bad_sample(f"{self.boxes!r} must be rows of left, top, right, bottom, not {boxes}", origin, context)
        return boxes

    def _points(self, row: dict[Any, Any], origin: Indices, context: TaskContext) -> NDArray[Any]:
        points, flip = np.array(row.get(self.keypoints, ()), np.float64, order="C"), self.keypoint_flip
        if points.shape == (0,):
            return np.empty((0, len(flip or ()), 3))
        if (
            points.ndim not in (2, 3)
            or points.shape[-1] != 3
            or (flip and points.size and points.shape[-2] != len(flip))
        ):
            count = f"{len(flip)} " if flip else ""
            problem = f"{self.keypoints!r} must have {count}rows of x, y, visible for each object"
            raise bad_sample(f"{problem}, not the shape {points.shape}", origin, context)
        return points

    def _planes(self, value: Any, size: list[int], origin: Indices, context: TaskContext) -> NDArray[Any]:
        planes = np.ascontiguousarray(value)
        planes = np.empty((0, *size), np.uint8) if planes.shape == (0,) else planes
        if planes.ndim != 3 or planes.dtype.kind not in "biuf":
            problem = f"{self.masks!r} must have the shape (objects, height, width), not {planes.shape}"
            raise bad_sample(problem, origin, context)
        check_size(self.masks, list(planes.shape[1:]) if len(planes) else size, "image", size, origin, context)
        return planes


def _write_planes(pictures: Pictures, out: NDArray[Any], context: TaskContext) -> None:
    context.timed("together", pictures.job(context).run, (*out.shape[1:], out.itemsize), out)


def _rows(values: Any, kept: Indices) -> Any:
    return [values[n] for n in kept] if isinstance(values, list | tuple) else values[kept]
