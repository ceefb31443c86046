"""`concat`: one dataset after the other.

A concat of concats is one node over all their parts, so that adding thousands one at a time needs no deep recursion.
It remembers how the calls were nested, since draws, cursors, checkpoints and cache files depend on that.
"""

from __future__ import annotations

import dataclasses
import itertools
from collections.abc import Callable, Iterator, Sequence
from typing import Any, Self, TypeVar

import numpy as np

from feedline._columns.chunk import Chunk, Request, SeedContext
from feedline._columns.context import TaskContext
from feedline._columns.keys import MASK, Indices, Purpose, fold
from feedline._forking import cached_property
from feedline._ops.combining import Combining, all_indexed, combined
from feedline._ops.lanes import require_same_lanes
from feedline._ops.node import Binding, Indexed, Node, Run, Stream
from feedline._ops.stream import Cursor, Item
from feedline._ops.traits import Traits

T = TypeVar("T")
_PART = 0
_MOST_NESTED = 330  # as deep as JSON can hold a checkpoint. Beyond it, all calls count as one


def concat(given: Sequence[Node]) -> Node:
    require_same_lanes(given, "concat")
    if any(node.traits.endless for node in given[:-1]):
        raise ValueError("concat would never get past an endless dataset; add take(n) to it, or use mix")
    kind = _IndexedConcat if all_indexed(given) else _StreamConcat
    branches, calls, nesting = list[Node](), list[int](), 1
    for node in given:
        if isinstance(node, kind):  # in a stream, one that is indexed stays a node, since it has one cursor
            branches += node.branches
            calls += node.postfix
            nesting = max(nesting, node.nesting + 1)
        else:
            branches.append(node)
            calls.append(_PART)
    is_nested = nesting <= _MOST_NESTED
    postfix = (*calls, len(given)) if is_nested else (_PART,) * len(branches) + (len(branches),)
    width = max(node.traits.cursor_width + (is_nested or not isinstance(node, kind)) for node in given)
    return kind(tuple(branches), postfix, nesting, combined(given, sum, width))


class _Concat(Combining):
    name = "concat"
    postfix: tuple[int, ...]  # 0 for the next branch; otherwise a call on that many of the results before it
    nesting: int
    known: Traits  # from those of the last call's arguments, so that a call takes no time for all earlier parts

    def derive_traits(self) -> Traits:
        return self.known

    def bind(self, binding: Binding) -> Self:
        bound = super().bind(binding)
        traits = combined(bound.branches, sum, self.known.cursor_width)
        return dataclasses.replace(bound, known=traits._replace(combinations=self.known.combinations))

    def _as_nested(self, of_branches: Sequence[T], of_call: Callable[[list[T]], T]) -> T:
        stack, left = list[T](), iter(of_branches)
        for count in self.postfix:
            stack[len(stack) - count :] = [of_call(stack[-count:]) if count else next(left)]
        return stack[0]

    def order_entry(self, inputs: list[Any]) -> dict[str, Any]:
        return dict(self._as_nested(inputs, lambda given: [{"op": self.name, "inputs": given}])[0])

    def content_entries(self) -> list[Any]:
        entries = [branch.content_entries() for branch in self.branches]
        return self._as_nested(entries, lambda given: [*itertools.chain(*given), {"op": self.name}])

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

        parts: list[tuple[int, list[Any]]] = [(branch.traits.combinations, [((), 0)]) for branch in self.branches]
        return self._as_nested(parts, call)[1]

    def salt(self, branch: int) -> int:
        return self._routes[branch][1]


class _IndexedConcat(_Concat, Indexed):
    @cached_property
    def _starts(self) -> Indices:
        return np.cumsum([0, *(branch.traits.extent.length for branch in self.branches[:-1])])

    def fetch(self, request: Request, context: TaskContext) -> Chunk:
        owners = np.searchsorted(self._starts, request.positions, "right") - 1
        return self.fetch_from(owners, request.at(request.positions - self._starts[owners]), context)


class _StreamConcat(_Concat, Stream):
    def open(self, run: Run, seeds: SeedContext, cursor: Cursor) -> Iterator[Item]:
        """A cursor holds the branch's route, the branch's own cursor, and zeros."""
        for number, (path, _) in enumerate(self._routes):
            if cursor and tuple(cursor[: len(path)]) != path:
                continue
            end = len(path) + self.branches[number].traits.cursor_width
            filler = [0] * (self.traits.cursor_width - end)
            for item in self.open_branch(number, run, seeds, cursor[len(path) : end] if cursor else None):
                yield item.with_cursors(*path, item.cursors, *filler) if isinstance(item, Chunk) else item
            cursor = None
