"""Rows that lie together in Arrow's buffers."""

from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np
import pyarrow as pa

from feedline import _native
from feedline._budget import budget
from feedline._columns.columns import Choice, Column, Fields
from feedline._columns.joining import join
from feedline._columns.keys import Indices
from feedline._columns.texts import Texts
from feedline._forking import Lock, cached_property
from feedline._readers.arrow.layout import Layout, RowError
from feedline._readers.arrow.leaves import Leaf, flat_column, flatten, rebuild
from feedline._readers.arrow.shapes import Shape


class Piece:
    def __init__(self, batch: Any, layout: Layout) -> None:
        stored = dict(zip(batch.schema.names, batch.columns, strict=True))
        self._arrays = {name: stored[name] if name in stored else pa.nulls(len(batch)) for name in layout.shapes}
        self._layout, self._length = layout, len(batch)
        self._flattening = Lock()  # threads that waited for it to be decoded all come at once

    def __len__(self) -> int:
        return self._length

    @cached_property
    def nbytes(self) -> int:
        return sum(array.get_total_buffer_size() for array in self._arrays.values())

    @cached_property
    def _flat(self) -> tuple[dict[str, Column], Any]:
        """The columns of single numbers and texts; and for each row the number of one that cannot hold its value."""
        columns, unfit = {}, None
        for number, (name, shape) in enumerate(self._layout.shapes.items(), 1):
            if not shape.children and shape.kind != "struct":
                try:
                    columns[name], bad = flat_column(self._arrays[name], shape)
                except pa.ArrowException:
                    columns[name], bad = flat_column(pa.nulls(len(self)), shape)[0], np.ones(len(self), bool)
                if bad is not False and bad.any():
                    unfit = np.where(bad, number, 0 if unfit is None else unfit)
        return columns, unfit

    @cached_property
    def _row_bytes(self) -> int:
        """Of the text, which has no bound. Numbers are counted as they are copied."""
        return sum(column.mean_size() for column in self._flat[0].values() if isinstance(column, Texts))

    def take(self, rows: Choice, error: RowError) -> Fields:
        """Flat columns stay where they are until they go into a batch."""
        count = len(range(len(self))[rows] if isinstance(rows, slice) else rows)
        with self._flattening:
            (flat, unfit), columns, nested = self._flat, dict[str, Any](), {}
        budget.spend(count * self._row_bytes)
        unfit = np.zeros(count, np.int32) if unfit is None else unfit[rows].copy()
        for number, (name, shape) in enumerate(self._layout.shapes.items(), 1):
            columns[name] = flat[name].take(rows) if name in flat else None
            if name not in flat:
                array, bad = self._arrays[name], np.zeros(count, bool)
                array = array[rows] if isinstance(rows, slice) else array.take(rows)
                nested[name] = [_bytes_in(leaf) for leaf in _flattened(array, shape, bad)]
                budget.spend(sum(map(len, nested[name])))
                unfit[bad] = number
        self._layout.check_rows(unfit, error)
        columns |= {name: rebuild(iter(own), self._layout.shapes[name], count) for name, own in nested.items()}
        return Fields(dict, columns, count)

    @cached_property
    def leaves(self) -> _native.Leaves:
        unfit, leaves = np.zeros(len(self), np.int32), list[Leaf]()
        for number, (name, shape) in enumerate(self._layout.shapes.items(), 1):
            leaves += _flattened(self._arrays[name], shape, bad := np.zeros(len(self), bool))
            unfit[bad] = number
        return _native.Leaves([(unfit.view(np.uint8), None), *leaves], self._layout.widths, len(self))


def _flattened(array: Any, shape: Shape, bad: Any) -> list[Leaf]:
    """Where Arrow cannot make the type of a value, such as a number of a word, it does not tell the row."""
    try:
        return list(flatten(array, shape, None, bad))
    except pa.ArrowException:
        bad[:] = True
        return list(flatten(pa.nulls(len(array)), shape, None, bad))


def _bytes_in(leaf: Leaf) -> Any:
    data, borders = leaf
    return data if borders is None else data[borders[0] : borders[-1]]


def runs_of(firsts: Indices, rows: Indices) -> Iterator[tuple[int, slice]]:
    """Of ascending rows: each part that has some, with their places. Part n starts at row `firsts[n]`."""
    low, high = (np.searchsorted(firsts, rows[[0, -1]], "right") - 1).tolist()
    cuts = np.append(np.searchsorted(rows, firsts[low : high + 1]), len(rows))
    for step in np.flatnonzero(np.diff(cuts)).tolist():
        yield low + step, slice(int(cuts[step]), int(cuts[step + 1]))


def take_in_order(runs: Iterable[tuple[Piece, Indices]], error: RowError) -> Column:
    """The ascending rows of each piece, one piece after the other."""
    parts, done = [], 0
    for piece, rows in runs:
        are_neighbours = rows[-1] - rows[0] == len(rows) - 1
        chosen = slice(int(rows[0]), int(rows[-1]) + 1) if are_neighbours else rows
        parts.append(piece.take(chosen, lambda row, problem, done=done: error(done + row, problem)))  # type: ignore[misc]
        done += len(rows)
    return join(parts)
