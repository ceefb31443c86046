"""Columns made of several parts, and edits that reach into each part."""

from __future__ import annotations

import bisect
import itertools
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from feedline import _tree
from feedline._columns import specs
from feedline._columns.collate import BatchField
from feedline._columns.columns import ArrayRows, Choice, Column, Fields, Objects
from feedline._columns.context import TaskContext
from feedline._columns.keys import Indices
from feedline._columns.nested import Lists, Nested
from feedline._columns.permutation import groups
from feedline._columns.texts import Texts
from feedline._forking import cached_property

_SMALL_ROW_BYTES = 1024


class Joined(Column):
    """Row i is row `local[i]` of `parts[owner[i]]`. Each part keeps the work that it has put off."""

    def __init__(self, parts: Sequence[Column], owner: Indices, local: Indices) -> None:
        self.parts, self.owner, self.local = parts, owner, local

    def __len__(self) -> int:
        return len(self.owner)

    def take(self, rows: Choice) -> Column:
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
        return self.with_each(lambda part: part.materialize(context))

    def with_each(self, change: Callable[[Column], Column]) -> Column:
        """The same rows, where what is used of each part has been changed."""
        return scatter([(change(part), rows) for part, rows in self.pieces()])

    def borrow(self) -> Joined:
        return Joined([part.borrow() for part in self.parts], self.owner, self.local)

    def compact(self) -> Column:
        return self.with_each(lambda part: part.compact())

    def spec(self, context: TaskContext) -> Any:
        return specs.common_spec(part.spec(context) for part, _ in self.pieces())

    def row_bytes(self) -> int:
        return self.parts[self.owner[0]].row_bytes() if len(self) else 0

    def __reduce__(self) -> tuple[Any, ...]:
        return scatter, (self.pieces(),)


