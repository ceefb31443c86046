"""From bytes of brightness to the floats that a model takes."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from feedline import _checks
from feedline._columns.columns import Column, Objects
from feedline._columns.context import TaskContext
from feedline._columns.keys import Indices, Keys
from feedline._extras import require
from feedline.image._pictures import looks_planar
from feedline.image._recipe import Normalization
from feedline.image._transform import ImageTransform
from feedline.transform import Transform

IMAGENET_MEAN = (0.485, 0.456, 0.406)
IMAGENET_STD = (0.229, 0.224, 0.225)


class Normalize(ImageTransform):
    def __init__(self, how: Normalization) -> None:
        layout = "CHW" if how.planar else "HWC"
        arguments = f"{how.mean}, {how.std}, layout={layout!r}, dtype={how.dtype.name!r}"
        super().__init__(*("channels_first", "") if how.keeps_values else ("normalize", arguments))
        self._how = how

    def _apply(self, column: Column, keys: Keys, origins: Indices, context: TaskContext) -> Column:
        pictures = self._pictures(column, origins, context)
        if not all(self._how.fits(count or 1) for count in pictures.channel_counts()):
            for row, origin in enumerate(origins):
                (channels,) = pictures.take(slice(row, row + 1)).channel_counts()
                if not self._how.fits(channels or 1):
                    given = max(len(self._how.mean), len(self._how.std))
                    raise ValueError(
                        f"normalize is for {given} channels, but {context.name_sample(origin)} has {channels}"
                    )
        if pictures.recipe.item != np.uint8:
            return Objects([self._of_wide(picture) for picture in pictures.values(context)])
        return pictures.with_normalization(self._how, self._name)

    def _of_wide(self, picture: Any) -> Any:
        how, full = self._how, 65535 if picture.dtype == np.uint16 else 1
        if not how.keeps_values:
            mean, std = np.array([np.broadcast_to(one, picture.shape[-1]) for one in (how.mean, how.std)])
            picture = (picture * np.float32(1 / (full * std)) - np.float32(mean / std)).astype(how.dtype, copy=False)
        return np.ascontiguousarray(np.moveaxis(picture, -1, -3)) if how.planar else picture


def is_planar(picture: Any) -> bool:
    """Floats have their channels first, as `normalize` leaves them, unless the last axis looks more like channels."""
    first, last = ((size <= 4) + (size == 3) for size in picture.shape[::2])
    return bool(first >= last if picture.dtype.kind in "fV" else looks_planar(picture.shape))


def _per_channel(name: str, value: Any) -> tuple[float, ...]:
    items = np.asarray(value).reshape(-1).tolist()
    if not items:
        raise ValueError(f"{name} needs a number, or one for each channel")
    return tuple(_checks.number(name, item) for item in items)


def normalize(
    mean: float | Sequence[float], std: float | Sequence[float], *, layout: str = "CHW", dtype: DTypeLike = "float32"
) -> Transform:
    """(value / 255 - mean) / std. uint16 is divided by 65,535, and float32 by nothing.

    Args:
        mean: One number, or one for each channel.
        std: The same.
        layout: `"CHW"` or `"HWC"`.
        dtype: `"float32"`, `"float16"` or `"bfloat16"`. The last needs the package `ml_dtypes`.

    Example:
        >>> fl.image.apply(np.uint8([[0, 255]]), fl.image.normalize(0.5, 0.5)).tolist()
        [[[-1.0, 1.0]]]
    """
    means, deviations = _per_channel("mean", mean), _per_channel("std", std)
    if min(deviations) <= 0:
        raise ValueError(f"std must be above 0, not {std!r}")
    if len({len(means), len(deviations)} - {1}) > 1:
        raise ValueError(f"mean has {len(means)} numbers and std {len(deviations)}")
    dtype = require("ml_dtypes", "bfloat16").bfloat16 if str(dtype).endswith("bfloat16") else dtype
    _checks.choice("dtype", (kind := np.dtype(dtype).newbyteorder("=")).name, ("float32", "float16", "bfloat16"))
    return Normalize(Normalization(means, deviations, _checks.choice("layout", layout, ("CHW", "HWC")) == "CHW", kind))


def channels_first() -> Transform:
    """Gives (channels, height, width) with the values unchanged, as for normalising on the GPU. It comes last.

    Example:
        >>> picture = fl.image.apply(np.zeros((4, 6, 3), np.uint8), fl.image.channels_first())
        >>> picture.shape, picture.dtype.name
        ((3, 4, 6), 'uint8')
    """
    return Normalize(Normalization((0,), (1,), True, np.dtype(np.uint8)))
