"""The IDX files of MNIST and its relatives, plain or gzipped."""

import gzip
import math
import struct
import zlib
from typing import IO, Any

import numpy as np
from numpy.typing import NDArray

from feedline._ops.memory_sources import ArraySource
from feedline._readers.listing import PathLike
from feedline._storage.access import Access, StorageOptions
from feedline._storage.files import absolute, open_path
from feedline._storage.signatures import START_BYTES, refuse_lfs_pointer
from feedline.dataset import Dataset
from feedline.errors import DataError

_DTYPES = {0x08: ">u1", 0x09: ">i1", 0x0B: ">i2", 0x0C: ">i4", 0x0D: ">f4", 0x0E: ">f8"}
_MOST_DIMENSIONS = 4
_BYTES_AT_ONCE = 1 << 24


def read_idx(images: PathLike, labels: PathLike | None = None, *, storage_options: StorageOptions = None) -> Dataset:
    """Reads the format of MNIST and its relatives, at the call: `image` of shape (height, width, 1), and `label`.

    Args:
        images: The file of images, plain or gzipped.
        labels: The file of labels. Without it there is no `label`.
        storage_options: fsspec's options for URLs.

    Example:
        >>> fl.read_idx("train-images-idx3-ubyte", "train-labels-idx1-ubyte")[0]["image"].shape
        (28, 28, 1)
    """
    name, access = absolute(images), Access(storage_options)
    pixels = _read(name, access)
    if pixels.ndim < 2:
        raise DataError(f"{name} holds one number per record, as labels do; the images come first", path=name)
    fields = {"image": pixels[..., None] if pixels.ndim == 3 else pixels}
    if labels is not None:
        numbers = _read(label_name := absolute(labels), access)
        if numbers.shape != (len(pixels),) or numbers.dtype.kind == "f":
            problem = f"holds {numbers.dtype} of shape {numbers.shape}, not a label for each of {len(pixels)} images"
            raise DataError(f"{label_name} {problem} in {name}", path=label_name)
        fields["label"] = numbers.astype(np.int64)
    return Dataset(ArraySource(fields, f"read_idx({len(pixels)} images)"))


def _read(path: str, access: Access) -> NDArray[Any]:
    with open_path(path, access) as file:
        refuse_lfs_pointer(file.peek(START_BYTES), path)
        try:
            return _parse(gzip.open(file) if file.peek(2)[:2] == b"\x1f\x8b" else file)  # type: ignore[arg-type]
        except (ValueError, EOFError, gzip.BadGzipFile, zlib.error, struct.error) as error:
            raise DataError(f"{path} is not a whole IDX file: {error}", path=path) from error


def _parse(file: IO[bytes]) -> NDArray[Any]:
    zeros, kind, dimensions = struct.unpack(">HBB", file.read(4))
    if zeros or kind not in _DTYPES or not 1 <= dimensions <= _MOST_DIMENSIONS:
        raise ValueError("it does not start as one")
    shape, dtype = struct.unpack(f">{dimensions}I", file.read(4 * dimensions)), np.dtype(_DTYPES[kind])
    size, data = math.prod(shape) * dtype.itemsize, bytearray()
    # In pieces, so that memory follows what the file holds and not what its header claims.
    while piece := file.read(min(size + 1 - len(data), _BYTES_AT_ONCE)):
        data += piece
    if len(data) != size:
        found = "more" if len(data) > size else f"{len(data):,}"
        raise ValueError(f"its header gives the shape {shape}, which takes {size:,} bytes, but it has {found}")
    return np.frombuffer(data, dtype).reshape(shape).astype(dtype.newbyteorder("="), copy=False)
