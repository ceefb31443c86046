"""A thread that runs sequential work ahead of whoever reads it."""

import functools
import threading
import weakref
from collections.abc import Callable, Generator, Iterator
from queue import SimpleQueue
from typing import Any, TypeVar

from feedline._columns.context import Stopped
from feedline._columns.isolating import forget_frames
from feedline._runtime.executor import let_end
from feedline._storage.waiting import waiting

T = TypeVar("T")


class Ahead(Iterator[T]):
    """Only `SimpleQueue` is safe to touch from a finalizer, so one of them carries permits to go on."""

    def __init__(self, source: Generator[T, None, None], capacity: int, check: Callable[[], None]) -> None:
        self._ready: SimpleQueue[T | BaseException | None] = SimpleQueue()
        self._permits: SimpleQueue[object] = SimpleQueue()
        owner = weakref.ref(self, self._permits.put)  # Ctrl-C can cut a finalizer short, but not this call
        arguments = source, capacity, check, self._ready, self._permits, owner
        self._thread = threading.Thread(target=_produce, args=arguments, name="feedline-ahead", daemon=True)
        self.close = functools.partial(_close, self._thread, self._ready, self._permits)  # it may outlive this object

    def __next__(self) -> T:
        if self._thread.ident is None:
            self._thread.start()
        if (item := self._ready.get()) is None:
            raise StopIteration
        if isinstance(item, BaseException):
            raise item
        self._permits.put(True)
        return item


def _close(thread: threading.Thread, ready: SimpleQueue[Any], permits: SimpleQueue[Any], wait: bool = True) -> None:
    permits.put(False)
    ready.put(Stopped())
    let_end([thread], wait)


def _produce(
    source: Generator[Any, None, None],
    capacity: int,
    check: Callable[[], None],
    ready: SimpleQueue[Any],
    permits: SimpleQueue[Any],
    *kept: Any,
) -> None:
    waiting.check = check
    try:
        for _ in range(capacity):
            ready.put(next(source))
        while permits.get() is True:
            ready.put(next(source))
    except StopIteration:
        ready.put(None)
    except Stopped as error:
        forget_frames(error)
        ready.put(error)
    except BaseException as error:
        ready.put(error)
    finally:
        source.close()
