"""Datasets of arrays, sequences and generators."""

from collections.abc import Callable, Iterable
from typing import Any

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from feedline import _checks, _tree
from feedline._columns.columns import ArrayRows, Column, as_column
from feedline._columns.digest import digest
from feedline._columns.keys import Indices
from feedline._compile.pipeline import Pipeline
from feedline._ops.generator import FromGenerator, IteratorFactory
from feedline._ops.memory_sources import ArraySource, SequenceSource, check_exact
from feedline.dataset import Dataset
from feedline.source import BuiltInSource, Source


def from_arrays(data: Any) -> Dataset:
    """The rows of an array, or of a dict or tuple of arrays. Arrays are not copied, and memory maps stay maps."""
    return Dataset(ArraySource(data))


def from_sequence(obj: Any) -> Dataset:
    """`obj[i]` for each index, for anything with `__len__` and `__getitem__`. Uses `__getitems__` where present."""
    return Dataset(obj if isinstance(obj, Source) else SequenceSource(obj))


def from_generator(make_iterator: Callable[[], Iterable[Any]]) -> Dataset:
    """A stream. `make_iterator()` is called for each pass, and must give the same elements each time."""
    if not callable(make_iterator):
        raise TypeError("from_generator takes a function that starts the iterator: pass make, not make()")
    return Dataset._of(Pipeline(FromGenerator(IteratorFactory(make_iterator))))


class _Windows(BuiltInSource):
    def __init__(self, data: Any, size: int, stride: int) -> None:
        self._data, self._size, self._stride = data, size, stride
        self._length = len(range(0, len(as_column(data)) - size + 1, stride))

    def __len__(self) -> int:
        return self._length

    def _label(self) -> str:
        return f"from_windows({self._length} windows, size={self._size}, stride={self._stride})"

    def _name_record(self, record: int) -> str:
        return f"window {record}"

    def _columns(self, indices: Indices, origins: Indices) -> Column:
        def windows(array: Any) -> Column:
            return ArrayRows(np.moveaxis(sliding_window_view(array, self._size, 0), -1, 1), indices * self._stride)

        return as_column(_tree.map_leaves(windows, self._data))

    def _fingerprint(self) -> str:
        return digest([self._data, self._size, self._stride])


def from_windows(array: Any, size: int, *, stride: int | None = None) -> Dataset:
    """Whole windows of `size` rows, starting every `stride` rows (by default `size`). Nothing is copied until read."""
    size = _checks.count("size", size, least=1)
    check_exact(array)
    data = _tree.map_leaves(np.asanyarray, array)
    if any(leaf.dtype.kind in "OUST" for leaf in _tree.leaves(data)):
        raise TypeError("from_windows needs arrays of numbers")
    source = _Windows(data, size, size if stride is None else _checks.count("stride", stride, least=1))
    if not len(source):
        raise ValueError(f"a window of {size} rows does not fit into an array of {len(as_column(data))}")
    return Dataset(source)
