"""`concat`: one dataset after the other.

A concat of concats is one node over all their parts, so that adding thousands one at a time needs no deep recursion.
It remembers how the calls were nested, since draws, marks, checkpoints and cache files depend on that.
"""

from __future__ import annotations

import itertools
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, TypeVar

import numpy as np

from feedline._columns.chunk import Chunk, Request, SeedContext
from feedline._columns.context import TaskContext
from feedline._columns.keys import MASK, Indices, Purpose, fold
from feedline._ops.combining import Combining, combining_calls
from feedline._ops.node import ENDLESS, Extent, Node
from feedline._ops.stream import Cursor, Item, Run

T = TypeVar("T")
_PART = 0
_MOST_NESTED = 330  # as deep as JSON can hold a checkpoint. Beyond it, all calls count as one


def concat_node(given: Sequence[Node]) -> Node:
    if any(node.endless for node in given[:-1]):
        raise ValueError("concat would never get past an endless dataset; add take(n) to it, or use mix")
    cause = next((node.stream_cause for node in given if node.stream_cause), None)
    branches, calls, nesting, added = list[Node](), list[int](), 1, list[Node]()
    for node in given:
        if isinstance(node, Concat) and node.indexed == (cause is None):  # in a stream, an indexed one has one mark
            branches += node.branches
            calls += node.postfix
            nesting = max(nesting, node.nesting + 1)
        else:
            branches.append(node)
            calls.append(_PART)
            added.append(node)
    postfix = (*calls, len(given)) if nesting <= _MOST_NESTED else (_PART,) * len(branches) + (len(branches),)
    return Concat(tuple(branches), postfix, nesting, tuple(added), cause)


@dataclass(frozen=True, eq=False)
class Concat(Combining):
    name = "concat"
    postfix: tuple[int, ...]  # 0 for the next branch; otherwise a call on that many of the results before it
    nesting: int
    added: tuple[Node, ...]  # by the last call
    cause: str | None

    @cached_property
    def stream_cause(self) -> str | None:
        return self.cause

    @property
    def arguments(self) -> tuple[Node, ...]:
        return self.added

    @property
    def endless(self) -> bool:
        return self.branches[-1].endless

    @property
    def calls(self) -> int:
        return len(self.postfix) - len(self.branches)

    def _as_nested(self, of_branches: Sequence[T], of_call: Callable[[list[T]], T]) -> T:
        stack, left = list[T](), iter(of_branches)
        for count in self.postfix:
            stack[len(stack) - count :] = [of_call(stack[-count:]) if count else next(left)]
        return stack[0]

    def order_entry_over(self, inputs: list[Any]) -> dict[str, Any]:
        return dict(self._as_nested(inputs, lambda given: [Combining.order_entry_over(self, given)])[0])

    def content_entries(self) -> list[Any]:
        entries = [branch.content_entries() for branch in self.branches]
        return self._as_nested(entries, lambda given: [*itertools.chain(*given), self.content_entry()])

    @cached_property
    def _routes(self) -> list[tuple[tuple[int, ...], int]]:
        """For each branch: which argument it is in each call, from the last; and the sum of those calls' salts."""

        def call(given: list[tuple[int, list[Any]]]) -> tuple[int, list[Any]]:
            depth = 1 + sum(inner for inner, _ in given)
            salts = [fold(Purpose.BRANCH, depth, number) for number in range(len(given))]
            return depth, [
                ((number, *path), (salt + salts[number]) & MASK)
                for number, (_, routes) in enumerate(given)
                for path, salt in routes
            ]

        parts: list[tuple[int, list[Any]]] = [(combining_calls(branch), [((), 0)]) for branch in self.branches]
        return self._as_nested(parts, call)[1]

    def salt(self, branch: int) -> int:
        return self._routes[branch][1]

    @cached_property
    def extent(self) -> Extent:
        return self.combined_extent(lambda lengths: min(sum(lengths), ENDLESS))

    @cached_property
    def _starts(self) -> Indices:
        return np.cumsum([0, *(branch.extent.length for branch in self.branches[:-1])])

    def fetch(self, request: Request, context: TaskContext) -> Chunk:
        owners = np.searchsorted(self._starts, request.positions, "right") - 1
        return self.fetch_from(owners, request.at(request.positions - self._starts[owners]), context)

    # A mark holds the branch's route, the branch's own mark, and zeros.

    @cached_property
    def _width(self) -> int:
        return max(len(path) + node.cursor_width for (path, _), node in zip(self._routes, self.branches, strict=True))

    @property
    def stream_width(self) -> int:
        return self._width

    def open(self, run: Run, seeds: SeedContext, cursor: Cursor) -> Iterator[Item]:
        for number, (path, _) in enumerate(self._routes):
            if cursor and tuple(cursor[: len(path)]) != path:
                continue
            end = len(path) + self.branches[number].cursor_width
            filler = [0] * (self.stream_width - end)
            for item in self.open_branch(number, run, seeds, cursor[len(path) : end] if cursor else None):
                yield item.with_cursors(*path, item.cursors, *filler) if isinstance(item, Chunk) else item
            cursor = None
