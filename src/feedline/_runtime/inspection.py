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
from feedline._compile.program import Plan, Program
from feedline._ops.node import Binding, Node
from feedline._ops.stage import fetch
from feedline._ops.stream import Failure, Reader
from feedline._runtime.delivery import received
from feedline._runtime.executor import Executor
from feedline._runtime.run import EpochRun

_PROBED_SAMPLES, _PROBED_BATCHES = 8, 2
_SURVEYED_SAMPLES = 64
_COLUMN_CHUNK = 65536


class Inspector:
    def __init__(self, plan: Plan) -> None:
        self.plan = plan
        self.context = TaskContext(plan.sources)
        self.context.pool.close()  # nothing here comes often enough to be worth keeping memory for
        self._seeds = self._run().seeds
        self._probed: dict[Node, Chunk] = {}
        self._count = 0  # of elements to probe; 0 for the usual few

    def _run(self) -> EpochRun:
        return EpochRun(Executor(self.plan, self.context))

    def length(self, wanted_by: str) -> int:
        root = self.plan.root
        if root.traits.stream_cause:
            raise TypeError(f"{wanted_by} needs a dataset with a length, but {root.traits.stream_cause} makes a stream")
        if root.traits.endless and root.traits.extent.length:
            raise TypeError(f"{wanted_by} needs a dataset with a length, but this one repeats without end; add take(n)")
        return root.traits.extent.length

    def element(self, index: int) -> Chunk:
        root = self.plan.root
        length = root.traits.extent.length if root.traits.indexed and index >= 0 else self.length("indexing")
        if not -length <= index < length:
            raise IndexError(f"index {index} is out of range for a dataset of {length} elements")
        return self._fetch(root, np.array([index % length]))

    def delivered(self, row: Chunk, program: Program) -> Any:
        """As an iterator would give it."""
        element, to = row.data.values(self.context)[0], program.target and program.target.for_epoch()
        return received(to.send(element), row, program, to, self.context) if to else element

    def _fetch(self, node: Node, positions: Indices) -> Chunk:
        return fetch(node, self._seeds.request(positions), self.context)

    def _head(self, node: Node, count: int) -> Chunk:
        if node.traits.indexed and node.traits.extent.length:
            chunk = self._fetch(node, np.arange(min(count, node.traits.extent.length)))
            return chunk.with_cursors(np.arange(len(chunk)))
        reader = Reader(self._run().stream(node, self._seeds, None))
        failure = next(reader.fill(count), None)
        if not reader.available:
            raise failure.error if failure else ValueError("the dataset is empty")
        return reader.read(count)

    def peek(self) -> Chunk:
        return self._head(self.plan.root, 1)

    def first(self, node: Node) -> Chunk:
        if node not in self._probed:
            chunk = self._head(node, self._count or (_PROBED_BATCHES if node.traits.batch_depth else _PROBED_SAMPLES))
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
        with contextlib.closing(self._run()) as run:
            for item in run.stream(
                root, self._seeds, None, min(count, root.traits.extent.length) if root.traits.indexed else None
            ):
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
        if root.traits.endless:
            raise TypeError("column needs a dataset that ends, but this one repeats without end; add take(n)")
        chunks = []
        if root.traits.indexed:
            for start in range(0, root.traits.extent.length, _COLUMN_CHUNK):
                chunks.append(
                    self._fetch(root, np.arange(start, min(start + _COLUMN_CHUNK, root.traits.extent.length)))
                )
        else:
            for item in self._run().stream(root, self._seeds, None):
                if isinstance(item, Failure):
                    raise item.error
                chunks.append(item)
        if not chunks:
            return np.empty(0)
        whole = join_chunks(chunks)
        return whole.data.stack(self.context, BatchField.of(whole.origins, self.context).inside(name))


def first_elements(root: Node) -> tuple[Any, list[Any]]:
    """The spec, if it can be had, and the good ones of epoch 0's first elements. Both are the same on all ranks."""
    inspector = Inspector(Plan(root, Binding(surveying=True)))
    elements = inspector.survey(_SURVEYED_SAMPLES)
    with contextlib.suppress(Exception):
        return inspector.spec(), elements
    return None, elements
