"""Checks of the arguments that CNTK's sources share."""

from typing import Any

from feedline import _checks


def whole_number(name: str, value: Any, least: int = 0) -> int:
    """CNTK's scripts often compute sizes with `/`."""
    return _checks.integer(name, int(value) if isinstance(value, float) and value.is_integer() else value, least=least)


def check_device(device: Any) -> None:
    if device is not None and str(device).lower() not in ("cpu", "cpu:0"):
        raise ValueError(f"the device {str(device)!r} is not available; minibatches are in host memory")
