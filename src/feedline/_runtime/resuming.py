"""Checks a checkpoint against a pipeline, as far as that can be done before `iter()`."""

import contextlib
import dataclasses
from typing import Any

from feedline._compile.order import elastic_part, ends_at, lanes_part, order_of, position_after, without_final_takes
from feedline._compile.program import Plan, Program
from feedline._ops.stream import Failure
from feedline._ops.turns import Ledger
from feedline._runtime.checkpoint import entries_by_operator, from_state
from feedline._runtime.executor import Executor
from feedline._runtime.iterator import plan_from
from feedline._runtime.run import EpochRun
from feedline._runtime.state import Position
from feedline.errors import StateError


def position_in(program: Program, state: Any) -> Position:
    body = program.body
    at = from_state(program.root, None if body.traits.indexed else body.traits.cursor_width, state)
    if not at.position:
        return at
    part = lanes_part(body)
    of_several = len(at.joins[0].lanes) < part[-1].above.lanes if part else any(n > 1 for n, _ in at.ranks or ())
    ranks_may_come = program.finds_rank and program.binding(at.epoch).world == 1
    order = (state[0] if isinstance(state, list | tuple) else state)["order"]
    if list(order) != order_of(program.root):
        _check_schedules(program, at, order)
    if ranks_may_come and of_several:
        return at
    plan = plan_from(program, at)
    if body.traits.indexed or (part and body.traits.endless) or (at.cursor and ends_at(body, at.cursor) is not None):
        return at
    goes_on = _has_more(plan, at) or (
        part and not of_several and plan.traits.joined > 1 and _others_have_more(plan, at)
    )
    return at if goes_on else Position(at.epoch + 1, loaded_as=at)


def position_after_skipping(program: Program, epoch: int, count: int) -> Position | None:
    """None for a stream, which must be read that far."""
    if not program.body.traits.indexed:
        return None
    plan = plan_from(program, Position(epoch))
    return Position(epoch, position_after(plan.root, min(count, plan.steps(program.limit)[0]))[0], None, plan.ranks)


def _others_have_more(plan: Plan, at: Position) -> bool:
    """A rank whose own lanes have ended must not start the next epoch before the others."""
    lanes = Plan(lanes_part(plan.root)[-1].upstream, plan.binding)
    for lane, (count, *cursor) in at.joins[0].lanes.items():
        with contextlib.closing(EpochRun(Executor(lanes))) as run:
            left = -bool(count)  # the first is the last that was received
            for item in run.stream(lanes.root, run.seeds._replace(lane=lane), cursor or None):
                if item.fatal if isinstance(item, Failure) else (left := left + len(item)) > 0:
                    return True
    return False


def _has_more(plan: Plan, at: Position) -> bool:
    """A stream cannot know that it gave its last element, so that is found out when its checkpoint is loaded."""
    try:
        run = EpochRun(Executor(plan), ledger=Ledger(at.joins))
        return next(run.chunks(at.opening(plan), 1, prepare=False), None) is not None
    except StateError:
        raise
    except Exception:
        return True  # the epoch will raise it


def _check_schedules(program: Program, at: Position, order: Any) -> None:
    """Makes the last element received once more, with each mix forbidden to reach an entry that has changed.

    A cursor alone cannot tell how far a window or a packed row has read.
    """
    root = without_final_takes(program.root)[0]
    binding = program.binding(at.epoch)
    if at.ranks:  # the process group may be yet to come
        binding = dataclasses.replace(binding, world=at.ranks[-1][0], rank=at.ranks[-1][1])
    if part := lanes_part(root):
        rank, ranks = (binding.rank, binding.world) if program.finds_rank else (0, 1)
        lanes = at.joins[0].lanes.items()
        cursors = {lane: row[1:] for lane, row in lanes if row[0] and (lane % ranks == rank or len(lanes) < ranks)}
    else:
        part, cursors = elastic_part(root), {-1: at.cursor or [at.position - 1]}
    saved = {name: iter(entries) for name, entries in entries_by_operator(order).items()}
    plan = Plan(part[-1].upstream if part else root, dataclasses.replace(binding, saved=saved))
    for lane, cursor in cursors.items():
        with contextlib.closing(EpochRun(Executor(plan), ledger=Ledger(at.joins))) as run:
            for item in run.stream(plan.root, run.seeds._replace(lane=lane), cursor):
                if not isinstance(item, Failure):
                    break
                if item.fatal or isinstance(item.error, StateError):
                    raise item.error
