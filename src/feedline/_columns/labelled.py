"""A column whose rows wait, each with the key of its group, until a batch is made of them."""

from __future__ import annotations

from collections.abc import Hashable
from typing import Any

from feedline._columns.columns import Choice, Column, Objects
from feedline._columns.context import TaskContext


class Labelled(Column):
    """The end of a task leaves it as it is, so `data` keeps the work that it has put off."""

    def __init__(self, data: Column, labels: list[Hashable]) -> None:
        self.data, self.labels = data, labels

    def __len__(self) -> int:
        return len(self.labels)

    def take(self, rows: Choice) -> Labelled:
        return Labelled(self.data.take(rows), Objects(self.labels).take(rows).items)

    def values(self, context: TaskContext) -> list[Any]:
        return self.data.values(context)

    def materialize(self, context: TaskContext) -> Labelled:
        return self

    def row_bytes(self) -> int:
        return self.data.row_bytes()
