"""What a trainer does to a dataset that is handed straight to it, and does not tell that dataset."""

import inspect
from typing import Any

from feedline._host import started_torch_distributed
from feedline._ops.node import Node

_LIGHTNING = ("lightning.pytorch.utilities.combined_loader", "pytorch_lightning.utilities.combined_loader")


def _caller_is_lightning() -> bool:
    frame = inspect.currentframe()
    while frame and frame.f_globals.get("__name__", "").startswith("feedline."):
        frame = frame.f_back
    return frame is not None and frame.f_globals.get("__name__") in _LIGHTNING


def caller_has_read_ahead(root: Node) -> bool:
    """Lightning reads one batch ahead in a loader without a length, and then saves that loader's state."""
    return (not root.traits.indexed or root.traits.endless) and _caller_is_lightning()


def as_caller_stores_it(state: dict[str, Any]) -> dict[str, Any]:
    """Lightning asks all ranks at once, keeps the first's state and loads that on all. So it must have every lane."""
    if state["tier"] != "lanes" or not (torch := started_torch_distributed()) or not _caller_is_lightning():
        return state
    states: list[Any] = [None] * torch.get_world_size()
    torch.all_gather_object(states, state)
    step = [one for one in states if all(one[name] == state[name] for name in ("epoch", "position", "order"))]
    return state | {"lanes": sorted({row[0]: row for one in step for row in one["lanes"]}.values())}
