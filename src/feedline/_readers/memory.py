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
    """Gives the rows of arrays. Nothing is copied, and memory maps stay maps.

    Args:
        data: An array, a list or a sparse matrix; or a dict or tuple of those with equally many rows.

    Example:
        >>> ds = fl.from_arrays({"x": np.zeros((100, 3)), "y": np.arange(100)})
        >>> len(ds), ds[7]["x"].shape, int(ds[7]["y"])
        (100, (3,), 7)
    """
    return Dataset(ArraySource(data))


def from_sequence(obj: Any) -> Dataset:
    """Gives `obj[i]` for each index, such as the samples of a map-style dataset of torch's.

    Args:
        obj: Anything with `__len__` and `__getitem__`. `__getitems__` is used where it is present.

    Example:
        >>> fl.from_sequence([{"text": "a"}, {"text": "b"}]).batch(2).peek()
        {'text': ['a', 'b']}
    """
    return Dataset(obj if isinstance(obj, Source) else SequenceSource(obj))


def from_generator(make_iterator: Callable[[], Iterable[Any]]) -> Dataset:
    """Gives whatever an iterator yields, as a stream.

    Args:
        make_iterator: A function without arguments. It is called for each pass, and must give the same elements each
            time.

    Example:
        >>> def words():
        ...     yield from "to be".split()
        >>> list(fl.from_generator(words))
        ['to', 'be']
    """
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
    """Gives whole windows along the first axis of an array, as for a time series. Nothing is copied until it is read.

    Args:
        array: The series.
        size: The number of rows in a window.
        stride: The rows from the start of one window to that of the next; by default `size`.

    Example:
        >>> [window.tolist() for window in fl.from_windows(np.arange(6), 3, stride=2)]
        [[0, 1, 2], [2, 3, 4]]
    """
    size = _checks.count("size", size, least=1)
    check_exact(array)
    data = _tree.map_leaves(np.asanyarray, array)
    if any(leaf.dtype.kind in "OUST" for leaf in _tree.leaves(data)):
        raise TypeError("from_windows needs arrays of numbers")
    source = _Windows(data, size, size if stride is None else _checks.count("stride", stride, least=1))
    if not len(source):
        raise ValueError(f"a window of {size} rows does not fit into an array of {len(as_column(data))}")
    return Dataset(source)
