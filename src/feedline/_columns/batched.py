"""What a user's function of many elements gets, and what becomes of its result."""

import contextlib
from collections.abc import Iterator
from typing import Any

import numpy as np

from feedline import _memory, _tree
from feedline._columns.collate import BatchField
from feedline._columns.columns import ArrayRows, Column, Fields, as_column
from feedline._columns.context import TaskContext
from feedline._columns.joining import split_fields
from feedline._columns.keys import Indices
from feedline._columns.sequences import Sequences


def as_rows(column: Column, context: TaskContext, writable: bool = True) -> Any:
    """As a batch, but a field that cannot be stacked is a list."""
    if isinstance(column := split_fields(column, context), Fields):
        return column.layout.build(as_rows(inner, context, writable) for inner in column.columns.values())
    if not writable and isinstance(column, ArrayRows) and (view := column.view()) is not None:
        return view
    if isinstance(column, Sequences) and column.steps is None:  # even where these few are of one length
        return column.values(context)
    column = column if isinstance(column, ArrayRows | Sequences) else column.materialize(context)
    try:
        stacked = column.stack(context, BatchField(str, ("",)))
    except (ValueError, TypeError):
        return column.values(context)
    return column.values(context) if isinstance(stacked, list) else stacked


def from_rows(result: Any, count: int) -> Column:
    if len(column := _owned(as_column(result))) != count:
        raise ValueError(f"it gave {len(column)} rows for {count}; to drop or add elements, use filter or flat_map")
    return column


def _owned(column: Column) -> Column:
    """The arrays are new, so they need no further copy."""
    if isinstance(column, Fields):
        return Fields(column.layout.kind, {name: _owned(one) for name, one in column.columns.items()}, len(column))
    return ArrayRows(column.array, materialized=True) if isinstance(column, ArrayRows) else column


def as_batch(value: Any, context: TaskContext) -> Any:
    """Moves each array that a user's function has made into memory such as a batch promises."""

    def conform(leaf: Any) -> Any:
        return context.pool.copy(leaf) if isinstance(leaf, np.ndarray) and not _memory.is_batch_memory(leaf) else leaf

    # Rebuilding would change the type of a user's own container, so leave a good one alone.
    if all(not isinstance(leaf, np.ndarray) or _memory.is_batch_memory(leaf) for leaf in _tree.leaves(value)):
        return value
    return _tree.map_leaves(conform, value)


@contextlib.contextmanager
def naming_rows(label: str, origins: Indices, context: TaskContext) -> Iterator[None]:
    """A task that fails runs again row by row, so the error that arrives names one sample."""
    try:
        yield
    except Exception as error:
        subject = f"{len(origins)} elements that start with " * (len(origins) > 1)
        error.add_note(f"in {label}, on {subject}{context.name_sample(origins[0])}")
        raise
