"""Resizes, crops, flips and warps."""

from collections.abc import Sequence
from typing import Any, cast

import numpy as np

from feedline import _checks
from feedline._native import steps
from feedline.image._arguments import around, fill_of, integers, interpolation_of, pair, positive_span, size_of, span
from feedline.image._recipe import MAX_PIXELS, step_of
from feedline.image._steps import StepTransform
from feedline.transform import Transform


def resize(size: int | Sequence[int], interpolation: str = "bilinear", *, max_size: int | None = None) -> Transform:
    """Resizes the image, with antialiasing.

    Args:
        size: Its (height, width). One number is the shorter side, and keeps the proportions.
        interpolation: `"nearest"`, `"bilinear"` or `"bicubic"`.
        max_size: With one number, a limit on the longer side.

    Example:
        >>> photo = np.zeros((60, 80, 3), np.uint8)
        >>> fl.image.apply(photo, fl.image.resize(30)).shape
        (30, 40, 3)
    """
    if type(second := cast(object, interpolation)) is int and isinstance(size, int):
        raise ValueError(f"interpolation is no side; for a height and a width, write resize(({size}, {second}))")
    (height, width), how = size_of(size), interpolation_of(interpolation)
    if np.size(size) == 2:
        if max_size is not None:
            raise ValueError("max_size goes with a size of one number, the shorter side")
        step = step_of(steps.resize, size=(height, width), interpolation=how)
        return StepTransform("resize", f"{(height, width)}", step)
    longest = 0 if max_size is None else _checks.integer("max_size", max_size, least=height, most=MAX_PIXELS)
    arguments = f"{height}, max_size={longest}" if longest else f"{height}"
    step = step_of(steps.resize_shorter, shorter=height, longest=longest, interpolation=how)
    return StepTransform("resize", arguments, step)


def letterbox(
    size: int | Sequence[int], interpolation: str = "bilinear", *, fill: int | Sequence[int] = 0
) -> Transform:
    """Makes the image as large as fits a frame, with its proportions kept, and puts it in the middle.

    Args:
        size: The frame's (height, width), or the side of a square.
        interpolation: `"nearest"`, `"bilinear"` or `"bicubic"`.
        fill: The colour of the rest.

    Example:
        >>> photo = np.zeros((60, 80, 3), np.uint8)
        >>> fl.image.apply(photo, fl.image.letterbox(8, fill=9))[:, 0, 0].tolist()
        [9, 0, 0, 0, 0, 0, 0, 9]
    """
    sides, how, colour = size_of(size), interpolation_of(interpolation), fill_of(fill)
    return StepTransform("letterbox", f"{sides}", step_of(steps.letterbox, size=sides, interpolation=how, fill=colour))


def center_crop(size: int | Sequence[int]) -> Transform:
    """Cuts a box from the middle. A smaller image is padded with black.

    Args:
        size: Its (height, width), or the side of a square.

    Example:
        >>> photo = np.zeros((60, 80, 3), np.uint8)
        >>> fl.image.apply(photo, fl.image.center_crop(50)).shape
        (50, 50, 3)
    """
    return StepTransform("center_crop", f"{size_of(size)}", step_of(steps.center_crop, size=size_of(size)))


def random_crop(
    size: int | Sequence[int],
    padding: int | Sequence[int] = 0,
    *,
    pad_if_needed: bool = False,
    fill: float | Sequence[float] = 0,
) -> Transform:
    """Cuts a box from anywhere in the image.

    Args:
        size: Its (height, width), or the side of a square.
        padding: What is added first: one number, (left and right, top and bottom) or (left, top, right, bottom).
        pad_if_needed: Pads an image that is smaller than the box, so that it lands anywhere in it.
        fill: The colour of the padding.

    Example:
        >>> fl.image.apply(np.zeros((4, 9, 3), np.uint8), fl.image.random_crop(6, pad_if_needed=True)).shape
        (6, 6, 3)
    """
    left, top, right, bottom = sides = tuple((integers("padding", padding, (1, 2, 4), least=0) * 4)[:4])
    options: dict[str, Any] = {"pad_if_needed": _checks.flag("pad_if_needed", pad_if_needed), "fill": fill_of(fill)}
    step = step_of(steps.random_crop, size=size_of(size), left=left, top=top, right=right, bottom=bottom, **options)
    arguments = f"{size_of(size)}, padding={sides}" + ", pad_if_needed=True" * pad_if_needed
    return StepTransform("random_crop", arguments, step, is_random=True)


def random_resized_crop(
    size: int | Sequence[int],
    scale: Sequence[float] = (0.08, 1.0),
    ratio: Sequence[float] = (3 / 4, 4 / 3),
    interpolation: str = "bilinear",
) -> Transform:
    """Cuts a box of random size, proportions and place, and resizes it, as for training on ImageNet.

    Args:
        size: The result's (height, width), or the side of a square.
        scale: The least and the largest share of the area.
        ratio: The least and the largest width over height.
        interpolation: `"nearest"`, `"bilinear"` or `"bicubic"`.

    Example:
        >>> photo = np.zeros((60, 80, 3), np.uint8)
        >>> fl.image.apply(photo, fl.image.random_resized_crop(224)).shape
        (224, 224, 3)
    """
    areas, ratios = span("scale", scale), positive_span("ratio", ratio)
    if not areas[1]:
        raise ValueError(f"scale must reach above 0, not {scale!r}")
    sides, how = size_of(size), interpolation_of(interpolation)
    step = step_of(steps.random_resized_crop, size=sides, area=areas, ratio=ratios, interpolation=how)
    arguments = f"{sides}, scale={areas}, ratio=({ratios[0]:g}, {ratios[1]:g})"
    return StepTransform("random_resized_crop", arguments, step, is_random=True)


