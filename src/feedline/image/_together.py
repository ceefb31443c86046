"""One geometry for several pictures, their masks and their boxes."""

from collections.abc import Hashable, Sequence
from typing import Any

import numpy as np

from feedline import _native
from feedline._columns.columns import Column, Fields, Objects
from feedline._columns.context import TaskContext
from feedline._columns.joining import fields_of
from feedline._columns.keys import Indices, Keys, fold, fold_each
from feedline.errors import DataError
from feedline.image._normalize import Normalize
from feedline.image._pictures import ImageTransform, Pictures
from feedline.image._recipe import Recipe, step_of
from feedline.image._steps import StepTransform
from feedline.transform import Transform

_Names = Hashable | Sequence[Hashable]
_NOTE_SIZE = step_of(_native.steps.note_size)


def _names(given: _Names) -> tuple[Hashable, ...]:
    return () if given is None else tuple(given) if isinstance(given, list | tuple) else (given,)


class _Together(ImageTransform):
    _defers = False

    def __init__(
        self, transforms: Sequence[Any], images: _Names, masks: _Names, boxes: Hashable, box_fields: _Names
    ) -> None:
        self._transforms, self._boxes = transforms, boxes
        self._images, self._masks, self._box_fields = _names(images), _names(masks), _names(box_fields)
        fields = {"images": self._images, "masks": self._masks, "boxes": boxes, "box_fields": self._box_fields}
        shown = [f"{role}={names!r}" for role, names in fields.items() if names not in (None, ())]
        super().__init__("together", ", ".join([*map(repr, transforms), *shown]))
        self.is_random = any(transform.is_random for transform in transforms)
        self._steps = [(n, one._step) for n, one in enumerate(transforms) if isinstance(one, StepTransform)]
        named = [*self._images, *self._masks, *_names(boxes), *self._box_fields]
        if len(set(named)) < len(named) or not self._images or isinstance(boxes, list | tuple):
            raise ValueError("together needs at least one field of images, at most one of boxes, and each field once")
        if self._box_fields and boxes is None:
            raise ValueError("box_fields have a row for each box, so together needs boxes= too")

    def _default_field(self, fields: Fields) -> Hashable:
        return None

    def _apply(self, column: Column, keys: Keys, origins: Indices, context: TaskContext) -> Column:
        fields = fields_of(column, self._name)
        by_transform = np.column_stack([fold_each(fold(number), keys) for number in range(len(self._transforms))])
        step_keys = np.ascontiguousarray(by_transform[:, [number for number, _ in self._steps]])
        sizes = {}
        for name in (*self._images, *self._masks):
            if name in self._images:
                values, sizes[name] = self._moved_pictures(fields.field(name), by_transform, origins, context)
            else:
                values, sizes[name] = self._moved_masks(name, fields.field(name), step_keys, origins, context)
            self._check_sizes(sizes, name, origins, context)
            fields = fields.with_field(name, Objects(values))
        if self._boxes is None:
            return fields
        names = (self._boxes, *self._box_fields)
        rows = zip(*(fields.field(name).values(context) for name in names), strict=True)
        places = zip(rows, sizes[self._images[0]].tolist(), step_keys, origins, strict=True)
        for name, moved in zip(
            names, zip(*(self._moved_boxes(*one, context) for one in places), strict=True), strict=True
        ):
            fields = fields.with_field(name, Objects(list(moved)))
        return fields

    def _moved_pictures(
        self, column: Column, keys: Keys, origins: Indices, context: TaskContext
    ) -> tuple[list[Any], Indices]:
        column = self._pictures(column, origins, context).with_step(_NOTE_SIZE, self._name, keys[:, 0])
        for transform, own in zip(self._transforms, keys.T, strict=True):
            column = transform._apply(column, own, origins, context)
        assert isinstance(column, Pictures)
        return column.values_and_noted_sizes(context)

    def _moved_masks(
        self, name: Hashable, column: Column, keys: Keys, origins: Indices, context: TaskContext
    ) -> tuple[list[Any], Indices]:
        """Their bytes go through as channels, which nearest neighbours leave as they are."""
        masks = list(map(np.ascontiguousarray, column.values(context)))
        for mask, origin in zip(masks, origins, strict=True):
            if mask.ndim not in (2, 3) or mask.dtype.kind not in "biuf" or not mask.size:
                raise TypeError(
                    f"a mask has the shape (height, width) or (height, width, channels), but {name!r} of "
                    f"{context.name_sample(origin)} has {mask.dtype} of shape {mask.shape}; see image.load(mode='raw')"
                )
        recipe = Recipe(steps=tuple(step for _, step in self._steps), names=(self._name,), masks=True)
        moved = Pictures(Objects([np.atleast_3d(mask).view(np.uint8) for mask in masks]), origins, recipe, keys)
        pairs = zip(moved.values(context), masks, strict=True)
        results = [one.view(mask.dtype).reshape(*one.shape[:2], *mask.shape[2:]) for one, mask in pairs]
        return results, np.array([mask.shape[:2] for mask in masks])

    def _check_sizes(
        self, sizes: dict[Hashable, Indices], name: Hashable, origins: Indices, context: TaskContext
    ) -> None:
        first = self._images[0]
        for row in np.flatnonzero((sizes[name] != sizes[first]).any(axis=1)):
            own, theirs = sizes[name][row].tolist(), sizes[first][row].tolist()
            problem = f"its {name!r} has the height and width {own}, and its {first!r} {theirs}"
            hint = "; one was turned upright by its EXIF tag, which exif=False prevents" * (own[::-1] == theirs)
            raise _bad_sample(problem + hint, origins[row], context)

    def _moved_boxes(
        self, row: Sequence[Any], size: list[int], keys: Keys, origin: Indices, context: TaskContext
    ) -> list[Any]:
        boxes = np.array(row[0], np.float64, order="C")
        boxes = boxes if boxes.size else np.empty((0, 4))
        if boxes.shape[1:] != (4,) or not np.isfinite(boxes).all() or (boxes[:, :2] > boxes[:, 2:]).any():
            raise _bad_sample(f"{self._boxes!r} must be rows of left, top, right, bottom, not {boxes}", origin, context)
        for name, values in zip(self._box_fields, row[1:], strict=True):
            if not np.ndim(values) or len(values) != len(boxes):
                raise _bad_sample(f"{name!r} must have a row for each of its {len(boxes)} boxes", origin, context)
        _native.move_boxes([step for _, step in self._steps], keys, size[0], size[1], boxes)
        moved = boxes.astype(np.float32)
        kept = np.flatnonzero((moved[:, :2] < moved[:, 2:]).all(axis=1))
        return [
            moved[kept],
            *([one[n] for n in kept] if isinstance(one, list | tuple) else one[kept] for one in row[1:]),
        ]


def _bad_sample(problem: str, origin: Indices, context: TaskContext) -> DataError:
    path = context.path_of_sample(origin)
    return DataError(f"together cannot take {context.name_sample(origin)}: {problem}", path=path, record=int(origin[1]))


def together(
    *transforms: Transform,
    images: _Names = "image",
    masks: _Names = (),
    boxes: Hashable = None,
    box_fields: _Names = (),
) -> Transform:
    """Applies the transforms with the same draws to the fields `images`, and their geometry to `masks` and `boxes`.

    Boxes are rows of left, top, right and bottom in pixels of the upright picture. Those that are cropped away leave,
    with their rows of `box_fields`.
    """
    if not transforms:
        raise TypeError("together needs at least one transform")
    for number, transform in enumerate(transforms):
        if not isinstance(transform, StepTransform | Normalize):
            raise TypeError(f"together takes built-in transforms of one picture's pixels, not {transform!r}")
        for earlier in transforms[:number]:
            transform._check_after(earlier)
    return _Together(transforms, images, masks, boxes, box_fields)
