"""Draws an image with its boxes, masks and keypoints, for notebooks and for `feedline show`."""

import colorsys
import functools
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray
from PIL import Image, ImageDraw, ImageFont

_GOLDEN_RATIO = 0.618034  # as a step of hue, it keeps neighbouring numbers far apart
_MASK_OPACITY, _NAME_SIZE, _LONGEST_NAME, _DOT = 115, 10, 24, 2


@functools.cache
def font(size: int) -> ImageFont.FreeTypeFont | ImageFont.ImageFont:
    try:
        return ImageFont.truetype("DejaVuSans.ttf", size)
    except OSError:  # Pillow's own has few letters beyond English
        return ImageFont.load_default(size)


def numbered(masks: NDArray[Any]) -> NDArray[np.int32]:
    """One map for masks of shape (N, height, width): 0, or the number from 1 of the smallest object there."""
    numbers = np.zeros(masks.shape[1:], np.int32)
    for index in np.argsort(-np.count_nonzero(masks, axis=(1, 2)), kind="stable"):
        numbers[masks[index] != 0] = index + 1
    return numbers


def draw(pixels: NDArray[np.uint8], fields: Mapping[Any, Any], classes: Sequence[str] | None, side: int) -> Image.Image:
    """`pixels` has 1 or 3 channels, last, and is scaled so that its longer side is `side`.

    Of `fields`, it draws `boxes` with the names of their `labels`, `keypoints`, and `masks` (one for each object) or
    `mask` (a number for each pixel). Those whose shapes do not fit are passed over, as are the rows that pad a batch.
    """
    height, width = pixels.shape[:2]
    scale = side / max(height, width)
    size = max(round(width * scale), 1), max(round(height * scale), 1)
    picture = Image.fromarray(pixels[..., 0] if pixels.shape[2] == 1 else pixels).convert("RGB")
    picture = picture.resize(size, Image.Resampling.NEAREST if scale >= 2 else Image.Resampling.BILINEAR)
    boxes, labels, points, masks, mask = (
        _numbers(fields.get(name)) for name in ("boxes", "labels", "keypoints", "masks", "mask")
    )
    if masks.shape[1:] == (height, width):
        _tint(picture, numbered(masks))
    elif mask.shape in ((height, width), (height, width, 1)):
        _tint(picture, mask.reshape(height, width).astype(np.int32))
    pen = ImageDraw.Draw(picture)
    for index, box in enumerate(boxes * scale if boxes.shape[1:] == (4,) else ()):
        if np.isfinite(box).all() and (box[:2] < box[2:]).all():
            name = _name(labels[index].item(), classes) if labels.shape == (len(boxes),) else ""
            _frame(pen, np.clip(box, 0, np.tile(size, 2) - 1).tolist(), name, _colour(index + 1))
    for index, own in enumerate(points if points.shape[2:] == (3,) else ()):
        for x, y in np.clip(own[(own[:, 2] > 0) & np.isfinite(own).all(axis=1), :2] * scale, -side, 2 * side).tolist():
            pen.ellipse((x - _DOT, y - _DOT, x + _DOT, y + _DOT), _colour(index + 1), "white")
    return picture


def _numbers(value: Any) -> NDArray[Any]:
    try:
        array = np.asarray(value)
    except (ValueError, TypeError):
        return np.empty(0)
    return array if array.dtype.kind in "biuf" else np.empty(0)


def _colour(number: int) -> tuple[int, ...]:
    return tuple(round(255 * share) for share in colorsys.hsv_to_rgb((number - 1) * _GOLDEN_RATIO % 1, 0.7, 1))


def _name(label: float, classes: Sequence[str] | None) -> str:
    name = classes[label] if classes and isinstance(label, int) and 0 <= label < len(classes) else str(label)
    return "".join(filter(str.isprintable, name[:_LONGEST_NAME]))


def _tint(picture: Image.Image, numbers: NDArray[np.int32]) -> None:
    scaled = np.asarray(Image.fromarray(numbers).resize(picture.size, Image.Resampling.NEAREST))
    found, places = np.unique(scaled, return_inverse=True)
    colours = np.array([(*_colour(number), _MASK_OPACITY * (number > 0)) for number in found.tolist()], np.uint8)
    layer = Image.fromarray(colours[places])
    picture.paste(layer, mask=layer)


def _frame(pen: ImageDraw.ImageDraw, box: list[float], name: str, colour: tuple[int, ...]) -> None:
    pen.rectangle(box, outline=colour, width=2)
    if name:
        left, top = box[0], max(box[1] - _NAME_SIZE - 2, 0)
        pen.rectangle((left, top, left + pen.textlength(name, font(_NAME_SIZE)) + 2, top + _NAME_SIZE + 2), colour)
        pen.text((left + 1, top), name, "black", font(_NAME_SIZE))
