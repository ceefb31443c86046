"""Sources over what is already in memory, or mapped into it."""

from typing import Any

import numpy as np

from feedline import _native, _tree
from feedline._budget import budget
from feedline._columns.collate import LARGEST_EXACT, changes_values
from feedline._columns.columns import Column, Objects, as_column, bytes_in, private_copy
from feedline._columns.context import TaskContext
from feedline._columns.digest import digest
from feedline._columns.keys import Indices
from feedline.source import BuiltInSource

_UNPOOLED = TaskContext()
_UNPOOLED.pool.close()


class ArraySource(BuiltInSource):
    def __init__(self, data: Any, label: str | None = None) -> None:
        check_exact(data)
        self._data = _tree.map_leaves(_as_rows, data)
        self._column = as_column(self._data, borrowed=True)
        self._text = label or f"from_arrays({len(self._column)} rows)"

    def __reduce__(self) -> tuple[Any, ...]:
        return ArraySource, (self._data, self._text)

    def __len__(self) -> int:
        return len(self._column)

    def _label(self) -> str:
        return self._text

    def _columns(self, indices: Indices, origins: Indices) -> Column:
        return self._column.take(indices)

    def _fingerprint(self) -> str:
        return digest(self._data)


def check_exact(data: Any) -> None:
    """pandas, Polars and Arrow give floats for integers that have gaps, or columns of floats beside them."""
    for path, leaf in _tree.leaves_by_path(data):
        if type(leaf).__module__.partition(".")[0] not in ("pandas", "polars", "pyarrow"):
            continue
        is_frame = hasattr(leaf, "columns")
        names = getattr(leaf, "column_names", leaf.columns) if is_frame else [None]
        for name in names:
            column = leaf[name] if is_frame else leaf
            kind = str(getattr(column, "type", None) or getattr(column, "dtype", "")).lower()
            if "int64" not in kind or (values := np.asarray(column)).dtype.kind not in "iuf":
                continue
            if (np.abs(values.astype(np.float64)) >= LARGEST_EXACT).any() and np.asarray(leaf).dtype.kind == "f":
                subject = f"the column {name!r}" if is_frame else f"the field {path[-1]!r}" if path else "it"
                way_out = "pass a dict of columns, as in dict(frame)" if is_frame else "fill its missing values"
                raise ValueError(f"as one array, {subject} would have its large integers rounded; {way_out}")


def _as_rows(leaf: Any) -> Any:
    """Lists of numbers become arrays. Text, ragged lists and lists of dicts stay as they are."""
    if isinstance(leaf, list):
        try:
            array = np.array(leaf) if not leaf or not isinstance(leaf[0], str | bytes | tuple | dict) else None
        except ValueError:
            return leaf
        return leaf if array is None or array.dtype.kind in "OUS" or changes_values(leaf, array) else array
    return leaf if _tree.is_sparse(leaf) else np.asanyarray(leaf)


def _counted(value: Any) -> Any:
    budget.spend(bytes_in(value))
    return value


class SequenceSource(BuiltInSource):
    def __init__(self, items: Any) -> None:
        if not (hasattr(items, "__len__") and hasattr(items, "__getitem__")):
            raise TypeError(
                f"from_sequence needs __len__ and __getitem__, which a {type(items).__name__} lacks; see from_generator"
            )
        self._items = items

    def __len__(self) -> int:
        return len(self._items)

    def _label(self) -> str:
        return f"from_sequence({type(self._items).__name__} of {len(self)})"

    def _columns(self, indices: Indices, origins: Indices) -> Column:
        if type(self._items) is list:
            return Objects(_native.pick(self._items, indices), borrowed=True)
        items, wanted = self._items, indices.tolist()
        by_batch = getattr(items, "__getitems__", None)
        try:
            if by_batch:
                values = list(by_batch(wanted))
            elif type(items) in (tuple, range):
                values = [items[index] for index in wanted]
            else:  # it may fill one buffer again and again
                return Objects([_counted(private_copy(items[index], _UNPOOLED)) for index in wanted])
        except Exception as error:
            self._name_culprit(error, indices, (lambda one: by_batch([one])) if by_batch else items.__getitem__)
            raise
        if len(values) != len(wanted):
            raise ValueError(f"__getitems__ must return one element per index, not {len(values)} for {len(wanted)}")
        budget.spend(sum(map(bytes_in, values[::8])) * 8)
        return Objects(values, borrowed=True)

    def _fingerprint(self) -> str:
        if isinstance(self._items, list | tuple | range | np.ndarray):
            return digest(self._items)
        return super()._fingerprint()
