"""What the decoders that give plain arrays have in common."""

import math
from typing import Any

import numpy as np
from numpy.typing import NDArray

from feedline._storage.files import MAX_FILE_BYTES
from feedline.image._recipe import MAX_PIXELS

ORIENTATION = 0x0112  # the tag, in EXIF and TIFF alike


def check_size(height: int, width: int, bands: int = 1, itemsize: int = 1) -> None:
    """From the header, before any memory is taken."""
    if min(height, width, bands) < 1:
        raise ValueError(f"its header claims {width}x{height} pixels of {bands} bands, which is no image")
    if height * width > MAX_PIXELS:
        raise ValueError(f"its header claims {width}x{height} pixels, over the limit of {MAX_PIXELS}")
    if (size := math.prod((height, width, bands, itemsize))) > MAX_FILE_BYTES:
        raise ValueError(f"its header claims {size:,} bytes of pixels, over the limit of {MAX_FILE_BYTES:,}")


def upright(array: NDArray[Any], orientation: Any) -> NDArray[Any]:
    array = array.swapaxes(0, 1) if orientation in (5, 6, 7, 8) else array
    rows, columns = (-1 if orientation in flipping else 1 for flipping in ((3, 4, 7, 8), (2, 3, 6, 7)))
    return np.ascontiguousarray(array[::rows, ::columns])


def as_stored(array: NDArray[Any], orientation: Any) -> NDArray[Any]:
    """Undoes `upright`. All but the two quarter turns undo themselves."""
    return upright(array, 8 if orientation == 6 else 6 if orientation == 8 else orientation)
