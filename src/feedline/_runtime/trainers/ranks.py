"""Trainers keep what their first process saves, and load that on all. So it must stand for every rank."""

from collections.abc import Sequence
from typing import Any

from feedline._host import find_rank, started_torch_distributed

State = dict[str, Any]


def gathered(state: State) -> list[State]:
    """All ranks must call it at once. One global state serves them all."""
    if state["tier"] == "global" or not (torch := started_torch_distributed()):
        return [state]
    states: list[Any] = [None] * torch.get_world_size()
    torch.all_gather_object(states, state)
    return states


def for_all_ranks(states: Sequence[State]) -> State:
    """As one state, which `load_state_dict` takes on any of the ranks."""
    first = states[0]
    if first["tier"] != "lanes":
        return first | {"by_rank": list(states)} if len(states) > 1 else first
    step = [one for one in states if all(one[name] == first[name] for name in ("epoch", "position", "order"))]
    return first | {"lanes": sorted({row[0]: row for one in step for row in one["lanes"]}.values())}


def own_part(state: Any) -> Any:
    """On another number of ranks it is some rank's, which is refused unless it is between epochs."""
    by_rank = state.get("by_rank") if isinstance(state, dict) else None
    return by_rank[find_rank()[0] % len(by_rank)] if by_rank and isinstance(by_rank, list) else state
