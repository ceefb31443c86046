"""Where a dataset's time goes."""

from __future__ import annotations

import itertools
import time
from collections import defaultdict
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any, TypeVar

from feedline._columns.context import TaskContext
from feedline._compile.program import Plan, Program
from feedline._ops.node import Node, Role
from feedline._runtime.delivery import deliveries
from feedline._runtime.executor import Executor
from feedline._runtime.run import EpochRun
from feedline._runtime.session import Session

T = TypeVar("T")
_SECONDS = 1.0  # for each of the two runs; the element that is under way then is finished


@dataclass(frozen=True, repr=False)
class Profile:
    """What `Dataset.profile` has measured. Print it for a table.

    Attributes:
        stages: The seconds that each stage takes for one element of the dataset, which after `batch` is a batch.
        waiting: The seconds that a loop which takes no time waits for each element.
        bottleneck: The slowest of the stages.
        advice: What to change.

    Example:
        >>> fl.from_arrays(np.arange(8)).batch(4).profile().advice.startswith("add .prefetch()")
        True
    """

    stages: dict[str, float]
    waiting: float
    bottleneck: str
    advice: str

    def __repr__(self) -> str:
        total, width = sum(self.stages.values()) or 1, max(map(len, self.stages))
        rows = [f"{name:{width}}  {spent * 1e3:10.3f}  {spent / total:5.0%}" for name, spent in self.stages.items()]
        return "\n".join(
            [
                f"{'stage':{width}}  {'ms/element':>10}  share",
                *rows,
                f"waiting: {self.waiting * 1e3:.3f} ms per element, for a consumer that takes no time",
                f"bottleneck: {self.bottleneck}",
                f"advice: {self.advice}",
            ]
        )


class _Stopwatch(TaskContext):
    """Books each moment to the innermost stage that is running."""

    def __init__(self, plan: Plan) -> None:
        super().__init__(plan.sources)
        self.spent: dict[Node | str, float] = defaultdict(float)
        self._inner = 0.0
        for node in plan.nodes:
            self.spent[node] = 0.0

    def timed(self, owner: Any, work: Callable[..., T], *arguments: Any) -> T:
        outer, self._inner, started = self._inner, 0.0, time.perf_counter()
        try:
            return work(*arguments)
        finally:
            elapsed = time.perf_counter() - started
            self.spent[owner] += elapsed - self._inner
            self._inner = outer + elapsed


def _count_for_a_while(chunks: Iterator[Any]) -> tuple[int, float]:
    count, started = 0, time.perf_counter()
    for chunk in chunks:
        count += len(chunk)
        if time.perf_counter() - started > _SECONDS:
            break
    return count, time.perf_counter() - started


def _waiting(program: Program, epoch: int) -> float:
    plan = Plan(program.body, program.binding(epoch))
    count = plan.steps(program.limit)[0] if plan.traits.indexed else program.limit
    run = EpochRun(Session().executor(program, plan), program.prefetch)
    try:
        chunks = deliveries(program, run, None, count, program.target and program.target.for_epoch())
        started = time.perf_counter()
        first = sum(map(len, itertools.islice(chunks, 1)))  # apart, because it includes starting up
        first_seconds = time.perf_counter() - started
        later, seconds = _count_for_a_while(chunks)
    finally:
        run.stop()
    if not first:
        raise ValueError("the dataset is empty")
    return seconds / later if later else first_seconds / first


def profile(program: Program, epoch: int) -> Profile:
    """Runs the pipeline on its executor to see the wait, and then in this thread to see the stages."""
    waiting = _waiting(program, epoch)
    plan = program.view(epoch)
    stopwatch = _Stopwatch(plan)
    count, _ = _count_for_a_while(EpochRun(Executor(plan, stopwatch)).chunks(None, None, prepare=False))
    names: dict[Node | str, str] = {}
    for stage in stopwatch.spent:
        label = stage if isinstance(stage, str) else stage.label()
        numbered = itertools.chain([label], (f"{label} #{number}" for number in itertools.count(2)))
        names[stage] = next(name for name in numbered if name not in names.values())
    slowest = max(stopwatch.spent, key=stopwatch.spent.__getitem__)
    stages = {names[stage]: spent / count for stage, spent in stopwatch.spent.items()}
    return Profile(stages, waiting, names[slowest], _advice(slowest, program, waiting / sum(stages.values())))


def _advice(slowest: Node | str, program: Program, waited_share: float) -> str:
    prefetch = program.prefetch
    if prefetch is None:
        return "add .prefetch() at the end, so that this work runs on all cores while the consumer computes"
    if isinstance(slowest, str) and slowest.startswith(("video", "audio")):
        if slowest.startswith("video") and prefetch.executor == "threads":
            problem = "video dominates, and its decoder takes the GIL for each packet, so a busy training loop slows it"
            return f"{problem}: use prefetch(executor='processes')"
        way_out = (
            "use keyframes=True, or encode with more key frames" if slowest[0] == "v" else "store it at its final rate"
        )
        return f"decoding dominates: give prefetch more cores, or {way_out}"
    if isinstance(slowest, str):
        return "images dominate: give prefetch more cores, or resize them first and add cache()"
    if slowest.runs_user_code and len(list(slowest.walk())) in (len(list(one.walk())) for one in program.in_consumer):
        return "this function follows prefetch, so it runs in the consumer's thread: move prefetch to the end"
    if not slowest.inputs and slowest.traits.lanes:
        return (
            "reading dominates: a lane is read by one thread, so give each rank more lanes, and prefetch more workers"
        )
    if not slowest.inputs and not slowest.traits.indexed:
        return "a generator runs in one thread: yield only names or indices from it, and do the work in a map"
    runs_python = slowest.runs_user_code or not slowest.inputs
    if runs_python and prefetch.executor == "threads" and prefetch.workers != 1 and waited_share > 0.8:
        return "threads gain little here, so it holds the GIL: use prefetch(executor='processes')"
    if not slowest.inputs:
        return "reading dominates: raise prefetch(workers=) if it waits for storage, or add cache() after the reader"
    if slowest.role is Role.BATCH:
        return "copying into batches dominates: keep() only the fields that you need, or use smaller dtypes"
    return "raise prefetch(workers=), do this work after batch on whole arrays, or add cache() after it"
