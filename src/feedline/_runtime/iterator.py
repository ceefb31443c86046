"""The iterator that a consumer holds. It is the only reference to its chunks, so dropping it stops the work."""

from __future__ import annotations

import dataclasses
import time
import weakref
from collections.abc import Iterator
from typing import Any

from feedline._columns.chunk import Chunk
from feedline._columns.columns import Fields, Objects
from feedline._columns.context import Stopped, TaskContext
from feedline._columns.isolating import forget_frames
from feedline._compile.order import position_after
from feedline._compile.program import Plan, Program
from feedline._devices.target import Target
from feedline._runtime.delivery import deliveries, received
from feedline._runtime.run import EpochRun
from feedline._runtime.session import Session
from feedline._runtime.state import Position, Tracker
from feedline.errors import StateError


def plan_from(program: Program, start: Position, to: Target | None = None) -> Plan:
    binding = program.binding(start.epoch, start.position)
    if to and to.joins_ranks:  # a final take may end the epoch before its last batches
        binding = dataclasses.replace(binding, needs_equal_shapes=True, may_be_reshaped=program.limit is not None)
    plan = Plan(program.body, binding)
    start.check_ranks(plan)
    if plan.traits.indexed and start.position > (end := position_after(plan.root, 0)[1]):
        raise StateError(f"the checkpoint is at position {start.position} of {end}")
    return plan


class EpochIterator(Iterator[Any]):
    def __init__(self, program: Program, session: Session) -> None:
        self._program, self._session, self._progress = program, session, session.progress
        self._values: list[Any] = []  # of the latest chunk, last first
        self._waiting: Chunk | None = None  # fetched, but nothing of it delivered
        self._run: EpochRun | None = None
        self._chunks: Iterator[Chunk] = iter(())
        self._ended = self._closed = False
        self._target = program.target and program.target.for_epoch()
        self._plan_epoch()
        session.iterators.add(self)

    def _plan_epoch(self) -> None:
        program, start = self._program, self._progress.upcoming
        plan = plan_from(program, start, self._target)
        plan.check_even(program.limit)
        if self._target:
            self._target.check_shards(plan.ranks)
        passed = plan.traits.extent.passed if plan.traits.indexed else start.passed(plan)
        if program.limit and passed > program.limit:
            raise StateError(f"the loaded checkpoint is {passed} elements into its epoch, past take({program.limit})")
        self._left: int | None
        if plan.traits.indexed:
            self._left, _, steps = plan.steps(program.limit)
            self._tracker = Tracker(start, plan, steps)
        else:
            self._left = None if program.limit is None else max(program.limit - passed, 0)
            self._tracker = Tracker(start, plan, self._left)

    def _start(self) -> EpochRun:
        # Some trainers call set_epoch between iter() and the first next().
        if self._tracker.start is not self._progress.upcoming:
            self._plan_epoch()
        tracker = self._tracker
        run = EpochRun(self._session.executor(self._program, tracker.plan), self._program.prefetch, tracker.ledger)
        self._finalizer, self._context = weakref.finalize(self, run.stop), TaskContext(run.plan.sources)
        self._run = run  # only now: Ctrl-C may come at any line, and a run is released through its finalizer
        self._chunks = deliveries(self._program, run, tracker.start.opening(tracker.plan), self._left, self._target)
        return run

    @property
    def is_ready(self) -> bool:
        """Whether `next` would return without waiting."""
        return bool(self._values) or self._waiting is not None or self._ended or self._closed

    def make_ready(self) -> None:
        """All of `next` that can take time. It delivers nothing, so it may run in another thread."""
        try:
            (self._run or self._start()).check_process()
            since = time.perf_counter()
            chunk = self._waiting = next(self._chunks, None)
            if self._session.waits and not self._program.prefetch:
                self._session.waits.add(since)
            if chunk is not None and self._left is not None:
                self._left -= len(chunk)
            if chunk is None or self._left == 0:
                self._ended = True
                self._release(finished=True)
        except Stopped as error:
            forget_frames(error)
            self.close()
        except BaseException as error:
            self.close()
            # Passing on a user's StopIteration would end the epoch in silence.
            if isinstance(error.__cause__, StopIteration) and isinstance(error, RuntimeError):
                error.add_note("; ".join(getattr(error.__cause__, "__notes__", ())))
            raise

    def __next__(self) -> Any:
        if not self._values:
            self._next_chunk()
        value = self._values.pop()
        if self._target:
            value = self._through_device_stages(value) if self._program.on_device else self._target.receive(value)
        self._tracker.delivered += 1
        self._progress.tracker = self._tracker  # the state follows whichever iterator has delivered last
        return value

    def _through_device_stages(self, sent: Any) -> Any:
        assert self._target is not None
        row = len(self._rows) - len(self._values) - 1
        try:
            return received(sent, self._rows.take(slice(row, row + 1)), self._program, self._target, self._context)
        except BaseException as error:
            self.close()
            if isinstance(error, StopIteration):  # passing it on would end the epoch in silence
                raise RuntimeError("a function after to() raised StopIteration") from error
            raise

    def _next_chunk(self) -> None:
        if not self.is_ready:
            self.make_ready()
        chunk, tracker, self._waiting = self._waiting, self._tracker, None
        if self._closed:
            raise StopIteration
        if not tracker.delivered and (chunk is not None or (tracker.start.position and self._program.limit != 0)):
            self._progress.spend(tracker)
        if chunk is None:
            tracker.exhausted = self._closed = True
            raise StopIteration
        assert isinstance(chunk.data, Objects)
        self._values, self._rows = chunk.data.items[::-1], chunk.holding(Fields(dict, {}, len(chunk)))
        tracker.begin_chunk(chunk.cursors)

    def _release(self, finished: bool, wait: bool = True) -> None:
        run, self._run = self._run, None
        if run is not None and self._finalizer.detach():
            run.stop(finished, wait)
        self._chunks = iter(())

    def close(self, wait: bool = True) -> None:
        self._closed, self._values, self._waiting = True, [], None
        self._release(finished=False, wait=wait)