class Concatenated(Joined):
    """The rows of its parts, one after the other. As long as it is only sliced, it needs no numbers for them."""

    def __init__(self, parts: Sequence[Column]) -> None:
        self.parts, self._starts = parts, list(itertools.accumulate(map(len, parts), initial=0))

    @cached_property
    def owner(self) -> Indices:  # type: ignore[override]
        return np.repeat(np.arange(len(self.parts)), np.diff(self._starts))

    @cached_property
    def local(self) -> Indices:  # type: ignore[override]
        return count_within(np.diff(self._starts))

    def __len__(self) -> int:
        return self._starts[-1]

    def take(self, rows: Choice) -> Column:
        if not isinstance(rows, slice) or not (span := range(len(self))[rows]) or span.step != 1:
            return Joined(self.parts, self.owner[rows], self.local[rows])
        first, last = (bisect.bisect_right(self._starts, row) - 1 for row in (span[0], span[-1]))
        own = zip(self.parts[first : last + 1], self._starts[first:], strict=False)
        return join([part.take(slice(max(span.start - start, 0), span.stop - start)) for part, start in own])

    def pieces(self) -> list[tuple[Column, Indices]]:
        spans = zip(self.parts, itertools.pairwise(self._starts), strict=True)
        return [(part, np.arange(start, stop)) for part, (start, stop) in spans if start < stop]

    def values(self, context: TaskContext) -> list[Any]:
        return [value for part in self.parts if len(part) for value in part.values(context)]

    def alike_arrays(self) -> list[ArrayRows] | None:
        arrays = [part for part in self.parts if isinstance(part, ArrayRows)]
        kinds = {(part.array.dtype, part.array.shape[1:]) for part in arrays}
        return arrays if len(arrays) == len(self.parts) and len(kinds) == 1 else None

    def stack_evenly(self, count: int, context: TaskContext) -> list[Any] | None:
        if not (arrays := self.alike_arrays()):
            return None
        out = arrays[0].empty_batches(count, len(self) // count, context)
        if not out.flags.c_contiguous:
            return ArrayRows(self.stack(context, BatchField(str))).stack_evenly(count, context)
        rows = out.reshape(1, len(self), *out.shape[2:])
        for part, (start, stop) in zip(arrays, itertools.pairwise(self._starts), strict=True):
            part.write(rows[:, start:stop])
        return list(out)

    def stack(self, context: TaskContext, place: BatchField) -> Any:
        if all(isinstance(part, Texts) for part in self.parts):
            return self.values(context)
        return batches[0] if (batches := self.stack_evenly(1, context)) else super().stack(context, place)

    def materialize(self, context: TaskContext) -> Column:
        if (arrays := self.alike_arrays()) and not all(part.materialized for part in arrays):
            return ArrayRows(self.stack(context, BatchField(str)), materialized=True)
        return super().materialize(context)

    def with_each(self, change: Callable[[Column], Column]) -> Column:
        return join([change(part) for part in self.parts if len(part)] or self.parts[:1])

    def decoded(self, context: TaskContext) -> Column:
        return consolidated(self.with_each(lambda part: part.decoded(context)))

    def borrow(self) -> Joined:
        return Concatenated([part.borrow() for part in self.parts])

    def row_bytes(self) -> int:
        return next((part.row_bytes() for part in self.parts if len(part)), 0)

    def __reduce__(self) -> tuple[Any, ...]:
        return Concatenated, (self.parts,)


def _with_rules_of(parts: Sequence[Column], items: list[Any], borrowed: bool) -> Objects:
    special = (part for kind in (Nested, Lists) for part in parts if isinstance(part, kind))
    return next((part.like(items, borrowed) for part in special), Objects(items, borrowed))


def join(parts: Sequence[Column]) -> Column:
    """The rows of `parts`, one after the other."""
    if len(parts) == 1:
        return parts[0]
    objects = [part for part in parts if isinstance(part, Objects)]
    if len(objects) == len(parts):
        items = [item for part in objects for item in part.items]
        return _with_rules_of(objects, items, any(part.borrowed for part in objects))
    fields = [part for part in parts if isinstance(part, Fields)]
    if len(fields) == len(parts) and all(part.layout == fields[0].layout for part in fields):
        columns = {name: join([part.columns[name] for part in fields]) for name in fields[0].columns}
        return Fields(fields[0].layout.kind, columns, sum(map(len, parts)))
    return Concatenated([one for part in parts for one in (part.parts if isinstance(part, Concatenated) else [part])])


def consolidated(column: Column) -> Column:
    """The same rows, with each field of small arrays or texts in one part, which is quicker to take from than many."""
    if isinstance(column, Fields):
        columns = {name: consolidated(inner) for name, inner in column.columns.items()}
        return Fields(column.layout.kind, columns, len(column))
    if not isinstance(column, Concatenated) or not 0 < column.row_bytes() <= _SMALL_ROW_BYTES:
        return column
    texts = [part for part in column.parts if isinstance(part, Texts)]
    if len(texts) == len(column.parts) and len({part.is_text for part in texts}) == 1:
        return Texts.joined(texts)
    if not (arrays := column.alike_arrays()) or not all(part.materialized for part in arrays):
        return column
    return ArrayRows(np.concatenate([part.rows() for part in arrays]), materialized=True)


def permuted(column: Column, order: Indices) -> Column:
    """Single numbers are put in order now, while their column is in the cache. Later, each would be a miss."""
    if isinstance(column, Fields):
        return Fields(
            column.layout.kind, {name: permuted(one, order) for name, one in column.columns.items()}, len(order)
        )
    column = consolidated(column).take(order)
    return column.compact() if isinstance(column, ArrayRows) and column.array.ndim == 1 else column


def starts_of(counts: Indices) -> Indices:
    return np.cumsum(counts) - counts


def count_within(lengths: Sequence[int] | Indices) -> Indices:
    """0 to length - 1 for each length, end to end."""
    counts = np.asarray(lengths, np.int64)
    return np.arange(counts.sum()) - np.repeat(starts_of(counts), counts)


def scatter(pieces: Sequence[tuple[Column, Indices]]) -> Column:
    """The column in which each part fills the rows given with it, in ascending order."""
    joined = join([part for part, _ in pieces])
    if all(len(a) and len(b) and a[-1] < b[0] for (_, a), (_, b) in itertools.pairwise(pieces)):
        return joined
    return joined.take(np.argsort(np.concatenate([rows for _, rows in pieces])))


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
    if isinstance(column, Joined) and not any(
        all(isinstance(p, kind) for p in column.parts) for kind in (ArrayRows, Texts)
    ):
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
