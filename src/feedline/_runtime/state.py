"""Where a dataset stands: its epoch counter, and what its consumer has received."""

from __future__ import annotations

from dataclasses import dataclass, field

import numpy as np

from feedline._columns.chunk import NO_CURSORS
from feedline._columns.keys import Indices
from feedline._compile.order import after_lanes, ends_at, lanes_part, position_after
from feedline._compile.program import Plan
from feedline._ops.turns import Ledger, Turns
from feedline.errors import StateError

_MOST_UNUSED = 2


@dataclass(frozen=True)
class Position:
    epoch: int
    position: int = 0
    cursor: list[int] | None = None  # in a stream, that of the last element received
    ranks: list[list[int]] | None = None  # the shards for which alone the position holds
    loaded_as: Position | None = None  # the end of the epoch before, where a stream's checkpoint said that
    joins: tuple[Turns, ...] = ()  # what the cursor's tags stand for; without a cursor, where the lanes go on

    def opening(self, plan: Plan) -> list[int] | None:
        """The cursor at which a stream is opened."""
        if self.cursor or not self.joins:
            return self.cursor
        ranks, rank = (plan.ranks or [[1, 0]])[0]
        return [-1, 0, *after_lanes(lanes_part(plan.root), len(range(rank, self.position, ranks)))[0]]

    def passed(self, plan: Plan) -> int:
        """How many of a stream's elements this rank has left behind."""
        if self.cursor or not self.joins:
            return self.position
        return after_lanes(lanes_part(plan.root), -(-self.position // plan.traits.joined))[1]

    def check_ranks(self, plan: Plan) -> None:
        if self.joins and not self.cursor:
            above, (ranks, rank) = lanes_part(plan.root)[-1].above, (plan.ranks or [[1, 0]])[0]
            self.joins[0].of(range(rank, above.lanes, ranks), above.cursor_width)
        if self.position and self.ranks is not None and self.ranks != plan.ranks:
            raise StateError(
                f"this checkpoint is local to [ranks, rank] {self.ranks}, but the dataset has {plan.ranks}. Load each "
                "rank's own state on as many ranks as before, or start the next epoch with set_epoch"
            )


@dataclass
class Tracker:
    """Counts for one iterator, and outlives it without keeping it alive."""

    start: Position
    plan: Plan
    steps: int | None  # after which the epoch is over on all ranks, if that is known
    delivered: int = 0
    exhausted: bool = False
    cursors: Indices = field(default_factory=NO_CURSORS.copy)  # of the latest chunk
    earlier: Indices = field(default_factory=NO_CURSORS.copy)  # of the last few elements before that
    before: int = 0  # how many elements were delivered before the latest
    ledger: Ledger = field(init=False)

    def __post_init__(self) -> None:
        self.ledger = Ledger(self.start.joins)

    def position(self, unused: int = 0) -> Position:
        """`unused`: how many of the elements that it took last the consumer has not used."""
        epoch, plan, count = self.start.epoch, self.plan, self.delivered - min(unused, _MOST_UNUSED)
        if (self.exhausted and not unused) or count == self.steps:
            return Position(epoch + 1)
        if count <= 0:
            return self.start
        if plan.traits.indexed:
            return Position(epoch, position_after(plan.root, count)[0], None, plan.ranks)
        if part := lanes_part(plan.root):
            for node in part[:-1]:
                count = node.consumed(count)
            turns = self.ledger.turns_at(-1, count)
            return Position(epoch, turns.position, joins=(turns,)) if turns else Position(epoch + 1)
        cursor = (self.cursors if count > self.before else self.earlier)[count - 1 - self.before].tolist()
        if ends_at(plan.root, cursor):
            return Position(epoch + 1)
        cursor, joins = self.ledger.resolved(cursor)
        return Position(epoch, self.start.position + count, cursor, plan.ranks, joins=joins)

    def begin_chunk(self, cursors: Indices) -> None:
        too_few = len(self.cursors) < _MOST_UNUSED and len(self.earlier)
        earlier = np.concatenate([self.earlier[-_MOST_UNUSED:], self.cursors]) if too_few else self.cursors
        self.earlier, self.cursors, self.before = earlier, cursors, self.delivered
        if self.plan.traits.joined and len(earlier):
            self.ledger.forget(earlier[-_MOST_UNUSED:][0])


@dataclass
class Progress:
    """Shared by a dataset and its takes."""

    upcoming: Position = field(default_factory=lambda: Position(0))
    tracker: Tracker | None = None
    is_resumed: bool = False  # so a sampler has the earlier epochs to catch up with
    kept_for: int | None = None  # an epoch that a trainer is about to set, though it goes on from a checkpoint

    def received(self, unused: int = 0) -> Position:
        return self.tracker.position(unused) if self.tracker else self.upcoming

    def spend(self, tracker: Tracker) -> None:
        self.upcoming, self.tracker = Position(tracker.start.epoch + 1), tracker

    def go_to(self, position: Position) -> None:
        self.upcoming, self.tracker = position, None

    def set_epoch(self, epoch: int) -> None:
        if epoch == self.kept_for:
            return
        if (loaded := self.upcoming.loaded_as) and epoch == loaded.epoch:
            self.go_to(loaded)
        elif epoch != self.upcoming.epoch:
            self.go_to(Position(epoch))
