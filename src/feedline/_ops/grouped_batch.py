"""`grouped_batch`: batches whose elements share a key."""

from __future__ import annotations

from collections import deque
from collections.abc import Callable, Hashable, Iterator
from typing import Any

import numpy as np

from feedline._columns import specs
from feedline._columns.chunk import Chunk, SeedContext, join_chunks
from feedline._columns.collate import BatchField
from feedline._columns.columns import Objects
from feedline._columns.context import TaskContext
from feedline._columns.groups import Groups
from feedline._columns.joining import edit_naming, fields_of
from feedline._columns.labelled import Labelled
from feedline._ops.node import Binding, Node, Probe, Run, Stream, Unary
from feedline._ops.stage import Stage, call_each, function_name
from feedline._ops.stream import Cursor, Failure, Item, Reader, Uneven, split_cursor
from feedline._ops.traits import Traits

# Changing these changes orders. A window is only replayed, never held, so it can be long.
_MOST_BATCHES_PER_WINDOW, _LEAST_BATCHES_PER_WINDOW = 512, 16
_LARGEST_WINDOW = 1 << 17

_MOST_IDLE_WINDOWS = 8
_NAN = object  # NaN is unequal to itself; a class stays the same one in any process

Key = str | int | Callable[[Any], Any]


class GroupedBatch(Unary, Stream):
    """Gives a batch as soon as a key has enough elements, and what is left of each key at the end of a window."""

    name = "grouped_batch"
    size: int
    key: Key
    drop_remainder: bool
    multiple: int = 1  # as in `Batch`

    def parameters(self) -> dict[str, Any]:
        key = None if callable(self.key) else self.key
        return {"batch_size": self.size, "key": key, "drop_remainder": self.drop_remainder}

    def label(self) -> str:
        return f"{self.name}(batch_size={self.size}, key={_shown(self.key)}, drop_remainder={self.drop_remainder})"

    def derive_traits(self) -> Traits:
        return self.above.recounted(self.name).batched().widened(2)

    def bind(self, binding: Binding) -> Node:
        upstream = self.bound_input(binding, batch_size=self.size, needs_equal_shapes=False)
        if binding.needs_equal_shapes and (upstream.traits.has_peers or binding.is_sharded):
            binding.object_to_shapes("grouped_batch gives each rank batches of another key; use batch")
        find_keys = _FunctionKeys if callable(self.key) else _FieldKeys
        return self.over(find_keys(upstream, self.key), multiple=binding.dealt_to)

    def spec(self, probe: Probe) -> Any:
        return specs.with_leading(self.size if self.drop_remainder else None, self.upstream.spec(probe))

    def apply(self, chunk: Chunk, context: TaskContext) -> Chunk:
        assert isinstance(chunk.data, Groups)
        samples = chunk.data.samples
        return chunk.holding(Objects([samples.data.stack(context, BatchField.of(samples.origins, context))]))

    def open(self, run: Run, seeds: SeedContext, cursor: Cursor) -> Iterator[Item]:
        """A cursor has the window's first element, the number of batches before the window, and the place in it."""
        above, (before, first) = split_cursor(cursor, 0, 0)
        reader = Reader(item for item in run.stream(self.upstream, seeds, above) if not isinstance(item, Uneven))
        yield from run.through(self, seeds, self._groups(reader, before, first), on_workers=not callable(self.key))

    def _groups(self, reader: Reader, before: int, first: int) -> Iterator[Item]:
        """One group in each chunk."""
        held, idle = list[Chunk](), 0
        while True:
            yield from reader.fill(1)
            if not reader.available:
                return
            start, place = reader.first().cursors.copy(), 0
            for samples in self._window(reader, before):
                if isinstance(samples, Failure):
                    yield samples
                    continue
                if place >= first:
                    group = Chunk(Groups(samples, np.array([len(samples)])), samples.keys[:1], samples.origins[:1])
                    held.append(group.with_cursors(start, before, place))
                place += 1
                if not self.drop_remainder or not (before + place) % self.multiple:  # or the step may stay incomplete
                    yield from held
                    held = []
            before, first, idle = before + place, 0, 0 if place else idle + 1
            if self.above.endless and idle == _MOST_IDLE_WINDOWS:
                problem = f"no key has filled a batch in {idle * self._window_size:,} elements of an endless pipeline"
                raise ValueError(f"{self.label()} drops everything: {problem}; use fewer keys or smaller batches")

    @property
    def _window_size(self) -> int:
        return self.size * min(max(_LARGEST_WINDOW // self.size, _LEAST_BATCHES_PER_WINDOW), _MOST_BATCHES_PER_WINDOW)

    def _window(self, reader: Reader, before: int) -> Iterator[Chunk | Failure]:
        """The samples of each batch of the next window."""
        # For even ranks, the stream's last batches are cut. So a few wait, and no last window has too few to cut.
        spare = self.multiple if self.multiple > 1 and not self.drop_remainder and not self.above.endless else 0
        buckets, ready, left, given = _Buckets(self.size), deque[Chunk](), self._window_size, before
        while left:
            yield from reader.fill(1)
            if not reader.available:
                break
            rows = reader.read(min(reader.in_first_chunk, left))
            ready += buckets.add(rows)
            while len(ready) > spare:
                given += 1
                yield ready.popleft()
            if not (left := left - len(rows)):
                yield from reader.fill(spare * self.size)
                left = reader.available if reader.ended else 0
        last = [*ready, *([] if self.drop_remainder else buckets.rest())]
        yield from _cut_more(last, -(given + len(last)) % spare) if spare and reader.ended else last


class _Buckets:
    """The elements that wait for a full batch, by key."""

    def __init__(self, size: int) -> None:
        self._size = size
        self._parts: dict[Hashable, list[Chunk]] = {}
        self._counts: dict[Hashable, int] = {}

    def add(self, chunk: Chunk) -> list[Chunk]:
        """Gives the batches that it fills, in the order of their last elements."""
        assert isinstance(chunk.data, Labelled)
        samples, full, new = chunk.holding(chunk.data.data), [], dict[Hashable, list[int]]()
        for row, key in enumerate(chunk.data.labels):
            new.setdefault(key, []).append(row)
            self._counts[key] = count = self._counts.get(key, 0) + 1
            if count == self._size:
                del self._counts[key]
                full.append(join_chunks([*self._parts.pop(key, ()), samples.take(np.array(new.pop(key)))]))
        for key, rows in new.items():
            self._parts.setdefault(key, []).append(samples.kept(np.array(rows)))
        return full

    def rest(self) -> list[Chunk]:
        """In the order of their first elements."""
        return [join_chunks(self._parts[key]) for key in self._counts]


def _cut_more(batches: list[Chunk], count: int) -> list[Chunk]:
    """The same samples in that many batches more, as far as there are samples for it."""
    for _ in range(count):
        at = max(range(len(batches)), key=lambda number: len(batches[number]))
        if half := len(largest := batches[at]) // 2:
            batches[at : at + 1] = largest.take(slice(-half)), largest.take(slice(-half, None))
    return batches


class _Keys(Stage):
    """Finds each element's key, in the task that makes the element."""

    name = "grouped_batch's key"
    key: Any

    def label(self) -> str:
        return f"grouped_batch(key={_shown(self.key)})"

    def content_entry(self) -> Any:
        return None

    def spec(self, probe: Probe) -> Any:
        return self.upstream.spec(probe)

    def _labelled(self, chunk: Chunk, keys: list[Any], context: TaskContext) -> Chunk:
        return chunk.holding(Labelled(chunk.data, call_each(_hashable, keys, chunk.origins, self, context)))


class _FieldKeys(_Keys):
    cheap = True

    def apply(self, chunk: Chunk, context: TaskContext) -> Chunk:
        place = BatchField.of(chunk.origins, context)
        column = edit_naming(chunk.data, lambda part, _: fields_of(part, self.label()).field(self.key), place)
        return self._labelled(chunk, column.values(context), context)


class _FunctionKeys(_Keys):
    runs_user_code = True

    def apply(self, chunk: Chunk, context: TaskContext) -> Chunk:
        chunk = chunk.materialize(context)
        keys = call_each(self.key, chunk.data.values(context), chunk.origins, self, context)
        return self._labelled(chunk, keys, context)


def _hashable(key: Any) -> Hashable:
    """Keys are told apart by value, also arrays and tensors."""
    key = key.tolist() if hasattr(key, "tolist") else key
    if isinstance(key, list | tuple):
        return tuple(map(_hashable, key))
    if not isinstance(key, Hashable):
        raise TypeError(f"a key must be a number, text or a tuple or array of those, not a {type(key).__name__}")
    return _NAN if key != key else key


def _shown(key: Key) -> str:
    return function_name(key) if callable(key) else repr(key)
