"""Transforms, which `map` takes in place of a function."""

import abc
from collections.abc import Hashable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from feedline._columns.batched import as_rows, call_batched, from_rows
from feedline._columns.chunk import origins_of
from feedline._columns.columns import Column, Fields, Objects, as_column
from feedline._columns.context import TaskContext
from feedline._columns.keys import Indices, Keys

__all__ = ["Transform"]


class Transform(abc.ABC):
    """A function of many elements at once, with a seed for each. Subclass it, and pass an instance to `map`.

    Attributes:
        is_random: Whether `apply` uses its seeds. Set it to False otherwise, so that `cache` may follow.

    Example:
        >>> class RandomSign(fl.Transform):
        ...     def apply(self, batch, seeds):
        ...         return np.where(seeds % 2 == 1, batch, -batch)
        >>> signed = fl.from_arrays(np.arange(1, 5)).map(RandomSign())
        >>> [abs(int(x)) for x in signed]
        [1, 2, 3, 4]
    """

    is_random: bool = True
    _defers = False  # its `_apply` puts the work off
    _is_batched = True  # it gains from many rows in one call, so its tasks should be large

    @abc.abstractmethod
    def apply(self, batch: Any, seeds: NDArray[np.uint64]) -> Any:
        """Gives a row for each row of `batch`. Several threads may call it at once.

        Before `Dataset.batch` it gets any number of elements, so a row's result must depend only on that row and its
        seed. After it, it gets one whole batch.

        Args:
            batch: The elements, or the field that `map` names, stacked. A field that cannot be stacked is a list.
                It may be changed in place.
            seeds: 64 random bits for each row, which depend only on the sample, the epoch and the pipeline's seeds.
        """

    def __repr__(self) -> str:
        return f"{type(self).__name__}()"

    def _default_field(self, fields: Fields) -> Hashable:
        """The field to act on where `map` names none; None for the whole element."""
        return None

    def _apply(self, column: Column, keys: Keys, origins: Indices, context: TaskContext) -> Column:
        """One result per row, seeded by that row's key."""

        def applied(rows: slice) -> Column:
            seeds = keys[rows].copy() if self.is_random else 0 * keys[rows]
            return from_rows(self.apply(as_rows(column.take(rows), context), seeds), len(seeds))

        return call_batched(applied, f"map({self!r})", origins, context)

    def _check_after(self, earlier: "Transform") -> None:  # noqa: B027
        """Raises if this transform can never take what `earlier` gives."""


class ColumnTransform(Transform):
    """A built-in transform. It works on columns, so that it can put its work off and fuse it with that of others."""

    _is_batched = False

    @abc.abstractmethod
    def _apply(self, column: Column, keys: Keys, origins: Indices, context: TaskContext) -> Column: ...

    def apply(self, batch: Any, seeds: NDArray[np.uint64]) -> Any:
        rows, keys, context = as_column(batch, borrowed=True), np.asarray(seeds, np.uint64), TaskContext()
        if len(keys) != len(rows):
            raise ValueError(f"{self!r} needs a seed for each of {len(rows)} rows, not {len(keys)}")
        origins = origins_of(0, np.arange(len(rows)))
        if isinstance(rows, Fields) and (name := self._default_field(rows)) is not None:
            return as_rows(rows.with_field(name, self._apply(rows.field(name), keys, origins, context)), context)
        return as_rows(self._apply(rows, keys, origins, context), context)


class BatchTransform(ColumnTransform):
    """A function of a whole batch. Its rows are batches."""

    _works_on = "mixes the samples of a batch"

    def apply(self, batch: Any, seeds: NDArray[np.uint64]) -> Any:
        return self._on_batch(batch, int(seeds[0]), TaskContext())

    def _apply(self, column: Column, keys: Keys, origins: Indices, context: TaskContext) -> Column:
        rows = zip(column.values(context), keys.tolist(), strict=True)
        return Objects([self._on_batch(batch, key, context) for batch, key in rows])

    @abc.abstractmethod
    def _on_batch(self, batch: Any, key: int, context: TaskContext) -> Any:
        """It may change the batch."""
