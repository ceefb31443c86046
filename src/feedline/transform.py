"""The protocol of built-in transforms, which `map` takes in place of a function."""

import abc
from collections.abc import Hashable
from typing import Any

from feedline._columns.columns import Column, Fields, Objects
from feedline._columns.context import TaskContext
from feedline._columns.keys import Indices, Keys

__all__ = ["Transform"]


class Transform(abc.ABC):
    is_random = False

    @abc.abstractmethod
    def _default_field(self, fields: Fields) -> Hashable:
        """The field to act on where `map` names none."""

    @abc.abstractmethod
    def _apply(self, column: Column, keys: Keys, origins: Indices, context: TaskContext) -> Column:
        """One result per row, seeded by that row's key. The work may be put off."""

    def _check_after(self, earlier: "Transform") -> None:  # noqa: B027
        """Raises if this transform can never take what `earlier` gives."""


class BatchTransform(Transform):
    """A random function of a whole batch."""

    is_random = True

    def _default_field(self, fields: Fields) -> Hashable:
        return None

    def _apply(self, column: Column, keys: Keys, origins: Indices, context: TaskContext) -> Column:
        return Objects(
            [self._on_batch(*row, context) for row in zip(column.values(context), keys.tolist(), strict=True)]
        )

    @abc.abstractmethod
    def _on_batch(self, batch: Any, key: int, context: TaskContext) -> Any:
        """It may change the batch."""
