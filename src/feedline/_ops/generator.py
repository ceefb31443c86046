"""The source behind `from_generator`."""

import dataclasses
from collections.abc import Callable, Generator, Iterable, Iterator
from typing import Any

import numpy as np

from feedline._columns.chunk import Chunk, SeedContext, origins_of, record_keys
from feedline._columns.columns import Objects, bytes_in, private_copy
from feedline._ops.node import Binding, Node, Run, Stream
from feedline._ops.stage import function_name
from feedline._ops.stream import ConsumerOnly, Cursor, Failure, Item
from feedline._ops.traits import Traits
from feedline.errors import StateError

_CHUNK_BYTES = 1 << 22


class IteratorFactory(ConsumerOnly):
    def __init__(self, make: Callable[[], Iterable[Any]]) -> None:
        self.make = make
        self._latest: object = None

    def __reduce__(self) -> tuple[Any, ...]:
        return IteratorFactory, (self.make,)

    def iterator(self) -> Iterator[Any]:
        iterable = self.make()
        if iterable is self._latest and isinstance(iterable, Iterator):
            raise ValueError("from_generator's function returned the same iterator twice; it must start a new one")
        self._latest = iterable if isinstance(iterable, Iterator) else None
        return iter(iterable)


class FromGenerator(Stream):
    name = "from_generator"
    factory: IteratorFactory
    number: int = 0
    chunk_size: int = 1

    def bind(self, binding: Binding) -> Node:
        return dataclasses.replace(self, number=binding.number_for(self), chunk_size=binding.batch_size)

    def _name_record(self, record: int) -> str:
        return f"element {record} of the generator"

    def _path_of(self, record: int) -> None:
        return None

    def label(self) -> str:
        return f"from_generator({function_name(self.factory.make)})"

    def derive_traits(self) -> Traits:
        return Traits(stream_cause=self.name)

    def open(self, run: Run, seeds: SeedContext, cursor: Cursor) -> Iterator[Item]:
        start = cursor[0] if cursor else 0
        count, values, grain = 0, [], 1
        iterator = self.factory.iterator()
        try:
            for value in iterator:
                run.context.check()
                count += 1
                if count > start:
                    values.append(private_copy(value, run.context))  # a generator may fill one buffer again and again
                    if len(values) == 1 and self.chunk_size > 1:
                        grain = min(self.chunk_size, _CHUNK_BYTES // max(bytes_in(value), 1))
                    if len(values) >= grain:
                        yield self._chunk(values, count, seeds)
                        values = []
            if cursor and count <= start:
                raise StateError(f"the checkpoint is at element {start} of a generator that now ends after {count}")
            failure = []
        except Exception as error:
            error.add_note(f"in {self.label()}, at element {count}")
            failure = [Failure(error, fatal=True)]
        finally:
            if isinstance(iterator, Generator):
                iterator.close()
        if values:
            yield self._chunk(values, count, seeds)
        yield from failure

    def _chunk(self, values: list[Any], end: int, seeds: SeedContext) -> Chunk:
        records = np.arange(end - len(values), end)
        keys = record_keys(seeds.request(records))
        return Chunk(Objects(values), keys, origins_of(self.number, records)).with_cursors(records)
