"""One geometry for several images and their annotations."""

import warnings
from collections.abc import Hashable, Sequence
from typing import Any

import numpy as np

from feedline import _checks, _native
from feedline._columns.blocks import Blocks
from feedline._columns.columns import Column, Fields, Objects
from feedline._columns.context import TaskContext
from feedline._columns.joining import fields_of
from feedline._columns.keys import Indices, Keys, fold, fold_each
from feedline.image._annotations import Instances, as_masks, check_size, moved_masks
from feedline.image._normalize import Normalize
from feedline.image._pictures import Pictures
from feedline.image._recipe import step_of
from feedline.image._steps import StepTransform
from feedline.image._transform import ImageTransform
from feedline.transform import Transform

Names = Hashable | Sequence[Hashable]
_OF_EACH_OBJECT = {"labels": "box_fields", "iscrowd": "box_fields", "masks": "instance_masks", "keypoints": "keypoints"}
_SEAL = step_of(_native.steps.seal)


def _names(given: Names) -> tuple[Hashable, ...]:
    return () if given is None else tuple(given) if isinstance(given, list | tuple) else (given,)


class _Together(ImageTransform):
    """Annotations need the image's size, which its header tells. Its pixels are put off, as by any transform."""

    _defers = False

    def __init__(
        self, transforms: Sequence[Any], images: Names, masks: Names, mask_fill: float, instances: Instances
    ) -> None:
        self._transforms, self._instances, self._mask_fill = transforms, instances, mask_fill
        self._images, self._masks = _names(images), _names(masks)
        fields = {"images": self._images, "masks": self._masks, "boxes": instances.boxes}
        fields |= {"box_fields": instances.box_fields, "mask_fill": mask_fill or None}
        fields |= {"instance_masks": instances.masks, "keypoints": instances.keypoints}
        fields |= {"keypoint_flip": instances.keypoint_flip}
        shown = [f"{role}={names!r}" for role, names in fields.items() if names not in (None, ())]
        super().__init__("together", ", ".join([*map(repr, transforms), *shown]))
        self.is_random = any(transform.is_random for transform in transforms)
        self._numbers = [number for number, one in enumerate(transforms) if isinstance(one, StepTransform)]
        self._steps = [transforms[number]._step for number in self._numbers]
        named = [*self._images, *self._masks, *instances.names]
        if not self._images or any(isinstance(name, list | tuple) for name in named) or len(set(named)) < len(named):
            raise ValueError("together needs at least one field of images, at most one of boxes, and each field once")

    def _default_field(self, fields: Fields) -> Hashable:
        return None

    def _apply(self, column: Column, keys: Keys, origins: Indices, context: TaskContext) -> Column:
        fields, first = fields_of(column, self._name), self._images[0]
        by_transform = np.column_stack([fold_each(fold(number), keys) for number in range(len(self._transforms))])
        step_keys = np.ascontiguousarray(by_transform[:, self._numbers])
        pictures = {name: self._pictures(fields.field(name), origins, context) for name in self._images}
        masks = {name: as_masks(name, fields.field(name).values(context), origins, context) for name in self._masks}
        sizes = {name: one.measured(context).results.tolist() for name, one in pictures.items()}
        sizes |= {name: [list(mask.shape[:2]) for mask in own] for name, own in masks.items()}
        for name, shapes in sizes.items():
            for row in range(len(keys)) if shapes != sizes[first] else ():
                check_size(name, shapes[row], first, sizes[first][row], origins[row], context)
        if names := self._instances.names:
            self._warn_of_others(fields)
            rows = Fields(dict, {name: fields.field(name) for name in names}, len(keys)).values(context)
            places = zip(rows, sizes[first], step_keys, origins, strict=True)
            rows = [
                self._instances.moved(row, size, self._steps, own, origin, context) for row, size, own, origin in places
            ]
            by_transform[:, self._numbers] = step_keys
            for name in names:
                kind = Blocks if name == self._instances.masks else Objects
                fields = fields.with_field(name, kind([row[name] for row in rows]))
        for name, values in masks.items():
            moved = moved_masks(values, self._mask_fill, self._steps, step_keys, origins, context)
            fields = fields.with_field(name, Objects(moved))
        for name, one in pictures.items():
            fields = fields.with_field(name, self._moved(one, by_transform, origins, context))
        return fields

    def _warn_of_others(self, fields: Fields) -> None:
        for name, argument in _OF_EACH_OBJECT.items() if self._instances.boxes is not None else ():
            if name in fields.columns and name not in (*self._instances.names, *self._images, *self._masks):
                problem = f"together leaves {name!r} as it is, so its rows may no longer be those of the boxes"
                warnings.warn(f"{problem}; name it in {argument}=, or drop it with keep", stacklevel=1)

    def _moved(self, column: Column, keys: Keys, origins: Indices, context: TaskContext) -> Column:
        for transform, own in zip(self._transforms, keys.T, strict=True):
            apply = StepTransform._apply if transform._step_kind == "random_iou_crop" else type(transform)._apply
            column = apply(transform, column, own, origins, context)
        # A later resize must not reach the decoder, or the pixels would not be those that the masks were moved with.
        return column.with_step(_SEAL, self._name, keys[:, 0]) if isinstance(column, Pictures) else column


