"""`async for`: all waiting happens in another thread, and a cancelled wait loses no element."""

import asyncio
import threading
import weakref
from collections.abc import AsyncIterator, Callable
from concurrent.futures import Future, ThreadPoolExecutor
from typing import Any

from feedline._runtime.iterator import EpochIterator


class _Worker:
    """Holds the iterator on behalf of one thread, so that a generator upstream always runs in the same one."""

    def __init__(self, make: Callable[[], EpochIterator]) -> None:
        self.thread = ThreadPoolExecutor(1, "feedline-async")
        self.iterator: EpochIterator | None = None
        self._make = make
        self._closed = threading.Event()

    def make_ready(self) -> None:
        if self.iterator is None:
            self.iterator = self._make()
        if not self._closed.is_set():
            self.iterator.make_ready()

    def close(self) -> None:
        self._closed.set()
        if self.iterator is not None:
            self.iterator.close(wait=False)
        self.thread.shutdown(wait=False)


class AsyncEpochIterator(AsyncIterator[Any]):
    def __init__(self, make: Callable[[], EpochIterator]) -> None:
        self._worker = _Worker(make)
        self._pending: Future[None] | None = None
        self._close = weakref.finalize(self, self._worker.close)

    async def __anext__(self) -> Any:
        worker = self._worker
        if not self._close.alive:
            raise StopAsyncIteration
        try:
            if self._pending or worker.iterator is None or not worker.iterator.is_ready:
                self._pending = self._pending or worker.thread.submit(worker.make_ready)
                await asyncio.shield(asyncio.wrap_future(self._pending))
                self._pending = None
            else:
                await asyncio.sleep(0)  # a run of ready elements must not starve other tasks
            assert worker.iterator is not None
            return next(worker.iterator)
        except StopIteration:
            self._close()
            raise StopAsyncIteration from None
        except Exception:
            self._close()
            raise

    async def aclose(self) -> None:
        self._close()
