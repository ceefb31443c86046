"""Images in NumPy's own format. Only the header is parsed, so nothing is ever unpickled."""

import io
import math
from typing import Any

import numpy as np
from numpy.lib import format as npy
from numpy.typing import NDArray

from feedline.image._arrays import check_size

SIGNATURE = npy.MAGIC_PREFIX


def read(data: bytes) -> NDArray[Any]:
    """Height, width, channels."""
    file = io.BytesIO(data)
    read_header = npy.read_array_header_1_0 if npy.read_magic(file) == (1, 0) else npy.read_array_header_2_0
    shape, by_column, dtype = read_header(file)
    if dtype.kind not in "buif" or len(shape) not in (2, 3):
        raise ValueError(f"it has {dtype} of shape {shape}, and not numbers of shape (height, width, channels)")
    check_size(shape[0], shape[1], math.prod(shape[2:]), dtype.itemsize)
    if len(data) - file.tell() < math.prod(shape) * dtype.itemsize:
        raise ValueError(f"it is cut off: its {len(data):,} bytes cannot hold {dtype} of shape {shape}")
    array = np.frombuffer(data, dtype, math.prod(shape), file.tell()).reshape(shape, order="F" if by_column else "C")
    return np.array(np.atleast_3d(array), dtype.newbyteorder("="), order="C")


def write(array: NDArray[Any]) -> bytes:
    np.save(file := io.BytesIO(), array, allow_pickle=False)
    return file.getvalue()
