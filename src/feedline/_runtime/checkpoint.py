"""A position as a checkpoint, and back."""

import itertools
import json
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from feedline._compile.order import lanes_part, order_of, tier_of
from feedline._ops.node import Node
from feedline._ops.traits import ENDLESS
from feedline._ops.turns import Turns
from feedline._runtime.state import Position
from feedline.errors import StateError

FORMAT = "feedline.state"
VERSION, VERSION_WITH_LANES = 1, 2
_OTHER_RECORDS = (
    ". If the files and the code are unchanged, it was saved by feedline 0.1.0, which took side files, work folders "
    "and repeated headers for records; go on from the start of an epoch, with set_epoch"
)
_DAMAGED = "the checkpoint is damaged: its epoch, position and cursors must be counts"


def _saved(turns: Turns) -> dict[str, Any]:
    return {"position": turns.position, "lanes": [[lane, *row] for lane, row in sorted(turns.lanes.items())]}


def to_state(root: Node, at: Position) -> dict[str, Any]:
    tier, version = tier_of(root), VERSION_WITH_LANES if root.traits.has_lanes else VERSION
    state = {"format": FORMAT, "version": version, "tier": tier, "epoch": at.epoch, "position": at.position}
    if tier == "lanes":
        state |= _saved(at.joins[0] if at.joins else Turns(0, {}))
    elif tier == "local":
        state |= {"cursor": at.cursor, "ranks": at.ranks}
        state |= {"joins": list(map(_saved, at.joins))} if root.traits.has_lanes else {}
    return dict(json.loads(json.dumps({**state, "order": order_of(root)})))


def _is_list(value: Any) -> bool:
    return isinstance(value, list | tuple)


def _are_counts(numbers: Any, least: int = 0) -> bool:
    return _is_list(numbers) and all(type(number) is int and least <= number < ENDLESS for number in numbers)


def entries_by_operator(order: Any) -> dict[str, list[Any]]:
    """In the order of `Node.walk`."""

    def entries(lines: Any) -> Iterator[Mapping[str, Any]]:
        for entry in lines if _is_list(lines) else ():
            if isinstance(entry, Mapping):
                for branch in entry["inputs"] if _is_list(entry.get("inputs")) else ():
                    yield from entries(branch)
                yield entry

    found: dict[str, list[Any]] = {}
    for entry in entries(order):
        found.setdefault(str(entry.get("op")), []).append(entry)
    return found


def _without_schedules(value: Any) -> Any:
    if isinstance(value, Mapping):
        return {name: _without_schedules(item) for name, item in value.items() if name != "schedule"}
    return list(map(_without_schedules, value)) if isinstance(value, list) else value


def _differ_in_records(theirs: Any, mine: Any) -> bool:
    if not isinstance(theirs, Mapping) or not isinstance(mine, Mapping) or theirs.get("op") != mine["op"]:
        return False
    return mine["op"] in ("source", "records") or "inputs" in mine


def _check_order(root: Node, saved: Any) -> None:
    """A schedule may differ; whether the run has reached that place is found out later."""
    if not _is_list(saved):
        raise StateError("the checkpoint is damaged: it has no order")
    for theirs, mine in itertools.zip_longest(saved, order_of(root), fillvalue="nothing more"):
        if theirs != mine and _without_schedules(theirs) != _without_schedules(mine):
            entries = {name: iter(found) for name, found in entries_by_operator(saved).items()}
            for node in root.walk():
                if (entry := next(entries.get(node.name, iter(())), None)) and (told := node.difference_from(entry)):
                    raise StateError(told)
            problem = f"the checkpoint is of another order: it has {theirs} where this dataset has {mine}"
            raise StateError(
                problem + _OTHER_RECORDS * (_differ_in_records(theirs, mine) and not root.traits.has_lanes)
            )


def _check_kind(state: Any) -> None:
    if not isinstance(state, Mapping) or state.get("format") != FORMAT:
        raise StateError("this is not a feedline checkpoint; pass what state_dict() returned")
    if state.get("version") not in (VERSION, VERSION_WITH_LANES):
        raise StateError(f"the checkpoint has version {state.get('version')!r}, which is unknown; upgrade feedline")


def _turns(saved: Any) -> Turns:
    rows = saved.get("lanes") if isinstance(saved, Mapping) else None
    if not isinstance(rows, list | tuple) or not all(_are_counts(row) and len(row) > 1 for row in rows):
        raise StateError(_DAMAGED)
    if not _are_counts([saved.get("position")]):
        raise StateError(_DAMAGED)
    return Turns(saved["position"], {row[0]: list(row[1:]) for row in rows})


def _merged(root: Node, states: Sequence[Mapping[str, Any]], from_all_ranks: bool) -> Position:
    first, above = states[0], lanes_part(root)[-1].above
    lanes: dict[int, list[int]] = {}
    for state in states:
        if state.get("order") != first["order"]:
            raise StateError("the list has states of different datasets")
        if (step := (state.get("epoch"), state.get("position"))) != (first["epoch"], first["position"]):
            raise StateError(
                f"the list mixes steps: one state is at (epoch, position) {first['epoch'], first['position']} and "
                f"another at {step}. Save all ranks' states at the same step"
            )
        for lane, row in _turns(state).lanes.items():
            if lanes.setdefault(lane, row) != row:
                raise StateError(f"the list mixes steps or runs: it has two different cursors for lane {lane}")
    turns = Turns(first["position"], lanes)
    if not turns.position:
        return Position(first["epoch"])
    turns.of(range(above.lanes) if from_all_ranks else list(lanes), above.cursor_width)
    if above.endless and any(row[0] != len(range(lane, turns.position, above.lanes)) for lane, row in lanes.items()):
        raise StateError("the checkpoint is damaged: its lanes' counts do not fit its position")
    return Position(first["epoch"], turns.position, joins=(turns,))


def from_state(root: Node, cursor_width: int | None, given: Any) -> Position:
    tier = tier_of(root)
    if _is_list(given) and given and tier != "lanes":
        _check_kind(given[0])
        which = "any one of them" if tier == "global" else "each rank's own"
        raise StateError(f"this dataset's checkpoints are {tier}, so it takes no list of states; pass {which}")
    states = given if _is_list(given) and given else [given]
    for one in states:
        _check_kind(one)
    _check_order(root, (state := states[0]).get("order"))
    if state.get("tier") != tier:
        raise StateError(f"the checkpoint is {state.get('tier')}, but this dataset's are {tier}")
    epoch, position, joins = state.get("epoch"), state.get("position"), state.get("joins", ())
    if not _are_counts([epoch, position]) or not _is_list(joins):
        raise StateError(_DAMAGED)
    if tier == "lanes":
        return _merged(root, states, from_all_ranks=states is given)
    cursor = state["cursor"] if _is_list(state.get("cursor")) else []
    if len(cursor) != (cursor_width if cursor_width and position else 0) or not _are_counts(cursor, -len(joins)):
        raise StateError(_DAMAGED)
    return Position(epoch, position, list(cursor) or None, state.get("ranks"), joins=tuple(map(_turns, joins)))
