"""What a task may use of the executor that runs it."""

from collections.abc import Callable, Sequence
from typing import Any, Protocol, TypeVar

from feedline._columns.keys import Indices
from feedline._memory import Pool
from feedline._secrets import without_secrets

T = TypeVar("T")


class Stopped(BaseException):
    """Unwinds a task whose iterator has been closed."""


class Named(Protocol):
    def _name_record(self, record: int) -> str: ...

    def _path_of(self, record: int) -> str | None: ...


class Shareable(Protocol):
    """Work that several threads may do at once: `work` returns when no part is left to claim."""

    def work(self) -> None: ...

    def cancel(self) -> None: ...


class TaskContext:
    def __init__(self, sources: Sequence[Named] = ()) -> None:
        self.pool = Pool()
        self.sources = sources
        self.stopped = False

    def name_sample(self, origin: Indices) -> str:
        if not self.sources:
            return f"row {origin[1]}"
        return without_secrets(self.sources[int(origin[0])]._name_record(int(origin[1])))

    def path_of_sample(self, origin: Indices) -> str | None:
        return self.sources[int(origin[0])]._path_of(int(origin[1])) if self.sources else None

    def check(self) -> None:
        if self.stopped:
            raise Stopped

    def share(self, job: Shareable) -> None:
        """Returns when all of `job` is done. An executor with idle threads lets them help."""
        job.work()

    def timed(self, owner: Any, work: Callable[..., T], *arguments: Any) -> T:
        """All work goes through here, so that a profile can book it: to a node, or to the name of what was put off."""
        return work(*arguments)
