"""The main loop of a worker process."""

import io
import os
import signal
import socket
import sys
import threading
import time
from typing import Any

from feedline._engine.compile import Plan
from feedline._engine.processes import parcel
from feedline._plan.workspace import Workspace

# A message is one byte: a slot whose file holds a task, or one of these with a file attached.
PLAN, SETTING = 254, 255
_PARENT_POLL_SECONDS = 0.2

identity = (0, 0)  # in a worker: its number, and how many there are


class _Worker:
    def __init__(self, body: Any) -> None:
        self._files: dict[int, io.FileIO] = {}
        self._body = body
        self._plan: Plan | None = None
        self.space = Workspace()

    def receive(self, kind: int, descriptor: int) -> None:
        if kind in self._files:
            self._files[kind].close()
        self._files[kind] = io.FileIO(descriptor, "r+")
        self._plan, self._body = None, None if kind == PLAN else self._body

    def answer(self, file: io.FileIO) -> None:
        try:
            # Loading waits for a task, so that a failure to load has somewhere to be reported.
            if self._plan is None:
                self._body = self._body or parcel.map_in(self._files[PLAN])
                self._plan = Plan(self._body, parcel.map_in(self._files[SETTING]))
                self.space.sources = self._plan.sources
            parcel.write(file, (parcel.read(file, self.space.pool).run(self._plan, self.space), None))
        except BaseException as error:
            parcel.write(file, (None, error))


def _end_with(parent: int) -> None:
    while os.getppid() == parent:
        time.sleep(_PARENT_POLL_SECONDS)
    os._exit(1)


def main(parent: int, number: int, count: int, descriptors: list[int], body: Any = None) -> None:
    """`descriptors` holds a socket and a file for each slot; messages come on the first. A fork has a plan."""
    global identity
    identity = number, count
    threading.Thread(target=_end_with, args=(parent,), daemon=True).start()
    for descriptor in descriptors:
        os.set_inheritable(descriptor, False)
    sockets = [socket.socket(fileno=descriptor) for descriptor in descriptors[::2]]
    files = [io.FileIO(descriptor, "r+") for descriptor in descriptors[1::2]]
    worker, parcel.forked = _Worker(body), body is not None
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # the consumer gets Ctrl-C too, and ends the workers
    try:
        while True:
            message, attached, _, _ = socket.recv_fds(sockets[0], 1, 1)
            if not message:
                return
            if attached:
                worker.receive(message[0], attached[0])
            else:
                worker.answer(files[message[0]])
                sys.stdout.flush()  # a worker ends by a signal, which would lose what a user's function printed
                sockets[message[0]].sendall(message)
    except ConnectionError:
        return
