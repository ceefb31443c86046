"""`lanes`, and what operators ask of inputs that may be in lanes."""

from collections.abc import Sequence
from typing import Any

from feedline import _checks
from feedline._columns.chunk import Chunk, Request, SeedContext
from feedline._columns.context import TaskContext
from feedline._ops.node import Indexed, Node, Unary, require_finite, require_indexed
from feedline._ops.stage import fetch
from feedline._ops.traits import Traits

MAX_LANES = 1 << 20


def lane_count(count: Any) -> int:
    return _checks.integer("lanes", count, least=1, most=MAX_LANES)


def lanes(upstream: Node, count: int) -> Node:
    if upstream.traits.has_lanes:
        raise ValueError("this dataset has lanes already")
    require_indexed(upstream, "lanes()", "put it earlier or, for compressed files, pass lanes= to the reader")
    require_finite(upstream, "lanes()")
    return _Lanes(upstream, count)


class _Lanes(Unary, Indexed):
    """A stream whose rows are fetched by position, so that the stages after it join the same task."""

    name = "lanes"
    count: int

    def parameters(self) -> dict[str, Any]:
        return {"count": self.count}

    def derive_traits(self) -> Traits:
        return self.above.in_lanes(self.count, self.label())

    def positions(self, seeds: SeedContext) -> range:
        return range((seeds.lane - seeds.rotation) % self.count, self.above.extent.length, self.count)

    def fetch(self, request: Request, context: TaskContext) -> Chunk:
        return fetch(self.upstream, request, context)


def refuse_lanes(inputs: Sequence[Node], operator: str, way_out: str) -> None:
    if any(node.traits.has_lanes for node in inputs):
        raise ValueError(f"{operator} cannot follow lanes; {way_out}")


def require_same_lanes(inputs: Sequence[Node], operator: str) -> None:
    if len(set(counts := [node.traits.lanes for node in inputs])) > 1:
        raise ValueError(
            f"{operator} goes lane by lane, but its datasets have {counts} lanes; give each the same number, with "
            "lanes= or lanes(), and put shard, take, skip and enumerate after it"
        )
