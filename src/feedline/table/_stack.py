"""Several columns of numbers as one matrix."""

from collections.abc import Hashable
from typing import Any

import numpy as np
from numpy.typing import DTypeLike, NDArray

from feedline._columns.collate import BatchField
from feedline._columns.columns import ArrayRows, Column
from feedline._columns.context import TaskContext
from feedline._columns.joining import fields_of
from feedline._columns.keys import Indices, Keys
from feedline.transform import ColumnTransform, Transform

_TILE_BYTES = 1 << 18  # of the matrix, which stay in the cache while each column is written


class _Stack(ColumnTransform):
    is_random, _is_batched = False, True

    def __init__(self, names: tuple[Hashable, ...], dtype: np.dtype[Any]) -> None:
        self._names, self._dtype = names, dtype

    def __repr__(self) -> str:
        return f"stack({', '.join(map(repr, self._names))}, dtype={self._dtype.name!r})"

    def _apply(self, column: Column, keys: Keys, origins: Indices, context: TaskContext) -> Column:
        fields, place = fields_of(column, "stack"), BatchField.of(origins, context)
        blocks = [self._numbers(fields.field(name), context, place.inside(name)) for name in self._names]
        starts = np.cumsum([0, *(block.shape[1] for block in blocks)]).tolist()
        out = context.pool.empty((len(fields), starts[-1]), self._dtype)
        step = max(_TILE_BYTES // max(out[:1].nbytes, 1), 256)
        for rows in (slice(first, first + step) for first in range(0, len(out), step)):
            tile = out[rows]
            for block, start in zip(blocks, starts, strict=False):
                tile[:, start : start + block.shape[1]] = block[rows]
        return ArrayRows(out, materialized=True)

    def _numbers(self, column: Column, context: TaskContext, place: BatchField) -> NDArray[Any]:
        array = column.view() if isinstance(column, ArrayRows) else None
        array = column.stack(context, place) if array is None else array
        if not isinstance(array, np.ndarray) or array.dtype.kind not in "biuf":
            kind = array.dtype if isinstance(array, np.ndarray) else type(next(iter(array), None)).__name__
            raise TypeError(f"stack takes numbers, but {place} has {kind}; for text, see table.lookup and table.hash")
        array = array.reshape(len(array), -1)
        if np.can_cast(array.dtype, self._dtype):
            return array
        with np.errstate(all="ignore"):
            cast = array.astype(self._dtype)
        if (changed := np.isinf(cast) & np.isfinite(array) if self._dtype.kind == "f" else cast != array).any():
            row = int(changed.any(axis=1).argmax())
            value = array[changed][0]
            raise ValueError(f"{self._dtype} cannot hold {value}, which {place.name_row(row)} has in {place}")
        return cast


def stack(*fields: Hashable, dtype: DTypeLike = "float32") -> Transform:
    """Makes one vector of several fields of numbers, and so one matrix of a batch. Give `map` its name as `into`.

    Args:
        *fields: In the order of the matrix's columns. A field of vectors takes as many columns as those are long.
        dtype: Floats are rounded to it. A value that it cannot hold, such as NaN in integers, is a bad sample.

    Example:
        >>> rows = fl.from_arrays({"age": [30, 41], "height": [1.5, 1.75]})
        >>> rows.map(fl.table.stack("age", "height"), into="x").batch(2).peek()["x"].tolist()
        [[30.0, 1.5], [41.0, 1.75]]
    """
    if not fields or any(isinstance(name, list | tuple) for name in fields):
        raise TypeError("stack takes the names of fields one by one, as in stack('age', 'height') or stack(*names)")
    if (kind := np.dtype(dtype).newbyteorder("=")).kind not in "biuf":
        raise TypeError(f"dtype must be one of numbers, not {dtype!r}")
    return _Stack(fields, kind)
