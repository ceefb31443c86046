"""What a trainer does to a dataset that is handed straight to it, and does not tell that dataset."""

import inspect

from feedline._ops.node import Node

_LIGHTNING = ("lightning.pytorch.utilities.combined_loader", "pytorch_lightning.utilities.combined_loader")


def caller_has_read_ahead(root: Node) -> bool:
    """Lightning reads one batch ahead in a loader without a length, and then saves that loader's state."""
    if root.traits.indexed and not root.traits.endless:
        return False
    frame = inspect.currentframe()
    while frame and frame.f_globals.get("__name__", "").startswith("feedline."):
        frame = frame.f_back
    return frame is not None and frame.f_globals.get("__name__") in _LIGHTNING
