"""What a dataset and its takes own between them: their progress, their live iterators and their idle workers."""

from __future__ import annotations

import weakref
from typing import TYPE_CHECKING, Any, Protocol

from feedline._compile.program import Plan, Program
from feedline._compile.sharding import warn_of_sharding
from feedline._host import usable_cpus
from feedline._ops.node import Node
from feedline._runtime.checkpoint import to_state
from feedline._runtime.executor import Executor
from feedline._runtime.hints import Waits
from feedline._runtime.state import Progress
from feedline._runtime.threads import ThreadExecutor

if TYPE_CHECKING:
    from feedline._runtime.cluster import SharedPlan
    from feedline._runtime.processes.executor import IdleWorkers


class _Closable(Protocol):
    def close(self) -> None: ...


class Session:
    def __init__(self, progress: Progress | None = None, checks_sharding: bool = True) -> None:
        self._checks_sharding = checks_sharding
        self._shared_plan: SharedPlan | None = None
        self.progress = progress or Progress()
        self.iterators: weakref.WeakSet[_Closable] = weakref.WeakSet()
        self._idle: IdleWorkers | None = None
        self.warned_of: set[str] = set()
        self.waits = Waits() if checks_sharding else None  # a `DataLoader` has no `prefetch` to add

    def check_sharding(self, root: Node) -> None:
        self._checks_sharding = self._checks_sharding and not warn_of_sharding(root)

    def state(self, root: Node, unused: int = 0) -> dict[str, Any]:
        return to_state(root, self.progress.received(unused))

    def executor(self, program: Program, plan: Plan) -> Executor:
        prefetch = program.prefetch
        if prefetch is None:
            return Executor(plan)
        if prefetch.executor == "ray":
            from feedline._runtime.cluster import RayExecutor, SharedPlan

            self._shared_plan = self._shared_plan or SharedPlan()
            return RayExecutor(program, plan, prefetch.workers, self._shared_plan)
        workers = prefetch.workers or usable_cpus()
        if prefetch.executor == "threads":
            return ThreadExecutor(plan, workers, may_widen=prefetch.workers is None)
        from feedline._runtime.processes.executor import IdleWorkers, ProcessExecutor

        self._idle = self._idle or IdleWorkers()
        return ProcessExecutor(program, plan, workers, self._idle)

    def close(self) -> None:
        for iterator in list(self.iterators):
            iterator.close()
        self._shared_plan = None
        if self._idle:
            self._idle.close()

    def __reduce__(self) -> tuple[Any, ...]:
        return Session, (self.progress, self._checks_sharding)
