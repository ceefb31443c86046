"""The main loop of a worker process."""

import io
import os
import signal
import socket
import sys
import threading
import time
from typing import Any

from feedline._columns.context import TaskContext
from feedline._compile.program import Plan
from feedline._runtime.processes import message

# A code is one byte: a slot whose file holds a task, or one of these with a file attached.
PLAN, BINDING = 254, 255
_PARENT_POLL_SECONDS = 0.2

identity = (0, 0)  # in a worker: its number, and how many there are


class _Worker:
    def __init__(self, body: Any) -> None:
        self._files: dict[int, io.FileIO] = {}
        self._body = body
        self._plan: Plan | None = None
        self.context = TaskContext()

    def receive(self, kind: int, descriptor: int) -> None:
        if kind in self._files:
            self._files[kind].close()
        self._files[kind] = io.FileIO(descriptor, "r+")
        self._plan, self._body = None, None if kind == PLAN else self._body

    def answer(self, file: io.FileIO) -> None:
        try:
            # Loading waits for a task, so that a failure to load has somewhere to be reported.
            if self._plan is None:
                self._body = self._body or message.map_in(self._files[PLAN])
                self._plan = Plan(self._body, message.map_in(self._files[BINDING]))
                self.context.sources = self._plan.sources
            message.write(file, (message.read(file, self.context.pool).run(self._plan, self.context), None))
        except BaseException as error:
            message.write(file, (None, error))


def _end_with(parent: int) -> None:
    while os.getppid() == parent:
        time.sleep(_PARENT_POLL_SECONDS)
    os._exit(1)


def main(parent: int, number: int, count: int, descriptors: list[int], body: Any = None) -> None:
    """`descriptors` holds a socket and a file for each slot; codes come on the first. A fork has a plan."""
    global identity
    identity = number, count
    threading.Thread(target=_end_with, args=(parent,), daemon=True).start()
    for descriptor in descriptors:
        os.set_inheritable(descriptor, False)
    sockets = [socket.socket(fileno=descriptor) for descriptor in descriptors[::2]]
    files = [io.FileIO(descriptor, "r+") for descriptor in descriptors[1::2]]
    worker, message.forked = _Worker(body), body is not None
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # the consumer gets Ctrl-C too, and ends the workers
    try:
        while True:
            code, attached, _, _ = socket.recv_fds(sockets[0], 1, 1)
            if not code:
                return
            if attached:
                worker.receive(code[0], attached[0])
            else:
                worker.answer(files[code[0]])
                sys.stdout.flush()  # a worker ends by a signal, which would lose what a user's function printed
                sockets[code[0]].sendall(code)
    except ConnectionError:
        return
