"""The running machinery of one epoch: an executor and, for a stream, a thread that runs its sequential part ahead."""

from __future__ import annotations

import contextlib
import os
import threading
import weakref
from collections.abc import Generator, Iterator
from queue import SimpleQueue
from typing import Any

from feedline._columns.chunk import Chunk, SeedContext
from feedline._columns.columns import Fields, Objects
from feedline._columns.context import Stopped
from feedline._columns.keys import Purpose, fold
from feedline._compile.program import Program
from feedline._devices.target import Target
from feedline._ops.stream import Failure
from feedline._runtime.executor import Executor, let_end
from feedline._runtime.run import EpochRun
from feedline._runtime.state import Position
from feedline._runtime.tasks import transform
from feedline._storage.waiting import waiting


def seeds_of(epoch: int) -> SeedContext:
    return SeedContext(fold(Purpose.EPOCH, epoch))


def chunks_from(run: EpochRun, executor: Executor, start: Position, count: int | None) -> Generator[Chunk, None, None]:
    """The next `count` elements after `start`, or all of them, as `Objects`. The first failure is raised."""
    root = executor.plan.root
    again = 0 if start.cursor is None else 1  # a cursor opens at the last element that was received
    if count == 0:
        return
    for item in run.stream(root, seeds_of(start.epoch), start.cursor, count if root.indexed else None):
        if isinstance(item, Failure):
            raise item.error
        if again or (count is not None and len(item) > count):
            item, again = item.take(slice(again, None if count is None else again + count)), 0
        if len(item):
            yield item.holding(Objects(item.data.values(run.context)))
        if count is not None and not (count := count - len(item)):
            return


class Feed:
    def __init__(
        self, program: Program, executor: Executor, start: Position, count: int | None, target: Target | None
    ) -> None:
        self._executor, self._pid = executor, os.getpid()
        self._ahead: _Ahead | None = None
        buffer_size = program.prefetch.buffer_size if program.prefetch else -1
        run = EpochRun(executor, program.prefetch)

        sends_ahead = bool(target and target.copies and run.runs_ahead and not program.in_consumer)
        has_own_thread = sends_ahead or (run.runs_ahead and not executor.plan.root.indexed)
        if target:
            executor.context.pool.allocate = target.allocator()

        def produce() -> Generator[Chunk, None, None]:
            if has_own_thread:
                waiting.check = executor.context.check
            with contextlib.closing(run):
                executor.plan.root.prepare(run)
                chunks = chunks_from(run, executor, start, count)
                yield from _sent(chunks, target, executor) if target and sends_ahead else chunks

        self._source = produce()
        self.chunks: Iterator[Chunk] = self._source
        if has_own_thread:
            capacity = 1 if sends_ahead else buffer_size if buffer_size > 0 else executor.depth
            self.chunks = self._ahead = _Ahead(self._source, capacity)
        if program.in_consumer:
            self.chunks = _one_by_one(self.chunks, program, executor)
        if target and not sends_ahead:
            self.chunks = _sent(self.chunks, target, executor)

    def next_chunk(self) -> Chunk | None:
        if self._executor.concurrent and os.getpid() != self._pid:
            raise RuntimeError("this iterator's workers stayed in the process that forked this one; call iter() here")
        return next(self.chunks, None)

    def close(self, finished: bool = False, wait: bool = True) -> None:
        if os.getpid() != self._pid:
            return  # a forked child has the objects, but neither the threads nor the workers
        if self._ahead:
            self._executor.context.stopped = True
            self._ahead.close(wait)
        else:
            with contextlib.suppress(ValueError):  # it is running in another thread, which will stop by itself
                self._source.close()
        self._executor.close(finished, wait)


def _sent(chunks: Iterator[Chunk], target: Target, executor: Executor) -> Iterator[Chunk]:
    """An element that fails comes after those before it. A device gets one at a time, as its memory is scarce."""
    for chunk in chunks:
        assert isinstance(chunk.data, Objects)
        items, sent, first = chunk.data.items[::-1], [], 0
        chunk = chunk.holding(Fields(dict, {}, len(chunk)))
        while items:
            try:
                sent.append(target.send(items.pop()))
            except Exception as error:
                name = executor.context.name_sample(chunk.origins[first + len(sent)])
                error.add_note(f"in to(), on the element that starts with {name}")
                yield from [chunk.take(slice(first, first + len(sent))).holding(Objects(sent))] if sent else []
                raise
            if target.copies or not items:
                yield chunk.take(slice(first, first + len(sent))).holding(Objects(sent))
                sent, first = [], first + len(sent)


def _one_by_one(chunks: Iterator[Chunk], program: Program, executor: Executor) -> Iterator[Chunk]:
    for chunk in chunks:
        for row in range(len(chunk)):
            for result in transform(chunk.take(slice(row, row + 1)), program.in_consumer, executor.context):
                if isinstance(result, Failure):
                    raise result.error
                assert isinstance(result, Chunk)
                yield result.holding(Objects(result.data.values(executor.context)))


class _Ahead(Iterator[Chunk]):
    """Only `SimpleQueue` is safe to touch from a finalizer, so one of them carries permits to go on."""

    def __init__(self, source: Generator[Chunk, None, None], capacity: int) -> None:
        self._ready: SimpleQueue[Chunk | BaseException] = SimpleQueue()
        self._permits: SimpleQueue[object] = SimpleQueue()
        owner = weakref.ref(self, self._permits.put)  # Ctrl-C can cut a finalizer short, but not this call
        arguments = source, capacity, self._ready, self._permits, owner
        self._thread = threading.Thread(target=self._produce, args=arguments, name="feedline-stream", daemon=True)

    @staticmethod
    def _produce(
        source: Generator[Chunk, None, None],
        capacity: int,
        ready: SimpleQueue[Any],
        permits: SimpleQueue[Any],
        *kept: Any,
    ) -> None:
        try:
            for _ in range(capacity):
                ready.put(next(source))
            while permits.get() is True:
                ready.put(next(source))
        except BaseException as error:
            ready.put(error)
        finally:
            source.close()

    def __next__(self) -> Chunk:
        if self._thread.ident is None:
            self._thread.start()
        item = self._ready.get()
        if isinstance(item, BaseException):
            raise item
        self._permits.put(True)
        return item

    def close(self, wait: bool) -> None:
        self._permits.put(False)
        self._ready.put(Stopped())
        let_end([self._thread], wait)
