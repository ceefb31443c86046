"""The binary versions of CIFAR-10 and CIFAR-100."""

import numpy as np
from numpy.typing import NDArray

from feedline._ops.memory_sources import ArraySource
from feedline._readers.listing import Listing, PathsLike
from feedline._storage.access import Access, StorageOptions
from feedline._storage.files import read_whole
from feedline.dataset import Dataset
from feedline.errors import DataError

_PIXEL_BYTES = 3 * 32 * 32
_LABEL_COUNTS = {"CIFAR-10": (10,), "CIFAR-100": (20, 100)}  # of the label bytes before each image


def read_cifar(paths: PathsLike, *, storage_options: StorageOptions = None) -> Dataset:
    """Reads the binary version of CIFAR-10 or CIFAR-100, at the call: `image` of shape (32, 32, 3), and `label`.

    Args:
        paths: Its `.bin` files, their folder or a glob. Of CIFAR-100, the label is the fine one.
        storage_options: fsspec's options for URLs.

    Example:
        >>> fl.read_cifar("data_batch_*.bin")[0]["image"].shape
        (32, 32, 3)
    """
    names = Listing(paths, access := Access(storage_options), folders=False).names()
    files = [_records(name, access) for name in names]
    for name, records in zip(names, files, strict=True):
        if records.shape[1] != files[0].shape[1]:
            raise DataError(f"of {names[0]} and {name}, one is CIFAR-10 and the other CIFAR-100", path=name)
    images = np.empty((sum(map(len, files)), 32, 32, 3), np.uint8)
    np.concatenate([file[:, -_PIXEL_BYTES:].reshape(-1, 3, 32, 32).transpose(0, 2, 3, 1) for file in files], out=images)
    labels = np.concatenate([file[:, -_PIXEL_BYTES - 1] for file in files]).astype(np.int64)
    return Dataset(ArraySource({"image": images, "label": labels}, f"read_cifar({len(labels)} images)"))


def _records(path: str, access: Access) -> NDArray[np.uint8]:
    data = np.frombuffer(read_whole(path, access=access), np.uint8)
    problem, record = f"its {len(data):,} bytes are not whole records of CIFAR-10 or CIFAR-100; is it cut off?", None
    for kind, counts in _LABEL_COUNTS.items():
        size = len(counts) + _PIXEL_BYTES
        if len(data) and len(data) % size == 0:
            records = data.reshape(-1, size)
            if not len(bad := np.flatnonzero((records[:, : len(counts)] >= counts).any(axis=1))):
                return records
            problem, record = f"record {bad[0]} has a label that {kind} does not have", int(bad[0])
    if data[:1].tobytes() == b"\x80":
        problem = "it looks like the Python version, which is a pickle; use the binary version"
    raise DataError(f"cannot read {path}: {problem}", path=path, record=record)
