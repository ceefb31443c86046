"""Tasks: pure functions of the plan, which give the same result in any thread or process."""

from __future__ import annotations

import time
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from feedline._budget import OverBudget, budget
from feedline._columns.chunk import Chunk, FetchLog, Replacement, SeedContext
from feedline._columns.context import TaskContext
from feedline._compile.program import Plan
from feedline._ops.node import Node
from feedline._ops.stage import Stage
from feedline._ops.stream import Failure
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
    seeds: SeedContext
    inputs: range | Chunk

    def run(self, plan: Plan, context: TaskContext) -> Outcome:
        started, waited, outer = time.perf_counter(), waiting.seconds, (waiting.check, budget.spent, budget.limited)
        waiting.check, budget.spent, budget.limited = context.check, 0, len(self.inputs) > 1
        try:
            results = self._results(plan, context)
        except OverBudget:
            results = None
        finally:
            spent = budget.spent
            waiting.check, budget.spent, budget.limited = outer
        return Outcome(results, len(self.inputs), time.perf_counter() - started, waiting.seconds - waited, spent)

    def _results(self, plan: Plan, context: TaskContext) -> list[Result]:
        base, stages = segment(plan.nodes[self.node])
        inputs = self.inputs
        if isinstance(inputs, Chunk):
            return list(transform(inputs, stages, context))

        def fetch(rows: slice, log: FetchLog) -> Chunk:
            request = self.seeds.request(np.arange(inputs[rows].start, inputs[rows].stop), log)
            chunk = base.fetch(request, context)
            return Chunk(chunk.data, chunk.keys, chunk.origins, request.positions[:, None])

        return list(_isolating(fetch, len(inputs), stages, context))


@dataclass(frozen=True)
class Call:
    node: int
    argument: Any

    def run(self, plan: Plan, context: TaskContext) -> Any:
        return plan.nodes[self.node].serve(self.argument)


Task = Work | Call


def transform(chunk: Chunk, stages: Sequence[Stage], context: TaskContext) -> Iterator[Result]:
    def rows_of(rows: slice, log: FetchLog) -> Chunk:
        part = chunk.take(rows)
        log.origins.append(part.origins)
        # Several rows may be tried twice, so the first try must not change them.
        return part.holding(part.data.borrow()) if len(part) > 1 else part

    return _isolating(rows_of, len(chunk), stages, context)


def _isolating(get: _Input, count: int, stages: Sequence[Stage], context: TaskContext) -> Iterator[Result]:
    """Does all rows at once and, if anything goes wrong, one by one, so that a failure takes its exact place."""
    if count == 1:
        yield from _single(get, slice(0, 1), stages, context)
        return
    failure = None
    try:
        chunk = get(slice(0, count), log := FetchLog())
        if not log.replacements:
            for stage in stages:
                chunk = stage.apply(chunk, context) if len(chunk) else chunk
            yield from [chunk.materialize(context)] if len(chunk) else []
            return
    except Exception as error:
        failure = Failure.of(error)
    results: list[Result] = [failure] if failure and failure.fatal else []
    for row in range(count):
        if results and isinstance(results[-1], Failure) and results[-1].fatal:
            break
        results += _single(get, slice(row, row + 1), stages, context)
    if failure and not any(isinstance(result, Failure) for result in results):
        yield failure  # it has not happened again, but it did happen
    yield from results


def _single(get: _Input, row: slice, stages: Sequence[Stage], context: TaskContext) -> Iterator[Result]:
    context.check()
    log = FetchLog()
    try:
        chunk = get(row, log)
        yield from log.replacements
        for done, stage in enumerate(stages, 1):
            chunk = stage.apply(chunk, context)
            if len(chunk) != 1:
                yield from transform(chunk, stages[done:], context) if len(chunk) else ()
                return
        yield chunk.materialize(context)
    except Exception as error:
        yield Failure.of(error, log.origins)
