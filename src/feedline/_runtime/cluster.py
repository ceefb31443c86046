"""The executor whose tasks run on a Ray cluster. Ray runs a task again if its worker or node dies."""

from __future__ import annotations

import contextlib
import functools
import os
import socket
import uuid
from concurrent.futures import Future, InvalidStateError
from typing import Any, NamedTuple

import numpy as np
import ray

from feedline._columns.chunk import Chunk
from feedline._columns.context import TaskContext
from feedline._compile.program import Plan, Program
from feedline._ops.stream import Failure
from feedline._runtime.executor import Executor
from feedline._runtime.processes import message
from feedline._runtime.tasks import Outcome, Task

_RETRIES = 8  # so that a task which kills every worker ends in an error
_PLANS_KEPT_BY_A_WORKER = 4


class _Payload(NamedTuple):
    """Inside a tuple, Ray leaves a reference alone, so a worker fetches the object only if it lacks it."""

    token: str
    reference: Any

    @classmethod
    def of(cls, value: Any) -> _Payload:
        return cls(uuid.uuid4().hex, ray.put(_arrays(message.pack(value, for_plan=True))))


def _arrays(parts: list[memoryview]) -> list[Any]:
    """Ray keeps arrays in its shared memory."""
    return [np.frombuffer(part, np.uint8) for part in parts]


@functools.lru_cache(_PLANS_KEPT_BY_A_WORKER)
def _received(payload: _Payload) -> Any:
    return message.unpack(ray.get(payload.reference))


@functools.lru_cache(_PLANS_KEPT_BY_A_WORKER)
def _bound(body: _Payload, binding: _Payload) -> tuple[Plan, TaskContext]:
    plan = Plan(_received(body), message.unpack(ray.get(binding.reference)))
    return plan, TaskContext(plan.sources)


def _answer(body: _Payload, binding: _Payload, task: list[Any]) -> tuple[str, list[Any]]:
    node = f"{socket.gethostname()} ({ray.util.get_node_ip_address()})"
    try:
        return node, _arrays(
            message.pack((message.unpack([part.copy() for part in task]).run(*_bound(body, binding)), None))
        )
    except Exception as error:
        return node, _arrays(message.pack((None, error)))


_remote_answer = ray.remote(num_cpus=1, max_retries=_RETRIES, scheduling_strategy="SPREAD")(_answer)


def _unseen(error: BaseException, node: str) -> Exception | None:
    """A file that only some nodes lack is no bad sample: skipping it would make the data depend on the node."""
    cause = error if isinstance(error, OSError) else error.__cause__
    path = getattr(cause, "filename", None)
    if not isinstance(cause, FileNotFoundError | PermissionError) or not path or not os.access(path, os.R_OK):
        return None
    unseen = type(cause)(
        f"the Ray node {node} cannot see {path}, which is here; mount the data at one path on all nodes, or use a URL"
    )
    unseen.__cause__ = error
    return unseen


class SharedPlan:
    """Keeps a dataset's plan in the cluster from one epoch to the next."""

    chain: object = None
    payload: _Payload | None = None


class RayExecutor(Executor):
    concurrent = True
    remote = True
    task_seconds = 0.05

    def __init__(self, program: Program, plan: Plan, workers: int | None, shared_plan: SharedPlan) -> None:
        if not ray.is_initialized():
            raise RuntimeError("executor='ray' needs a cluster: call ray.init() before iterating")
        super().__init__(plan, workers=workers or max(int(ray.cluster_resources().get("CPU", 0)), 1))
        self.depth = 2 * self.workers
        self._body, self._shared_plan, self._binding = program.body, shared_plan, _Payload.of(plan.binding)
        self._running: dict[Future[Any], Any] = {}
        chain = program.untaken, ray.get_runtime_context().get_worker_id()  # which is new after each ray.init()
        if shared_plan.chain != chain:
            shared_plan.chain, shared_plan.payload = chain, None

    def replan(self) -> None:
        self._shared_plan.payload = None

    def submit(self, task: Task, worker: int | None = None) -> Future[Any]:
        self.context.check()
        payload = self._shared_plan.payload = self._shared_plan.payload or _Payload.of(self._body)
        future: Future[Any] = Future()
        reference = self._running[future] = _remote_answer.remote(payload, self._binding, _arrays(message.pack(task)))
        reference.future().add_done_callback(functools.partial(self._complete, future))
        return future

    def _complete(self, future: Future[Any], answer: Future[Any]) -> None:
        self._running.pop(future, None)
        with contextlib.suppress(InvalidStateError):  # it has been cancelled
            try:
                self.context.check()
                future.set_result(self._outcome(*answer.result()))
            except BaseException as error:
                future.set_exception(error)

    def _outcome(self, node: str, parts: list[Any]) -> Outcome:
        answer: tuple[Outcome, Exception | None] = message.unpack([self.context.pool.copy(part) for part in parts])
        outcome, error = answer
        if error is not None:
            raise _unseen(error, node) or error
        for number, result in enumerate(results := outcome.results or []):
            if not isinstance(result, Chunk) and (unseen := _unseen(result.error, node)):
                results[number:] = [Failure(unseen, fatal=True)]
        return outcome

    def close(self, finished: bool, wait: bool) -> None:
        """The few tasks in flight run to their end: a finalizer must not call into Ray, which takes locks."""
        super().close(finished, wait)
        self._running.clear()
