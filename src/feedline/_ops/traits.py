"""What a node says of itself and of all above it. Each derives that from its inputs' traits."""

from __future__ import annotations

import enum
from collections.abc import Callable, Sequence
from typing import NamedTuple

ENDLESS = 2**62
WAYS_TO_EVEN_STEPS = (
    "To keep the ranks in step, use batches of at least two after shard(), end the pipeline with repeat().take(n), or "
    "shard the finished batches (batch(...).shard()); to let the ranks differ, pass even=False to shard"
)


class Extent(NamedTuple):
    """How many elements an indexed node has: on this rank, and on the ranks with fewest and most."""

    length: int
    shortest: int
    longest: int
    # For counting a global position: the sum over the ranks, their number, and what a resume has left out here.
    total: int = 0
    world: int = 1
    passed: int = 0

    @classmethod
    def of(cls, length: int) -> Extent:
        return cls(length, length, length, length)

    def each(self, change: Callable[[int], int]) -> Extent:
        return Extent(*map(change, self[:3]))


class Balance(enum.Enum):
    """How the number of elements differs between ranks."""

    EVEN = enum.auto()
    ANNOUNCED = enum.auto()  # by one at most, and the stream yields `Uneven` if it does
    UNKNOWN = enum.auto()


class Traits(NamedTuple):
    extent: Extent = Extent.of(0)  # of an indexed node; what depends on the rank or the epoch holds once it is bound
    stream_cause: str | None = None  # the first operator that has made it a stream
    cursor_width: int = 1
    endless: bool = False
    lanes: int = 0  # how many it has, until they are joined
    joined: int = 0  # from then on, among how many ranks they are dealt
    balance: Balance = Balance.EVEN
    wants_even_steps: bool = True
    shards: tuple[tuple[int | None, int | None], ...] = ()  # of each `shard`: the number of ranks, and the rank
    batch_depth: int = 0
    was_batched: bool = False
    random_stages: int = 0  # this count and the next keep hashes apart
    combinations: int = 0
    # The first operator by which the elements differ between epochs; their order does; parts of them would overlap.
    varies_by: str | None = None
    reshuffled_by: str | None = None
    unsplittable_by: str | None = None
    selects_by_epoch: bool = False
    skips_errors: bool = False
    runs_singly: bool = False  # its work has side effects, so a task never takes more than one element

    @classmethod
    def combined(cls, inputs: Sequence[Traits]) -> Traits:
        """Of a node with several inputs, but for its extent and its cursors."""
        firsts = {name: next(filter(None, (getattr(one, name) for one in inputs)), None) for name in _OF_THE_FIRST}
        return cls(
            balance=Balance.EVEN if all(one.balance is Balance.EVEN for one in inputs) else Balance.UNKNOWN,
            wants_even_steps=all(one.wants_even_steps for one in inputs),
            shards=sum((one.shards for one in inputs), ()),
            batch_depth=max(one.batch_depth for one in inputs),
            random_stages=sum(one.random_stages for one in inputs),
            combinations=1 + sum(one.combinations for one in inputs),
        )._replace(**{name: value for name, value in firsts.items() if value})

    @property
    def indexed(self) -> bool:
        return self.stream_cause is None

    @property
    def has_lanes(self) -> bool:
        return bool(self.lanes or self.joined)

    def completed(self) -> Traits:
        """With what follows from the rest."""
        if self.indexed:
            even = self.extent.shortest == self.extent.longest
            return self._replace(cursor_width=1, balance=Balance.EVEN if even else Balance.UNKNOWN)
        return self._replace(balance=Balance.EVEN) if self.endless else self

    def widened(self, count: int) -> Traits:
        """For a stream that adds that many numbers to its cursors."""
        return self._replace(cursor_width=self.cursor_width + count)

    def recounted(self, name: str) -> Traits:
        """For an operator that gives any number of elements for one."""
        balance = Balance.UNKNOWN if self.has_peers else Balance.EVEN
        return self._replace(stream_cause=self.stream_cause or name, balance=balance)

    def in_lanes(self, count: int, label: str) -> Traits:
        """Each pass deals the lanes other shares."""
        return self._replace(stream_cause=label, lanes=count).varying(label).unsplittable(label)

    def sharded(self, ranks: int | None, rank: int | None, even: bool) -> Traits:
        shards, even = (*self.shards, (ranks, rank)), even and self.wants_even_steps
        return self.unsplittable("shard")._replace(shards=shards, wants_even_steps=even)

    @property
    def has_peers(self) -> bool:
        """Whether other ranks have other elements."""
        return any((ranks or 1) > 1 for ranks, _ in self.shards)

    def batched(self) -> Traits:
        return self._replace(batch_depth=self.batch_depth + 1, was_batched=True)

    def varying(self, label: str) -> Traits:
        return self._replace(varies_by=self.varies_by or label)

    def unsplittable(self, name: str) -> Traits:
        return self._replace(unsplittable_by=self.unsplittable_by or name)

    def reshuffled(self, name: str, label: str) -> Traits:
        return self.varying(label).unsplittable(name)._replace(reshuffled_by=self.reshuffled_by or name)


_OF_THE_FIRST = (
    *("stream_cause", "endless", "was_batched", "varies_by", "reshuffled_by", "unsplittable_by"),
    *("selects_by_epoch", "skips_errors", "runs_singly", "lanes", "joined"),
)
