"""Where a dataset stands: its epoch counter, what its consumer has received, and that as a checkpoint."""

from __future__ import annotations

import itertools
import json
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

from feedline._columns.chunk import NO_CURSORS
from feedline._columns.keys import Indices
from feedline._compile.order import ends_at, order_of, position_after, tier_of
from feedline._compile.program import Plan
from feedline._ops.node import Node
from feedline._ops.traits import ENDLESS
from feedline.errors import StateError

FORMAT = "feedline.state"
VERSION = 1
_OTHER_RECORDS = (
    ". If the files and the code are unchanged, it was saved by feedline 0.1.0, which took side files, work folders "
    "and repeated headers for records; go on from the start of an epoch, with set_epoch"
)


@dataclass(frozen=True)
class Position:
    epoch: int
    position: int = 0
    cursor: list[int] | None = None  # in a stream, that of the last element received
    ranks: list[list[int]] | None = None  # the shards for which alone the position holds
    loaded_as: Position | None = None  # the end of the epoch before, where a stream's checkpoint said that

    def check_ranks(self, plan: Plan) -> None:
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
    earlier: Indices = field(default_factory=NO_CURSORS.copy)  # of the one before
    before: int = 0  # how many elements were delivered before the latest

    def position(self, one_ahead: bool = False) -> Position:
        """`one_ahead`: the consumer has not used the element that it took last."""
        epoch, plan, count = self.start.epoch, self.plan, self.delivered - one_ahead
        if self.exhausted or count == self.steps:
            return Position(epoch + 1)
        if count <= 0:
            return self.start
        if plan.traits.indexed:
            return Position(epoch, position_after(plan.root, count)[0], None, plan.ranks)
        cursor = (self.cursors[count - 1 - self.before] if count > self.before else self.earlier[-1]).tolist()
        if ends_at(plan.root, cursor):
            return Position(epoch + 1)
        return Position(epoch, self.start.position + count, cursor, plan.ranks)

    def begin_chunk(self, cursors: Indices) -> None:
        self.earlier, self.cursors, self.before = self.cursors, cursors, self.delivered


@dataclass
class Progress:
    """Shared by a dataset and its takes."""

    upcoming: Position = field(default_factory=lambda: Position(0))
    tracker: Tracker | None = None

    def received(self, one_ahead: bool = False) -> Position:
        return self.tracker.position(one_ahead) if self.tracker else self.upcoming

    def spend(self, tracker: Tracker) -> None:
        self.upcoming, self.tracker = Position(tracker.start.epoch + 1), tracker

    def go_to(self, position: Position) -> None:
        self.upcoming, self.tracker = position, None

    def set_epoch(self, epoch: int) -> None:
        if (loaded := self.upcoming.loaded_as) and epoch == loaded.epoch:
            self.go_to(loaded)
        elif epoch != self.upcoming.epoch:
            self.go_to(Position(epoch))


def to_state(root: Node, at: Position) -> dict[str, Any]:
    tier = tier_of(root)
    state = {"format": FORMAT, "version": VERSION, "tier": tier, "epoch": at.epoch, "position": at.position}
    if tier == "local":
        state |= {"cursor": at.cursor, "ranks": at.ranks}
    return dict(json.loads(json.dumps({**state, "order": order_of(root)})))


def _differ_in_records(theirs: Any, mine: Any) -> bool:
    if not isinstance(theirs, Mapping) or not isinstance(mine, Mapping) or theirs.get("op") != mine["op"]:
        return False
    return mine["op"] in ("source", "records") or "inputs" in mine


def from_state(root: Node, cursor_width: int | None, state: Any) -> Position:
    if not isinstance(state, Mapping) or state.get("format") != FORMAT:
        raise StateError("this is not a feedline checkpoint; pass what state_dict() returned")
    if state.get("version") != VERSION:
        raise StateError(f"the checkpoint has version {state.get('version')!r}, not {VERSION}; upgrade feedline")
    saved, ours = state.get("order"), order_of(root)
    if not isinstance(saved, list | tuple):
        raise StateError("the checkpoint is damaged: it has no order")
    for theirs, mine in itertools.zip_longest(saved, ours, fillvalue="nothing more"):
        if theirs != mine:
            problem = f"the checkpoint is of another order: it has {theirs} where this dataset has {mine}"
            raise StateError(problem + _OTHER_RECORDS * _differ_in_records(theirs, mine))
    if state.get("tier") != tier_of(root):
        raise StateError(f"the checkpoint is {state.get('tier')}, but this dataset's are {tier_of(root)}")
    at = Position(state.get("epoch", -1), state.get("position", -1), state.get("cursor"), state.get("ranks"))
    cursor = at.cursor if isinstance(at.cursor, list | tuple) else []
    width = cursor_width if cursor_width and at.position else 0
    if len(cursor) != width or not all(type(n) is int and 0 <= n < ENDLESS for n in (at.epoch, at.position, *cursor)):
        raise StateError("the checkpoint is damaged: its epoch, position and cursor must be counts")
    return Position(at.epoch, at.position, list(cursor) or None, at.ranks)
