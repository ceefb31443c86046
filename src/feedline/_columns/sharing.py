"""Slow work on each row of a chunk, with which idle threads may help."""

import itertools
from collections.abc import Callable
from typing import Any, Generic, TypeVar

from feedline._columns.context import TaskContext

T = TypeVar("T")


class _Rows(Generic[T]):
    def __init__(self, work: Callable[[int], T], count: int, context: TaskContext) -> None:
        self._work, self._count, self._context, self._claims = work, count, context, itertools.count()
        self.results: list[Any] = [None] * count
        self.errors: dict[int, BaseException] = {}

    def cancel(self) -> None:
        self._count = 0

    def work(self) -> None:
        while self._count > (row := next(self._claims)):
            try:
                self._context.check()
                self.results[row] = self._work(row)
            except BaseException as error:  # this may be a helper's thread; the owner raises it
                self.errors[row] = error
                self.cancel()


def for_each_row(work: Callable[[int], T], count: int, context: TaskContext) -> list[T]:
    """Rows are claimed in order and always finished, so the first bad one is the same in every run."""
    rows = _Rows(work, count, context)
    context.share(rows) if count > 1 else rows.work()
    if rows.errors:
        raise rows.errors.pop(min(rows.errors))
    return rows.results
