"""Columns made of several parts, and edits that reach into each part."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from feedline import _tree
from feedline._columns import specs
from feedline._columns.collate import BatchField
from feedline._columns.columns import ArrayRows, Choice, Column, Fields, Objects
from feedline._columns.context import TaskContext
from feedline._columns.keys import Indices
from feedline._columns.nested import Nested
from feedline._columns.permutation import groups

_SMALL_ROW_BYTES = 1024


class Joined(Column):
    """Row i is row `local[i]` of `parts[owner[i]]`. Each part keeps the work that it has put off."""

    def __init__(self, parts: Sequence[Column], owner: Indices, local: Indices) -> None:
        self.parts, self.owner, self.local = parts, owner, local

    def __len__(self) -> int:
        return len(self.owner)

    def take(self, rows: Choice) -> Joined:
        return Joined(self.parts, self.owner[rows], self.local[rows])

    def pieces(self) -> list[tuple[Column, Indices]]:
        """What is used of each part, with the rows that it fills."""
        rows = np.arange(len(self))
        return [(self.parts[part].take(self.local[places]), rows[places]) for part, places in groups(self.owner)]

    def values(self, context: TaskContext) -> list[Any]:
        values = [None] * len(self)
        for part, rows in self.pieces():
            for row, value in zip(rows.tolist(), part.values(context), strict=True):
                values[row] = value
        return values

    def as_objects(self, context: TaskContext) -> Objects:
        return _with_rules_of(self.parts, self.values(context), borrowed=False)

    def stack(self, context: TaskContext, place: BatchField) -> Any:
        pieces = self.pieces()
        if len(pieces) == 1:
            return pieces[0][0].stack(context, place)
        arrays = [(part, rows) for part, rows in pieces if isinstance(part, ArrayRows)]
        if len(arrays) < len(pieces) or len({part.spec(context) for part, _ in arrays}) > 1:
            return self.as_objects(context).stack(context, place)
        array = arrays[0][0].array
        out = context.pool.empty((len(self), *array.shape[1:]), array.dtype.newbyteorder("="))
        for part, rows in arrays:
            are_neighbours = rows[-1] - rows[0] == len(rows) - 1
            out[slice(rows[0], rows[-1] + 1) if are_neighbours else rows] = part.gather(context)
        return out

    def materialize(self, context: TaskContext) -> Column:
        return scatter([(part.materialize(context), rows) for part, rows in self.pieces()])

    def borrow(self) -> Joined:
        return Joined([part.borrow() for part in self.parts], self.owner, self.local)

    def compact(self) -> Column:
        return scatter([(part.compact(), rows) for part, rows in self.pieces()])

    def spec(self, context: TaskContext) -> Any:
        return specs.common_spec(part.spec(context) for part, _ in self.pieces())

    def row_bytes(self) -> int:
        return self.parts[self.owner[0]].row_bytes() if len(self) else 0

    def __reduce__(self) -> tuple[Any, ...]:
        return scatter, (self.pieces(),)


def _with_rules_of(parts: Sequence[Column], items: list[Any], borrowed: bool) -> Objects:
    return next((part.like(items, borrowed) for part in parts if isinstance(part, Nested)), Objects(items, borrowed))


def join(parts: Sequence[Column]) -> Column:
    """The rows of `parts`, one after the other."""
    if len(parts) == 1:
        return parts[0]
    objects = [part for part in parts if isinstance(part, Objects)]
    if len(objects) == len(parts):
        items = [item for part in objects for item in part.items]
        return _with_rules_of(objects, items, any(part.borrowed for part in objects))
    lengths = [len(part) for part in parts]
    fields = [part for part in parts if isinstance(part, Fields)]
    if len(fields) == len(parts) and all(part.layout == fields[0].layout for part in fields):
        columns = {name: join([part.columns[name] for part in fields]) for name in fields[0].columns}
        return Fields(fields[0].layout.kind, columns, sum(lengths))
    return Joined(parts, np.repeat(np.arange(len(parts)), lengths), count_within(lengths))


def consolidated(column: Column) -> Column:
    """The same rows, with each field of small arrays in one part, which is quicker to take from than many."""
    if isinstance(column, Fields):
        columns = {name: consolidated(inner) for name, inner in column.columns.items()}
        return Fields(column.layout.kind, columns, len(column))
    if not isinstance(column, Joined) or not 0 < column.row_bytes() <= _SMALL_ROW_BYTES:
        return column
    parts = [part for part in column.parts if isinstance(part, ArrayRows) and part.materialized]
    if len(parts) < len(column.parts) or len({(part.array.dtype, part.array.shape[1:]) for part in parts}) > 1:
        return column
    rows = starts_of(np.array([len(part) for part in parts]))[column.owner] + column.local
    return ArrayRows(np.concatenate([part.rows() for part in parts]), rows, materialized=True)


def starts_of(counts: Indices) -> Indices:
    return np.cumsum(counts) - counts


def count_within(lengths: Sequence[int] | Indices) -> Indices:
    """0 to length - 1 for each length, end to end."""
    counts = np.asarray(lengths, np.int64)
    return np.arange(counts.sum()) - np.repeat(starts_of(counts), counts)


def scatter(pieces: Sequence[tuple[Column, Indices]]) -> Column:
    """The column in which each part fills the rows given with it, in ascending order."""
    joined = join([part for part, _ in pieces])
    return joined if len(pieces) < 2 else joined.take(np.argsort(np.concatenate([rows for _, rows in pieces])))


def edit_naming(column: Column, edit: Callable[[Column, Choice], Column], place: BatchField) -> Column:
    """`edit_by_layout`, where the error for a missing field names a sample that lacks it."""

    def naming(part: Column, rows: Choice) -> Column:
        try:
            return edit(part, rows)
        except KeyError as error:
            if not hasattr(error, "__notes__"):  # one from a user's function has its note
                error.add_note(f"on {place.name_row(int(np.arange(len(column))[rows][0]))}")
            raise

    return edit_by_layout(column, naming)


def edit_by_layout(column: Column, edit: Callable[[Column, Choice], Column]) -> Column:
    """Calls `edit(part, rows)` on parts that are either `Fields` or hold no dicts or tuples."""
    if isinstance(column, Joined):
        pieces = column.pieces()
    elif isinstance(column, Objects):
        pieces = _split_by_layout(column)
        if len(pieces) == 1:
            return edit(pieces[0][0], slice(None))
    else:
        return edit(column, slice(None))

    def edited(part: Column, rows: Indices) -> tuple[Column, Indices]:
        return edit_by_layout(part, lambda inner, within: edit(inner, rows[within])), rows

    return scatter([edited(*piece) for piece in pieces])


def _split_by_layout(column: Objects) -> list[tuple[Column, Indices]]:
    rows_by_layout: dict[_tree.Layout | None, list[int]] = {}
    for row, item in enumerate(column.items):
        rows_by_layout.setdefault(_tree.layout_of(item), []).append(row)
    pieces: list[tuple[Column, Indices]] = []
    for layout, rows in rows_by_layout.items():
        items = [column.items[row] for row in rows]
        part: Column = Objects(items, column.borrowed)
        if layout:
            columns = {name: Objects([item[name] for item in items], column.borrowed) for name in layout.names}
            part = Fields(layout.kind, columns, len(rows))
        pieces.append((part, np.array(rows, np.int64)))
    return pieces


def split_fields(column: Column, context: TaskContext) -> Column:
    """As `Fields`, if all rows are dicts or tuples with the same fields."""
    if isinstance(column, Joined):
        column = column.as_objects(context)
    items = column.batchable() if isinstance(column, Objects) else []
    if not isinstance(column, Objects) or not items or not (layout := _tree.layout_of(items[0])):
        return column
    if not all(layout.matches(_tree.layout_of(item)) for item in items):
        return column
    columns = {name: Objects([item[name] for item in items], column.borrowed) for name in layout.names}
    return Fields(layout.kind, columns, len(column))


def fields_of(column: Column, wanted_by: str) -> Fields:
    if not isinstance(column, Fields):
        raise TypeError(f"{wanted_by} needs elements with fields (dicts or tuples), but these are single values")
    return column
