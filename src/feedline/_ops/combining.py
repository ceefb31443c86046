"""What `zip`, `concat` and `mix` share."""

import dataclasses
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from feedline._columns import specs
from feedline._columns.chunk import Chunk, Request, SeedContext, scatter_chunks
from feedline._columns.context import TaskContext
from feedline._columns.keys import Indices, Purpose, fold
from feedline._columns.permutation import groups
from feedline._ops.node import Binder, Extent, Node, Probe
from feedline._ops.stream import Cursor, Item, Run, Uneven


@dataclass(frozen=True, eq=False)
class Combining(Node):
    branches: tuple[Node, ...]

    @property
    def inputs(self) -> tuple[Node, ...]:
        return self.branches

    def bind(self, binder: Binder) -> Node:
        return dataclasses.replace(self, branches=tuple(branch.bind(binder) for branch in self.branches))

    def spec(self, probe: Probe) -> Any:
        filled = [branch for branch in self.branches if not branch.indexed or branch.extent.length]
        return specs.common_spec(branch.spec(probe) for branch in filled or self.branches)

    def order_entry_over(self, inputs: list[Any]) -> dict[str, Any]:
        return {**(self.order_entry() or {}), "inputs": inputs}

    def salt(self, branch: int) -> int:
        return fold(Purpose.BRANCH, self._depth, branch)

    @property
    def calls(self) -> int:
        """How many calls of `zip`, `concat` or `mix` the node stands for."""
        return 1

    @cached_property
    def _depth(self) -> int:
        return combining_calls(self)

    def combined_extent(self, combine: Callable[[Sequence[int]], int]) -> Extent:
        extents = [branch.extent for branch in self.branches]
        return Extent(
            *(combine(lengths) for lengths in zip(*((e.length, e.shortest, e.longest) for e in extents), strict=True))
        )

    def fetch_from(self, owners: Indices, request: Request, context: TaskContext) -> Chunk:
        """Each row from the branch that `owners` names."""
        pieces = []
        for branch, rows in groups(owners):
            part = request.take(rows)
            pieces.append((self.branches[branch].fetch(part.at(part.positions, salt=self.salt(branch)), context), rows))
        return scatter_chunks(pieces)

    def open_branch(self, branch: int, run: Run, seeds: SeedContext, cursor: Cursor) -> Iterator[Item]:
        items = run.stream(self.branches[branch], seeds.plus(salt=self.salt(branch)), cursor)
        return (item for item in items if not isinstance(item, Uneven))  # it says nothing about the whole


def combining_calls(root: Node) -> int:
    return sum(node.calls for node in root.walk() if isinstance(node, Combining))
