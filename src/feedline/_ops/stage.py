"""Stateless stages: functions from a chunk to a chunk, which any worker may run."""

from __future__ import annotations

import itertools
import operator
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, ClassVar

from feedline import _tree
from feedline._budget import budget
from feedline._columns.chunk import Chunk, Request
from feedline._columns.columns import bytes_in
from feedline._columns.context import TaskContext
from feedline._columns.keys import Indices, Keys, Purpose, fold, fold_each
from feedline._ops.node import Balance, Probe, Unary
from feedline.spec import TensorSpec

_MEASURED_EVERY = 8  # one result stands for that many, since measuring takes as long as a cheap function


@dataclass(frozen=True, eq=False)
class Stage(Unary):
    cheap: ClassVar[bool] = False  # not worth a trip to a worker
    ends_task: ClassVar[bool] = False  # one element may give many, so the work on those is divided into tasks anew
    added_cursor_width: ClassVar[int] = 0

    def apply(self, chunk: Chunk, context: TaskContext) -> Chunk:
        raise NotImplementedError

    @property
    def stream_width(self) -> int:
        return self.upstream.cursor_width + self.added_cursor_width

    def spec(self, probe: Probe) -> Any:
        before = probe.first(self.upstream)
        seen_before = before.data.spec(probe.context)
        after = self.apply(before, probe.context)
        seen = (after if len(after) else probe.first(self)).data.spec(probe.context)
        declared = self.upstream.spec(probe)
        if self.batch_levels:
            seen = _free_batch_size(seen, seen_before, declared)
        return _keep_unchanged(seen, seen_before, declared)

    def stage_keys(self, keys: Keys, seed: int = 0) -> Keys:
        return fold_each(fold(Purpose.STAGE, self._random_ordinal, seed), keys)

    @cached_property
    def _random_ordinal(self) -> int:
        return sum(isinstance(node, Stage) and node.is_random for node in self.upstream.walk())


def _keep_unchanged(seen: Any, seen_before: Any, declared: Any) -> Any:
    """A field that a stage leaves alone keeps its free dimensions, even if a few elements agree in them."""
    if seen == seen_before:
        return declared
    layout, earlier = _tree.layout_of(seen), _tree.layout_of(seen_before)
    if not layout or not earlier:
        return seen
    return layout.build(
        _keep_unchanged(seen[name], seen_before[name], declared[name]) if name in earlier.names else seen[name]
        for name in layout.names
    )


def _free_batch_size(seen: Any, seen_before: Any, declared: Any) -> Any:
    pairs = zip(_tree.leaves(seen_before), _tree.leaves(declared), strict=True)
    sizes = {before.shape[:1] for before, known in pairs if known.shape[:1] == (None,)}
    return _tree.map_leaves(
        lambda leaf: TensorSpec((None, *leaf.shape[1:]), leaf.dtype) if leaf.shape[:1] in sizes else leaf, seen
    )


@dataclass(frozen=True, eq=False)
class OneToOne(Stage):
    def order_entry(self) -> dict[str, Any] | None:
        return None

    def content_entry(self) -> Any:
        return self.label()

    def ends_at(self, cursor: Sequence[int]) -> bool | None:
        return self.upstream.ends_at(cursor)

    def fetch(self, request: Request, context: TaskContext) -> Chunk:
        return self.apply(self.upstream.fetch(request, context), context)

    def substitute(self, request: Request, attempt: int, context: TaskContext) -> Chunk:
        return self.apply(self.upstream.substitute(request, attempt, context), context)


@dataclass(frozen=True, eq=False)
class Recounting(Unary):
    """Gives any number of elements for one, so that the result is a stream."""

    @cached_property
    def stream_cause(self) -> str | None:
        return self.upstream.stream_cause or self.name

    @property
    def stream_balance(self) -> Balance:
        return Balance.UNKNOWN if any(above.ranks > 1 for above in self.walk()) else Balance.EVEN


def call_each(
    function: Callable[[Any], Any], values: list[Any], origins: Indices, stage: Stage, context: TaskContext
) -> list[Any]:
    """Calls a user's function on each value. An exception gains a note that names the sample."""
    left, results = iter(values), list[Any]()
    try:
        while run := [function(value) for value in itertools.islice(left, _MEASURED_EVERY) if not context.stopped]:
            results += run
            budget.spend(len(run) * bytes_in(run[-1]))
    except Exception as error:
        row = len(values) - operator.length_hint(left) - 1
        subject = "the batch that starts with " if stage.upstream.batch_levels else ""
        error.add_note(f"in {stage.label()}, on {subject}{context.name_sample(origins[row])}")
        raise
    context.check()
    return results


def function_name(function: Any) -> str:
    return str(getattr(function, "__name__", type(function).__name__))
