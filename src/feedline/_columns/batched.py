"""What a user's function of many elements gets, and what becomes of its result."""

from collections.abc import Callable
from typing import Any, TypeVar

import numpy as np

from feedline import _memory, _tree
from feedline._columns.collate import BatchField, stack_values
from feedline._columns.columns import ArrayRows, Column, Fields, as_column
from feedline._columns.context import TaskContext
from feedline._columns.isolating import NO_ROW, all_or_each
from feedline._columns.joining import split_fields
from feedline._columns.keys import Indices
from feedline._columns.sequences import Sequences
from feedline._columns.texts import Texts

T = TypeVar("T")
_UNNAMED = BatchField(str, ("",))


def as_rows(column: Column, context: TaskContext, writable: bool = True) -> Any:
    """As a batch, but a field that cannot be stacked is a list."""
    if isinstance(column := split_fields(column, context), Fields):
        return column.layout.build(as_rows(inner, context, writable) for inner in column.columns.values())
    if not writable and isinstance(column, ArrayRows) and (view := column.view()) is not None:
        return view
    if isinstance(column, Sequences) and column.steps is None:  # even where these few are of one length
        return column.values(context)
    if isinstance(column, Texts):
        return column.values(context)
    column = column if isinstance(column, ArrayRows | Sequences) else column.materialize(context)
    try:
        stacked = column.stack(context, _UNNAMED)
    except (ValueError, TypeError):
        return [_as_row(value, context) for value in column.values(context)]
    return column.values(context) if isinstance(stacked, list) else stacked


def _as_row(value: Any, context: TaskContext) -> Any:
    """What it would be as a row of an array, so that it does not depend on the rows that it comes with."""
    try:
        stacked = stack_values([value], context.pool, _UNNAMED) if isinstance(value, list | int | float) else None
    except (ValueError, TypeError):
        return value
    return stacked[0] if isinstance(stacked, np.ndarray) else value


def from_rows(result: Any, count: int) -> Column:
    if len(column := _owned(as_column(result))) != count:
        raise ValueError(f"it gave {len(column)} rows for {count}; to drop or add elements, use filter or flat_map")
    return column


def _owned(column: Column) -> Column:
    """A new array needs no further copy. A view may be of a buffer that the function uses again."""
    if isinstance(column, Fields):
        return Fields(column.layout.kind, {name: _owned(one) for name, one in column.columns.items()}, len(column))
    return ArrayRows(column.array, materialized=column.array.flags.owndata) if isinstance(column, ArrayRows) else column


def as_batch(value: Any, context: TaskContext) -> Any:
    """Moves each array that a user's function has made into memory such as a batch promises."""

    def conform(leaf: Any) -> Any:
        return context.pool.copy(leaf) if isinstance(leaf, np.ndarray) and not _memory.is_batch_memory(leaf) else leaf

    # Rebuilding would change the type of a user's own container, so leave a good one alone.
    if all(not isinstance(leaf, np.ndarray) or _memory.is_batch_memory(leaf) for leaf in _tree.leaves(value)):
        return value
    return _tree.map_leaves(conform, value)


def call_batched(call: Callable[[slice], T], label: str, origins: Indices, context: TaskContext) -> T:
    """Calls it on all rows. If that fails, the error is that of the first row that fails by itself, and names it."""
    for rows, outcome in all_or_each(len(origins), call):
        if isinstance(outcome, Exception):
            failed = origins if rows == NO_ROW else origins[rows]
            subject = f"{len(failed)} elements that start with " * (len(failed) > 1)
            outcome.add_note(f"in {label}, on {subject}{context.name_sample(failed[0])}")
            raise outcome
        result = outcome
    return result
