"""The iterator that a consumer holds. It is the only reference to its feed, so dropping it stops the work."""

from __future__ import annotations

import weakref
from collections.abc import Iterator
from typing import Any

from feedline._columns.chunk import Chunk
from feedline._columns.columns import Objects
from feedline._columns.context import Stopped
from feedline._compile.program import Plan, Program
from feedline._runtime.feed import Feed
from feedline._runtime.session import Session
from feedline._runtime.state import Position, Tracker
from feedline.errors import StateError


def plan_from(program: Program, start: Position) -> Plan:
    plan = Plan(program.body, program.setting(start.epoch, start.position))
    start.check_ranks(plan)
    plan.check_position()
    return plan


class EpochIterator(Iterator[Any]):
    def __init__(self, program: Program, session: Session) -> None:
        self._program, self._session, self._progress = program, session, session.progress
        self._values: list[Any] = []  # of the latest chunk, last first
        self._waiting: Chunk | None = None  # fetched, but nothing of it delivered
        self._feed: Feed | None = None
        self._ended = self._closed = False
        self._target = program.target and program.target.for_epoch()
        self._plan_epoch()
        session.iterators.add(self)

    def _plan_epoch(self) -> None:
        program, start = self._program, self._progress.upcoming
        plan = plan_from(program, start)
        plan.check_even(program.limit)
        passed = plan.root.extent.passed if plan.root.indexed else start.position
        if program.limit and passed > program.limit:
            raise StateError(f"the loaded checkpoint is {passed} elements into its epoch, past take({program.limit})")
        self._left: int | None
        if plan.root.indexed:
            self._left, _, steps = plan.steps(program.limit)
            self._tracker = Tracker(start, plan, steps)
        else:
            self._left = None if program.limit is None else max(program.limit - start.position, 0)
            self._tracker = Tracker(start, plan, self._left)

    def _start(self) -> Feed:
        # Some trainers call set_epoch between iter() and the first next().
        if self._tracker.start is not self._progress.upcoming:
            self._plan_epoch()
        executor = self._session.executor(self._program, self._tracker.plan)
        feed = Feed(self._program, executor, self._tracker.start, self._left, self._target)
        self._finalizer, self._feed = weakref.finalize(self, feed.close), feed
        return feed

    @property
    def is_ready(self) -> bool:
        """Whether `next` would return without waiting."""
        return bool(self._values) or self._waiting is not None or self._ended or self._closed

    def make_ready(self) -> None:
        """All of `next` that can take time. It delivers nothing, so it may run in another thread."""
        try:
            chunk = self._waiting = (self._feed or self._start()).next_chunk()
            if chunk is not None and self._left is not None:
                self._left -= len(chunk)
            if chunk is None or self._left == 0:
                self._ended = True
                self._release(finished=True)
        except Stopped:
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
        self._tracker.delivered += 1
        self._progress.tracker = self._tracker  # the state follows whichever iterator has delivered last
        return self._target.receive(self._values.pop()) if self._target else self._values.pop()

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
        self._values = chunk.data.items[::-1]
        tracker.begin_chunk(chunk.marks)

    def _release(self, finished: bool, wait: bool = True) -> None:
        feed, self._feed = self._feed, None
        if feed is not None and self._finalizer.detach():
            feed.close(finished, wait)

    def close(self, wait: bool = True) -> None:
        self._closed, self._values, self._waiting = True, [], None
        self._release(finished=False, wait=wait)
