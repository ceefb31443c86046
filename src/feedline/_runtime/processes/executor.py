"""The executor of one epoch, over workers that outlive it."""

import os
from concurrent.futures import Future
from typing import Any

from feedline._columns.context import Stopped
from feedline._compile.program import Plan, Program
from feedline._runtime.executor import Executor
from feedline._runtime.processes.pool import Payload, Ticket, WorkerPool
from feedline._runtime.tasks import Task


class IdleWorkers:
    """Where a dataset's workers wait between epochs."""

    def __init__(self) -> None:
        self._idle: list[WorkerPool] = []

    def take(self, size: int, chain: object, inherited: object) -> WorkerPool:
        while self._idle:
            pool = self._idle.pop()
            if pool.pid == os.getpid() and len(pool.workers) == size and (inherited is None or pool.chain is chain):
                return pool
            pool.close()
        return WorkerPool(size, inherited)

    def leave(self, pool: WorkerPool) -> None:
        self.close()
        self._idle.append(pool)

    def close(self) -> None:
        while self._idle:
            self._idle.pop().close()


class ProcessExecutor(Executor):
    concurrent = True
    remote = True
    task_seconds = 0.02

    def __init__(self, program: Program, plan: Plan, workers: int, idle: IdleWorkers) -> None:
        super().__init__(plan, workers=workers)
        assert program.prefetch is not None
        self.depth = 2 * workers
        self._program, self._prefetch, self._idle = program, program.prefetch, idle
        self._binding: Payload | None = Payload(plan.binding)
        self._pool = idle.take(workers, program.untaken, program.body if self._prefetch.fork else None)
        if self._prefetch.persistent is False or self._pool.chain is not program.untaken:
            self._pool.chain = program.untaken
            self.replan()

    def replan(self) -> None:
        self._pool.plan = None

    def _shipped_plan(self) -> Payload | None:
        if self._pool.plan is None and not self._prefetch.fork:
            try:
                self._pool.plan = Payload(self._program.body)
            except Exception as error:
                error.add_note(
                    "while sending the dataset to worker processes. Open files, locks, connections and the functools "
                    "caches of a script cannot travel: open them on first use, or move them into a module"
                )
                raise
        return self._pool.plan

    def submit(self, task: Task, worker: int | None = None) -> Future[Any]:
        if (binding := self._binding) is None:
            raise Stopped
        workers = self._pool.workers
        chosen = min(workers, key=lambda one: one.load) if worker is None else workers[worker]
        future: Future[Any] = Future()
        chosen.put(Ticket(task, future, self._shipped_plan(), binding, self.context.pool))
        return future

    def close(self, finished: bool, wait: bool) -> None:
        super().close(finished, wait)
        self._binding = None
        healthy = all(worker.process.poll() is None for worker in self._pool.workers)
        if healthy and (self._prefetch.persistent or (finished and not self._prefetch.fork)):
            self._idle.leave(self._pool)
        else:
            self._pool.close(wait)
