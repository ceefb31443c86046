"""Tasks: pure functions of the plan, which give the same result in any thread or process."""

from __future__ import annotations

import time
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from feedline._budget import OverBudget, budget
from feedline._engine.compile import Plan
from feedline._plan.chunk import Chunk, FetchLog, Lineage, Replacement
from feedline._plan.node import Node
from feedline._plan.stage import Stage
from feedline._plan.stream import Failure
from feedline._plan.workspace import Workspace
from feedline._storage.waiting import waiting

Result = Chunk | Failure | Replacement
_Input = Callable[[slice, FetchLog], Chunk]


def segment(node: Node) -> tuple[Node, list[Stage]]:
    """The stateless stream stages that one task runs up to `node`, in order, and the node that they follow."""
    stages: list[Stage] = []
    while isinstance(node, Stage) and not node.indexed and not (node.ends_task and stages):
        stages.insert(0, node)
        node = node.upstream
    return node, stages


class Outcome(NamedTuple):
    results: list[Result] | None  # None for a task that went over its budget
    inputs: int
    seconds: float
    waited: float  # of those, for the network
    spent: int  # bytes, also of what was not kept


@dataclass(frozen=True)
class Work:
    """Carries a range of positions, or a chunk of a stream, through the segment that ends in one node."""

    node: int
    lineage: Lineage
    inputs: range | Chunk

    def run(self, plan: Plan, space: Workspace) -> Outcome:
        started, waited, outer = time.perf_counter(), waiting.seconds, (waiting.check, budget.spent, budget.limited)
        waiting.check, budget.spent, budget.limited = space.check, 0, len(self.inputs) > 1
        try:
            results = self._results(plan, space)
        except OverBudget:
            results = None
        finally:
            spent = budget.spent
            waiting.check, budget.spent, budget.limited = outer
        return Outcome(results, len(self.inputs), time.perf_counter() - started, waiting.seconds - waited, spent)

    def _results(self, plan: Plan, space: Workspace) -> list[Result]:
        base, stages = segment(plan.nodes[self.node])
        inputs = self.inputs
        if isinstance(inputs, Chunk):
            return list(transform(inputs, stages, space))

        def fetch(rows: slice, log: FetchLog) -> Chunk:
            request = self.lineage.request(np.arange(inputs[rows].start, inputs[rows].stop), log)
            chunk = base.fetch(request, space)
            return Chunk(chunk.data, chunk.keys, chunk.origins, request.positions[:, None])

        return list(_isolating(fetch, len(inputs), stages, space))


@dataclass(frozen=True)
class Call:
    node: int
    argument: Any

    def run(self, plan: Plan, space: Workspace) -> Any:
        return plan.nodes[self.node].serve(self.argument)


Task = Work | Call


def transform(chunk: Chunk, stages: Sequence[Stage], space: Workspace) -> Iterator[Result]:
    def rows_of(rows: slice, log: FetchLog) -> Chunk:
        part = chunk.take(rows)
        log.origins.append(part.origins)
        # Several rows may be tried twice, so the first try must not change them.
        return part.holding(part.data.lend()) if len(part) > 1 else part

    return _isolating(rows_of, len(chunk), stages, space)


def _isolating(get: _Input, count: int, stages: Sequence[Stage], space: Workspace) -> Iterator[Result]:
    """Does all rows at once and, if anything goes wrong, one by one, so that a failure takes its exact place."""
    if count == 1:
        yield from _single(get, slice(0, 1), stages, space)
        return
    failure = None
    try:
        chunk = get(slice(0, count), log := FetchLog())
        if not log.replacements:
            for stage in stages:
                chunk = stage.apply(chunk, space) if len(chunk) else chunk
            yield from [chunk.settle(space)] if len(chunk) else []
            return
    except Exception as error:
        failure = Failure.of(error)
    results: list[Result] = [failure] if failure and failure.fatal else []
    for row in range(count):
        if results and isinstance(results[-1], Failure) and results[-1].fatal:
            break
        results += _single(get, slice(row, row + 1), stages, space)
    if failure and not any(isinstance(result, Failure) for result in results):
        yield failure  # it has not happened again, but it did happen
    yield from results


def _single(get: _Input, row: slice, stages: Sequence[Stage], space: Workspace) -> Iterator[Result]:
    space.check()
    log = FetchLog()
    try:
        chunk = get(row, log)
        yield from log.replacements
        for done, stage in enumerate(stages, 1):
            chunk = stage.apply(chunk, space)
            if len(chunk) != 1:
                yield from transform(chunk, stages[done:], space) if len(chunk) else ()
                return
        yield chunk.settle(space)
    except Exception as error:
        yield Failure.of(error, log.origins)
