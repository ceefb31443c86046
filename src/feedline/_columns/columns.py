"""Columns: one field, or a tree of fields, of a run of elements.

A column may put off its work (gathering rows, decoding images) until it is asked for rows or for a batch. So
work is done once, straight into the batch, and never for a field that is dropped.
"""

from __future__ import annotations

import abc
import copy
import sys
from collections.abc import Hashable, Mapping, MutableMapping, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from feedline import _memory, _native, _tree
from feedline._columns import specs
from feedline._columns.collate import BatchField, plain_array, plain_numbers, stack_values
from feedline._columns.context import TaskContext
from feedline._columns.keys import Indices
from feedline.spec import TensorSpec

Choice = Indices | slice

_IMMUTABLE = frozenset({int, float, bool, str, bytes, type(None)})


class Column(abc.ABC):
    @abc.abstractmethod
    def __len__(self) -> int: ...

    @abc.abstractmethod
    def take(self, rows: Choice) -> Column: ...

    @abc.abstractmethod
    def values(self, context: TaskContext) -> list[Any]:
        """One Python value per row, which the caller may change."""

    def stack(self, context: TaskContext, place: BatchField) -> Any:
        return stack_values(self.values(context), context.pool, place)

    def stack_evenly(self, count: int, context: TaskContext) -> list[Any] | None:
        """`count` batches of one size, if making them at once is cheaper. They may share a block of memory."""
        return None

    def materialize(self, context: TaskContext) -> Column:
        """The same rows, with all work done that can fail or takes time."""
        return Objects(self.values(context))

    def decoded(self, context: TaskContext) -> Column:
        """The same rows, with the work done that must not be done twice."""
        return self.materialize(context)

    def borrow(self) -> Column:
        """The same rows, safe from whoever changes their values."""
        return self

    def compact(self) -> Column:
        """The same materialized rows, holding no memory but their own."""
        return self

    def spec(self, context: TaskContext) -> Any:
        return specs.common_spec(map(specs.spec_of, self.values(context)))

    def row_bytes(self) -> int:
        """About how much memory one row holds."""
        return 0


class Objects(Column):
    """Python values. `borrowed` ones have another owner, so only copies are handed on."""

    def __init__(self, items: list[Any], borrowed: bool = False) -> None:
        self.items, self.borrowed = items, borrowed

    def __len__(self) -> int:
        return len(self.items)

    def like(self, items: list[Any], borrowed: bool) -> Objects:
        return Objects(items, borrowed)

    def batchable(self) -> list[Any]:
        return self.items

    def take(self, rows: Choice) -> Objects:
        items = self.items
        return self.like(items[rows] if isinstance(rows, slice) else _native.pick(items, rows), self.borrowed)

    def values(self, context: TaskContext) -> list[Any]:
        if (
            not self.borrowed
            or _native.common_type(self.items) in _IMMUTABLE
            or _IMMUTABLE.issuperset(map(type, self.items))
        ):
            return self.items
        return [private_copy(item, context) for item in self.items]

    def stack(self, context: TaskContext, place: BatchField) -> Any:
        return stack_values(self.items, context.pool, place)

    def stack_evenly(self, count: int, context: TaskContext) -> list[Any] | None:
        numbers = plain_numbers(self.items)
        return None if numbers is None else ArrayRows(numbers).stack_evenly(count, context)

    def materialize(self, context: TaskContext) -> Objects:
        return self

    def borrow(self) -> Objects:
        return self.like(self.items, borrowed=True)

    def row_bytes(self) -> int:
        return bytes_in(self.items[0]) if self.items else 0

    def compact(self) -> Objects:
        return self.like(list(map(_without_views, self.items)), self.borrowed)


def _without_views(value: Any) -> Any:
    """The rows that a function is given are views of one block."""
    if type(value) is np.ndarray:
        return _memory.aligned_copy(value) if getattr(value.base, "nbytes", 0) > 2 * value.nbytes + 4096 else value
    if type(value) is dict:
        return {name: _without_views(item) for name, item in value.items()}
    return tuple(map(_without_views, value)) if type(value) is tuple else value


def private_copy(value: Any, context: TaskContext) -> Any:
    """Copies arrays, tensors and images, and the containers around them. Other objects stay as they are."""
    kind = type(value)
    if kind in _IMMUTABLE:
        return value
    if isinstance(value, np.ndarray):
        return context.pool.copy(value)
    if kind is list:
        return value[:] if _IMMUTABLE.issuperset(map(type, value)) else [private_copy(item, context) for item in value]
    if kind is dict:
        return {name: private_copy(item, context) for name, item in value.items()}
    if isinstance(value, MutableMapping) and not _tree.is_sparse(value):
        mapping = copy.copy(value)
        mapping.update({name: private_copy(item, context) for name, item in value.items()})
        return mapping
    if isinstance(value, tuple) and (layout := _tree.layout_of(value)) and layout.kind is kind:
        return layout.build(private_copy(item, context) for item in value)
    if kind.__module__ == "torch" and hasattr(value, "clone"):
        return value.clone()
    return value.copy() if _tree.is_sparse(value) or _tree.is_pil_image(value) else value


