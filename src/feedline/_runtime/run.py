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
from feedline._compile.order import lanes_part
from feedline._compile.pipeline import Prefetch
from feedline._compile.segments import Place, is_fetched, segment_ending_at
from feedline._ops.node import Node, Role, Stream
from feedline._ops.patience import Patience
from feedline._ops.stage import Stage
from feedline._ops.stream import Cursor, Failure, Item, Skipped
from feedline._ops.tally import Tally
from feedline._ops.turns import Ledger
from feedline._runtime.ahead import Ahead
from feedline._runtime.executor import Executor
from feedline._runtime.lanes import side_by_side
from feedline._runtime.scheduling import Pacer, Window
from feedline._runtime.tasks import Call, Outcome, Result, Work

_POLL_SECONDS = 0.1  # how soon a waiting thread notices close()
_LANES_FOR_A_THREAD = 2


class EpochRun:
    """It refers to its streams only weakly, so that they end when their reader drops them."""

    def __init__(self, executor: Executor, prefetch: Prefetch | None = None, ledger: Ledger | None = None) -> None:
        self._executor, self.plan, self._pid = executor, executor.plan, os.getpid()
        self.context, self.remote, self.skips_errors = executor.context, executor.remote, self.plan.traits.skips_errors
        self.seeds = SeedContext(fold(Purpose.EPOCH, self.plan.binding.epoch), rotation=self.plan.binding.epoch)
        self.ledger, self.shared = ledger or Ledger(), dict[Any, Any]()
        self._may_widen = prefetch is not None and prefetch.workers is None
        self.has_threads = prefetch is not None and prefetch.has_threads
        self._buffer_size, self._timeout = (prefetch.buffer_size, prefetch.timeout) if prefetch else (-1, None)
        self._replaced: dict[int, Tally] = {}
        self._pacers: dict[Node, Pacer] = {}
        self._opened: weakref.WeakSet[Generator[Any, None, None]] = weakref.WeakSet()
        self._readers = 0  # that have a thread
        # What the consumer reads, or how to close that if it has a thread: the collector may free it before `stop`.
        self._last: weakref.ref[Generator[Chunk, None, None]] | None = None
        self._close_ahead: Callable[[bool], None] | None = None

    # For the consumer

    def chunks(self, cursor: Cursor, count: int | None, prepare: bool = True) -> Generator[Chunk, None, None]:
        """The `count` elements after the one at `cursor`, or all of them, as `Objects`. The first failure is raised."""
        root = self.plan.root
        again = 0 if cursor is None or lanes_part(root) else 1  # lanes go on after their cursors by themselves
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
        """With a thread of their own, if there is sequential work to do."""
        if sent_ahead or (self.has_threads and not self.plan.traits.indexed):
            capacity = 1 if sent_ahead else self._buffer_size if self._buffer_size > 0 else self._executor.depth
            ahead = Ahead(chunks, capacity, self.context.check)
            self._close_ahead = ahead.close
            return ahead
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
        close_ahead, self._close_ahead = self._close_ahead, None
        if close_ahead:
            close_ahead(wait)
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
        if node.traits.lanes and seeds.lane < 0:  # only for a look at some elements
            lanes = (self.stream(node, seeds._replace(lane=lane), None) for lane in range(node.traits.lanes))
            return (item for items in lanes for item in items if not isinstance(item, Skipped))
        place, head, stages = segment_ending_at(node)
        width = head.traits.cursor_width
        above = None if cursor is None else cursor[:width]
        inputs: Iterator[range | Item]
        if is_fetched(head):
            positions = head.positions(seeds)
            end = stop if stop is not None and node is head else positions.stop
            inputs = iter([range(above[0] if above else positions.start, end, positions.step)])
        elif stages:
            inputs = self.stream(head, seeds, above)
        else:
            assert isinstance(head, Stream)
            opened = self._open(head, seeds, cursor)
            if seeds.lane < 0:  # a lane is closed by its join, once no thread runs it
                self._opened.add(opened)
            return opened
        if dropping := [stage for stage in stages if stage.role is Role.OTHER and seeds.lane >= 0]:
            inputs = (patience := Patience(self, dropping[0], seeds)).watching(inputs)
        items = self._items(head, stages, seeds, inputs, place is Place.WORKERS)
        items = patience.renewed_by(items) if dropping else items
        return _from_child(items, cursor, width) if cursor is not None and len(cursor) > width else items

    def through(self, node: Any, seeds: SeedContext, items: Iterator[Item], on_workers: bool) -> Iterator[Item]:
        return self._items(node, [node], seeds, items, on_workers)

    def side_by_side(
        self, lanes: Sequence[Generator[Item, None, None]]
    ) -> contextlib.AbstractContextManager[Sequence[Iterator[Item]]]:
        threads = self._executor.workers if self._lanes_do_all(len(lanes)) else self._executor.depth
        return side_by_side(lanes, threads * self.has_threads, self.context.check, self._may_widen)

    def _lanes_do_all(self, count: int) -> bool:
        """With enough lanes to keep all threads busy, their stages need not travel as tasks."""
        return self.has_threads and not self.remote and count >= _LANES_FOR_A_THREAD * self._executor.workers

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
        if has_thread := node.reads_ahead and self.has_threads and self._readers < self._executor.workers:
            items, self._readers = Ahead(items, 1, self.context.check), self._readers + 1
        try:
            with contextlib.closing(items):
                yield from iter(functools.partial(self.context.timed, node, next, items, None), None)
        except Exception as error:
            yield Failure(error, fatal=True)
        finally:
            if has_thread:
                self._readers -= 1

    def _items(
        self, head: Node, stages: Sequence[Node], seeds: SeedContext, inputs: Iterator[range | Item], on_workers: bool
    ) -> Iterator[Item]:
        executor, last, numbers = self._executor, [head, *stages][-1], self.plan.numbers
        if (pacer := self._pacers.get(last)) is None:
            seconds = 0 if last.traits.runs_singly else executor.task_seconds
            buffer_size = self._buffer_size if last is self.plan.root else -1
            fetched = head.walk() if is_fetched(head) else ()
            above = [node for node in fetched if not (isinstance(node, Stage) and head.traits.batch_depth)]
            batched = any(node.batched for node in (*above, *stages))
            pacer = Pacer(seconds, self._depth(seeds), executor.workers, buffer_size, batched, seeds.lane >= 0)
            self._pacers[last] = pacer
        work = Work(numbers[head], tuple(numbers[stage] for stage in stages), seeds, range(0))
        concurrent = on_workers and executor.concurrent and not self._lanes_do_all(len(seeds.beside))
        try:
            for result in self._in_order(work, inputs, pacer, concurrent):
                if isinstance(result, Replacement):
                    tally = self._replaced.setdefault(result.stage, Tally(result.limit))
                    tally.report(result.error, result.sample, "Replaced")
                else:
                    yield result
        except Exception as error:
            yield Failure(error, fatal=True)

    def _depth(self, seeds: SeedContext) -> int:
        """Lanes share the tasks that may be in flight."""
        return -(-self._executor.depth // (len(seeds.beside) or 1))

    def _in_order(self, work: Work, inputs: Iterator[range | Item], pacer: Pacer, concurrent: bool) -> Iterator[Result]:
        def unpacked(task: Work, outcome: Outcome) -> Iterator[Result]:
            if outcome.waited:
                self._executor.widen()
            pacer.record(outcome, self._depth(work.seeds))
            if (results := outcome.results) is None:
                return self._in_order(task, iter([task.inputs]), pacer, concurrent)
            return (results.pop(0) for _ in range(len(results)))  # nothing here may keep what the consumer has dropped

        tasks = _tasks(work, inputs, pacer)
        if not concurrent:
            for task in tasks:
                yield from [task] if isinstance(task, Failure) else unpacked(task, task.run(self.plan, self.context))
            return
        window = Window(self._executor, tasks, pacer, self.has_threads and not is_fetched(self.plan.nodes[work.head]))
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
