"""Who has called a loader."""

import inspect
import sys
from collections.abc import Iterator, Mapping
from types import FrameType
from typing import Any, Protocol

from feedline._ops.node import Node
from feedline._runtime.session import Session


class Loader(Protocol):
    """A `Dataset` or a `DataLoader`."""

    _session: Session

    @property
    def _root(self) -> Node: ...

    def __iter__(self) -> Iterator[Any]: ...

    def __len__(self) -> int: ...

    def set_epoch(self, n: int) -> None: ...

    def state_dict(self) -> dict[str, Any]: ...

    def load_state_dict(self, state: Mapping[str, Any]) -> None: ...

    def _skip_to(self, count: int) -> bool:
        """Has the next epoch start after that many elements, if that takes no reading."""


def _module(frame: FrameType) -> str:
    return str(frame.f_globals.get("__name__", ""))


def _outside() -> Iterator[FrameType]:
    """From the nearest frame that is not the loader's own."""
    frame = inspect.currentframe()
    while frame and _module(frame).startswith(("feedline._runtime", "feedline.dataset", "feedline.torch")):
        frame = frame.f_back
    while frame:
        yield frame
        frame = frame.f_back


def caller(*modules: str) -> FrameType | None:
    """The frame that has called the loader, if it is of one of those modules."""
    frame = next(_outside(), None) if any(module in sys.modules for module in modules) else None
    return frame if frame and _module(frame) in modules else None


def within(function: str, *modules: str) -> FrameType | None:
    """The frame of that function, anywhere up the stack."""
    frames = _outside() if any(module in sys.modules for module in modules) else ()
    return next((frame for frame in frames if frame.f_code.co_name == function and _module(frame) in modules), None)
