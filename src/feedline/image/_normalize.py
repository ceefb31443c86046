"""From bytes of brightness to the floats that a model takes."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from feedline import _checks
from feedline._columns.columns import Column
from feedline._columns.context import TaskContext
from feedline._columns.keys import Indices, Keys
from feedline.image._pictures import ImageTransform, Pictures
from feedline.image._recipe import Normalization
from feedline.transform import Transform

IMAGENET_MEAN = (0.485, 0.456, 0.406)
IMAGENET_STD = (0.229, 0.224, 0.225)


class Normalize(ImageTransform):
    def __init__(self, how: Normalization) -> None:
        layout = "CHW" if how.planar else "HWC"
        super().__init__("normalize", f"{how.mean}, {how.std}, layout={layout!r}, dtype={how.dtype.name!r}")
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
        recipe = pictures.recipe._replace(normalization=self._how, names=(*pictures.recipe.names, self._name))
        return Pictures(pictures.inputs, origins, recipe, pictures.keys)


def is_planar(picture: Any) -> bool:
    """Floats have their channels first, as `normalize` leaves them, unless the last axis looks more like channels."""
    first, last = ((size <= 4) + (size == 3) for size in picture.shape[::2])
    return bool(picture.dtype.kind == "f" and first >= last)


def _per_channel(name: str, value: Any) -> tuple[float, ...]:
    items = np.asarray(value).reshape(-1).tolist()
    if not items:
        raise ValueError(f"{name} needs a number, or one for each channel")
    return tuple(_checks.number(name, item) for item in items)


def normalize(
    mean: float | Sequence[float], std: float | Sequence[float], *, layout: str = "CHW", dtype: DTypeLike = "float32"
) -> Transform:
    """(value / 255 - mean) / std, with one number or one for each channel, in the layout "CHW" or "HWC"."""
    means, deviations = _per_channel("mean", mean), _per_channel("std", std)
    if min(deviations) <= 0:
        raise ValueError(f"std must be above 0, not {std!r}")
    if len({len(means), len(deviations)} - {1}) > 1:
        raise ValueError(f"mean has {len(means)} numbers and std {len(deviations)}")
    kind = np.dtype(_checks.choice("dtype", np.dtype(dtype).name, ("float32", "float16")))
    return Normalize(Normalization(means, deviations, _checks.choice("layout", layout, ("CHW", "HWC")) == "CHW", kind))
