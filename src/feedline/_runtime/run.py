"""Turns the nodes of a bound plan into streams, and keeps an executor busy with their tasks."""

from __future__ import annotations

import time
import weakref
from collections import deque
from collections.abc import Generator, Iterator, Sequence
from concurrent.futures import Future
from typing import Any

from feedline._columns.chunk import Chunk, Replacement, SeedContext
from feedline._ops.batch import Batch
from feedline._ops.node import Node
from feedline._ops.prefetch import Prefetch
from feedline._ops.skip_errors import Tally
from feedline._ops.stage import Stage
from feedline._ops.stream import Cursor, Failure, Item
from feedline._runtime.executor import Executor
from feedline._runtime.pacing import Pacer
from feedline._runtime.tasks import Call, Outcome, Result, Work, segment, transform

_POLL_SECONDS = 0.1  # how soon a waiting thread notices close()


class EpochRun:
    def __init__(self, executor: Executor, prefetch: Prefetch | None = None) -> None:
        self._executor, self._plan = executor, executor.plan
        self._buffer_size, self._timeout = (prefetch.buffer_size, prefetch.timeout) if prefetch else (-1, None)
        self.runs_ahead = prefetch is not None and not prefetch.sequence_in_consumer
        self._replaced: dict[int, Tally] = {}
        self._opened: weakref.WeakSet[Generator[Item, None, None]] = weakref.WeakSet()
        self._pacers: dict[Node, Pacer] = {}
        self.context, self.remote = executor.context, executor.remote
        self.grain = next((node.size for node in self._plan.nodes if isinstance(node, Batch)), 1)
        self.skips_errors = any(node.name == "skip_errors" for node in self._plan.nodes)

    def replan(self) -> None:
        self._executor.replan()

    def call(self, node: Node, argument: Any, worker: int) -> Future[Any]:
        return self._executor.submit(Call(self._plan.numbers[node], argument), worker)

    def result(self, future: Future[Any]) -> Any:
        started = time.monotonic()
        while True:
            self.context.check()
            try:
                future.exception(_POLL_SECONDS)
            except TimeoutError:
                if self._timeout and time.monotonic() - started > self._timeout:
                    raise RuntimeError(f"the loader timed out after {self._timeout} seconds") from None
            else:
                return future.result()

    def stream(self, node: Node, seeds: SeedContext, cursor: Cursor, stop: int | None = None) -> Iterator[Item]:
        """`stop` ends an indexed node early."""
        base, stages = segment(node)
        above = None if cursor is None else cursor[: base.cursor_width]
        try:
            if base.indexed:
                positions = range(above[0] if above else 0, base.extent.length if stop is None else stop)
                results = self._in_order(node, seeds, iter([positions]))
            else:
                items = (self.stream if isinstance(base, Stage) else self._open)(base, seeds, above)
                cheap = all(stage.cheap for stage in stages)
                results = self._here(stages, items) if cheap else self._in_order(node, seeds, items)
            if cursor is not None and len(cursor) > base.cursor_width:
                results = _from_child(results, cursor, base.cursor_width)
            for result in results:
                if isinstance(result, Replacement):
                    tally = self._replaced.setdefault(result.stage, Tally(result.limit))
                    tally.report(result.error, result.sample, "Replaced")
                else:
                    yield result
        except Exception as error:
            yield Failure(error, fatal=True)

    def _open(self, node: Node, seeds: SeedContext, cursor: Cursor) -> Iterator[Item]:
        self._opened.add(items := _guarded(node.open(self, seeds, cursor)))
        return items

    def close(self) -> None:
        """Closes the streams that are still open, which a traceback may otherwise keep for long."""
        for items in list(self._opened):
            items.close()

    def _here(self, stages: Sequence[Stage], items: Iterator[Item]) -> Iterator[Result]:
        for item in items:
            yield from transform(item, stages, self.context) if stages and isinstance(item, Chunk) else [item]

    def _pacer(self, node: Node) -> Pacer:
        if node not in self._pacers:
            executor = self._executor
            buffer_size = self._buffer_size if node is self._plan.root else -1
            seconds = 0 if any(above.runs_singly for above in node.walk()) else executor.task_seconds
            self._pacers[node] = Pacer(seconds, executor.depth, executor.workers, buffer_size)
        return self._pacers[node]

    def _tasks(self, node: Node, seeds: SeedContext, inputs: Iterator[range | Item]) -> Iterator[Work | Failure]:
        number, pacer = self._plan.numbers[node], self._pacer(node)
        for item in inputs:
            if isinstance(item, Failure):
                yield item
                continue
            start = 0
            while start < len(item):
                rows = slice(start, start + pacer.size)
                start = rows.stop
                yield Work(number, seeds, item[rows] if isinstance(item, range) else item.take(rows))

    def _unpack(self, task: Work, outcome: Outcome) -> Iterator[Result]:
        node = self._plan.nodes[task.node]
        if outcome.waited:
            self._executor.widen()
        self._pacer(node).record(outcome, self._executor.depth)
        if outcome.results is None:
            return self._in_order(node, task.seeds, iter([task.inputs]))
        return _handed_over(outcome.results)

    def _in_order(self, node: Node, seeds: SeedContext, inputs: Iterator[range | Item]) -> Iterator[Result]:
        tasks, pacer = self._tasks(node, seeds, inputs), self._pacer(node)
        if not self._executor.concurrent:
            for task in tasks:
                self.context.check()
                yield from (
                    [task] if isinstance(task, Failure) else self._unpack(task, task.run(self._plan, self.context))
                )
            return
        window = _Window(self._executor, tasks, pacer, patient=self.runs_ahead and not segment(node)[0].indexed)
        try:
            window.fill()
            while window.pending:
                task, future = window.pop()
                results = iter([task]) if isinstance(task, Failure) else self._unpack(task, self.result(future))
                del task, future
                if not window.patient:
                    window.fill()
                yield from results
                window.fill()
        finally:
            window.cancel()


