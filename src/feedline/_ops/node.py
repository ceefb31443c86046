"""The nodes of a plan.

A node is indexed (`fetch` gives any positions) or a stream (`open` gives everything in sequence). Nodes never change.
Each epoch runs a bound copy of the plan, in which the rank and whatever else waits for `iter()` is filled in.
"""

from __future__ import annotations

import dataclasses
import enum
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, ClassVar, Protocol, Self

import numpy as np

from feedline._columns.chunk import Chunk, Request, SeedContext
from feedline._columns.context import Named, TaskContext
from feedline._columns.keys import Indices, Purpose, fold, fold_each
from feedline._ops.stream import Cursor, Item, Run

ENDLESS = 2**62


@dataclass(frozen=True)
class Extent:
    """How many elements an indexed node has: on this rank, and on the ranks with fewest and most."""

    length: int
    shortest: int
    longest: int
    # For counting a global position: the sum over the ranks, their number, and what a resume has left out here.
    total: int = 0
    world: int = 1
    passed: int = 0

    @classmethod
    def of(cls, length: int) -> Extent:
        return cls(length, length, length, length)

    def each(self, change: Callable[[int], int]) -> Extent:
        return Extent(change(self.length), change(self.shortest), change(self.longest))


class Balance(enum.Enum):
    """How the number of elements of a stream differs between ranks."""

    EVEN = enum.auto()
    ANNOUNCED = enum.auto()  # by one at most, and the stream yields `Uneven` if it does
    UNKNOWN = enum.auto()


@dataclass
class Setting:
    """What tells one epoch of a plan from another. It is all that a worker needs besides the plan."""

    epoch: int = 0
    rank: int = 0
    world: int = 1
    position: int = 0
    selections: dict[int, Indices] = field(default_factory=dict)

    @property
    def place(self) -> tuple[int, int, int]:
        return self.epoch, self.rank, self.world


@dataclass
class Binder:
    setting: Setting
    sources: list[Named] = field(default_factory=list)
    selects: int = 0


class Probe(Protocol):
    context: TaskContext

    def first(self, node: Node) -> Chunk:
        """A few elements from the start of `node`."""


