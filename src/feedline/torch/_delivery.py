"""What happens to a batch in the consumer's thread: pinning, and the move to a device."""

import copy
from collections.abc import Mapping, MutableMapping
from typing import Any

import torch
from torch.utils.data._utils.pin_memory import pin_memory

from feedline import _tree


def deliver(batch: Any, pin: bool, device: torch.device | None) -> Any:
    if pin:
        batch = pin_memory(batch)  # type: ignore[no-untyped-call]
    return batch if device is None else _moved(batch, device, pin)


def _moved(value: Any, device: torch.device, pinned: bool) -> Any:
    if isinstance(value, torch.Tensor):
        return value.to(device, non_blocking=pinned)
    if isinstance(value, list):
        return [_moved(item, device, pinned) for item in value]
    if isinstance(value, MutableMapping):
        result = copy.copy(value)
        result.update({name: _moved(item, device, pinned) for name, item in value.items()})
        return result
    if isinstance(value, Mapping | tuple) and (layout := _tree.layout_of(value)):
        return layout.build(_moved(value[name], device, pinned) for name in layout.names)
    return value.to(device) if hasattr(value, "to") else value