def random_flip(p: float = 0.5) -> Transform:
    """Mirrors left and right.

    Args:
        p: The probability of that.

    Example:
        >>> fl.image.apply(np.uint8([[1, 2, 3]]), fl.image.random_flip(p=1)).ravel().tolist()
        [3, 2, 1]
    """
    chance = _checks.number("p", p, least=0, most=1)
    step = step_of(steps.random_flip, probability=chance, vertical=False)
    return StepTransform("random_flip", f"p={chance}", step, is_random=True)


def random_affine(
    degrees: float | Sequence[float],
    translate: Sequence[float] | None = None,
    scale: Sequence[float] | None = None,
    shear: float | Sequence[float] | None = None,
    interpolation: str = "nearest",
    fill: int | Sequence[int] = 0,
    center: Sequence[float] | None = None,
) -> Transform:
    """Turns, moves, scales and shears the image within its frame.

    Args:
        degrees: A range to turn clockwise by, or one number for either way.
        translate: The largest shares of the width and the height to move by.
        scale: A range of factors.
        shear: A range of degrees along x, or one number for either way. Four numbers give x and then y.
        interpolation: `"nearest"`, `"bilinear"` or `"bicubic"`.
        fill: The colour of what is uncovered.
        center: The point (x, y) that stays; by default the middle.

    Example:
        >>> photo = np.zeros((60, 80, 3), np.uint8)
        >>> fl.image.apply(photo, fl.image.random_affine(15, translate=(0.1, 0.1))).shape
        (60, 80, 3)
    """
    slants: Any = 0 if shear is None else shear
    across, down = (slants[:2], slants[2:]) if np.size(slants) == 4 else (slants, 0)
    step = step_of(
        steps.random_affine,
        degrees=(angles := around("degrees", degrees, 0, -1e6, 1e6)),
        translate=(0, 0) if translate is None else pair("translate", translate, 0, 1),
        scale=(1, 1) if scale is None else positive_span("scale", scale),
        shear_x=around("shear", across, 0, -180, 180),
        shear_y=around("shear", down, 0, -180, 180),
        center=None if center is None else pair("center", center, -MAX_PIXELS, MAX_PIXELS),
        interpolation=interpolation_of(interpolation),
        fill=fill_of(fill),
    )
    arguments = f"{angles}, translate={translate}, scale={scale}, shear={shear}, center={center}"
    return StepTransform("random_affine", arguments, step, is_random=True)


def random_vertical_flip(p: float = 0.5) -> Transform:
    """Mirrors top and bottom.

    Args:
        p: The probability of that.

    Example:
        >>> fl.image.apply(np.uint8([[1], [2]]), fl.image.random_vertical_flip(1)).ravel().tolist()
        [2, 1]
    """
    step = step_of(steps.random_flip, probability=_checks.number("p", p, least=0, most=1), vertical=True)
    return StepTransform("random_vertical_flip", f"p={p}", step, is_random=True)


def random_rot90() -> Transform:
    """Turns the image by 0, 90, 180 or 270 degrees, each as likely as the others.

    Example:
        >>> sorted(fl.image.apply(np.zeros((4, 6, 1), np.uint8), fl.image.random_rot90()).shape)
        [1, 4, 6]
    """
    return StepTransform("random_rot90", "", step_of(steps.random_rot90), is_random=True)


def random_rotation(
    degrees: float | Sequence[float],
    interpolation: str = "nearest",
    expand: bool = False,
    center: Sequence[float] | None = None,
    fill: float | Sequence[float] = 0,
) -> Transform:
    """Turns the image against the clock.

    Args:
        degrees: A range, or one number for either way.
        interpolation: `"nearest"`, `"bilinear"` or `"bicubic"`.
        expand: Makes the result large enough for the whole image, if that turns about its middle.
        center: The point (x, y) to turn about; by default the middle.
        fill: The colour of the corners.

    Example:
        >>> fl.image.apply(np.uint8([[1, 2]]), fl.image.random_rotation((90, 90), expand=True))[..., 0].tolist()
        [[2], [1]]
    """
    step = step_of(
        steps.random_rotation,
        degrees=(angles := around("degrees", degrees, 0, -1e6, 1e6)),
        expand=_checks.flag("expand", expand),
        center=None if center is None else pair("center", center, -MAX_PIXELS, MAX_PIXELS),
        interpolation=interpolation_of(interpolation),
        fill=fill_of(fill),
    )
    return StepTransform("random_rotation", f"{angles}, expand={expand}, center={center}", step, is_random=True)
