"""What the engine asks of an executor, and the one that runs everything in the calling thread."""

import atexit
import threading
import time
import weakref
from collections.abc import Iterable, Sequence
from concurrent.futures import Future
from typing import Any

from feedline._columns.context import TaskContext
from feedline._compile.program import Plan
from feedline._runtime.tasks import Task

_JOIN_SECONDS = 2.0


class Executor:
    """Runs the tasks of one epoch."""

    concurrent = False
    remote = False
    task_seconds = 0.004

    def __init__(self, plan: Plan, context: TaskContext | None = None, workers: int = 1) -> None:
        self.plan, self.workers = plan, workers
        self.context = context or TaskContext(plan.sources)
        self.depth = 1

    def submit(self, task: Task, worker: int | None = None) -> Future[Any]:
        future: Future[Any] = Future()
        future.set_result(task.run(self.plan, self.context))
        return future

    def replan(self) -> None:
        pass

    def widen(self) -> None:
        """Tasks wait for the network, so more of them at once would keep the cores busy."""

    def close(self, finished: bool, wait: bool) -> None:
        """Safe in any thread at any time, as garbage collection needs. `finished`: the epoch ran to its end."""
        self.context.stopped = True
        self.context.pool.close()


def join(threads: Iterable[threading.Thread]) -> None:
    """A thread that is stuck in a user's function cannot be stopped; it is left to end when the function returns."""
    deadline = time.monotonic() + _JOIN_SECONDS
    for thread in threads:
        if thread is not threading.current_thread() and thread.is_alive():
            thread.join(max(deadline - time.monotonic(), 0))


_ending: weakref.WeakSet[threading.Thread] = weakref.WeakSet()


def let_end(threads: Sequence[threading.Thread], wait: bool) -> None:
    """For threads that were told to stop. One that is still in another library's C++ at exit aborts the process."""
    _ending.update(threads)
    if wait:
        join(threads)


def _join_at_exit() -> None:
    join(list(_ending))


atexit.register(_join_at_exit)
