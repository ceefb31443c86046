"""Values that a file has nested, in which anything may be missing."""

from __future__ import annotations

import math
from typing import Any

from feedline._columns import specs
from feedline._columns.collate import LARGEST_EXACT, BatchField, stack_values
from feedline._columns.columns import Objects
from feedline._columns.context import TaskContext


class Lists(Objects):
    """Each is a list or an array, so None stands for a missing one of those."""

    def like(self, items: list[Any], borrowed: bool) -> Lists:
        return Lists(items, borrowed)


class Nested(Objects):
    """An element has them as they are stored. A batch needs one shape, so there a gap is filled as a column's is.

    `blank` is what a missing object stands for, where the file has a schema.
    """

    def __init__(self, items: list[Any], borrowed: bool = False, blank: Any = None) -> None:
        super().__init__(items, borrowed)
        self.blank = blank

    def like(self, items: list[Any], borrowed: bool) -> Nested:
        return Nested(items, borrowed, self.blank)

    def batchable(self) -> list[Any]:
        return _filled(self.items, self.blank)

    def stack(self, context: TaskContext, place: BatchField) -> Any:
        return stack_values(self.batchable(), context.pool, place)

    def spec(self, context: TaskContext) -> Any:
        return specs.common_spec(map(specs.spec_of, self.batchable()))


def _filled(values: list[Any], blank: Any) -> list[Any]:
    kinds = set(map(type, values))
    gaps, kinds = type(None) in kinds, kinds - {type(None)}
    if kinds == {dict} or (isinstance(blank, dict) and not kinds):
        objects = [value or {} for value in values]
        names = dict.fromkeys(name for one in [blank or {}, *objects] for name in one)
        fields = [_filled([one.get(name) for one in objects], (blank or {}).get(name)) for name in names]
        return [dict(zip(names, row, strict=True)) for row in zip(*fields, strict=True)] or objects
    if kinds == {list}:
        return [_filled(value, None) if value and _has_gap(value) else value for value in values]
    if gaps and blank is not None:
        return [blank if value is None else value for value in values]
    if not gaps or not kinds or not kinds <= {int, float, bool}:
        return values
    if any(type(value) is int and abs(value) >= LARGEST_EXACT for value in values):
        return [None if value is None else str(value) for value in values]
    return [math.nan if value is None else float(value) for value in values]


def _has_gap(items: list[Any]) -> bool:
    """A list of objects is not stacked, so it stays as it is."""
    kinds = set(map(type, items))
    return type(None) in kinds and dict not in kinds
