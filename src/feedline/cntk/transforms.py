"""The transforms of `cntk.io.transforms`, for the `transforms` list of an image stream."""

import os
from collections.abc import Sequence
from typing import Any
from xml.etree import ElementTree

import numpy as np

from feedline import _checks
from feedline._native import Fit, Interpolation, Placement, steps
from feedline._readers.listing import PathLike
from feedline._storage.files import absolute, read_whole
from feedline.cntk._image_stream import Color, Crop, Mean, Scale
from feedline.cntk._streams import SetupError
from feedline.errors import DataError
from feedline.image._recipe import MAX_PIXELS, step_of

__all__ = ["color", "crop", "mean", "scale"]

_PLACEMENTS = {
    "center": Placement.CENTER,
    "randomside": Placement.ANYWHERE,
    "randomarea": Placement.ANYWHERE,
    "multiview10": Placement.TEN_VIEWS,
}
_INTERPOLATIONS = {name: Interpolation[f"OPENCV_{name.upper()}"] for name in ("nearest", "linear", "cubic", "lanczos")}
_FITS = {fit.name.lower(): fit for fit in Fit}


def _word(name: str, value: Any, choices: Sequence[str]) -> str:
    return _checks.choice(name, value.lower() if isinstance(value, str) else value, choices)


def _pair(name: str, value: Any) -> tuple[Any, Any]:
    items = list(value) if np.ndim(value) else [value]
    if len(items) not in (1, 2):
        raise ValueError(f"{name} must be one number or two, not {value!r}")
    return items[0], items[-1]


def _ratios(name: str, value: Any, jitter: bool, most: float | None) -> tuple[float, float] | None:
    low, high = (_checks.number(name, item, least=0, most=most) for item in _pair(name, value))
    if low > high or (high and not low):
        raise SetupError(f"{name} must have 0 < low <= high, or be 0 for unset, not {value!r}")
    return (low, high if jitter else low) if low else None


def crop(
    crop_type: str = "center",
    crop_size: int | Sequence[int] = 0,
    side_ratio: float | Sequence[float] = 0.0,
    area_ratio: float | Sequence[float] = 0.0,
    aspect_ratio: float | Sequence[float] = 1.0,
    jitter_type: str = "none",
) -> Any:
    """Cuts a box from each image.

    Args:
        crop_type: `"center"`; `"randomside"` and `"randomarea"` place it anywhere, and flip it half of the time;
            `"multiview10"` gives the corners and the centre, and then those mirrored.
        crop_size: Its (width, height) in pixels.
        side_ratio: Or its share of the shorter side, as a number or a range.
        area_ratio: Or its share of the area.
        aspect_ratio: Its width over its height.
        jitter_type: `"uniratio"` draws from each range. With `"none"`, the low end is used.

    Example:
        >>> import feedline.cntk as io
        >>> steps = [io.transforms.crop(crop_size=(6, 4))]
        >>> images = io.ImageDeserializer("train_map.txt", io.StreamDefs(x=io.StreamDef("image", transforms=steps)))
        >>> io.MinibatchSource(images).next_minibatch(1)["x"].shape
        (1, 1, 3, 4, 6)
    """
    kind = _word("crop_type", crop_type, list(_PLACEMENTS))
    jitter = _word("jitter_type", jitter_type, ("none", "uniratio")) == "uniratio"
    width, height = (
        _checks.integer("crop_size", side, least=0, most=MAX_PIXELS) for side in _pair("crop_size", crop_size)
    )
    if bool(width) != bool(height):
        raise SetupError(f"crop_size needs a width and a height above 0, or 0 for unset, not {crop_size!r}")
    sides, areas = _ratios("side_ratio", side_ratio, jitter, 1), _ratios("area_ratio", area_ratio, jitter, 1)
    if sides and areas:
        raise SetupError("give side_ratio or area_ratio, not both")
    aspects = _ratios("aspect_ratio", aspect_ratio, jitter, None) or (1, 1)
    size = (height, width) if width else None
    step = step_of(steps.cntk_crop, size=size, side=sides, area=areas, ratio=aspects, placement=_PLACEMENTS[kind])
    return Crop(step, views=10 if kind == "multiview10" else 1)


