"""Tasks: pure functions of the plan, which give the same result in any thread or process."""

from __future__ import annotations

import time
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple, Protocol

import numpy as np

from feedline._budget import OverBudget, budget
from feedline._columns.chunk import Chunk, FetchLog, Replacement, SeedContext
from feedline._columns.context import TaskContext
from feedline._columns.isolating import NO_ROW, all_or_each
from feedline._compile.program import Plan
from feedline._ops.stage import fetch
from feedline._ops.stream import Failure
from feedline._storage.waiting import waiting

Result = Chunk | Failure | Replacement


class Applies(Protocol):
    def apply(self, chunk: Chunk, context: TaskContext) -> Chunk: ...


class Outcome(NamedTuple):
    results: list[Result] | None  # None for a task that went over its budget
    inputs: int
    seconds: float
    waited: float  # of those, for the network
    spent: int  # bytes, also of what was not kept


class Work(NamedTuple):
    """Carries a range of an indexed head's positions, or a chunk of a stream, through stages. Nodes go by number."""

    head: int
    stages: tuple[int, ...]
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
        stages: list[Any] = [plan.nodes[number] for number in self.stages]
        if isinstance(inputs := self.inputs, Chunk):
            return run_stages(inputs, stages, context)

        def fetched(rows: slice, log: FetchLog) -> Chunk:
            positions = np.arange(inputs[rows].start, inputs[rows].stop, inputs.step)
            chunk = fetch(plan.nodes[self.head], self.seeds.request(positions, log), context)
            return Chunk(chunk.data, chunk.keys, chunk.origins, positions[:, None])

        return _in_place(fetched, len(inputs), stages, context)


class Call(NamedTuple):
    node: int

    def run(self, plan: Plan, context: TaskContext) -> Any:
        return plan.nodes[self.node].serve()  # type: ignore[attr-defined]


Task = Work | Call


def run_stages(chunk: Chunk, stages: Sequence[Applies], context: TaskContext) -> list[Result]:
    def part(rows: slice, log: FetchLog) -> Chunk:
        taken = chunk.take(rows)
        log.origins.append(taken.origins)
        return taken.holding(taken.data.borrow()) if len(taken) > 1 else taken  # several may be tried twice

    return _in_place(part, len(chunk), stages, context)


class _ReplacedError(Exception):
    """Has a task go row by row, so that a replacement is reported at its place."""


def _in_place(
    get: Callable[[slice, FetchLog], Chunk], count: int, stages: Sequence[Applies], context: TaskContext
) -> list[Result]:
    """The results of `count` rows, with each failure at the exact place of its row."""
    logs: list[FetchLog] = []

    def attempt(rows: slice) -> list[Result]:
        context.check()
        logs[:] = [log := FetchLog()]
        chunk, alone = get(rows, log), rows.stop - rows.start == 1
        if log.replacements and not alone:
            raise _ReplacedError
        for done, stage in enumerate(stages, 1):
            if not len(chunk := context.timed(stage, stage.apply, chunk, context)):
                return []
            if alone and len(chunk) > 1:  # its children fail each by itself
                return run_stages(chunk, stages[done:], context)
        return [chunk.materialize(context)]

    results: list[Result] = []
    for rows, outcome in all_or_each(count, attempt):
        if rows != NO_ROW:
            results += logs[0].replacements
            results += [Failure.of(outcome, logs[0].origins)] if isinstance(outcome, Exception) else outcome
        elif isinstance(outcome, Exception) and not isinstance(outcome, _ReplacedError):
            repeated = any(isinstance(result, Failure) for result in results)  # by a child of a row
            results[:0] = [] if repeated else [Failure.of(outcome)]  # it has not happened again, but it did happen
    return results
