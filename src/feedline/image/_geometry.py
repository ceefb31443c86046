"""Resizes, crops and flips."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from feedline import _checks, _native
from feedline._plan.columns import Column
from feedline._plan.keys import Indices, Keys
from feedline._plan.transform import Transform
from feedline._plan.workspace import Workspace
from feedline.image._pictures import ImageTransform, Pictures
from feedline.image._recipe import MAX_PIXELS, Size, Step


class _Geometry(ImageTransform):
    def __init__(self, name: str, arguments: str, step: Step) -> None:
        super().__init__(name, arguments)
        self._step = step
        self._is_random = name.startswith("random")

    def _apply(self, column: Column, keys: Keys, origins: Indices, space: Workspace) -> Column:
        pictures = self._pictures(column, origins, space)
        recipe = pictures.recipe
        recipe = recipe._replace(steps=(*recipe.steps, self._step), names=(*recipe.names, self._name))
        return Pictures(pictures.inputs, origins, recipe, np.concatenate([pictures.keys, keys[:, None]], axis=1))


def _integers(name: str, value: Any, counts: Sequence[int], least: int) -> list[int]:
    items = list(value) if np.ndim(value) else [value]
    if len(items) not in counts:
        raise ValueError(f"{name} must have {' or '.join(map(str, counts))} numbers, not {value!r}")
    return [_checks.integer(name, item, least=least, most=MAX_PIXELS) for item in items]


def _size(value: Any) -> Size:
    sides = _integers("size", value, (1, 2), least=1)
    if sides[0] * sides[-1] > MAX_PIXELS:
        raise ValueError(f"size {value!r} is over the limit of {MAX_PIXELS} pixels")
    return sides[0], sides[-1]


def _range(name: str, value: Any) -> tuple[float, float]:
    if np.shape(value) != (2,):
        raise ValueError(f"{name} must be a pair (low, high), not {value!r}")
    low, high = (_checks.number(name, item, least=0) for item in value)
    if low > high or not high:
        raise ValueError(f"{name} must be a pair (low, high) with low <= high and high > 0, not {value!r}")
    return low, high


def resize(size: int | Sequence[int], *, max_size: int | None = None) -> Transform:
    """Bilinear with antialiasing, to (height, width); one number gives the shorter side, and keeps the proportions.

    With one number, `max_size` limits the longer side.
    """
    height, width = _size(size)
    if np.size(size) == 2:
        if max_size is not None:
            raise ValueError("max_size goes with a size of one number, the shorter side")
        return _Geometry("resize", f"{(height, width)}", Step(_native.Step.RESIZE, height, width))
    longest = 0 if max_size is None else _checks.integer("max_size", max_size, least=height, most=MAX_PIXELS)
    arguments = f"{height}, max_size={longest}" if longest else f"{height}"
    return _Geometry("resize", arguments, Step(_native.Step.RESIZE_SHORTER, arguments=(height, longest)))


def center_crop(size: int | Sequence[int]) -> Transform:
    """The middle (height, width), or square. A smaller picture is padded with black."""
    return _Geometry("center_crop", f"{_size(size)}", Step(_native.Step.CENTER_CROP, *_size(size)))


def random_crop(size: int | Sequence[int], padding: int | Sequence[int] = 0) -> Transform:
    """A (height, width), or square, from anywhere in the picture.

    Black `padding` is added first: one number, (left and right, top and bottom) or (left, top, right, bottom).
    """
    sides = tuple((_integers("padding", padding, (1, 2, 4), least=0) * 4)[:4])
    step = Step(_native.Step.RANDOM_CROP, *_size(size), sides)
    return _Geometry("random_crop", f"{_size(size)}, padding={sides}", step)


def random_resized_crop(
    size: int | Sequence[int], scale: Sequence[float] = (0.08, 1.0), ratio: Sequence[float] = (3 / 4, 4 / 3)
) -> Transform:
    """A box with a share of the area within `scale` and a width over height within `ratio`, resized to `size`."""
    areas, ratios = _range("scale", scale), _range("ratio", ratio)
    if not ratios[0]:
        raise ValueError(f"ratio must be above 0, not {ratio!r}")
    step = Step(_native.Step.RANDOM_RESIZED_CROP, *_size(size), (*areas, *ratios))
    return _Geometry("random_resized_crop", f"{_size(size)}, scale={areas}, ratio=({ratios[0]:g}, {ratios[1]:g})", step)


def random_flip(p: float = 0.5) -> Transform:
    """Mirrors left and right with probability `p`."""
    chance = _checks.number("p", p, least=0, most=1)
    return _Geometry("random_flip", f"p={chance}", Step(_native.Step.RANDOM_FLIP, arguments=(chance,)))
