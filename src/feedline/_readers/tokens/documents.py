"""What the formats of token files share."""

import abc
from typing import Any

import numpy as np
from numpy.typing import NDArray

from feedline import _native
from feedline._columns.keys import Indices
from feedline._memory import Bytes
from feedline._storage.files import File, reopened
from feedline._storage.signatures import START_BYTES, refuse_lfs_pointer


def mapped(file: File, path: str) -> Bytes:
    """It holds no descriptor. `path` is the user's name for the file, of which this may be a copy."""
    with reopened(file) as descriptor:
        memory = _native.map_file(descriptor, file.size) if file.size else np.empty(0, np.uint8)
    refuse_lfs_pointer(memory[:START_BYTES].tobytes(), path)
    return memory


class Documents(abc.ABC):
    """Of one file. Opening it checks it."""

    tokens: NDArray[Any]

    @abc.abstractmethod
    def __len__(self) -> int: ...

    @abc.abstractmethod
    def runs(self, documents: Indices) -> tuple[Indices, Indices, Indices]:
        """The starts and counts of the runs of tokens that make those documents, and each document's length."""
