"""What a trainer does that it does not tell its loader."""

import inspect
import traceback


def lightning_is_asking() -> bool:
    """It reads one batch ahead in a loader without a length, and then saves that loader's state."""
    frame = inspect.currentframe()
    while frame and frame.f_globals.get("__name__", "").startswith("feedline."):
        frame = frame.f_back
    name = frame.f_globals.get("__name__", "") if frame else ""
    return name in ("lightning.pytorch.utilities.combined_loader", "pytorch_lightning.utilities.combined_loader")


def keras_is_probing() -> bool:
    """To build a model, it begins an epoch, takes a batch or two and ends it again."""
    return any(frame.f_code.co_name == "_symbolic_build" for frame, _ in traceback.walk_stack(inspect.currentframe()))
