"""How much goes into one task, and how many tasks are in flight. Neither has any effect on the data."""

from collections import deque
from collections.abc import Iterator
from concurrent.futures import Future
from typing import Any, NamedTuple

from feedline._budget import TASK_BYTES
from feedline._columns.chunk import Chunk
from feedline._ops.stream import Failure
from feedline._runtime.executor import Executor
from feedline._runtime.tasks import Outcome, Work

_RECOVERY = 1.05  # of the size at which a task went over its budget, with each task that does not
_IN_FLIGHT_BYTES = 1 << 30
_LEAST_DEPTH = 3


class _Sizing(NamedTuple):
    most: int  # a task that fails is done again row by row
    growth: int
    least_seconds: float
    times_shortest: int  # a task may take so many times as long as the shortest has


_BY_ELEMENT = _Sizing(most=4096, growth=2, least_seconds=0, times_shortest=0)
# A call may take long however few rows it gets, which must not keep its tasks small.
# After a long call the caches are cold, so that a task costs milliseconds by itself.
_BATCHED = _Sizing(most=65536, growth=16, least_seconds=0.25, times_shortest=4)
_BATCHED_IN_A_LANE = _BATCHED._replace(least_seconds=0.05)  # a step may wait for a task of each lane


class Pacer:
    """Grows tasks of cheap elements until their overhead is small. It starts at one, so the first comes early."""

    def __init__(self, seconds: float, tasks: int, workers: int, buffer_size: int, batched: bool, lane: bool) -> None:
        self.size = 1
        self.depth = tasks
        self._seconds, self._workers, self._buffer_size = seconds, workers, buffer_size
        self._sizing = (_BATCHED_IN_A_LANE if lane else _BATCHED) if batched and seconds else _BY_ELEMENT
        most = self._sizing.most
        self._most = most if buffer_size < 0 else min(most, max(1, buffer_size // workers))
        self._safe, self._shortest = float(self._most), float("inf")

    def has_room(self, tasks: int, elements: int) -> bool:
        if self._buffer_size < 0:
            return tasks < self.depth
        return elements + self.size <= self._buffer_size + self._workers

    def record(self, outcome: Outcome, tasks: int) -> None:
        if outcome.results is None:
            self.size, self._safe = 1, min(self._safe, outcome.inputs / 2)
            return
        self._safe = min(self._safe * _RECOVERY, self._most)
        chunks = [result for result in outcome.results if isinstance(result, Chunk)]
        element_bytes = max(sum(len(chunk) * chunk.data.row_bytes() for chunk in chunks) / outcome.inputs, 1)
        # The requests of one task are made at once, so it grows until its work takes as long as its wait.
        self._shortest = min(self._shortest, outcome.seconds)
        least = max(self._sizing.least_seconds, self._sizing.times_shortest * self._shortest)
        seconds = self._seconds and max(self._seconds, outcome.waited, least)
        by_time = seconds * outcome.inputs / max(outcome.seconds - outcome.waited, 1e-9)
        by_bytes = TASK_BYTES / max(element_bytes, outcome.spent / outcome.inputs)
        self.size = max(1, int(min(self._sizing.growth * outcome.inputs, by_time, by_bytes, self._safe)))
        self.depth = min(tasks, max(_LEAST_DEPTH, int(_IN_FLIGHT_BYTES / (self.size * element_bytes))))


class Window:
    """The tasks in flight, in order. A `patient` one has inputs that may be slow, and lets finished work go first."""

    def __init__(self, executor: Executor, tasks: Iterator[Work | Failure], pacer: Pacer, patient: bool) -> None:
        self._executor, self._tasks, self._pacer, self.patient = executor, tasks, pacer, patient
        self.pending: deque[tuple[Work | Failure, Future[Any]]] = deque()
        self._elements = 0

    def fill(self) -> None:
        while not self.pending or self._pacer.has_room(len(self.pending), self._elements):
            if (task := next(self._tasks, None)) is None:
                return
            self.pending.append((task, Future() if isinstance(task, Failure) else self._executor.submit(task)))
            self._elements += 0 if isinstance(task, Failure) else len(task.inputs)
            first, future = self.pending[0]
            if self.patient and (isinstance(first, Failure) or future.done()):
                return

    def pop(self) -> tuple[Work | Failure, Future[Any]]:
        task, future = self.pending.popleft()
        self._elements -= 0 if isinstance(task, Failure) else len(task.inputs)
        return task, future

    def cancel(self) -> None:
        for _, future in self.pending:
            future.cancel()
