"""How a task that waits for the network is stopped and timed."""

import threading
from collections.abc import Callable


class _Waiting(threading.local):
    check: Callable[[], None] | None = None  # raises if the task that this thread runs has been stopped
    seconds = 0.0


waiting = _Waiting()
