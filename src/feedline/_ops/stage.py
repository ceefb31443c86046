"""Stateless stages, which any worker may run; and the way of a request through indexed nodes."""

import itertools
import operator
from collections.abc import Callable
from typing import Any, ClassVar

from feedline import _tree
from feedline._budget import budget
from feedline._columns.chunk import Chunk, Request
from feedline._columns.columns import bytes_in
from feedline._columns.context import TaskContext
from feedline._columns.keys import Indices, Keys, Purpose, fold, fold_each
from feedline._ops.node import IN_PLACE, Indexed, Node, Probe, Role, Unary
from feedline._ops.traits import Traits
from feedline.spec import TensorSpec

_MEASURED_EVERY = 8  # one result stands for that many, since measuring takes as long as a cheap function


class Stage(Unary):
    """A function from a chunk to a chunk. Unless it has another role, it gives a row for each row."""

    role = Role.ONE_TO_ONE
    cheap: ClassVar[bool] = False  # not worth a trip to a worker
    ends_task: ClassVar[bool] = False  # one element may give many, so the work on those is divided into tasks anew

    def apply(self, chunk: Chunk, context: TaskContext) -> Chunk:
        raise NotImplementedError

    @property
    def is_random(self) -> bool:
        return False

    @property
    def defers(self) -> bool:
        """Whether it puts its work off until a batch is made."""
        return False

    def fused_with(self) -> "Stage | None":
        """An earlier stage whose work is done in one pass with its own."""
        return None

    def derive_traits(self) -> Traits:
        traits = self.above if self.role is Role.ONE_TO_ONE else self.above.recounted(self.name)
        if self.is_random:
            return traits.varying(self.label())._replace(random_stages=traits.random_stages + 1)
        return traits

    def stage_keys(self, keys: Keys, seed: int = 0) -> Keys:
        return fold_each(fold(Purpose.STAGE, self.above.random_stages, seed), keys)

    def order_entry(self, inputs: list[Any]) -> dict[str, Any] | None:
        return None if self.role is Role.ONE_TO_ONE else super().order_entry(inputs)

    def content_entry(self) -> Any:
        return self.label() if self.role is Role.ONE_TO_ONE else super().content_entry()

    def spec(self, probe: Probe) -> Any:
        before = probe.first(self.upstream)
        seen_before = before.data.spec(probe.context)
        after = self.apply(before, probe.context)
        seen = (after if len(after) else probe.first(self)).data.spec(probe.context)
        declared = self.upstream.spec(probe)
        if self.traits.batch_depth:
            seen = _free_batch_size(seen, seen_before, declared)
        return _keep_unchanged(seen, seen_before, declared)


def fetch(node: Node, request: Request, context: TaskContext) -> Chunk:
    """Those positions of any node that has a length."""
    if isinstance(node, Stage):
        return context.timed(node, node.apply, fetch(node.upstream, request, context), context)
    assert isinstance(node, Indexed)
    if request.redraw is not None and node.role not in (*IN_PLACE, Role.SHARD):
        request = request.redrawn(None if node.traits.endless else node.traits.extent.length)
    return context.timed(node, node.fetch, request, context)


class Reorder(Unary, Indexed):
    """An indexed node that only chooses positions."""

    def locate(self, request: Request) -> Request:
        raise NotImplementedError

    def fetch(self, request: Request, context: TaskContext) -> Chunk:
        return fetch(self.upstream, self.locate(request), context)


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


def call_each(
    function: Callable[[Any], Any], values: list[Any], origins: Indices, stage: Stage, context: TaskContext
) -> list[Any]:
    """Calls a user's function on each value. An exception gains a note that names the sample."""
    left, results, count = iter(values), list[Any](), 1
    try:
        while run := [function(value) for value in itertools.islice(left, count) if not context.stopped]:
            results += run
            budget.spend(len(run) * bytes_in(run[-1]))
            if type(run[-1]) in (int, float, bool):  # a function that gives numbers is often cheap, and needs no watch
                results += [function(value) for value in left if not context.stopped]
            count = _MEASURED_EVERY
    except Exception as error:
        row = len(values) - operator.length_hint(left) - 1
        subject = "the batch that starts with " if stage.above.batch_depth else ""
        error.add_note(f"in {stage.label()}, on {subject}{context.name_sample(origins[row])}")
        raise
    context.check()
    return results


def function_name(function: Any) -> str:
    return str(getattr(function, "__name__", type(function).__name__))
