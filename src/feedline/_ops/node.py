"""The nodes of a pipeline. They never change: each epoch runs a bound copy, with the rank filled in.

A node is `Indexed`, and gives any positions; or a `Stream`, and gives everything in sequence; or a `Stage`, which
changes chunks and so is whichever its input is.
"""

from __future__ import annotations

import dataclasses
import enum
import warnings
from collections.abc import Generator, Iterator, Mapping, Sequence
from concurrent.futures import Future
from contextlib import AbstractContextManager
from typing import Any, ClassVar, Protocol, Self, dataclass_transform

from feedline._columns.chunk import Chunk, Request, SeedContext
from feedline._columns.context import Named, TaskContext
from feedline._columns.keys import Indices
from feedline._forking import cached_property
from feedline._ops.stream import Cursor, Item
from feedline._ops.traits import ENDLESS, Traits
from feedline._ops.turns import Ledger


class Role(enum.Enum):
    """What the compiler may assume of how a node's elements stand to those of its input."""

    ONE_TO_ONE = enum.auto()  # each is made from the one at its position
    POSITIONAL = enum.auto()  # the same, but it depends on that position too
    BATCH = enum.auto()  # runs of a fixed size
    SHARD = enum.auto()
    LIMIT = enum.auto()  # the first few
    OTHER = enum.auto()


IN_PLACE = (Role.ONE_TO_ONE, Role.POSITIONAL)


@dataclasses.dataclass(frozen=True)
class Binding:
    """What tells one epoch of a pipeline from another. It is all that a worker needs besides the nodes."""

    epoch: int = 0
    rank: int = 0
    world: int = 1
    position: int = 0
    selections: dict[Any, Indices] = dataclasses.field(default_factory=dict, compare=False)
    # While binding: the sources so far; among how many ranks a `shard` deals this node's elements; the next batch size.
    sources: list[Named] = dataclasses.field(default_factory=list)
    dealt_to: int = 1
    batch_size: int = 1
    surveying: bool = False  # any few elements will do, so lanes are opened one after the other
    is_sharded: bool = False  # downstream, over several ranks
    # The ranks' batches become one array; and a user's function comes between, which may give them one shape.
    needs_equal_shapes: bool = False
    may_be_reshaped: bool = False
    # To check a checkpoint whose schedules differ: its entries by operator, in the order of binding; and how many
    # elements after a node's current one may have been used already.
    saved: Mapping[str, Iterator[Any]] = dataclasses.field(default_factory=dict, compare=False)
    unordered: int = 0

    def number_for(self, source: Named) -> int:
        self.sources.append(source)
        return len(self.sources) - 1

    def object_to_shapes(self, problem: str) -> None:
        problem = f"the ranks' batches become one array, so they need one shape, but {problem}"
        if not self.may_be_reshaped:
            raise ValueError(problem)
        warnings.warn(f"{problem}, unless your function after it sees to that", stacklevel=2)


class Probe(Protocol):
    context: TaskContext

    def first(self, node: Node) -> Chunk:
        """A few elements from the start of `node`."""


class Run(Protocol):
    """The runtime, as the streams of one epoch see it."""

    context: TaskContext
    remote: bool  # whether tasks run in other processes
    skips_errors: bool  # whether the pipeline has a skip_errors
    ledger: Ledger
    shared: dict[Any, Any]  # for what the streams of one epoch have in common

    def stream(self, node: Node, seeds: SeedContext, cursor: Cursor) -> Iterator[Item]:
        """The elements of any node, from the start or from a cursor."""

    def through(self, node: Any, seeds: SeedContext, items: Iterator[Item], on_workers: bool) -> Iterator[Item]:
        """The items after that node's `apply`."""

    def side_by_side(
        self, lanes: Sequence[Generator[Item, None, None]]
    ) -> AbstractContextManager[Sequence[Iterator[Item]]]:
        """The same items. With workers, the lanes go on while none of them is being read."""

    def replan(self) -> None:
        """Has workers in other processes take a new copy of the plan, because a cache in it has changed."""

    def call(self, node: Node, worker: int) -> Future[Any]:
        """`node.serve()` in one particular worker."""

    def result(self, future: Future[Any]) -> Any: ...


@dataclass_transform(frozen_default=True, eq_default=False, field_specifiers=(dataclasses.field,))
class _Frozen:
    def __init_subclass__(cls) -> None:
        dataclasses.dataclass(frozen=True, eq=False, repr=False)(cls)


