"""`batch`, and its part in giving all ranks the same number of steps."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from feedline import _tree
from feedline._columns import specs
from feedline._columns.chunk import Chunk, Request, SeedContext
from feedline._columns.collate import BatchField
from feedline._columns.columns import Column, Objects
from feedline._columns.context import TaskContext
from feedline._columns.joining import starts_of
from feedline._columns.keys import Indices
from feedline._columns.padding import pad_batch, with_valid
from feedline._ops.map import as_batch
from feedline._ops.node import ENDLESS, Balance, Extent, Node, Probe, Unary
from feedline._ops.stage import function_name
from feedline._ops.stream import Cursor, Failure, Item, Reader, Run, Uneven
from feedline.spec import TensorSpec


@dataclass(frozen=True, eq=False)
class Batch(Unary):
    name = "batch"
    size: int
    drop_remainder: bool
    pad: bool = False
    collate: Callable[[list[Any]], Any] | None = None
    multiple: int = 1  # of the number of batches: a `shard` downstream deals them to this many ranks

    def __post_init__(self) -> None:
        if self.pad and (self.drop_remainder or self.collate):
            raise ValueError("batch(pad=True) cannot be combined with drop_remainder or collate")

    def parameters(self) -> dict[str, Any]:
        return {"batch_size": self.size, "drop_remainder": self.drop_remainder}

    def label(self) -> str:
        extra = ", pad=True" if self.pad else f", collate={function_name(self.collate)}" if self.collate else ""
        return super().label()[:-1] + extra + ")"

    def content_entry(self) -> Any:
        return [self.order_entry(), self.pad, bool(self.collate)]

    @property
    def batch_levels(self) -> int:
        return self.upstream.batch_levels + 1

    def spec(self, probe: Probe) -> Any:
        size = self.size if self.drop_remainder or self.pad else None
        if self.collate:
            seen = Node.spec(self, probe)
            return _tree.map_leaves(lambda leaf: _with_batch_size(leaf, self.size, size), seen)
        spec = specs.with_leading(size, self.upstream.spec(probe))
        return with_valid(spec, TensorSpec((size,), bool)) if self.pad else spec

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

    @cached_property
    def _common_steps(self) -> int | None:
        above = self.upstream.extent
        return self._steps(above.shortest, above.longest) if self.wants_even_steps else None

    @cached_property
    def extent(self) -> Extent:
        above, steps = self.upstream.extent, self._common_steps
        if self.endless and above.shortest:
            steps = ENDLESS
        counts = Extent.of(steps) if steps is not None else above.each(self._steps_alone)
        passed = -(-above.passed // (self.size * self.multiple)) * self.multiple
        return Extent(counts.length, counts.shortest, counts.longest, counts.longest * above.world, above.world, passed)

    def consumed(self, count: int) -> int:
        above, batches = self.upstream.extent, count // self.upstream.extent.world
        if self.endless:
            return count * self.size
        still_needed = 0 if self._common_steps is None else (self._common_steps - batches) * above.world
        return min(count * self.size, above.total - still_needed)

    def fetch(self, request: Request, context: TaskContext) -> Chunk:
        batches = request.positions
        if self.endless:
            starts, sizes = batches * self.size, np.full(len(batches), self.size)
        else:
            length, steps = self.upstream.extent.length, self.extent.length
            starts = self._starts(batches, length, steps)
            sizes = self._starts(batches + 1, length, steps) - starts
        return self._stack(self.upstream.fetch(request.spread(starts, sizes), context), sizes, context)

    def _stack(self, samples: Chunk, sizes: Indices, context: TaskContext) -> Chunk:
        starts = starts_of(sizes)
        plain = len(sizes) > 1 and self.stacks_plainly and len(samples) == len(sizes) * self.size
        batches = samples.data.stack_evenly(len(sizes), context) if plain else None
        batches = batches or [
            self._one(samples, *span, context) for span in zip(starts.tolist(), sizes.tolist(), strict=True)
        ]
        marks = None if samples.marks is None else samples.marks[starts]
        return Chunk(Objects(batches), samples.keys[starts], samples.origins[starts], marks)

    @property
    def stacks_plainly(self) -> bool:
        return not (self.collate or self.pad)

    def stacked(self, data: Column, context: TaskContext, place: BatchField) -> Any:
        return data.stack(context, place)

    def _one(self, samples: Chunk, start: int, size: int, context: TaskContext) -> Any:
        data = samples.data if size == len(samples) else samples.data.take(slice(start, start + size))
        if self.collate is None:
            batch = self.stacked(data, context, BatchField.of(samples.origins[start:], context))
            return pad_batch(batch, size, self.size, context.pool) if self.pad else batch
        values = data.values(context)
        try:
            return as_batch(self.collate(values), context)
        except Exception as error:
            first = context.name_sample(samples.origins[start])
            error.add_note(f"in {self.label()}, on the batch that starts with {first}")
            raise

    @property
    def stream_balance(self) -> Balance:
        return Balance.UNKNOWN if self.upstream.balance is Balance.UNKNOWN else Balance.EVEN

    def open(self, run: Run, seeds: SeedContext, cursor: Cursor) -> Iterator[Item]:
        reader = Reader(run.stream(self.upstream, seeds, cursor))
        step = self.size * self.multiple
        # A step may have to borrow to the last one, so it waits until enough is known to follow it.
        ahead = self.multiple if self.multiple > 1 or self.upstream.balance is Balance.ANNOUNCED else 0
        uneven = None
        while True:
            for failure in reader.fill(step + ahead):
                if isinstance(failure, Uneven):
                    uneven = failure
                    continue
                if reader.available >= step:
                    yield from self._emit(reader, [self.size] * self.multiple, run)
                yield failure
            if uneven:
                yield from (failure for failure in reader.fill(ENDLESS) if not isinstance(failure, Uneven))
            if uneven or reader.available < step + ahead:
                yield from self._finish(reader, uneven, cursor is not None, run)
                return
            yield from self._emit(reader, [self.size] * self.multiple, run)

    def _finish(self, reader: Reader, uneven: Uneven | None, resumed: bool, run: Run) -> Iterator[Item]:
        length = shortest = longest = reader.available
        if uneven:
            shortest, longest = (length - 1, length) if uneven.longer_here else (length, length + 1)
        steps = self._steps(max(shortest, 0), longest)
        # Resumed at the very last step, a rank cannot see that the others have borrowed for it.
        if steps is None and uneven and not (resumed and self.size > 1):
            yield Failure(uneven.error, fatal=True)
            return
        steps = self._steps_alone(length) if steps is None else steps
        yield from self._emit(reader, np.diff(self._starts(np.arange(steps + 1), length, steps)).tolist(), run)

    def _emit(self, reader: Reader, sizes: list[int], run: Run) -> Iterator[Chunk]:
        for size in sizes:
            yield self._stack(reader.read(size), np.array([size]), run.context)


def _with_batch_size(leaf: TensorSpec, full: int, size: int | None) -> TensorSpec:
    return TensorSpec((size, *leaf.shape[1:]), leaf.dtype) if leaf.shape[:1] == (full,) else leaf
