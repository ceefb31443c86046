"""The plan nodes behind `DataLoader`."""

from __future__ import annotations

import dataclasses
import itertools
import operator
from collections import deque
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

import numpy as np

from feedline._columns.chunk import Chunk, SeedContext, origins_of, record_keys
from feedline._columns.columns import Objects
from feedline._columns.context import Shareable, TaskContext
from feedline._columns.keys import Indices, child_keys, fold, fold_each
from feedline._forking import cached_property
from feedline._ops.node import Binding, Node, Run, Stream
from feedline._ops.stage import Stage
from feedline._ops.stream import Cursor, Item
from feedline._ops.traits import Traits
from feedline._runtime.global_generators import privately, reseed_from, seed_globals
from feedline.errors import StateError
from feedline.torch._fetcher import Fetcher
from feedline.torch._native_pictures import NativePictures
from feedline.torch._sampling import Sampling


class Load(Stage):
    """From indices to the collated batch."""

    name = "load"
    fetcher: Fetcher
    seed: int
    epoch_key: int = 0

    def bind(self, binding: Binding) -> Node:
        epoch_key = fold(self.seed, binding.epoch)
        return self.over(self.bound_input(binding), epoch_key=epoch_key)

    def derive_traits(self) -> Traits:
        return self.above._replace(runs_singly=True)

    def order_entry(self, inputs: list[Any]) -> dict[str, Any]:
        return {"op": self.name, "seed": self.seed}

    def apply(self, chunk: Chunk, context: TaskContext) -> Chunk:
        batches = []
        for indices, key in zip(
            chunk.data.values(context), self.stage_keys(chunk.keys, self.seed).tolist(), strict=True
        ):
            if self.fetcher.in_workers:
                self.fetcher.start_worker(self.epoch_key)
                seed_globals(key)
            batches.append(self.loaded(indices, key, context))
        return chunk.holding(Objects(batches))

    def loaded(self, indices: Any, key: int, context: TaskContext) -> Any:
        return self.fetcher.by_index(indices)


class NativeLoad(Load):
    pictures: NativePictures = dataclasses.field(kw_only=True)
    has_sampler: bool = dataclasses.field(kw_only=True)

    def loaded(self, indices: Any, key: int, context: TaskContext) -> Any:
        wanted = np.array(list(map(operator.index, indices if self.fetcher.batched else [indices])), np.int64)
        # A sampler may give an index twice. Without one, a sample's draws do not depend on its batch or rank.
        by_batch = child_keys(np.full(len(wanted), key, np.uint64), np.arange(len(wanted)))
        keys = by_batch if self.has_sampler else fold_each(self.epoch_key, wanted)
        return self.pictures.batch(wanted, keys, origins_of(0, wanted), self.fetcher, _Naming(context))


class _Naming(TaskContext):
    """The plan's source gives indices, or batches of them, and a sample is named by the dataset's own."""

    def __init__(self, outer: TaskContext) -> None:
        self.pool, self.sources, self._outer = outer.pool, (), outer

    def name_sample(self, origin: Indices) -> str:
        return f"dataset[{origin[1]}]"

    def check(self) -> None:
        self._outer.check()

    def share(self, job: Shareable) -> None:
        self._outer.share(job)


class Replayed(Stream):
    """A stream that resumes by replaying. A cursor holds the count, a checksum of all so far, and 1 on the last."""

    seed: int
    rank: int
    batching: dict[str, Any]
    epoch: int = dataclasses.field(default=0, kw_only=True)

    def values(self, run: Run) -> Iterator[tuple[Any, int]]:
        """Each value, with a number that must be the same in a replay."""
        raise NotImplementedError

    def bind(self, binding: Binding) -> Node:
        binding.number_for(self)
        return dataclasses.replace(self, epoch=binding.epoch)

    def _name_record(self, record: int) -> str:
        return f"batch {record}"

    def _path_of(self, record: int) -> None:
        return None

    def parameters(self) -> dict[str, Any]:
        return {**self.batching, "seed": self.seed, "rank": self.rank}

    def derive_traits(self) -> Traits:
        return Traits(stream_cause=self.name, cursor_width=3)

    def ends_at(self, cursor: Sequence[int]) -> bool | None:
        return bool(cursor[2])

    def open(self, run: Run, seeds: SeedContext, cursor: Cursor) -> Iterator[Item]:
        checksum, count = 0, -1
        for count, ((value, witness), last) in enumerate(_with_last(self.values(run))):
            checksum = fold(checksum, witness) >> 12  # JSON readers keep 53 bits
            if cursor and count == cursor[0] and checksum != cursor[1]:
                raise StateError(
                    "the sampler gives other indices than it did before the checkpoint, so the epoch cannot go on. "
                    "Build it as before, call its set_epoch if it has one, and seed any generator of its own. "
                    "Such a generator cannot be caught up with if an earlier epoch was left unfinished"
                )
            if not cursor or count >= cursor[0]:
                records = np.array([count])
                keys = record_keys(seeds.plus(salt=fold(self.rank)).request(records))
                yield Chunk(Objects([value]), keys, origins_of(0, records)).with_cursors(count, checksum, int(last))
        if cursor and count < cursor[0]:
            raise StateError(f"the checkpoint is at batch {cursor[0] + 1} of an epoch that now has {count + 1}")


def _with_last(values: Iterable[Any]) -> Iterator[tuple[Any, bool]]:
    held: list[Any] = []
    try:
        for value in values:
            if held:
                yield held.pop(), False
            held.append(value)
    except Exception:
        yield from ((value, False) for value in held)
        raise
    yield from ((value, True) for value in held)


class SampledIndices(Replayed):
    name = "sampler"
    sampling: Sampling

    def values(self, run: Run) -> Iterator[tuple[Any, int]]:
        return self.sampling.indices(self.seed, self.rank, self.epoch)


class IterableBatches(Replayed):
    """Each worker iterates its own copy of the data set, and their batches take turns."""

    name = "iterable"
    fetcher: Fetcher
    depth: int
    persistent: bool

    def _in_sequence(self) -> Iterator[Any]:
        return self.fetcher.in_sequence(self.batching["batch_size"], self.batching["drop_last"])

    @cached_property
    def _batches(self) -> Iterator[Any]:
        """Seeded once an epoch, not for each batch: workers often divide one shuffle that they all seed alike."""
        self.fetcher.start_worker(fold(self.seed, 0 if self.persistent else self.epoch))
        if self.persistent:
            reseed_from(self.fetcher.states_after_init, self.epoch)
        return self._in_sequence()

    def serve(self) -> list[Any]:
        """The worker's next batch, if it has one."""
        return list(itertools.islice(self._batches, 1))

    def values(self, run: Run) -> Iterator[tuple[Any, int]]:
        workers = self.batching["num_workers"]
        if not workers:
            yield from ((batch, 0) for batch in privately(self._in_sequence, fold(self.seed, self.epoch)))
            return
        pending = deque((worker, run.call(self, worker)) for worker in [*range(workers)] * self.depth)
        while pending:
            worker, future = pending.popleft()
            for batch in run.result(future):
                pending.append((worker, run.call(self, worker)))
                yield batch, 0
