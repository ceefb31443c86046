"""Looks at a dataset in the calling thread, and spends no epoch."""

from __future__ import annotations

import contextlib
from collections.abc import Hashable
from typing import Any

import numpy as np

from feedline._columns.chunk import Chunk, join_chunks
from feedline._columns.collate import BatchField
from feedline._columns.context import TaskContext
from feedline._columns.keys import Indices
from feedline._compile.program import Plan, Program, tier_of
from feedline._ops.node import Node, Setting, Unary
from feedline._ops.stream import Failure, Reader
from feedline._runtime.executor import Executor
from feedline._runtime.feed import chunks_from, seeds_of
from feedline._runtime.iterator import plan_from
from feedline._runtime.run import EpochRun
from feedline._runtime.state import Position, from_state
from feedline.errors import StateError

_PROBED_SAMPLES, _PROBED_BATCHES = 8, 2
_SURVEYED_SAMPLES = 64
_COLUMN_CHUNK = 65536


class Inspector:
    def __init__(self, plan: Plan) -> None:
        self.plan = plan
        self.context = TaskContext(plan.sources)
        self.context.pool.close()  # nothing here comes often enough to be worth keeping memory for
        self._seeds = seeds_of(plan.setting.epoch)
        self._probed: dict[Node, Chunk] = {}
        self._count = 0  # of elements to probe; 0 for the usual few

    def length(self, wanted_by: str) -> int:
        root = self.plan.root
        if root.stream_cause:
            raise TypeError(f"{wanted_by} needs a dataset with a length, but {root.stream_cause} makes a stream")
        if root.endless and root.extent.length:
            raise TypeError(f"{wanted_by} needs a dataset with a length, but this one repeats without end; add take(n)")
        return root.extent.length

    def element(self, index: int) -> Any:
        root = self.plan.root
        length = root.extent.length if root.indexed and index >= 0 else self.length("indexing")
        if not -length <= index < length:
            raise IndexError(f"index {index} is out of range for a dataset of {length} elements")
        return self._fetch(root, np.array([index % length])).data.values(self.context)[0]

    def _fetch(self, node: Node, positions: Indices) -> Chunk:
        return node.fetch(self._seeds.request(positions), self.context)

    def _head(self, node: Node, count: int) -> Chunk:
        if node.indexed and node.extent.length:
            chunk = self._fetch(node, np.arange(min(count, node.extent.length)))
            return chunk.with_cursors(np.arange(len(chunk)))
        reader = Reader(EpochRun(Executor(self.plan, self.context)).stream(node, self._seeds, None))
        failure = next(reader.fill(count), None)
        if not reader.available:
            raise failure.error if failure else ValueError("the dataset is empty")
        return reader.read(count)

    def peek(self) -> Any:
        return self._head(self.plan.root, 1).data.values(self.context)[0]

    def first(self, node: Node) -> Chunk:
        if node not in self._probed:
            chunk = self._head(node, self._count or (_PROBED_BATCHES if node.batch_levels else _PROBED_SAMPLES))
            self._probed[node] = chunk.holding(chunk.data.borrow())
        return self._probed[node]

    def spec(self) -> Any:
        """A bad sample among the first few is for the epoch to report, so the first alone is tried next."""
        try:
            self._count = 0
            with contextlib.suppress(Exception):
                return self.plan.root.spec(self)
            self._count, self._probed = 1, {}
            return self.plan.root.spec(self)
        finally:
            self._probed = {}

    def survey(self, count: int) -> list[Any]:
        root, elements, failures = self.plan.root, [], []
        with contextlib.closing(EpochRun(Executor(self.plan, self.context))) as run:
            for item in run.stream(root, self._seeds, None, min(count, root.extent.length) if root.indexed else None):
                if isinstance(item, Failure):
                    failures.append(item)
                else:
                    elements += item.data.values(self.context)
                if len(elements) + len(failures) >= count or (failures and failures[-1].fatal):
                    break
        if not elements:
            raise failures[0].error if failures else ValueError("the dataset is empty")
        return elements[:count]

    def stacked(self, name: Hashable) -> Any:
        """All elements, which are the field of that name, as one batch."""
        root = self.plan.root
        if root.endless:
            raise TypeError("column needs a dataset that ends, but this one repeats without end; add take(n)")
        chunks = []
        if root.indexed:
            for start in range(0, root.extent.length, _COLUMN_CHUNK):
                chunks.append(self._fetch(root, np.arange(start, min(start + _COLUMN_CHUNK, root.extent.length))))
        else:
            for item in EpochRun(Executor(self.plan, self.context)).stream(root, self._seeds, None):
                if isinstance(item, Failure):
                    raise item.error
                chunks.append(item)
        if not chunks:
            return np.empty(0)
        whole = join_chunks(chunks)
        return whole.data.stack(self.context, BatchField.of(whole.origins, self.context).inside(name))


def first_elements(root: Node) -> tuple[Any, list[Any]]:
    """The spec, if it can be had, and the good ones of epoch 0's first elements. Both are the same on all ranks."""
    inspector = Inspector(Plan(root, Setting()))
    elements = inspector.survey(_SURVEYED_SAMPLES)
    with contextlib.suppress(Exception):
        return inspector.spec(), elements
    return None, elements


def describe(root: Node) -> str:
    return "\n".join([f"Dataset (resume: {tier_of(root)})", *(f"  {line}" for line in _lines(root))])


def _lines(node: Node) -> list[str]:
    if isinstance(node, Unary):
        return [*_lines(node.upstream), f".{node.label()}"]
    lines = [node.label()]
    for branch in node.inputs:
        lines += [f"  {'- ' if number == 0 else '  '}{line}" for number, line in enumerate(_lines(branch))]
    return lines


def position_in(program: Program, state: Any) -> Position:
    """Checks a checkpoint against a chain, as far as that can be done before `iter()`."""
    body = program.body
    at = from_state(program.root, None if body.indexed else body.cursor_width, state)
    ranks_may_come = program.finds_rank and program.setting(at.epoch).world == 1
    if not at.position or (ranks_may_come and any(ranks > 1 for ranks, _ in at.ranks or ())):
        return at
    plan = plan_from(program, at)
    if at.cursor is None or body.ends_at(at.cursor) is not None:
        return at
    return at if _has_more(plan, at) else Position(at.epoch + 1, loaded_as=at)


def _has_more(plan: Plan, at: Position) -> bool:
    """A stream cannot know that it gave its last element, so that is found out when its checkpoint is loaded."""
    executor = Executor(plan)
    try:
        return next(chunks_from(EpochRun(executor), executor, at, 1), None) is not None
    except StateError:
        raise
    except Exception:
        return True  # the epoch will raise it