@dataclass(frozen=True, eq=False)
class Node:
    name: ClassVar[str]
    runs_singly: ClassVar[bool] = False  # its work has side effects, so a task never takes more than one element

    @property
    def inputs(self) -> tuple[Node, ...]:
        return ()

    @property
    def arguments(self) -> tuple[Node, ...]:
        """The nodes that it was made of. They are its inputs, unless it has taken theirs over."""
        return self.inputs

    def walk(self) -> Iterator[Node]:
        """Every node of the plan, each after its inputs."""
        for node in self.inputs:
            yield from node.walk()
        yield self

    def bind(self, binder: Binder) -> Node:
        raise NotImplementedError

    # What the node says of itself

    def parameters(self) -> dict[str, Any]:
        """JSON-safe, and free of paths and code."""
        return {}

    def label(self) -> str:
        return f"{self.name}({', '.join(f'{name}={value!r}' for name, value in self.parameters().items())})"

    def order_entry(self) -> dict[str, Any] | None:
        """Its line in a checkpoint, if it has a part in fixing the order."""
        return {"op": self.name, **self.parameters()}

    def content_entry(self) -> Any:
        """What a cache file must be rebuilt for, when it changes."""
        return self.order_entry()

    def content_entries(self) -> list[Any]:
        """Of the whole plan up to here."""
        return [*(entry for node in self.inputs for entry in node.content_entries()), self.content_entry()]

    @cached_property
    def stream_cause(self) -> str | None:
        """The operator that makes this a stream; None for an indexed node."""
        return next((node.stream_cause for node in self.inputs if node.stream_cause), None)

    @property
    def indexed(self) -> bool:
        return self.stream_cause is None

    @property
    def endless(self) -> bool:
        return any(node.endless for node in self.inputs)

    @property
    def batch_levels(self) -> int:
        return self._inherited_levels

    @cached_property
    def _inherited_levels(self) -> int:
        return max((node.batch_levels for node in self.inputs), default=0)

    @property
    def is_random(self) -> bool:
        return False

    @property
    def varies(self) -> bool:
        """Whether this node alone makes one epoch differ from the next."""
        return self.is_random

    @property
    def ranks(self) -> int:
        """Among how many ranks this node alone divides the elements."""
        return 1

    @property
    def wants_even_steps(self) -> bool:
        return all(node.wants_even_steps for node in self.inputs)

    @cached_property
    def ordinal(self) -> int:
        """How many nodes of the same operator lie upstream; it keeps their hashes apart."""
        return sum(node.name == self.name for node in self.walk()) - 1

    def spec(self, probe: Probe) -> Any:
        return probe.first(self).data.spec(probe.context)

    # As an indexed node

    @cached_property
    def extent(self) -> Extent:
        raise NotImplementedError

    def fetch(self, request: Request, context: TaskContext) -> Chunk:
        raise NotImplementedError

    def substitute(self, request: Request, attempt: int, context: TaskContext) -> Chunk:
        """Other elements of this node, drawn by position and pass, as an order is."""
        seed = fold(Purpose.SUBSTITUTE, attempt)
        draws = fold_each(seed, fold_each(seed, request.positions) + request.passes)
        room = (request.positions + 1024).astype(np.uint64) if self.endless else np.uint64(self.extent.length)
        return self.fetch(request.at((draws % room).astype(np.int64), salt=draws), context)

    # As a stream

    @property
    def cursor_width(self) -> int:
        return 1 if self.indexed else self.stream_width

    @property
    def stream_width(self) -> int:
        raise NotImplementedError

    @property
    def balance(self) -> Balance:
        if self.indexed:
            return Balance.EVEN if self.extent.shortest == self.extent.longest else Balance.UNKNOWN
        return Balance.EVEN if self.endless else self.stream_balance

    @property
    def stream_balance(self) -> Balance:
        return Balance.EVEN if all(node.balance is Balance.EVEN for node in self.inputs) else Balance.UNKNOWN

    def open(self, run: Run, seeds: SeedContext, cursor: Cursor) -> Iterator[Item]:
        raise NotImplementedError

    def ends_at(self, cursor: Sequence[int]) -> bool | None:
        """Whether that mark is the last element's; None if only reading on can tell."""
        return None

    def prepare(self, run: Run) -> None:
        """Runs before an epoch's first element."""
        for node in self.inputs:
            node.prepare(run)

    def serve(self, argument: Any) -> Any:
        """Answers `Run.call`, in a worker."""
        raise NotImplementedError


@dataclass(frozen=True, eq=False)
class Unary(Node):
    upstream: Node

    @property
    def inputs(self) -> tuple[Node, ...]:
        return (self.upstream,)

    def over(self, upstream: Node) -> Self:
        return dataclasses.replace(self, upstream=upstream)

    def bind(self, binder: Binder) -> Node:
        return self.over(self.upstream.bind(binder))

    def spec(self, probe: Probe) -> Any:
        return self.upstream.spec(probe)

    @cached_property
    def extent(self) -> Extent:
        return self.upstream.extent

    @property
    def stream_width(self) -> int:
        return self.upstream.cursor_width

    @property
    def stream_balance(self) -> Balance:
        return self.upstream.balance

    def consumed(self, count: int) -> int:
        """How many upstream elements, over all ranks, went into the first `count` of this node's."""
        return count


@dataclass(frozen=True, eq=False)
class Reorder(Unary):
    """An operator that, on an indexed node, only chooses positions."""

    def locate(self, request: Request) -> Request:
        raise NotImplementedError

    def fetch(self, request: Request, context: TaskContext) -> Chunk:
        return self.upstream.fetch(self.locate(request), context)


def require_indexed(node: Node, operator: str, way_out: str = "") -> None:
    if node.stream_cause:
        way_out = way_out or f"put it before {node.stream_cause}"
        raise TypeError(f"{operator} needs a dataset with a length, but {node.stream_cause} makes a stream; {way_out}")


def require_finite(node: Node, operator: str) -> None:
    if node.endless:
        raise ValueError(f"{operator} cannot follow an endless dataset; put it before repeat(), or add take(n)")
