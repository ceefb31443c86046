"""Finds the rows that a failure belongs to."""

from collections.abc import Callable, Iterator
from typing import TypeVar

from feedline._storage.faults import is_machine_fault

T = TypeVar("T")
NO_ROW = slice(0, 0)


def all_or_each(count: int, attempt: Callable[[slice], T]) -> Iterator[tuple[slice, T | Exception]]:
    """Tries all rows at once and, if that fails, each by itself; gives the rows with their result or their error.

    A fault of the machine ends it. An error that does not happen again comes last, for `NO_ROW`.
    """
    if not isinstance(whole := _outcome(attempt, slice(0, count)), Exception) or count == 1 or is_machine_fault(whole):
        yield slice(0, count), whole
        return
    repeated = False
    for row in range(count):
        outcome = _outcome(attempt, rows := slice(row, row + 1))
        if isinstance(outcome, Exception) and (repeated := True) and outcome is not whole:
            forget_frames(whole)
        is_last = isinstance(outcome, Exception) and is_machine_fault(outcome)
        yield rows, outcome
        if is_last:
            return
    if not repeated:
        yield NO_ROW, whole


def forget_frames(error: BaseException) -> None:
    """Of an error that is passed over. They hold it in turn, so its batch would wait for the garbage collector."""
    error.__traceback__ = error.__cause__ = error.__context__ = None


def _outcome(attempt: Callable[[slice], T], rows: slice) -> T | Exception:
    try:
        return attempt(rows)
    except Exception as error:
        return error
