"""`cache`: keeps upstream results by record."""

import json
from collections.abc import Iterator
from typing import Any

import numpy as np

from feedline._columns.batched import as_batch
from feedline._columns.chunk import Chunk, Request, SeedContext, scatter_chunks
from feedline._columns.columns import Objects
from feedline._columns.context import TaskContext
from feedline._columns.digest import digest
from feedline._columns.keys import Indices, Keys
from feedline._ops.cache.file import FileStore
from feedline._ops.cache.memory import MemoryStore
from feedline._ops.lanes import refuse_lanes
from feedline._ops.node import Binding, Indexed, Node, Run, Stream, Unary, require_finite
from feedline._ops.stage import fetch
from feedline._ops.stream import Cursor, Failure, Item, split_cursor
from feedline._ops.traits import Traits
from feedline._progress import progress

_ROWS_PER_READ = 64


def cache(upstream: Node, path: str | None, version: str | int | None) -> Node:
    refuse_lanes([upstream], "cache", "cache a dataset with a length, and then call lanes()")
    require_finite(upstream, "cache")
    if cause := upstream.traits.varies_by:
        raise ValueError(
            f"cache cannot follow {cause}, which differs from epoch to epoch and would be frozen; put cache before it"
        )
    if path is not None and upstream.traits.shards:
        raise ValueError("a cache file is shared by all ranks, so it cannot follow shard; put cache before shard")
    store = MemoryStore() if path is None else FileStore(path)
    return (_IndexedCache if upstream.traits.indexed else _StreamCache)(upstream, store, version)


class _Cache(Unary):
    """Stores keys without their seed context, and sources counted from its own first, so any pipeline can use them."""

    name = "cache"
    store: MemoryStore | FileStore
    version: str | int | None
    first_source: int = 0

    def bind(self, binding: Binding) -> Node:
        first_source = len(binding.sources)
        upstream = self.bound_input(binding)
        if isinstance(self.store, MemoryStore):
            self.store.keep_only(list(upstream.traits.shards))
        return self.over(upstream, first_source=first_source)

    def derive_traits(self) -> Traits:
        return self.above.widened(1)

    def label(self) -> str:
        if isinstance(self.store, MemoryStore):
            return "cache()"
        return f"cache({self.store.path!r}, version={self.version!r})"

    def order_entry(self, inputs: list[Any]) -> dict[str, Any] | None:
        return None if self.traits.indexed else {"op": self.name}

    def content_entry(self) -> Any:
        return self.version

    def _identity(self) -> str:
        entries = [entry for entry in self.content_entries() if entry is not None]
        return digest(json.dumps(entries, sort_keys=True))

    @property
    def _origin(self) -> Indices:
        return np.array([self.first_source, 0])  # which part of a record a row is, is not stored

    def _stored(self, chunk: Chunk, context: TaskContext) -> Chunk:
        values = Objects(chunk.data.values(context), borrowed=True)
        return Chunk(values, chunk.keys, chunk.origins[:, :2] - self._origin, chunk.cursors)

    def _served(self, chunk: Chunk, seeds: Keys | int, parts: Indices, context: TaskContext) -> Chunk:
        data = chunk.data
        if self.traits.batch_depth:
            data = Objects([as_batch(batch, context) for batch in data.values(context)])
        origins = np.column_stack([chunk.origins + self._origin, parts])
        return Chunk(data, chunk.keys + np.asarray(seeds, np.uint64), origins, chunk.cursors)

    def prepare(self, run: Run) -> None:
        if isinstance(self.store, FileStore) and self.store.forget_if_overwritten():
            run.replan()
        if not self.store.load(self._identity):
            self.upstream.prepare(run)


class _IndexedCache(_Cache, Indexed):
    def prepare(self, run: Run) -> None:
        super().prepare(run)
        # In memory, rows are kept as they are read; but what a worker process kept would serve it alone.
        if (run.remote or isinstance(self.store, FileStore)) and not self.store.load(self._identity):
            self._fill(run)
            run.replan()

    def _fill(self, run: Run) -> None:
        with (
            progress("Filling the cache", self.traits.extent.length) as advance,
            self.store.writer(self._identity, wait=run.context) as writer,
        ):
            if writer is None:
                return
            for item in run.stream(self.upstream, SeedContext(), None):
                if isinstance(item, Chunk):
                    writer.add(item.cursors[:, 0], self._stored(Chunk(item.data, item.keys, item.origins), run.context))
                    advance(len(item))
                elif item.fatal:
                    raise item.error
                elif not run.skips_errors:
                    return  # the epoch will meet the same error, at the batch that it belongs to
            writer.finish(self.traits.extent.length)

    def fetch(self, request: Request, context: TaskContext) -> Chunk:
        held = self.store.holds(request.positions)
        pieces = []
        if not held.all():
            rows = np.flatnonzero(~held)
            bare = SeedContext().request(request.positions[rows], request.log)
            fresh = self._stored(fetch(self.upstream, bare, context), context)
            if isinstance(self.store, MemoryStore):
                self.store.add(bare.positions, fresh)
            pieces.append((fresh, rows))
        if held.any():
            rows = np.flatnonzero(held)
            pieces.append((self.store.read(request.positions[rows]), rows))
        chunk = self._served(scatter_chunks(pieces), request.passes + request.salts, 0 * request.positions, context)
        request.log.origins.append(chunk.origins)
        return chunk


class _StreamCache(_Cache, Stream):
    def open(self, run: Run, seeds: SeedContext, cursor: Cursor) -> Iterator[Item]:
        above, (row,) = split_cursor(cursor, 0)
        items = self._read(row) if self.store.load(self._identity) else self._pass_through(run, above, row)
        offset = (seeds.pass_ + seeds.salt) % 2**64
        for item in items:
            if isinstance(item, Chunk):
                rows = np.arange(row, row + len(item))
                item = self._served(item, offset, rows + 1, run.context).with_cursors(item.cursors, rows)
                row += len(item)
            yield item

    def _read(self, first: int) -> Iterator[Item]:
        for start in range(first, len(self.store), _ROWS_PER_READ):
            yield self.store.read(np.arange(start, min(start + _ROWS_PER_READ, len(self.store))))

    def _pass_through(self, run: Run, above: Cursor, row: int) -> Iterator[Item]:
        """Stores the stream as it goes by. Only a whole pass without failures counts."""
        with self.store.writer(self._identity, wait=None) as writer:
            writer = writer if above is None else None
            for item in run.stream(self.upstream, SeedContext(), above):
                if isinstance(item, Failure):
                    writer = None
                else:
                    item = self._stored(item, run.context)
                    if writer is not None:
                        writer.add(np.arange(row, row + len(item)), item)
                    row += len(item)
                yield item
            if writer is not None:
                writer.finish(row)