class _Window:
    """The tasks in flight. A `patient` one has inputs that may be slow to come, and lets finished work go first."""

    def __init__(self, executor: Executor, tasks: Iterator[Work | Failure], pacer: Pacer, patient: bool) -> None:
        self._executor, self._tasks, self._pacer, self.patient = executor, tasks, pacer, patient
        self.pending: deque[tuple[Work | Failure, Future[Any]]] = deque()
        self._elements = 0

    def fill(self) -> None:
        while not self.pending or self._pacer.has_room(len(self.pending), self._elements):
            if (task := next(self._tasks, None)) is None:
                return
            self.pending.append((task, Future() if isinstance(task, Failure) else self._executor.submit(task)))
            self._elements += 0 if isinstance(task, Failure) else len(task.inputs)
            head, future = self.pending[0]
            if self.patient and (isinstance(head, Failure) or future.done()):
                return

    def pop(self) -> tuple[Work | Failure, Future[Any]]:
        task, future = self.pending.popleft()
        self._elements -= 0 if isinstance(task, Failure) else len(task.inputs)
        return task, future

    def cancel(self) -> None:
        for _, future in self.pending:
            future.cancel()


def _handed_over(results: list[Result]) -> Iterator[Result]:
    while results:
        yield results.pop(0)  # nothing here may keep a batch that the consumer has dropped


def _guarded(items: Iterator[Item]) -> Generator[Item, None, None]:
    """Puts an exception in line behind the elements that came before it."""
    try:
        yield from items
    except Exception as error:
        yield Failure(error, fatal=True)


def _from_child(results: Iterator[Result], cursor: Sequence[int], parent_width: int) -> Iterator[Result]:
    """Leaves out the children of the first parent that come before `cursor`."""
    parent, child = list(cursor[:parent_width]), list(cursor[parent_width:])
    for result in results:
        if isinstance(result, Chunk):
            marks = result.cursors.tolist()
            seen = sum(mark[:parent_width] == parent and mark[parent_width:] < child for mark in marks)
            if seen < len(result):
                yield result.take(slice(seen, None))
                break
        else:
            yield result
    yield from results
