"""What `zip`, `concat` and `mix` share."""

import dataclasses
from collections.abc import Callable, Iterator, Sequence
from typing import Any, Self

from feedline._columns import specs
from feedline._columns.chunk import Chunk, Request, SeedContext, scatter_chunks
from feedline._columns.context import TaskContext
from feedline._columns.keys import Indices, Purpose, fold
from feedline._columns.permutation import groups
from feedline._ops.node import Binding, Node, Probe, Run
from feedline._ops.stage import fetch
from feedline._ops.stream import Cursor, Item, Uneven
from feedline._ops.traits import ENDLESS, Extent, Traits


class Combining(Node):
    branches: tuple[Node, ...]

    @property
    def inputs(self) -> tuple[Node, ...]:
        return self.branches

    def bind(self, binding: Binding) -> Self:
        unordered = ENDLESS if binding.saved and self.traits.indexed else binding.unordered
        binding = dataclasses.replace(binding, dealt_to=1, unordered=unordered)
        return dataclasses.replace(self, branches=tuple(branch.bind(binding) for branch in self.branches))

    def spec(self, probe: Probe) -> Any:
        filled = [branch for branch in self.branches if not branch.traits.indexed or branch.traits.extent.length]
        return specs.common_spec(branch.spec(probe) for branch in filled or self.branches)

    def salt(self, branch: int) -> int:
        return fold(Purpose.BRANCH, self.traits.combinations, branch)

    def fetch_from(self, owners: Indices, request: Request, context: TaskContext) -> Chunk:
        """Each row from the branch that `owners` names."""
        pieces = []
        for branch, rows in groups(owners):
            part = request.take(rows)
            pieces.append(
                (fetch(self.branches[branch], part.at(part.positions, salt=self.salt(branch)), context), rows)
            )
        return scatter_chunks(pieces)

    def open_branch(self, branch: int, run: Run, seeds: SeedContext, cursor: Cursor) -> Iterator[Item]:
        items = run.stream(self.branches[branch], seeds.plus(salt=self.salt(branch)), cursor)
        return (item for item in items if not isinstance(item, Uneven))  # it says nothing about the whole


def combined(nodes: Sequence[Node], length: Callable[[Sequence[int]], int], width: int) -> Traits:
    """`length` gives the node's from those of its inputs, and `width` is that of its cursors."""
    traits = Traits.combined([node.traits for node in nodes])._replace(cursor_width=width)
    if not traits.indexed:
        return traits
    counts = zip(*(node.traits.extent[:3] for node in nodes), strict=True)
    return traits._replace(extent=Extent(*(min(length(lengths), ENDLESS) for lengths in counts)))


def all_indexed(nodes: Sequence[Node]) -> bool:
    return all(node.traits.indexed for node in nodes)
