"""Runs the lanes of a rank side by side: a few threads keep each of them one chunk ahead of its reader."""

import contextlib
import threading
from collections.abc import Callable, Generator, Iterator, Sequence
from queue import SimpleQueue
from typing import Any

from feedline._columns.context import Stopped
from feedline._columns.isolating import forget_frames
from feedline._runtime.executor import let_end
from feedline._storage.waiting import waiting

_WAITING_THREADS = 16  # at least, once a lane has waited for the network


class _Pool:
    def __init__(self, lanes: Sequence[Generator[Any, None, None]], check: Callable[[], None], may_widen: bool) -> None:
        self._lanes, self._check, self._may_widen = lanes, check, may_widen
        self._due: SimpleQueue[int | None] = SimpleQueue()
        self._ready: list[SimpleQueue[Any]] = [SimpleQueue() for _ in lanes]
        self._threads: list[threading.Thread] = []
        self._closed = self._has_waited = False
        for slot in range(len(lanes)):
            self._due.put(slot)

    def grow_to(self, count: int) -> None:
        while len(self._threads) < min(count, len(self._lanes)):
            self._threads.append(threading.Thread(target=self._serve, name="feedline-lane", daemon=True))
            self._threads[-1].start()

    def _serve(self) -> None:
        waiting.check = self._check
        while (slot := self._due.get()) is not None and not self._closed:
            self._ready[slot].put(self._advance(slot))
            self._has_waited = self._has_waited or waiting.seconds > 0
        self._due.put(None)  # passes the end on

    def _advance(self, slot: int) -> Any:
        try:
            self._check()
            return next(self._lanes[slot], None)
        except Stopped as error:
            forget_frames(error)
            return error
        except BaseException as error:
            return error

    def items(self, slot: int) -> Iterator[Any]:
        while (item := self._ready[slot].get()) is not None:
            if isinstance(item, BaseException):
                raise item
            self._due.put(slot)
            if self._has_waited and self._may_widen:
                self._may_widen = False
                self.grow_to(max(2 * len(self._threads), _WAITING_THREADS))
            yield item

    def close(self) -> None:
        self._closed = True
        self._due.put(None)
        let_end(self._threads, wait=True)


@contextlib.contextmanager
def side_by_side(
    lanes: Sequence[Generator[Any, None, None]], threads: int, check: Callable[[], None], may_widen: bool
) -> Iterator[Sequence[Iterator[Any]]]:
    """With no threads, a lane runs when it is read."""
    pool = _Pool(lanes, check, may_widen)
    try:
        pool.grow_to(threads)
        yield list(map(pool.items, range(len(lanes)))) if threads else lanes
    finally:
        pool.close()
        for lane in lanes:
            with contextlib.suppress(ValueError):  # it is stuck in a user's function
                lane.close()
