"""The thread executor. Its threads also help each other with the images of the oldest batch."""

import contextlib
import threading
import weakref
from collections import deque
from concurrent.futures import Future
from queue import Empty, SimpleQueue
from typing import Any

from feedline._columns.context import Shareable, Stopped, TaskContext
from feedline._compile.program import Plan
from feedline._runtime.executor import Executor, let_end
from feedline._runtime.tasks import Task

# None only wakes a thread. A reference says that the executor has died without being closed.
_Ticket = tuple[Task, Future[Any]] | weakref.ref[Executor] | None


class _SharedJob:
    def __init__(self, job: Shareable) -> None:
        self.job = job
        self.claimed = False  # no part is left to start
        self._threads = 0
        self._idle = threading.Condition()

    def help(self) -> None:
        with self._idle:
            if self.claimed:
                return
            self._threads += 1
        try:
            self.job.work()
        finally:
            with self._idle:
                self.claimed = True
                self._threads -= 1
                self._idle.notify_all()

    def wait(self) -> None:
        with self._idle:
            self._idle.wait_for(lambda: not self._threads)


class _SharedContext(TaskContext):
    """All that the threads refer to."""

    def __init__(self, plan: Plan, workers: int, owner: Executor) -> None:
        super().__init__(plan.sources)
        self.tickets: SimpleQueue[_Ticket] = SimpleQueue()
        self._plan = plan
        self._owner = weakref.ref(owner, self.tickets.put)  # Ctrl-C can cut a finalizer short, but not this call
        self.jobs: deque[_SharedJob] = deque()
        self._helpers = workers - 1

    def help_oldest(self) -> bool:
        shared = next((shared for shared in self.jobs.copy() if not shared.claimed), None)
        if shared:
            shared.help()
        return shared is not None

    def share(self, job: Shareable) -> None:
        shared = _SharedJob(job)
        self.jobs.append(shared)
        try:
            self.check()
            for _ in range(self._helpers):
                self.tickets.put(None)
            while not shared.claimed:
                self.help_oldest()
            shared.wait()
            self.check()
        finally:
            self.jobs.remove(shared)

    def serve(self) -> None:
        while not self.stopped:
            if not self.help_oldest():
                self._run(self.tickets.get())
        with contextlib.suppress(Empty):
            while True:  # so that nobody goes on waiting for them
                self._run(self.tickets.get_nowait())
        self.tickets.put(None)  # passes the wake-up on

    def _run(self, ticket: _Ticket) -> None:
        if isinstance(ticket, weakref.ref):
            self.stopped = True
        elif ticket and ticket[1].set_running_or_notify_cancel():
            task, future = ticket
            try:
                self.check()
                future.set_result(task.run(self._plan, self))
            except Stopped:
                future.set_exception(Stopped())  # a new one, whose traceback holds no batch
            except BaseException as error:
                future.set_exception(error)


class ThreadExecutor(Executor):
    concurrent = True
    task_seconds = 0.02

    def __init__(self, plan: Plan, workers: int, may_widen: bool) -> None:
        self._shared = _SharedContext(plan, workers, self)
        super().__init__(plan, self._shared, workers)
        self._threads: list[threading.Thread] = []
        self._may_widen = may_widen
        self._add_threads()

    def _add_threads(self) -> None:
        try:
            for _ in range(self.workers):
                self._threads.append(threading.Thread(target=self._shared.serve, name="feedline-worker", daemon=True))
                self._threads[-1].start()
        except BaseException:
            self.close(finished=False, wait=False)
            raise
        self.depth = len(self._threads) + 1

    def widen(self) -> None:
        if self._may_widen:
            self._may_widen = False
            self._add_threads()

    def submit(self, task: Task, worker: int | None = None) -> Future[Any]:
        self.context.check()
        future: Future[Any] = Future()
        self._shared.tickets.put((task, future))
        return future

    def close(self, finished: bool, wait: bool) -> None:
        super().close(finished, wait)
        for shared in self._shared.jobs.copy():
            shared.job.cancel()
        self._shared.tickets.put(None)
        let_end(self._threads, wait)
