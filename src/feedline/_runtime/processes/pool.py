"""Worker processes, each with the threads that talk to it."""

from __future__ import annotations

import contextlib
import io
import os
import signal
import socket
import threading
import weakref
from concurrent.futures import Future
from queue import SimpleQueue
from typing import Any, NamedTuple

from feedline._memory import Pool
from feedline._runtime.executor import join
from feedline._runtime.processes import message
from feedline._runtime.processes.child import BINDING, PLAN
from feedline._runtime.processes.launch import launch
from feedline._runtime.tasks import Task

_SLOTS = 2  # the second holds the next task, so a worker need not wait while its last result is read
_LIVENESS_POLL_SECONDS = 0.5


class Payload:
    """A message that is written once for all workers."""

    def __init__(self, value: Any) -> None:
        self.file = message.new_file()
        weakref.finalize(self, self.file.close)
        message.write(self.file, value, for_plan=True)


class Ticket(NamedTuple):
    task: Task
    future: Future[Any]
    plan: Payload | None  # None for a worker that has inherited it
    binding: Payload
    pool: Pool


class Worker:
    """One worker process. It runs its tickets in the order in which they were put."""

    def __init__(self) -> None:
        self._tickets: SimpleQueue[Ticket | None] = SimpleQueue()
        self._sending = threading.Lock()
        self._sent: dict[int, Payload] = {}
        self._unanswered: set[Future[Any]] = set()
        self._closed = False
        self.threads = [
            threading.Thread(target=self._serve, args=(slot,), name="feedline-process", daemon=True)
            for slot in range(_SLOTS)
        ]

    def launch(self, number: int, count: int, inherited: object) -> None:
        pairs = [socket.socketpair() for _ in range(_SLOTS)]
        self._sockets = [ours for ours, _ in pairs]
        self._files = [message.new_file() for _ in range(_SLOTS)]
        shared = [end.fileno() for (_, theirs), file in zip(pairs, self._files, strict=True) for end in (theirs, file)]
        try:
            self.process = launch([os.getpid(), number, count, shared], inherited)
        finally:
            for _, theirs in pairs:
                theirs.close()

    @property
    def load(self) -> int:
        return len(self._unanswered)

    def put(self, ticket: Ticket) -> None:
        self._unanswered.add(ticket.future)
        ticket.future.add_done_callback(self._unanswered.discard)
        self._tickets.put(ticket)

    def _serve(self, slot: int) -> None:
        self._sockets[slot].settimeout(_LIVENESS_POLL_SECONDS)
        with self._sockets[slot], self._files[slot]:
            while self._carry_one(slot, self._files[slot]):
                pass
            self._tickets.put(None)  # passes the end on
        self._sent.clear()
        self.process.wait()

    def _carry_one(self, slot: int, file: io.FileIO) -> bool:
        ticket = None
        try:
            with self._sending:
                ticket = self._tickets.get()
                if ticket is None:
                    return False
                if self._closed or not ticket.future.set_running_or_notify_cancel():
                    return True  # one that stayed in the queue would keep its payloads' descriptors
                message.write(file, ticket.task)
                self._send(slot, ticket)
            self._await_answer(slot)
            result, error = message.read(file, ticket.pool)
            ticket.future.set_result(result) if error is None else ticket.future.set_exception(error)
        except BaseException as error:
            if ticket is not None:
                ticket.future.set_exception(self._death() if isinstance(error, ConnectionError) else error)
        return True

    def _send(self, slot: int, ticket: Ticket) -> None:
        for kind, payload in ((PLAN, ticket.plan), (BINDING, ticket.binding)):
            if payload and self._sent.get(kind) is not payload:
                socket.send_fds(self._sockets[0], [bytes([kind])], [payload.file.fileno()])
                self._sent[kind] = payload
        self._sockets[0].sendall(bytes([slot]))

    def _await_answer(self, slot: int) -> None:
        while True:
            # A process that the worker has forked can hold the socket open after the worker has died.
            alive = self.process.poll() is None
            with contextlib.suppress(TimeoutError):
                if self._sockets[slot].recv(1):
                    return
                alive = False
            if not alive:
                raise ConnectionError

    def _death(self) -> RuntimeError:
        status = self.process.wait()
        how = f"exited with status {status}"
        if status < 0:
            how = f"was killed by {signal.Signals(-status).name if -status in list(signal.Signals) else -status}"
            how += ", which often means that the machine ran out of memory" if status == -signal.SIGKILL else ""
        return RuntimeError(f"the worker process {self.process.pid} {how}")

    def close(self) -> None:
        self._closed = True
        self._tickets.put(None)
        if hasattr(self, "process"):
            self.process.kill()
            if not any(thread.ident for thread in self.threads):  # which would reap it
                self.process.wait()


class WorkerPool:
    def __init__(self, size: int, inherited: object = None) -> None:
        """With a plan to be `inherited`, the workers are forks of this process."""
        self.workers: list[Worker] = []
        self.chain: object = None  # what `plan` was made of
        self.plan: Payload | None = None
        self.pid = os.getpid()
        self._finalizer = weakref.finalize(self, _dismiss, self.workers, self.pid, True)
        try:
            for number in range(size):
                self.workers.append(Worker())
                self.workers[-1].launch(number, size, inherited)
            for worker in self.workers:  # after all forks, which should meet no threads
                for thread in worker.threads:
                    thread.start()
        except BaseException:
            self.close()
            raise

    def close(self, wait: bool = True) -> None:
        self.plan = None
        if self._finalizer.alive:
            _dismiss(self.workers, self.pid, wait)
            self._finalizer.detach()  # only now, in case of Ctrl-C


def _dismiss(workers: list[Worker], owner: int, wait: bool) -> None:
    if os.getpid() == owner:
        for worker in workers:
            worker.close()
        if wait:
            join(thread for worker in workers for thread in worker.threads)
