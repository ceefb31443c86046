"""One epoch of a plan: turns its segments into streams, and keeps an executor busy with their tasks."""

from __future__ import annotations

import contextlib
import functools
import os
import time
import weakref
from collections.abc import Callable, Generator, Iterator, Sequence
from concurrent.futures import Future
from typing import Any

from feedline._columns.chunk import Chunk, Replacement, SeedContext
from feedline._columns.columns import Objects
from feedline._columns.keys import Purpose, fold
from feedline._compile.pipeline import Prefetch
from feedline._compile.segments import Place, segment_ending_at
from feedline._ops.node import Node, Stream
from feedline._ops.stage import Stage
from feedline._ops.stream import Cursor, Failure, Item
from feedline._ops.tally import Tally
from feedline._runtime.executor import Executor
from feedline._runtime.lane import Lane
from feedline._runtime.scheduling import Pacer, Window
from feedline._runtime.tasks import Call, Outcome, Result, Work

_POLL_SECONDS = 0.1  # how soon a waiting thread notices close()


class EpochRun:
    """It refers to its streams and lanes only weakly, so that they end when their reader drops them."""

    def __init__(self, executor: Executor, prefetch: Prefetch | None = None) -> None:
        self._executor, self.plan, self._pid = executor, executor.plan, os.getpid()
        self.context, self.remote, self.skips_errors = executor.context, executor.remote, self.plan.traits.skips_errors
        self.seeds = SeedContext(fold(Purpose.EPOCH, self.plan.binding.epoch))
        self.has_lanes = prefetch is not None and prefetch.has_lanes
        self._buffer_size, self._timeout = (prefetch.buffer_size, prefetch.timeout) if prefetch else (-1, None)
        self._replaced: dict[int, Tally] = {}
        self._pacers: dict[Node, Pacer] = {}
        self._opened: weakref.WeakSet[Generator[Any, None, None]] = weakref.WeakSet()
        self._readers = 0  # that have a lane
        # What the consumer reads, or how to close that if it is a lane, which the collector may free before `stop`.
        self._last: weakref.ref[Generator[Chunk, None, None]] | None = None
        self._close_lane: Callable[[bool], None] | None = None

    # For the consumer

    def chunks(self, cursor: Cursor, count: int | None, prepare: bool = True) -> Generator[Chunk, None, None]:
        """The `count` elements after the one at `cursor`, or all of them, as `Objects`. The first failure is raised."""
        root, again = self.plan.root, 0 if cursor is None else 1
        with contextlib.closing(self):
            root.prepare(self) if prepare else None
            for item in self.stream(root, self.seeds, cursor, count) if count != 0 else ():
                if isinstance(item, Failure):
                    raise item.error
                if again or (count is not None and len(item) > count):
                    item, again = item.take(slice(again, None if count is None else again + count)), 0
                if len(item):
                    yield item.holding(Objects(item.data.values(self.context)))
                if count is not None and not (count := count - len(item)):
                    return

    def read_by_consumer(self, chunks: Generator[Chunk, None, None], sent_ahead: bool) -> Iterator[Chunk]:
        """On a lane, if there is sequential work to do."""
        if sent_ahead or (self.has_lanes and not self.plan.traits.indexed):
            capacity = 1 if sent_ahead else self._buffer_size if self._buffer_size > 0 else self._executor.depth
            lane = Lane(chunks, capacity, self.context.check)
            self._close_lane = lane.close
            return lane
        self._last = weakref.ref(chunks)
        return chunks

    def check_process(self) -> None:
        if self._executor.concurrent and os.getpid() != self._pid:
            raise RuntimeError("this iterator's workers stayed in the process that forked this one; call iter() here")

    def stop(self, finished: bool = False, wait: bool = True) -> None:
        """Safe in any thread at any time."""
        if os.getpid() != self._pid:
            return  # a forked child has the objects, but neither the threads nor the workers
        self.context.stopped = True
        close_lane, self._close_lane = self._close_lane, None
        if close_lane:
            close_lane(wait)
        elif self._last and (last := self._last()):
            with contextlib.suppress(ValueError):  # it is running in another thread, which will stop by itself
                last.close()
        self._executor.close(finished, wait)

    def close(self) -> None:
        """In the thread that reads the streams: closes those still open, which a traceback may keep for long."""
        for items in list(self._opened):
            items.close()

    # For the nodes

    def stream(self, node: Node, seeds: SeedContext, cursor: Cursor, stop: int | None = None) -> Iterator[Item]:
        """`stop` ends an indexed node early."""
        place, head, stages = segment_ending_at(node)
        width = head.traits.cursor_width
        above = None if cursor is None else cursor[:width]
        inputs: Iterator[range | Item]
        if head.traits.indexed:
            end = stop if stop is not None and node is head else head.traits.extent.length
            inputs = iter([range(above[0] if above else 0, end)])
        elif stages:
            inputs = self.stream(head, seeds, above)
        else:
            assert isinstance(head, Stream)
            self._opened.add(opened := self._open(head, seeds, cursor))
            return opened
        items = self._items(head, stages, seeds, inputs, place is Place.WORKERS)
        return _from_child(items, cursor, width) if cursor is not None and len(cursor) > width else items

    def through(self, nodes: Sequence[Any], items: Iterator[Item], on_workers: bool) -> Iterator[Item]:
        return self._items(nodes[0], nodes, SeedContext(), items, on_workers)

    def replan(self) -> None:
        self._executor.replan()

    def call(self, node: Node, worker: int) -> Future[Any]:
        return self._executor.submit(Call(self.plan.numbers[node]), worker)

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

    def _open(self, node: Stream, seeds: SeedContext, cursor: Cursor) -> Generator[Item, None, None]:
        """Puts an exception in line behind the elements that came before it."""
        items: Any = node.open(self, seeds, cursor)
        if has_lane := node.in_own_lane and self.has_lanes and self._readers < self._executor.workers:
            items, self._readers = Lane(items, 1, self.context.check), self._readers + 1
        try:
            with contextlib.closing(items):
                yield from iter(functools.partial(self.context.timed, node, next, items, None), None)
        except Exception as error:
            yield Failure(error, fatal=True)
        finally:
            self._readers -= has_lane

    def _items(
        self, head: Node, stages: Sequence[Node], seeds: SeedContext, inputs: Iterator[range | Item], on_workers: bool
    ) -> Iterator[Item]:
        executor, last, numbers = self._executor, [head, *stages][-1], self.plan.numbers
        if (pacer := self._pacers.get(last)) is None:
            seconds = 0 if last.traits.runs_singly else executor.task_seconds
            buffer_size = self._buffer_size if last is self.plan.root else -1
            above = head.walk() if head.traits.indexed and not head.traits.batch_depth else ()
            batched = any(isinstance(node, Stage) and node.batched for node in (*above, *stages))
            pacer = self._pacers[last] = Pacer(seconds, executor.depth, executor.workers, buffer_size, batched)
        work = Work(numbers[head], tuple(numbers[stage] for stage in stages), seeds, range(0))
        try:
            for result in self._in_order(work, inputs, pacer, on_workers and executor.concurrent):
                if isinstance(result, Replacement):
                    tally = self._replaced.setdefault(result.stage, Tally(result.limit))
                    tally.report(result.error, result.sample, "Replaced")
                else:
                    yield result
        except Exception as error:
            yield Failure(error, fatal=True)

    def _in_order(self, work: Work, inputs: Iterator[range | Item], pacer: Pacer, concurrent: bool) -> Iterator[Result]:
        def unpacked(task: Work, outcome: Outcome) -> Iterator[Result]:
            if outcome.waited:
                self._executor.widen()
            pacer.record(outcome, self._executor.depth)
            if (results := outcome.results) is None:
                return self._in_order(task, iter([task.inputs]), pacer, concurrent)
            return (results.pop(0) for _ in range(len(results)))  # nothing here may keep what the consumer has dropped

        tasks = _tasks(work, inputs, pacer)
        if not concurrent:
            for task in tasks:
                yield from [task] if isinstance(task, Failure) else unpacked(task, task.run(self.plan, self.context))
            return
        window = Window(self._executor, tasks, pacer, self.has_lanes and not self.plan.nodes[work.head].traits.indexed)
        try:
            window.fill()
            while window.pending:
                task, future = window.pop()
                results = iter([task]) if isinstance(task, Failure) else unpacked(task, self.result(future))
                del task, future
                if not window.patient:
                    window.fill()
                yield from results
                window.fill()
        finally:
            window.cancel()


def _tasks(work: Work, inputs: Iterator[range | Item], pacer: Pacer) -> Iterator[Work | Failure]:
    for item in inputs:
        if isinstance(item, Failure):
            yield item
            continue
        start = 0
        while start < len(item):
            rows = slice(start, start := start + pacer.size)
            yield work._replace(inputs=item[rows] if isinstance(item, range) else item.take(rows))


def _from_child(items: Iterator[Item], cursor: Sequence[int], parent_width: int) -> Iterator[Item]:
    """Leaves out the children of the first parent that come before `cursor`."""
    parent, child = list(cursor[:parent_width]), list(cursor[parent_width:])
    for item in items:
        if isinstance(item, Failure):
            yield item
            continue
        seen = sum(one[:parent_width] == parent and one[parent_width:] < child for one in item.cursors.tolist())
        if seen < len(item):
            yield item.take(slice(seen, None))
            break
    yield from items
