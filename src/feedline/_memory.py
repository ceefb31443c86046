"""Aligned memory, and a pool that hands a block out again once its last reference is gone."""

import contextlib
import math
from collections import deque
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from feedline import _native
from feedline._budget import budget

ALIGNMENT = 64
_SMALLEST_POOLED = 1 << 17  # below this, malloc reuses memory without page faults by itself
_MOST_IDLE_BLOCKS = 16
# A table's batches take a small block for each column. Those are kept by their sizes, which are powers of two.
_SMALL_SIZES, _IDLE_BYTES_OF_A_SIZE = (1 << 17, 1 << 18, 1 << 19, 1 << 20), 1 << 25
_MOST_UNFIT_BYTES = 1 << 26  # of idle blocks that are kept, once a size is asked for that none of them has

Bytes = NDArray[np.uint8]


def aligned_bytes(size: int) -> Bytes:
    block = np.empty(size + ALIGNMENT, np.uint8)
    start = -_native.address(block) % ALIGNMENT
    return block[start : start + size] if size else block[start:][:0]


def aligned_empty(shape: Sequence[int], dtype: np.dtype[Any]) -> NDArray[Any]:
    return np.ndarray(shape, dtype, aligned_bytes(math.prod(shape) * dtype.itemsize))


def aligned_copy(array: NDArray[Any]) -> NDArray[Any]:
    return Pool().copy(array)


def bytes_of(array: NDArray[Any]) -> Bytes:
    """A flat view of a contiguous array."""
    return array.reshape(-1).view(np.uint8)


def is_batch_memory(array: NDArray[Any]) -> bool:
    return array.flags.c_contiguous and array.flags.writeable and array.ctypes.data % ALIGNMENT == 0


class _Lease:
    """The base of every array, view and DLPack export of a pooled block, so it dies after all of them."""

    __slots__ = ("__array_interface__", "_block", "_pool")

    def __init__(self, block: Bytes, pool: "Pool") -> None:
        self._block, self._pool = block, pool
        address = _native.address(block)
        self.__array_interface__ = {"data": (address, False), "shape": block.shape, "typestr": "|u1", "version": 3}

    def __del__(self) -> None:
        self._pool.small.get(len(self._block), self._pool.idle).append(self._block)


class Pool:
    """Takes no lock, because a lease may die in any thread at any moment."""

    def __init__(self) -> None:
        self.idle: deque[Bytes] = deque(maxlen=_MOST_IDLE_BLOCKS)
        self.small = {size: deque[Bytes](maxlen=_IDLE_BYTES_OF_A_SIZE // size) for size in _SMALL_SIZES}

    def empty(self, shape: Sequence[int], dtype: np.dtype[Any]) -> NDArray[Any]:
        size = math.prod(shape) * dtype.itemsize
        budget.spend(size)
        if size < _SMALLEST_POOLED:
            return aligned_empty(shape, dtype)
        return np.ndarray(shape, dtype, np.asarray(_Lease(self._block(size), self)))

    def bytes(self, size: int) -> Bytes:
        return self.empty((size,), np.dtype(np.uint8))

    def empty_batches(self, count: int, shape: Sequence[int], dtype: np.dtype[Any]) -> NDArray[Any]:
        """Has `count` along its first axis, each of them contiguous and aligned."""
        size = math.prod(shape) * dtype.itemsize
        if count == 1 or not size % ALIGNMENT:
            return self.empty((count, *shape), dtype)
        block = self.empty((count, size + -size % ALIGNMENT), np.dtype(np.uint8))
        return block[:, :size].view(dtype).reshape(count, *shape)

    def copy(self, array: NDArray[Any]) -> NDArray[Any]:
        if array.dtype.hasobject or type(array) not in (np.ndarray, np.memmap):
            return array.copy()
        result = self.empty(array.shape, array.dtype)
        result[...] = array
        return result

    def _block(self, size: int) -> Bytes:
        if (alike := self.small.get(rounded := 1 << (size - 1).bit_length())) is not None:
            try:
                return alike.pop()
            except IndexError:
                return aligned_bytes(rounded)
        for _ in range(len(self.idle)):
            try:
                block = self.idle.popleft()
            except IndexError:
                break
            if size <= len(block) <= 2 * size:
                return block
            self.idle.append(block)
        with contextlib.suppress(IndexError):
            while sum(map(len, self.idle.copy())) > _MOST_UNFIT_BYTES:
                self.idle.popleft()
        return aligned_bytes(size)

    def close(self) -> None:
        self.idle, self.small = deque(maxlen=0), {}
