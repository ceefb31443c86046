"""Rows of a file that have been read but not parsed, and the stage that parses them on any worker."""

from __future__ import annotations

import abc
from collections.abc import Callable
from typing import Any, NamedTuple

from feedline._columns.chunk import Chunk
from feedline._columns.columns import Choice, Column
from feedline._columns.context import TaskContext
from feedline._columns.keys import Indices
from feedline._ops.node import Node, Probe
from feedline._ops.stage import Stage
from feedline.errors import DataError

RECORD_BITS = 40  # a record's number has its file's above these; changing this changes random draws


class Raw(Column):
    places: Indices  # in their file, ascending: offsets or the numbers of rows

    @abc.abstractmethod
    def take(self, rows: Choice) -> Raw: ...

    @abc.abstractmethod
    def compact(self) -> Raw: ...

    def __len__(self) -> int:
        return len(self.places)

    def values(self, context: TaskContext) -> list[Any]:
        raise AssertionError("Parse follows every stream of these")


class Damage(NamedTuple):
    """Stands for the records from a place on that cannot be read."""

    place: int
    error: DataError


class Parse(Stage):
    name = "parse"
    parse: Callable[[Any], Column]
    is_batched: bool = False

    @property
    def batched(self) -> bool:
        return self.is_batched

    def spec(self, probe: Probe) -> Any:
        return Node.spec(self, probe)

    def apply(self, chunk: Chunk, context: TaskContext) -> Chunk:
        return chunk.holding(self.parse(chunk.data))
