"""Rows of packed sequences. They are written only when they are asked for, straight into the batch."""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from feedline import _native
from feedline._columns.collate import BatchField
from feedline._columns.columns import ArrayRows, Choice, Column
from feedline._columns.context import TaskContext
from feedline._columns.keys import Indices
from feedline.spec import TensorSpec

_INT64 = np.dtype(np.int64)
_WIDENED_NATIVELY = (_INT64, np.dtype(np.int32), np.dtype(np.uint16))


class Segments(NamedTuple):
    """Row r has the segments from `firsts[r]` to `firsts[r + 1]`, and then padding up to `length`."""

    length: int
    firsts: Indices
    sizes: Indices
    starts: Indices  # in the flat tokens
    counts: Indices  # of those; an `eos` makes up the size

    def tokens(self, flat: NDArray[Any], eos: Any, padding: Any) -> Column:
        """Integers become int64."""
        if flat.ndim == 1 and flat.dtype.kind in "iu":
            flat = np.ascontiguousarray(flat, None if flat.dtype in _WIDENED_NATIVELY else _INT64)
            return self._rows(_native.fill_tokens, flat, self.starts, self.counts, int(eos), int(padding))
        places = self.tokens(np.arange(len(flat)), len(flat), len(flat) + 1).stack(TaskContext(), BatchField(str))
        dtype = _INT64 if flat.dtype.kind in "iu" else flat.dtype
        extra = [np.full((1, *flat.shape[1:]), value, dtype) for value in (eos, padding)]
        return ArrayRows(np.concatenate([flat, *extra], dtype=dtype)[places], materialized=True)

    def segment_ids(self) -> Column:
        return self._rows(_native.fill_segment_ids)

    def positions(self) -> Column:
        return self._rows(_native.fill_positions)

    def _rows(self, fill: Callable[..., None], *arguments: Any) -> Column:
        bound = functools.partial(fill, *arguments, self.firsts, self.sizes)
        return _PackedRows(bound, np.arange(len(self.firsts) - 1), self.length)


class _PackedRows(Column):
    def __init__(self, fill: Callable[[Indices, Indices], None], rows: Indices, length: int) -> None:
        self._fill, self._rows, self._length = fill, rows, length

    def __len__(self) -> int:
        return len(self._rows)

    def take(self, rows: Choice) -> _PackedRows:
        return _PackedRows(self._fill, np.ascontiguousarray(self._rows[rows]), self._length)

    def stack_evenly(self, count: int, context: TaskContext) -> list[Indices]:
        batches = list(context.pool.empty_batches(count, (len(self) // count, self._length), _INT64))
        for rows, batch in zip(self._rows.reshape(count, -1), batches, strict=True):
            self._fill(rows, batch)
        return batches

    def stack(self, context: TaskContext, place: BatchField) -> Indices:
        return self.stack_evenly(1, context)[0]

    def values(self, context: TaskContext) -> list[Any]:
        return list(self.stack_evenly(1, context)[0])

    def materialize(self, context: TaskContext) -> ArrayRows:
        return ArrayRows(self.stack_evenly(1, context)[0], materialized=True)

    def compact(self) -> ArrayRows:
        return self.materialize(TaskContext())

    def spec(self, context: TaskContext) -> TensorSpec:
        return TensorSpec((self._length,), _INT64)

    def row_bytes(self) -> int:
        return _INT64.itemsize * self._length

    def __reduce__(self) -> tuple[Any, ...]:
        return self.compact().__reduce__()
