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

from feedline._engine.compile import Plan, Program
from feedline._engine.executor import Executor
from feedline._engine.processes import parcel
from feedline._engine.tasks import Outcome, Task
from feedline._plan.chunk import Chunk
from feedline._plan.stream import Failure
from feedline._plan.workspace import Workspace

_RETRIES = 8  # so that a task which kills every worker ends in an error
_PLANS_KEPT_BY_A_WORKER = 4


class _Shipment(NamedTuple):
    """Inside a tuple, Ray leaves a reference alone, so a worker fetches the object only if it lacks it."""

    token: str
    reference: Any

    @classmethod
    def of(cls, value: Any) -> _Shipment:
        return cls(uuid.uuid4().hex, ray.put(_arrays(parcel.pack(value, for_plan=True))))


def _arrays(parts: list[memoryview]) -> list[Any]:
    """Ray keeps arrays in its shared memory."""
    return [np.frombuffer(part, np.uint8) for part in parts]


@functools.lru_cache(_PLANS_KEPT_BY_A_WORKER)
def _received(shipment: _Shipment) -> Any:
    return parcel.unpack(ray.get(shipment.reference))


@functools.lru_cache(_PLANS_KEPT_BY_A_WORKER)
def _bound(body: _Shipment, setting: _Shipment) -> tuple[Plan, Workspace]:
    plan = Plan(_received(body), parcel.unpack(ray.get(setting.reference)))
    return plan, Workspace(plan.sources)


def _answer(body: _Shipment, setting: _Shipment, task: list[Any]) -> tuple[str, list[Any]]:
    node = f"{socket.gethostname()} ({ray.util.get_node_ip_address()})"
    try:
        return node, _arrays(
            parcel.pack((parcel.unpack([part.copy() for part in task]).run(*_bound(body, setting)), None))
        )
    except Exception as error:
        return node, _arrays(parcel.pack((None, error)))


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


class PlanShelf:
    """Keeps a dataset's plan in the cluster from one epoch to the next."""

    chain: object = None
    shipment: _Shipment | None = None


class RayExecutor(Executor):
    concurrent = True
    remote = True
    task_seconds = 0.05

    def __init__(self, program: Program, plan: Plan, workers: int | None, shelf: PlanShelf) -> None:
        if not ray.is_initialized():
            raise RuntimeError("executor='ray' needs a cluster: call ray.init() before iterating")
        super().__init__(plan, workers=workers or max(int(ray.cluster_resources().get("CPU", 0)), 1))
        self.depth = 2 * self.workers
        self._body, self._shelf, self._setting = program.body, shelf, _Shipment.of(plan.setting)
        self._running: dict[Future[Any], Any] = {}
        chain = program.chain, ray.get_runtime_context().get_worker_id()  # which is new after each ray.init()
        if shelf.chain != chain:
            shelf.chain, shelf.shipment = chain, None

    def replan(self) -> None:
        self._shelf.shipment = None

    def submit(self, task: Task, worker: int | None = None) -> Future[Any]:
        self.space.check()
        shipment = self._shelf.shipment = self._shelf.shipment or _Shipment.of(self._body)
        future: Future[Any] = Future()
        reference = self._running[future] = _remote_answer.remote(shipment, self._setting, _arrays(parcel.pack(task)))
        reference.future().add_done_callback(functools.partial(self._settle, future))
        return future

    def _settle(self, future: Future[Any], answer: Future[Any]) -> None:
        self._running.pop(future, None)
        with contextlib.suppress(InvalidStateError):  # it has been cancelled
            try:
                self.space.check()
                future.set_result(self._outcome(*answer.result()))
            except BaseException as error:
                future.set_exception(error)

    def _outcome(self, node: str, parts: list[Any]) -> Outcome:
        answer: tuple[Outcome, Exception | None] = parcel.unpack([self.space.pool.copy(part) for part in parts])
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