class Node(_Frozen):
    """Its fields are its inputs and its arguments."""

    name: ClassVar[str]
    role: ClassVar[Role] = Role.OTHER
    runs_user_code: ClassVar[bool] = False

    @property
    def batched(self) -> bool:
        """Whether it gains from many rows in one call, so that its tasks should be large."""
        return False

    @property
    def needs_lanes_to_shard(self) -> bool:
        """Of a source: without them, each rank reads all of it."""
        return False

    @property
    def joins_lanes(self) -> bool:
        return not self.traits.lanes and any(node.traits.lanes for node in self.inputs)

    @property
    def inputs(self) -> tuple[Node, ...]:
        return ()

    def walk(self) -> Iterator[Node]:
        """Every node up to here, each after its inputs."""
        for node in self.inputs:
            yield from node.walk()
        yield self

    def derive_traits(self) -> Traits:
        raise NotImplementedError

    @cached_property
    def traits(self) -> Traits:
        return self.derive_traits().completed()

    @cached_property
    def ordinal(self) -> int:
        """How many nodes of the same operator lie upstream; it keeps their hashes apart."""
        return sum(node.name == self.name for node in self.walk()) - 1

    def positions(self, seeds: SeedContext) -> range:
        """Those that are fetched to read it as a stream."""
        return range(self.traits.extent.length)

    def bind(self, binding: Binding) -> Node:
        raise NotImplementedError

    def prepare(self, run: Run) -> None:
        """Runs before an epoch's first element."""
        for node in self.inputs:
            node.prepare(run)

    def spec(self, probe: Probe) -> Any:
        return probe.first(self).data.spec(probe.context)

    def parameters(self) -> dict[str, Any]:
        """JSON-safe, and free of paths and code."""
        return {}

    def label(self) -> str:
        return f"{self.name}({', '.join(f'{name}={value!r}' for name, value in self.parameters().items())})"

    def order_entry(self, inputs: list[Any]) -> dict[str, Any] | None:
        """Its line in a checkpoint, if it has a part in fixing the order. A node with branches gets their lines."""
        return {"op": self.name, **self.parameters(), **({"inputs": inputs} if inputs else {})}

    def difference_from(self, entry: Mapping[str, Any]) -> str | None:
        """In words, where a checkpoint's line for this node would not show it."""
        return None

    def content_entry(self) -> Any:
        """What a cache file must be rebuilt for, when it changes."""
        return self.order_entry([])

    def content_entries(self) -> list[Any]:
        return [*(entry for node in self.inputs for entry in node.content_entries()), self.content_entry()]


class Indexed(Node):
    def fetch(self, request: Request, context: TaskContext) -> Chunk:
        raise NotImplementedError


class Stream(Node):
    reads_ahead: ClassVar[bool] = False  # it reads files, which may go on beside what follows

    def open(self, run: Run, seeds: SeedContext, cursor: Cursor) -> Iterator[Item]:
        raise NotImplementedError

    def ends_at(self, cursor: Sequence[int]) -> bool | None:
        """Whether that cursor is the last element's; None if only reading on can tell."""
        return None


class Unary(Node):
    upstream: Node

    @property
    def inputs(self) -> tuple[Node, ...]:
        return (self.upstream,)

    @property
    def above(self) -> Traits:
        return self.upstream.traits

    def derive_traits(self) -> Traits:
        return self.above

    def over(self, upstream: Node, **changes: Any) -> Self:
        return dataclasses.replace(self, upstream=upstream, **changes)

    def bound_input(self, binding: Binding, **changes: Any) -> Node:
        if binding.dealt_to > 1 and self.role not in IN_PLACE:
            changes = {"dealt_to": 1, **changes}
        if binding.needs_equal_shapes and self.runs_user_code:
            changes = {"may_be_reshaped": True, **changes}
        if binding.saved and self.role is Role.OTHER and isinstance(self, Indexed):
            changes = {"unordered": ENDLESS, **changes}
        return self.upstream.bind(dataclasses.replace(binding, **changes) if changes else binding)

    def bind(self, binding: Binding) -> Node:
        return self.over(self.bound_input(binding))

    def spec(self, probe: Probe) -> Any:
        return self.upstream.spec(probe)

    def consumed(self, count: int) -> int:
        """How many upstream elements, over all ranks, went into the first `count` of this node's."""
        return count


def require_indexed(node: Node, operator: str, way_out: str = "") -> None:
    if cause := node.traits.stream_cause:
        way_out = way_out or f"put it before {cause}"
        raise TypeError(f"{operator} needs a dataset with a length, but {cause} makes a stream; {way_out}")


def require_finite(node: Node, operator: str) -> None:
    if node.traits.endless:
        raise ValueError(f"{operator} cannot follow an endless dataset; put it before repeat(), or add take(n)")
