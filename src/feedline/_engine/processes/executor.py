"""The executor of one epoch, over workers that outlive it."""

import os
from concurrent.futures import Future
from typing import Any

from feedline._engine.compile import Plan, Program
from feedline._engine.executor import Executor
from feedline._engine.processes.crew import Crew, Shipment, Ticket
from feedline._engine.tasks import Task
from feedline._plan.workspace import Stopped


class Berth:
    """Where a dataset's workers wait between epochs."""

    def __init__(self) -> None:
        self._idle: list[Crew] = []

    def take(self, size: int, chain: object, inherited: object) -> Crew:
        while self._idle:
            crew = self._idle.pop()
            if crew.pid == os.getpid() and len(crew.hands) == size and (inherited is None or crew.chain is chain):
                return crew
            crew.close()
        return Crew(size, inherited)

    def leave(self, crew: Crew) -> None:
        self.close()
        self._idle.append(crew)

    def close(self) -> None:
        while self._idle:
            self._idle.pop().close()


class ProcessExecutor(Executor):
    concurrent = True
    remote = True
    task_seconds = 0.02

    def __init__(self, program: Program, plan: Plan, workers: int, berth: Berth) -> None:
        super().__init__(plan, workers=workers)
        assert program.prefetch is not None
        self.depth = 2 * workers
        self._program, self._prefetch, self._berth = program, program.prefetch, berth
        self._setting: Shipment | None = Shipment(plan.setting)
        self._crew = berth.take(workers, program.chain, program.body if self._prefetch.fork else None)
        if self._prefetch.persistent is False or self._crew.chain is not program.chain:
            self._crew.chain = program.chain
            self.replan()

    def replan(self) -> None:
        self._crew.plan = None

    def _shipped_plan(self) -> Shipment | None:
        if self._crew.plan is None and not self._prefetch.fork:
            try:
                self._crew.plan = Shipment(self._program.body)
            except Exception as error:
                error.add_note(
                    "while sending the dataset to worker processes. Open files, locks, connections and the functools "
                    "caches of a script cannot travel: open them on first use, or move them into a module"
                )
                raise
        return self._crew.plan

    def submit(self, task: Task, worker: int | None = None) -> Future[Any]:
        if (setting := self._setting) is None:
            raise Stopped
        hands = self._crew.hands
        hand = min(hands, key=lambda hand: hand.load) if worker is None else hands[worker]
        future: Future[Any] = Future()
        hand.put(Ticket(task, future, self._shipped_plan(), setting, self.space.pool))
        return future

    def close(self, finished: bool, wait: bool) -> None:
        super().close(finished, wait)
        self._setting = None
        healthy = all(hand.process.poll() is None for hand in self._crew.hands)
        if healthy and (self._prefetch.persistent or (finished and not self._prefetch.fork)):
            self._berth.leave(self._crew)
        else:
            self._crew.close(wait)
