"""Transforms without a dataset."""

import os
from typing import Any

from feedline._ops.memory_sources import SequenceSource
from feedline.dataset import Dataset
from feedline.image._decode import decode, load
from feedline.image._transform import ImageTransform


def apply(picture: Any, *transforms: Any, seed: int = 0) -> Any:
    """Transforms one image now, exactly as a dataset would: for serving, and for notebooks.

    Args:
        image: An array, a PIL image, a file's bytes, a path, or a dict with the field `image`.
        *transforms: Whatever `map` takes.
        seed: Decides the draws.

    Example:
        >>> fl.image.apply(np.zeros((40, 60, 3), np.uint8), fl.image.resize(20), fl.image.normalize(0.5, 0.5)).shape
        (3, 20, 30)
    """
    if not (transforms and isinstance(transforms[0], ImageTransform) and transforms[0]._name in ("decode", "load")):
        opening = [load()] if isinstance(picture, str | os.PathLike) else [decode()] * isinstance(picture, bytes)
        transforms = (*opening, *transforms)
    one = Dataset(SequenceSource([picture])).shuffle(seed=seed)
    return (one.map(*transforms) if transforms else one)[0]
