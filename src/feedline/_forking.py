"""What a forked child can use, whatever its parent's other threads were doing at the time."""

import functools
import os
import threading
import weakref
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from functools import cached_property as cached_property
else:

    class cached_property(functools.cached_property):
        """Python 3.11's holds one lock for all instances. Here threads may compute at once, and the first wins."""

        def __get__(self, instance: Any, owner: type | None = None) -> Any:
            return self if instance is None else vars(instance).setdefault(self.attrname, self.func(instance))


class Lock:
    """It is free in a forked child and in a copy, so what it guards must be usable at any moment."""

    def __init__(self, kind: Callable[[], Any] = threading.Lock) -> None:
        self._kind, self._lock = kind, kind()
        _locks.add(self)

    def __enter__(self) -> None:
        self._lock.acquire()

    def __exit__(self, *_: object) -> None:
        self._lock.release()

    def __reduce__(self) -> tuple[Any, ...]:
        return Lock, (self._kind,)


def _free_all() -> None:
    for lock in _locks:
        lock._lock = lock._kind()


_locks = weakref.WeakSet[Lock]()
os.register_at_fork(after_in_child=_free_all)