def together(
    *transforms: Transform,
    images: Names = "image",
    masks: Names = (),
    boxes: Hashable = None,
    box_fields: Names = (),
    mask_fill: float = 0,
    instance_masks: Hashable = None,
    keypoints: Hashable = None,
    keypoint_flip: Sequence[int] | None = None,
) -> Transform:
    """Applies the transforms with the same draws to some images, and their geometry to the annotations.

    Args:
        *transforms: Built-in transforms of one image.
        images: The field or fields of images.
        masks: Fields of shape (height, width) or (height, width, channels), which move by nearest neighbour.
        boxes: A field with rows of left, top, right and bottom, in pixels of the upright image. Those that are
            cropped away leave, with their rows of the next three.
        box_fields: Fields with a row of any kind for each box.
        mask_fill: What `masks` get where the image is padded, such as 255 for the class to ignore.
        instance_masks: A field of shape (objects, height, width).
        keypoints: A field of shape (objects, points, 3), with x, y and visible. One that is cropped away becomes zeros.
        keypoint_flip: For each point the number of its mirror image. It is needed if a transform may flip.

    Example:
        >>> sample = {"image": np.zeros((2, 2, 3), np.uint8), "mask": np.uint8([[1, 2], [3, 4]])}
        >>> joint = fl.image.together(fl.image.pad((1, 0)), fl.image.random_flip(1), masks="mask", mask_fill=255)
        >>> fl.image.apply(sample, joint)["mask"].tolist()
        [[255, 2, 1, 255], [255, 4, 3, 255]]
    """
    if not transforms:
        raise TypeError("together needs at least one transform")
    kinds: set[str] = set()
    for number, transform in enumerate(transforms):
        if not isinstance(transform, StepTransform | Normalize) or transform._step_kind == "resize_to_bucket":
            raise TypeError(f"together takes built-in transforms of one image's pixels, not {transform!r}")
        for earlier in transforms[:number]:
            transform._check_after(earlier)
        kinds |= transform._step.kinds if isinstance(transform, StepTransform) else set()
    if boxes is None and (_names(box_fields) or "random_iou_crop" in kinds):
        raise ValueError(
            "box_fields have a row for each box, and random_iou_crop looks at them, so together needs boxes= too"
        )
    flip = None if keypoint_flip is None else tuple(_checks.integer("keypoint_flip", n) for n in keypoint_flip)
    if flip is not None and (sorted(flip) != list(range(len(flip))) or any(flip[m] != n for n, m in enumerate(flip))):
        raise ValueError(f"keypoint_flip must swap pairs of the numbers from 0, and leave the others, not {flip}")
    if keypoints is not None and flip is None and "random_flip" in kinds:
        raise ValueError("a flip makes a left eye a right one, so pass keypoint_flip; list(range(n)) swaps nothing")
    instances = Instances(boxes, _names(box_fields), instance_masks, keypoints, flip)
    return _Together(
        transforms,
        images,
        masks,
        mask_fill if mask_fill != mask_fill else _checks.number("mask_fill", mask_fill),
        instances,
    )