def scale(
    width: int,
    height: int,
    channels: int,
    interpolations: str = "linear",
    scale_mode: str = "fill",
    pad_value: int = -1,
) -> Any:
    """Resizes each image as OpenCV does, without antialiasing.

    Args:
        width: In pixels.
        height: In pixels.
        channels: 3, or 1 for grey.
        interpolations: `"nearest"`, `"linear"`, `"cubic"` or `"lanczos"`.
        scale_mode: `"fill"` stretches, `"crop"` cuts what is left over, and `"pad"` fills.
        pad_value: What it fills with; -1 repeats the edge.

    Example:
        >>> import feedline.cntk as io
        >>> steps = [io.transforms.scale(6, 4, 1)]
        >>> images = io.ImageDeserializer("train_map.txt", io.StreamDefs(x=io.StreamDef("image", transforms=steps)))
        >>> io.MinibatchSource(images).next_minibatch(1)["x"].shape
        (1, 1, 1, 4, 6)
    """
    size = _checks.integer("height", height, least=1), _checks.integer("width", width, least=1)
    if size[0] * size[1] > MAX_PIXELS:
        raise SetupError(f"{width}x{height} is over the limit of {MAX_PIXELS} pixels")
    if _checks.integer("channels", channels) not in (1, 3):
        raise SetupError(f"channels must be 3 for colour or 1 for grey, not {channels}")
    how = _INTERPOLATIONS[_word("interpolations", interpolations, list(_INTERPOLATIONS))]
    fit = _FITS[_word("scale_mode", scale_mode, list(_FITS))]
    pad_value = _checks.integer("pad_value", pad_value, least=-1, most=255)
    return Scale(step_of(steps.cntk_scale, size=size, interpolation=how, fit=fit, pad_value=pad_value), channels)


def mean(filename: PathLike) -> Any:
    """Subtracts a mean image.

    Args:
        filename: An XML file of OpenCV's, as `feedline stats --mean-file` writes. An empty name subtracts nothing.

    Example:
        >>> import feedline.cntk as io
        >>> steps = [io.transforms.scale(8, 8, 3), io.transforms.mean("mean.xml")]
        >>> images = io.ImageDeserializer("train_map.txt", io.StreamDefs(x=io.StreamDef("image", transforms=steps)))
        >>> round(abs(float(io.MinibatchSource(images).next_minibatch(1)["x"].asarray().mean())) / 10)
        0
    """
    if not os.fspath(filename):
        return Mean("", None)
    path = absolute(filename)
    content = read_whole(path)
    try:
        root = ElementTree.fromstring(content.lstrip())
        texts = [root.findtext(name) for name in ("Row", "Col", "Channel", "MeanImg/data")]
        if None in texts:
            raise ValueError("expected the elements Channel, Row, Col and MeanImg/data")
        shape = [_checks.integer("a size", int(str(text)), least=1) for text in texts[:3]]
        values = np.array(str(texts[3]).split(), np.float32).reshape(shape)
    except (ElementTree.ParseError, ValueError, LookupError) as error:
        raise DataError(f"{path} is not a mean file: {error}", path=path) from error
    return Mean(path, np.ascontiguousarray(values.transpose(2, 0, 1)))


def color(brightness_radius: float = 0.0, contrast_radius: float = 0.0, saturation_radius: float = 0.0) -> Any:
    """Changes the colours of each image, each aspect by a random share of up to its radius.

    Args:
        brightness_radius: From 0 to 1.
        contrast_radius: From 0 to 1.
        saturation_radius: From 0 to 1.

    Example:
        >>> import feedline.cntk as io
        >>> steps = [io.transforms.scale(8, 8, 3), io.transforms.color(0.4, 0.4, 0.4)]
        >>> images = io.ImageDeserializer("train_map.txt", io.StreamDefs(x=io.StreamDef("image", transforms=steps)))
        >>> io.MinibatchSource(images).next_minibatch(1)["x"].shape
        (1, 1, 3, 8, 8)
    """
    radii = {"brightness": brightness_radius, "contrast": contrast_radius, "saturation": saturation_radius}
    return Color(tuple(_checks.number(f"{name}_radius", radius, least=0, most=1) for name, radius in radii.items()))
