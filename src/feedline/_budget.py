"""Counts the bytes that the running task makes, and stops one that has turned out to hold too many elements."""

import contextlib
import threading
from collections.abc import Iterator

TASK_BYTES = 16 << 20  # what a task is sized for
MOST_TASK_BYTES = 3 * TASK_BYTES


class OverBudget(BaseException):
    """Unwinds a task, which is then done again in smaller ones."""


class _Budget(threading.local):
    spent = 0
    limited = False  # the task has several elements, so it could be divided

    def spend(self, size: int) -> None:
        self.spent += size
        if self.limited and self.spent > MOST_TASK_BYTES:
            raise OverBudget

    @contextlib.contextmanager
    def paused(self) -> Iterator[None]:
        """For memory that does not grow with the task."""
        before, self.limited = (self.spent, self.limited), False
        try:
            yield
        finally:
            self.spent, self.limited = before


budget = _Budget()
