"""A field whose rows differ in length, as one flat array."""

import itertools
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from feedline import _native
from feedline._columns.collate import BatchField, as_array, common_dtype, plain_numbers
from feedline._columns.columns import Column, Objects
from feedline._columns.context import TaskContext
from feedline._columns.joining import Joined
from feedline._columns.keys import Indices
from feedline._columns.sequences import Sequences


class Ragged(NamedTuple):
    flat: NDArray[Any]  # only to be read
    lengths: Indices


class LaterAxesError(ValueError):
    """The rows differ in more than their lengths."""


def _of_parts(column: Joined, context: TaskContext) -> Column:
    """As one column of sequences, if its parts are such and alike."""
    pieces = [(part, rows) for part, rows in column.pieces() if isinstance(part, Sequences) and not part.is_sparse]
    kinds = {(part.samples.values.dtype, part.samples.values.shape[1:]) for part, _ in pieces}
    if len(kinds) != 1 or sum(len(part) for part, _ in pieces) < len(column):
        return column
    flat = np.concatenate([part.flat(context.pool) for part, _ in pieces])
    whole = Sequences.of_flat(flat, np.concatenate([part.lengths for part, _ in pieces]))
    return whole.take(np.argsort(np.concatenate([rows for _, rows in pieces])))


def ragged(column: Column, context: TaskContext, place: BatchField) -> Ragged:
    """Empty rows have no say in the type or the other dimensions: an empty list is neither floats nor flat."""
    column = _of_parts(column, context) if isinstance(column, Joined) else column
    if isinstance(column, Sequences) and not column.is_sparse:
        return Ragged(column.flat(context.pool) if (view := column.view()) is None else view, column.lengths)
    values = column.items if isinstance(column, Objects) else column.values(context)
    listed = _native.common_type(values) is list
    if listed and (flat := plain_numbers(list(itertools.chain.from_iterable(values)))) is not None:
        return Ragged(flat, np.fromiter(map(len, values), np.int64, len(values)))
    arrays = [as_array(value, row, place) for row, value in enumerate(values)]
    filled = [(row, array) for row, array in enumerate(arrays) if array.shape[:1] != (0,)]
    rows = [row for row, _ in filled] or range(len(arrays))
    for row, array in filled:
        if not array.ndim:
            raise TypeError(f"{place} must be a sequence, but {place.name_row(row)} has the single value {array}")
        if array.shape[1:] != filled[0][1].shape[1:]:
            raise LaterAxesError(
                f"only the first dimension of {place} may vary, but {place.name_row(filled[0][0])} has the shape "
                f"{filled[0][1].shape} and {place.name_row(row)} {array.shape}"
            )
    common_dtype([array for _, array in filled] or arrays, place._replace(name_row=lambda n: place.name_row(rows[n])))
    flat = np.concatenate([array for _, array in filled]) if filled else max(arrays, key=np.ndim)
    return Ragged(flat.astype(flat.dtype.newbyteorder("="), copy=False), np.array(list(map(len, arrays)), np.int64))
