"""`batch`, and its part in giving all ranks the same number of steps."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from feedline import _tree
from feedline._columns import specs
from feedline._columns.batched import as_batch
from feedline._columns.chunk import Chunk, Request, SeedContext
from feedline._columns.collate import BatchField
from feedline._columns.columns import Column, Objects
from feedline._columns.context import TaskContext
from feedline._columns.groups import Groups
from feedline._columns.joining import starts_of
from feedline._columns.keys import Indices
from feedline._columns.padding import pad_batch, with_valid
from feedline._forking import cached_property
from feedline._ops.node import Binding, Indexed, Node, Probe, Role, Run, Stream, Unary
from feedline._ops.stage import Stage, fetch, function_name
from feedline._ops.stream import Cursor, Failure, Item, Reader, Uneven
from feedline._ops.traits import ENDLESS, Balance, Extent, Traits
from feedline.spec import TensorSpec


class Stacking:
    """How elements become one batch."""

    def __init__(self, pad: bool = False, collate: Callable[[list[Any]], Any] | None = None) -> None:
        self.pad, self.collate = pad, collate

    @property
    def is_plain(self) -> bool:
        return not (self.collate or self.pad)

    def label(self, batch: Batch) -> str:
        extra = ", pad=True" if self.pad else f", collate={function_name(self.collate)}" if self.collate else ""
        return f"batch(batch_size={batch.size}, drop_remainder={batch.drop_remainder}{extra})"

    def content_entry(self, batch: Batch) -> Any:
        return [batch.order_entry([]), self.pad, bool(self.collate)]

    def varies_in_shape(self) -> bool:
        """Apart from the number of rows."""
        return False

    def prepare(self) -> None:
        """Comes before a stream above is opened."""

    def spec(self, batch: Batch, probe: Probe) -> Any:
        size = batch.size if batch.drop_remainder or self.pad else None
        if self.collate:
            return _tree.map_leaves(lambda leaf: _with_batch_size(leaf, batch.size, size), Node.spec(batch, probe))
        spec = specs.with_leading(size, batch.upstream.spec(probe))
        return with_valid(spec, TensorSpec((size,), bool)) if self.pad else spec

    def stack(self, batch: Batch, data: Column, origins: Indices, context: TaskContext) -> Any:
        if self.collate is None:
            stacked = data.stack(context, BatchField.of(origins, context))
            return pad_batch(stacked, len(data), batch.size, context.pool) if self.pad else stacked
        values = data.values(context)
        try:
            return as_batch(self.collate(values), context)
        except Exception as error:
            error.add_note(f"in {batch.label()}, on the batch that starts with {context.name_sample(origins[0])}")
            raise


def batch(upstream: Node, size: int, drop_remainder: bool, stacking: Stacking) -> Node:
    if stacking.pad and (drop_remainder or stacking.collate):
        raise ValueError("batch(pad=True) cannot be combined with drop_remainder or collate")
    return (_IndexedBatch if upstream.traits.indexed else _StreamBatch)(upstream, size, drop_remainder, stacking)


class Batch(Unary):
    name = "batch"
    role = Role.BATCH
    size: int
    drop_remainder: bool
    stacking: Stacking
    multiple: int = 1  # of the number of batches: a `shard` downstream deals them to this many ranks
    on_unequal_rows: Callable[[str], None] | None = None  # where the ranks' batches must have one shape

    def bind(self, binding: Binding) -> Node:
        upstream = self.bound_input(binding, batch_size=self.size, needs_equal_shapes=False)
        bound = self.over(upstream, multiple=binding.dealt_to)
        if not binding.needs_equal_shapes or not (upstream.traits.has_peers or binding.is_sharded):
            return bound
        if self.stacking.varies_in_shape():
            binding.object_to_shapes("each pads to its own longest sequence; pass pad_to")
        if self.drop_remainder or self.stacking.pad or upstream.traits.endless:
            return bound
        bound = bound.over(upstream, on_unequal_rows=binding.object_to_shapes)
        if upstream.traits.indexed:
            bound._check_rows(*upstream.traits.extent[1:3])
        return bound

    def _check_rows(self, shortest: int, longest: int) -> None:
        """Of the last batches, where the ranks have that many elements for them."""
        if not self.on_unequal_rows:
            return
        steps = self._steps(max(shortest, 0), longest) or 0
        last = np.diff(self._starts(np.arange(max(steps - 2 * self.multiple, 0), steps + 1), longest, steps))
        if shortest != longest or np.ptp(last.reshape(-1, self.multiple), axis=1).any():
            self.on_unequal_rows("the last have unequal numbers of rows; pass pad=True or drop_remainder=True to batch")

    def parameters(self) -> dict[str, Any]:
        return {"batch_size": self.size, "drop_remainder": self.drop_remainder}

    def label(self) -> str:
        return self.stacking.label(self)

    def content_entry(self) -> Any:
        return self.stacking.content_entry(self)

    def spec(self, probe: Probe) -> Any:
        return self.stacking.spec(self, probe)

    def _steps(self, shortest: int, longest: int) -> int | None:
        """How many batches every rank can make, if there is such a number."""
        if self.drop_remainder:
            return shortest // (self.size * self.multiple) * self.multiple
        steps = -(-longest // (self.size * self.multiple)) * self.multiple
        return steps if steps <= shortest else None

    def _steps_alone(self, length: int) -> int:
        return length // self.size if self.drop_remainder else -(-length // self.size)

    def _starts(self, batches: Any, length: int, steps: int) -> Any:
        """Batches are full, but the last ones leave one element for each that follows."""
        return np.minimum(batches * self.size, length - (steps - batches))

    def _stacked(self, samples: Chunk, sizes: Indices, context: TaskContext) -> Column:
        if len(sizes) == 1:
            return Objects([self.stacking.stack(self, samples.data, samples.origins, context)])
        plain = self.stacking.is_plain and len(samples) == len(sizes) * self.size
        spans = (slice(start, start + size) for start, size in zip(starts_of(sizes).tolist(), sizes, strict=True))
        batches = samples.data.stack_evenly(len(sizes), context) if plain else None
        return Objects(
            batches or [self.stacking.stack(self, samples.data.take(at), samples.origins[at], context) for at in spans]
        )


class _IndexedBatch(Batch, Indexed):
    @cached_property
    def _common_steps(self) -> int | None:
        return self._steps(*self.above.extent[1:3]) if self.above.wants_even_steps else None

    def derive_traits(self) -> Traits:
        above = self.above.extent
        steps = ENDLESS if self.above.endless and above.shortest else self._common_steps
        counts = Extent.of(steps) if steps is not None else above.each(self._steps_alone)
        passed = -(-above.passed // (self.size * self.multiple)) * self.multiple
        extent = counts._replace(total=counts.longest * above.world, world=above.world, passed=passed)
        return self.above.batched()._replace(extent=extent)

    def consumed(self, count: int) -> int:
        above, batches = self.above.extent, count // self.above.extent.world
        if self.above.endless:
            return count * self.size
        still_needed = 0 if self._common_steps is None else (self._common_steps - batches) * above.world
        return min(count * self.size, above.total - still_needed)

    def fetch(self, request: Request, context: TaskContext) -> Chunk:
        batches = request.positions
        if self.above.endless:
            starts, sizes = batches * self.size, np.full(len(batches), self.size)
        else:
            length, steps = self.above.extent.length, self.traits.extent.length
            starts = self._starts(batches, length, steps)
            sizes = self._starts(batches + 1, length, steps) - starts
        samples, firsts = fetch(self.upstream, request.spread(starts, sizes), context), starts_of(sizes)
        return Chunk(self._stacked(samples, sizes, context), samples.keys[firsts], samples.origins[firsts])


class _StreamBatch(Batch, Stream):
    """Cuts the stream into groups in sequence, and has each stacked by `apply`."""

    def derive_traits(self) -> Traits:
        unknown = self.above.balance is Balance.UNKNOWN
        return self.above.batched()._replace(balance=Balance.UNKNOWN if unknown else Balance.EVEN)

    def consumed(self, count: int) -> int:
        return count * self.size

    def prepare(self, run: Run) -> None:
        super().prepare(run)
        self.stacking.prepare()

    @cached_property
    def _fused(self) -> list[Stage]:
        """The stages just above that put their work off. Run on whole groups, they write straight into the batch."""
        stages, node = list[Stage](), self.upstream
        while isinstance(node, Stage) and (node.defers or node.cheap):
            stages, node = [node, *stages], node.upstream
        return stages if any(stage.defers for stage in stages) else []

    def apply(self, chunk: Chunk, context: TaskContext) -> Chunk:
        assert isinstance(chunk.data, Groups)
        samples = chunk.data.samples
        for stage in self._fused:
            samples = context.timed(stage, stage.apply, samples, context)
        return chunk.holding(self._stacked(samples, chunk.data.sizes, context))

    def open(self, run: Run, seeds: SeedContext, cursor: Cursor) -> Iterator[Item]:
        reader = Reader(run.stream(self._fused[0].upstream if self._fused else self.upstream, seeds, cursor))
        yield from run.through(self, seeds, self._groups(reader, cursor is not None), on_workers=bool(self._fused))

    def _groups(self, reader: Reader, resumed: bool) -> Iterator[Item]:
        step = self.size * self.multiple
        # A step may have to lend to the last one, so it waits until enough is known to follow it.
        ahead = self.multiple if self.multiple > 1 or self.above.balance is Balance.ANNOUNCED else 0
        uneven = None
        while True:
            for failure in reader.fill(step + ahead):
                if isinstance(failure, Uneven):
                    uneven = failure
                    continue
                if reader.available >= step:
                    yield _cut(reader, np.full(self.multiple, self.size))
                yield failure
            if uneven:
                yield from (failure for failure in reader.fill(ENDLESS) if not isinstance(failure, Uneven))
            if uneven or reader.available < step + ahead:
                yield from self._last_groups(reader, uneven, resumed)
                return
            # Rows of one chunk stack faster than joined ones, so only one step spans chunks.
            steps = max(min(reader.available - ahead, reader.in_first_chunk) // step, 1)
            yield _cut(reader, np.full(steps * self.multiple, self.size))

    def _last_groups(self, reader: Reader, uneven: Uneven | None, resumed: bool) -> Iterator[Item]:
        length = shortest = longest = reader.available
        if uneven:
            shortest, longest = (length - 1, length) if uneven.longer_here else (length, length + 1)
        self._check_rows(shortest, longest)
        steps = self._steps(max(shortest, 0), longest)
        # Resumed at the very last step, a rank cannot see that the others have borrowed for it.
        if steps is None and uneven and not (resumed and self.size > 1):
            yield Failure(uneven.error, fatal=True)
        elif steps := self._steps_alone(length) if steps is None else steps:
            yield _cut(reader, np.diff(self._starts(np.arange(steps + 1), length, steps)))


def _cut(reader: Reader, sizes: Indices) -> Chunk:
    samples, firsts = reader.read(int(sizes.sum())), starts_of(sizes)
    return Chunk(Groups(samples, sizes), samples.keys[firsts], samples.origins[firsts], samples.cursors[firsts])


def _with_batch_size(leaf: TensorSpec, full: int, size: int | None) -> TensorSpec:
    return TensorSpec((size, *leaf.shape[1:]), leaf.dtype) if leaf.shape[:1] == (full,) else leaf