def bytes_in(value: Any) -> int:
    """About how much memory an element holds. The first item of a list stands for all."""
    if type(value) in _IMMUTABLE:
        return sys.getsizeof(value)
    if type(value) is dict:
        return sum(map(bytes_in, value.values()))
    if isinstance(size := getattr(value, "nbytes", None) if not _tree.is_torch_sparse(value) else None, int):
        return size
    if isinstance(value, dict | tuple | Mapping) and not _tree.is_sparse(value):
        return sum(map(bytes_in, value if isinstance(value, tuple) else value.values()))
    if isinstance(value, list) and value:
        return len(value) * bytes_in(value[0])
    if isinstance(value, Column):
        return len(value) * value.row_bytes()
    if _tree.is_pil_image(value):
        return int(value.width * value.height * len(value.mode))
    return bytes_in(getattr(value, "data", None)) if _tree.is_sparse(value) else sys.getsizeof(value)


class ArrayRows(Column):
    """Rows of a numeric array, by index. The array is only ever read."""

    def __init__(self, array: NDArray[Any], indices: Indices | None = None, materialized: bool = False) -> None:
        self.array, self.materialized = array, materialized
        self._indices = indices  # None for all rows, of which there may be billions

    @property
    def indices(self) -> Indices:
        return np.arange(len(self.array)) if self._indices is None else self._indices

    def __len__(self) -> int:
        return len(self.array if self._indices is None else self._indices)

    def rows(self) -> NDArray[Any]:
        """To be read, not handed on."""
        if self._indices is None:
            return self.array
        self.write((out := np.empty((len(self), *self.array.shape[1:]), self.array.dtype.newbyteorder("=")))[None])
        return out

    def view(self) -> NDArray[Any] | None:
        """Read-only, if the rows are neighbours."""
        indices, array = self._indices, self.array
        if indices is not None:
            if not len(indices) or indices[-1] - indices[0] != len(indices) - 1 or (np.diff(indices) != 1).any():
                return None
            array = array[indices[0] : indices[-1] + 1]
        (view := array.view(np.ndarray)).flags.writeable = False
        return view if view.dtype.isnative else None

    def decoded(self, context: TaskContext) -> ArrayRows:
        return self

    def take(self, rows: Choice) -> ArrayRows:
        if self._indices is None and isinstance(rows, slice):
            return ArrayRows(self.array[rows], None, self.materialized)
        chosen = rows if self._indices is None and not isinstance(rows, slice) else self.indices[rows]
        return ArrayRows(self.array, chosen, self.materialized)

    def gather(self, context: TaskContext) -> NDArray[Any]:
        if self._indices is None and self.array.dtype.isnative:
            (out := context.pool.empty(self.array.shape, self.array.dtype))[...] = self.array
            return out
        return self.stack_evenly(1, context)[0]

    def stack_evenly(self, count: int, context: TaskContext) -> list[NDArray[Any]]:
        out = self.empty_batches(count, len(self) // count, context)
        self.write(out)
        return list(out)

    def empty_batches(self, count: int, size: int, context: TaskContext) -> NDArray[Any]:
        return context.pool.empty_batches(count, (size, *self.array.shape[1:]), self.array.dtype.newbyteorder("="))

    def write(self, out: NDArray[Any]) -> None:
        """Into batches, which are along its first axis."""
        array = self.array
        if self._indices is None:
            out[...] = array.reshape(out.shape)
        elif out.size and array.dtype.isnative and array[:1].flags.c_contiguous:
            rows = array.reshape(len(array), -1).view(np.uint8)
            _native.gather(rows, self._indices, out.reshape(len(out), -1).view(np.uint8))
        else:
            out[...] = array[self._indices].reshape(out.shape)

    def values(self, context: TaskContext) -> list[Any]:
        return list(self.gather(context))

    def stack(self, context: TaskContext, place: BatchField) -> NDArray[Any]:
        return self.gather(context)

    def materialize(self, context: TaskContext) -> ArrayRows:
        return self if self.materialized else ArrayRows(self.gather(context), materialized=True)

    def compact(self) -> ArrayRows:
        """Rows that have not been gathered yet are their source's."""
        return (
            ArrayRows(self.rows().copy() if self._indices is None else self.rows(), None, True)
            if self.materialized
            else self
        )

    def spec(self, context: TaskContext) -> TensorSpec:
        return TensorSpec(self.array.shape[1:], self.array.dtype.newbyteorder("="))

    def row_bytes(self) -> int:
        return self.array.nbytes // max(len(self.array), 1)

    def __reduce__(self) -> tuple[Any, ...]:
        return ArrayRows, (np.asarray(self.array[self.indices]), None, True)


class SparseRows(Column):
    """The rows of a CSR matrix, each of shape (1, width)."""

    def __init__(self, matrix: Any) -> None:
        self.matrix = matrix

    def __len__(self) -> int:
        return int(self.matrix.shape[0])

    def take(self, rows: Choice) -> SparseRows:
        return SparseRows(self.matrix[rows])

    def values(self, context: TaskContext) -> list[Any]:
        return [self.matrix[row : row + 1].copy() for row in range(len(self))]

    def stack(self, context: TaskContext, place: BatchField) -> Any:
        return self.matrix.copy()

    def materialize(self, context: TaskContext) -> SparseRows:
        return self


class Fields(Column):
    """A dict or tuple of columns."""

    def __init__(self, kind: type, columns: Mapping[Any, Column], length: int) -> None:
        self.layout = _tree.Layout(kind, tuple(columns))
        self.columns, self.length = columns, length

    @classmethod
    def numbered(cls, columns: Sequence[Column]) -> Fields:
        return cls(tuple, dict(enumerate(columns)), len(columns[0]))

    def _each(self, columns: Sequence[Column], length: int) -> Fields:
        return Fields(self.layout.kind, dict(zip(self.columns, columns, strict=True)), length)

    def __len__(self) -> int:
        return self.length

    def key_of(self, name: Hashable) -> Hashable:
        """The key in `columns`; a tuple's items also go by negative numbers, and a named tuple's by name."""
        if self.layout.kind is not dict:
            if isinstance(name, int) and name < 0 <= name + len(self.columns):
                return name + len(self.columns)
            if name in (names := getattr(self.layout.kind, "_fields", ())):
                return int(names.index(name))
        return name

    def field(self, name: Hashable) -> Column:
        if (key := self.key_of(name)) not in self.columns:
            raise KeyError(f"there is no field {name!r}: the element has {self.layout}")
        return self.columns[key]

    def with_field(self, name: Hashable, column: Column) -> Fields:
        key, kind = self.key_of(name), self.layout.kind
        if kind is not dict and key not in self.columns:
            if key != len(self.columns):
                raise KeyError(f"cannot write the field {name!r} into {self.layout}; use a number up to its length")
            kind = tuple
        return Fields(kind, {**self.columns, key: column}, self.length)

    def take(self, rows: Choice) -> Fields:
        length = len(range(self.length)[rows]) if isinstance(rows, slice) else len(rows)
        return self._each([column.take(rows) for column in self.columns.values()], length)

    def values(self, context: TaskContext) -> list[Any]:
        columns = [column.values(context) for column in self.columns.values()]
        return list(map(self.layout.build, zip(*columns, strict=True) if columns else [()] * self.length))

    def stack(self, context: TaskContext, place: BatchField) -> Any:
        return self.layout.build([column.stack(context, place.inside(name)) for name, column in self.columns.items()])

    def stack_evenly(self, count: int, context: TaskContext) -> list[Any] | None:
        columns = []
        for column in self.columns.values():
            if (batches := column.stack_evenly(count, context)) is None:
                return None
            columns.append(batches)
        return list(map(self.layout.build, zip(*columns, strict=True))) or None

    def materialize(self, context: TaskContext) -> Fields:
        return self._each([column.materialize(context) for column in self.columns.values()], self.length)

    def decoded(self, context: TaskContext) -> Fields:
        return self._each([column.decoded(context) for column in self.columns.values()], self.length)

    def borrow(self) -> Fields:
        return self._each([column.borrow() for column in self.columns.values()], self.length)

    def compact(self) -> Fields:
        return self._each([column.compact() for column in self.columns.values()], self.length)

    def spec(self, context: TaskContext) -> Any:
        return self.layout.build(column.spec(context) for column in self.columns.values())

    def row_bytes(self) -> int:
        return sum(column.row_bytes() for column in self.columns.values())


def as_column(data: Any, borrowed: bool = False) -> Column:
    """Takes an array, list or sparse matrix, or a dict or tuple of them, with a row along the first axis."""
    if isinstance(data, Column):
        return data
    if layout := _tree.layout_of(data):
        columns = {name: as_column(data[name], borrowed) for name in layout.names}
        lengths = {name: len(column) for name, column in columns.items()}
        if len(set(lengths.values())) != 1:
            raise ValueError(f"there must be fields, all with the same number of rows, but they have {lengths}")
        return Fields(layout.kind, columns, max(lengths.values()))
    if isinstance(data, list):
        return Objects(data, borrowed)
    if _tree.is_sparse(data):
        return SparseRows(data.tocsr())
    array = plain_array(data)
    if array.ndim == 0:
        raise TypeError(f"expected an array or a list with one entry per row, not {type(data).__name__}")
    return Objects(array.tolist(), borrowed) if array.dtype.kind in "OUST" else ArrayRows(array)
