"""`padded_batch`: by count, or by a budget of tokens."""

from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np

from feedline import _checks
from feedline._columns.chunk import Chunk, SeedContext
from feedline._columns.collate import BatchField
from feedline._columns.columns import Column, Objects
from feedline._columns.context import TaskContext
from feedline._columns.keys import Indices, Purpose, fold
from feedline._columns.pad_lengths import Look, Padding, PaddingOptions, check_pad_value
from feedline._columns.permutation import shuffled_range
from feedline._ops.batch import Batch, Stacking, batch
from feedline._ops.node import Binding, Node, Probe, Run, Stream, Unary
from feedline._ops.stream import Cursor, Failure, Item, Reader, Uneven, split_cursor
from feedline._ops.traits import Traits

# Changing these changes orders.
_BATCHES_PER_WINDOW = 128
_LARGEST_WINDOW = 1 << 17


def padded_batch(
    upstream: Node, look: Look, batch_size: int | None, max_tokens: int | None, options: PaddingOptions
) -> Node:
    check_pad_value(options.pad_value)
    _checks.choice("side", options.side, ("right", "left"))
    _checks.flag("with_shapes", options.with_shapes)
    pad_to, multiple = options.pad_to, 1 if options.multiple_of is None else options.multiple_of
    _checks.count("multiple_of", multiple, least=1)
    for length in pad_to.values() if isinstance(pad_to, Mapping) else [] if pad_to is None else [pad_to]:
        if _checks.count("pad_to", length, least=1) % multiple:
            raise ValueError(f"pad_to={length} is no multiple of multiple_of={multiple}")
    size = None if batch_size is None else _checks.count("batch_size", batch_size, least=1)
    padding = Padding(look, options)
    if max_tokens is not None:
        return TokenBatch(upstream, _checks.integer("max_tokens", max_tokens, least=1, most=1 << 40), size, padding)
    if size is None:
        raise TypeError("padded_batch needs batch_size, max_tokens or both")
    return batch(upstream, size, False, _Padded(padding))


class _Padded(Stacking):
    is_plain = False

    def __init__(self, padding: Padding) -> None:
        super().__init__()
        self._padding = padding

    def label(self, batch: Batch) -> str:
        return f"padded_batch({batch.size}, {self._padding!r})"

    def content_entry(self, batch: Batch) -> Any:
        return self.label(batch)

    def varies_in_shape(self) -> bool:
        return self._padding.varies()

    def prepare(self) -> None:
        _ = self._padding.fields  # before a generator upstream has been started

    def spec(self, batch: Batch, probe: Probe) -> Any:
        return self._padding.spec(batch.upstream.spec(probe), None)

    def stack(self, batch: Batch, data: Column, origins: Indices, context: TaskContext) -> Any:
        return self._padding.stack(data, context, BatchField.of(origins, context))


class TokenBatch(Unary, Stream):
    """Sorts a window of elements by length, cuts it into batches, and gives those in a random order."""

    name = "padded_batch"
    max_tokens: int
    size: int | None
    padding: Padding
    multiple: int = 1  # as in `Batch`

    def parameters(self) -> dict[str, Any]:
        rounding = {"multiple_of": int(multiple)} if (multiple := self.padding.options.multiple_of) else {}
        return {"batch_size": self.size, "max_tokens": self.max_tokens, **rounding}

    def content_entry(self) -> Any:
        return [self.order_entry([]), repr(self.padding)]

    def derive_traits(self) -> Traits:
        return self.above.recounted(self.name).batched().reshuffled(self.name, self.label()).widened(2)

    def bind(self, binding: Binding) -> Node:
        bound = self.over(self.bound_input(binding, needs_equal_shapes=False), multiple=binding.dealt_to)
        if binding.needs_equal_shapes and (bound.above.has_peers or binding.is_sharded):
            binding.object_to_shapes("max_tokens gives each its own; use batch_size with pad_to, or pack")
        return bound

    def spec(self, probe: Probe) -> Any:
        return self.padding.spec(self.upstream.spec(probe), None)

    def prepare(self, run: Run) -> None:
        super().prepare(run)
        _ = self.above.indexed or self.padding.fields

    def open(self, run: Run, seeds: SeedContext, cursor: Cursor) -> Iterator[Item]:
        """A cursor has the window's first element, the number of batches before the window, and the place in it."""
        above, (before, first) = split_cursor(cursor, 0, 0)
        measured: list[Indices] = [np.empty(0, np.int64)]
        reader = Reader(self._measuring(run.stream(self.upstream, seeds, above), measured, run.context))
        budget = _BATCHES_PER_WINDOW * self.max_tokens
        while True:
            seen, tokens = 0, 0
            while (tokens := tokens + sum(int(part.sum()) for part in measured[seen:])) < budget:
                seen, had = len(measured), reader.available
                yield from reader.fill(min(had + 1, _LARGEST_WINDOW))
                if reader.available == had:
                    break
            if not reader.available:
                return
            count = min(int(np.searchsorted(np.cumsum(np.concatenate(measured)), budget)) + 1, _LARGEST_WINDOW)
            yield from reader.fill(count + self.multiple)
            last = reader.available < count + self.multiple
            window, lengths = reader.read(reader.available if last else count), np.concatenate(measured)
            lengths, measured[:] = lengths[: len(window)], [lengths[len(window) :]]
            batches = self._cut(lengths, before if last else None)
            order = shuffled_range(
                fold(Purpose.LENGTHS, self.ordinal, seeds.by_lane(seeds.pass_), before), len(batches)
            )
            for place in range(first, len(batches)):
                yield self._batch(window.take(batches[order[place]]), run.context).with_cursors(
                    window.cursors[:1], before, place
                )
            before, first = before + len(batches), 0

    def _measuring(self, items: Iterator[Item], measured: list[Indices], context: TaskContext) -> Iterator[Item]:
        for item in items:
            if isinstance(item, Chunk) and len(item):
                place = BatchField.of(item.origins, context)
                lengths = np.maximum(self.padding.lengths(item.data, context, place), 1)
                if len(over := np.flatnonzero(lengths > self.max_tokens)):
                    measured.append(lengths[: over[0]])
                    yield item.take(slice(over[0]))
                    problem = (
                        f"{place.name_row(over[0])} has {lengths[over[0]]} tokens, over max_tokens={self.max_tokens}"
                    )
                    yield Failure(ValueError(f"{problem}; raise that, or cut or filter such sequences"), fatal=True)
                    return
                measured.append(lengths)
            if not isinstance(item, Uneven):
                yield item

    def _cut(self, lengths: Indices, before_last: int | None) -> list[Indices]:
        order, batches, end = np.argsort(lengths, kind="stable"), [], len(lengths)
        while end:
            rows = min(self.max_tokens // int(lengths[order[end - 1]]), self.size or end, end)
            batches.append(order[end - rows : end])
            end -= rows
        for _ in range(0 if before_last is None else -(before_last + len(batches)) % self.multiple):
            largest = max(range(len(batches)), key=lambda number: len(batches[number]))
            if len(batches[largest]) > 1:
                batches[largest : largest + 1] = np.array_split(batches[largest], 2)
        return batches

    def _batch(self, samples: Chunk, context: TaskContext) -> Chunk:
        batch = self.padding.stack(samples.data, context, BatchField.of(samples.origins, context))
        return Chunk(Objects([batch]), samples.keys[:1], samples.origins[:1])
