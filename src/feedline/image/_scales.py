"""The random sizes and crops of detection and segmentation, and the buckets of text-to-image models."""

from collections.abc import Hashable, Sequence

import numpy as np

from feedline import _checks
from feedline._columns.columns import ArrayRows, Column, Fields
from feedline._columns.context import TaskContext
from feedline._columns.keys import Indices, Keys
from feedline._native import steps
from feedline.image._arguments import integers, interpolation_of, positive_span, size_of, span
from feedline.image._recipe import MAX_PIXELS, step_of
from feedline.image._steps import StepTransform
from feedline.transform import Transform


def random_resize(min_size: int, max_size: int, interpolation: str = "bilinear") -> Transform:
    """Resizes to a random shorter side, and keeps the proportions.

    Args:
        min_size: The least that the shorter side becomes.
        max_size: It stays below this.
        interpolation: `"nearest"`, `"bilinear"` or `"bicubic"`.

    Example:
        >>> fl.image.apply(np.zeros((4, 6, 3), np.uint8), fl.image.random_resize(8, 9)).shape
        (8, 12, 3)
    """
    least = _checks.integer("min_size", min_size, least=1, most=MAX_PIXELS)
    beyond = _checks.integer("max_size", max_size, least=least + 1, most=MAX_PIXELS)
    step = step_of(steps.random_resize, least=least, beyond=beyond, interpolation=interpolation_of(interpolation))
    return StepTransform("random_resize", f"{least}, {beyond}", step, is_random=True)


def random_shortest_size(
    min_size: int | Sequence[int], max_size: int | None = None, interpolation: str = "bilinear"
) -> Transform:
    """Resizes to one of some shorter sides, and keeps the proportions, as DETR does.

    Args:
        min_size: The shorter sides to choose from.
        max_size: A limit on the longer side.
        interpolation: `"nearest"`, `"bilinear"` or `"bicubic"`.

    Example:
        >>> fl.image.apply(np.zeros((4, 8, 3), np.uint8), fl.image.random_shortest_size([16, 20], max_size=24)).shape
        (12, 24, 3)
    """
    shorter = integers("min_size", min_size, [np.size(min_size) or 1], least=1)
    longest = 0 if max_size is None else _checks.integer("max_size", max_size, least=1, most=MAX_PIXELS)
    how = interpolation_of(interpolation)
    step = step_of(steps.random_shortest_size, shorter=shorter, longest=longest, interpolation=how)
    return StepTransform("random_shortest_size", f"{shorter}, max_size={max_size}", step, is_random=True)


def scale_jitter(
    target_size: int | Sequence[int], scale_range: Sequence[float] = (0.1, 2.0), interpolation: str = "bilinear"
) -> Transform:
    """Large-scale jitter: resizes to fit a frame, and then by a random factor.

    Args:
        target_size: The frame as (width, height), in which order torchvision's takes it.
        scale_range: The factors.
        interpolation: `"nearest"`, `"bilinear"` or `"bicubic"`.

    Example:
        >>> fl.image.apply(np.zeros((4, 8, 3), np.uint8), fl.image.scale_jitter((16, 16), (2, 2))).shape
        (16, 32, 3)
    """
    (width, height), factors = size_of(target_size), positive_span("scale_range", scale_range)
    how = interpolation_of(interpolation)
    step = step_of(steps.scale_jitter, target=(height, width), scale=factors, interpolation=how)
    return StepTransform("scale_jitter", f"{(width, height)}, {factors}", step, is_random=True)


class _IouCrop(StepTransform):
    def _apply(self, column: Column, keys: Keys, origins: Indices, context: TaskContext) -> Column:
        raise TypeError("random_iou_crop looks at the boxes, so put it in together(..., boxes=)")


def random_iou_crop(
    min_scale: float = 0.3,
    max_scale: float = 1.0,
    min_aspect_ratio: float = 0.5,
    max_aspect_ratio: float = 2.0,
    sampler_options: Sequence[float] | None = None,
    trials: int = 40,
) -> Transform:
    """SSD's crop, for `together`: one that overlaps a box by enough. Boxes whose centre it lacks leave.

    Args:
        min_scale: The least share of each side.
        max_scale: The largest.
        min_aspect_ratio: The least width over height.
        max_aspect_ratio: The largest.
        sampler_options: The least intersections over union to choose from; 1 leaves the image whole.
        trials: How many crops are tried before another is chosen.

    Example:
        >>> sample = {"image": np.zeros((40, 40, 3), np.uint8), "boxes": [[10, 10, 30, 30]]}
        >>> len(fl.image.apply(sample, fl.image.together(fl.image.random_iou_crop(), boxes="boxes"))["boxes"])
        1
    """
    scale = span("min_scale and max_scale", (min_scale, max_scale), 0, 1)
    ratio = positive_span("the aspect ratios", (min_aspect_ratio, max_aspect_ratio))
    options = [0, 0.1, 0.3, 0.5, 0.7, 0.9, 1] if sampler_options is None else sampler_options
    if not (overlaps := [_checks.number("sampler_options", one, least=0) for one in options]):
        raise ValueError("sampler_options must not be empty")
    tries = _checks.integer("trials", trials, least=1, most=10_000)
    step = step_of(steps.random_iou_crop, scale=scale, ratio=ratio, overlaps=overlaps, trials=tries)
    return _IouCrop("random_iou_crop", f"{scale}, {ratio}, {overlaps}, {tries}", step, is_random=True)


class _ResizeToBucket(StepTransform):
    def _default_field(self, fields: Fields) -> Hashable:
        return None

    def _apply(self, column: Column, keys: Keys, origins: Indices, context: TaskContext) -> Column:
        if not isinstance(column, Fields):
            return self._apply(Fields(dict, {"image": column}, len(column)), keys, origins, context)
        name = super()._default_field(column)
        pictures = self._pictures(column.field(name), origins, context).with_step(self._step, self._name, keys)
        measures = pictures.measured(context)
        resized = column.with_field(name, pictures.of_sizes(measures.results))
        buckets = ArrayRows(measures.buckets.copy(), materialized=True)
        return resized.with_field("bucket" if column.layout.kind is dict else len(column.columns), buckets)


def resize_to_bucket(sizes: Sequence[Sequence[int]], interpolation: str = "bilinear") -> Transform:
    """Resizes and crops to the size whose proportions are nearest, and adds its number as the field `bucket`.

    It reads only each file's header, so `grouped_batch(n, "bucket")` holds no pixels.

    Args:
        sizes: Pairs of height and width.
        interpolation: `"nearest"`, `"bilinear"` or `"bicubic"`.

    Example:
        >>> buckets = fl.image.resize_to_bucket([(4, 4), (2, 4)])
        >>> sample = fl.image.apply({"image": np.zeros((9, 20, 3), np.uint8)}, buckets)
        >>> sample["image"].shape, int(sample["bucket"])
        ((2, 4, 3), 1)
    """
    if not len(sizes) or np.shape(sizes) != (len(sizes), 2):
        raise ValueError(f"sizes must be a list of (height, width), not {sizes!r}")
    pairs = list(map(size_of, sizes))
    step = step_of(steps.resize_to_bucket, sizes=pairs, interpolation=interpolation_of(interpolation))
    return _ResizeToBucket("resize_to_bucket", f"{pairs}", step)
