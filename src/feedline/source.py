"""Sources that can be read in any order: the base of users' readers, and of the built-in ones."""

from __future__ import annotations

import abc
from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from feedline._columns.chunk import origins_of
from feedline._columns.columns import Column, as_column
from feedline._columns.context import TaskContext
from feedline._columns.digest import digest
from feedline._columns.isolating import all_or_each
from feedline._columns.keys import Indices
from feedline._storage.faults import is_machine_fault

__all__ = ["Source"]

_RECORDS_IN_FINGERPRINT = 16


class Source(abc.ABC):
    """A numbered set of records. Subclass it with `__len__` and `read`, and pass an instance to `Dataset`.

    The length is read once. With `executor="processes"` the source is pickled, so open files and connections on first
    use.

    Example:
        >>> class Squares(fl.Source):
        ...     def __len__(self):
        ...         return 1000
        ...
        ...     def read(self, indices):
        ...         return {"x": indices, "y": indices**2}
        >>> int(fl.Dataset(Squares())[12]["y"])
        144
    """

    _needs_lanes_to_shard = False  # each rank decodes all of it for its share
    _is_batched = False  # it gains from many rows in one call, so its tasks should be large

    @abc.abstractmethod
    def __len__(self) -> int: ...

    @abc.abstractmethod
    def read(self, indices: NDArray[np.int64]) -> Any:
        """Gives some records as columns: an array or list with a row for each index, or a dict or tuple of those.

        Several threads may call it at once.

        Args:
            indices: The records' numbers, in any order. They may repeat.
        """

    def _label(self) -> str:
        return f"{type(self).__name__}()"

    def _name_record(self, record: int) -> str:
        return f"record {record}"

    def _path_of(self, record: int) -> str | None:
        return None

    def _columns(self, indices: Indices, origins: Indices) -> Column:
        try:
            column = as_column(self.read(indices.copy()), borrowed=True)
        except Exception as error:
            self._name_culprit(error, indices, lambda index: self.read(np.array([index])))
            raise
        if len(column) != len(indices):
            raise ValueError(f"{self._label()} returned {len(column)} rows for {len(indices)} indices")
        return column

    def _prepare(self, context: TaskContext) -> None:  # noqa: B027
        """Comes before each epoch that runs in this process."""

    def _verify(self) -> None:  # noqa: B027
        """Comes before each epoch, and raises if the data is no longer what was opened."""

    def _name_culprit(self, error: Exception, indices: Indices, read_one: Callable[[int], Any]) -> None:
        """Finds the record behind a failed read of several, by reading them singly."""

        def again(rows: slice) -> None:
            if rows == slice(0, len(indices)):
                raise error
            read_one(int(indices[rows][0]))

        failed = next(indices[rows] for rows, outcome in all_or_each(len(indices), again) if outcome is not None)
        culprit = self._name_record(int(failed[0])) if len(failed) == 1 else f"the records {indices}"
        error.add_note(f"in {self._label()}, while reading {culprit}")

    def _fingerprint(self) -> str:
        """Changes with the data. Nothing is known of a user's source but its records, so a few stand for all."""
        indices = np.unique(np.linspace(0, len(self), _RECORDS_IN_FINGERPRINT, endpoint=False).astype(np.int64))
        records = []
        for index in indices[: len(self)]:
            try:
                records.append(self._columns(index[None], origins_of(0, index[None])).values(TaskContext()))
            except Exception as error:
                if is_machine_fault(error):
                    raise
                records.append([type(error).__name__])
        return digest(records)


class BuiltInSource(Source):
    """A built-in source, which names its own errors and may put off its work."""

    @abc.abstractmethod
    def _columns(self, indices: Indices, origins: Indices) -> Column: ...

    def read(self, indices: NDArray[np.int64]) -> Any:
        return self._columns(indices, origins_of(0, indices)).values(TaskContext([self]))
