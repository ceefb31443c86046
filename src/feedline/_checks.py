"""Checks of arguments, so that a mistake fails at the call that made it."""

import math
import numbers
import operator
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

LARGEST_COUNT = 2**60


def integer(name: str, value: Any, *, least: int | None = None, most: int | None = None) -> int:
    if isinstance(value, bool) or not hasattr(value, "__index__"):
        raise TypeError(f"{name} must be an integer, not {value!r}")
    result = operator.index(value)
    _within(name, result, least, most)
    return result


def count(name: str, value: Any, least: int = 0) -> int:
    return integer(name, value, least=least, most=LARGEST_COUNT)


def number(name: str, value: Any, *, least: float | None = None, most: float | None = None) -> float:
    if isinstance(value, bool) or not isinstance(value, numbers.Real):
        raise TypeError(f"{name} must be a number, not {value!r}")
    result = float(value)
    if not math.isfinite(result):
        raise ValueError(f"{name} must be finite, not {result}")
    _within(name, result, least, most)
    return result


def _within(name: str, value: float, least: float | None, most: float | None) -> None:
    if least is not None and value < least:
        raise ValueError(f"{name} must be at least {least}, not {value}")
    if most is not None and value > most:
        raise ValueError(f"{name} must be at most {most}, not {value}")


def flag(name: str, value: Any) -> bool:
    if value not in (True, False):
        raise TypeError(f"{name} must be True or False, not {value!r}")
    return bool(value)


def choice(name: str, value: Any, choices: Sequence[str]) -> str:
    if value not in choices:
        raise ValueError(f"{name} must be one of {', '.join(map(repr, choices))}, not {value!r}")
    return str(value)


def function(name: str, value: Any) -> None:
    if not callable(value):
        raise TypeError(f"{name} must be a function, not {type(value).__name__}")


def weights(name: str, values: Any) -> NDArray[np.float64]:
    array = np.array(np.asarray(values), np.float64)
    if array.ndim != 1 or not np.isfinite(array).all() or (array < 0).any() or not array.any():
        raise ValueError(f"{name} must be a list of finite numbers, none negative and not all zero")
    return array


def field_names(operator_name: str, names: Sequence[Any]) -> tuple[Any, ...]:
    if not all(isinstance(name, str | int) for name in names):
        raise TypeError(f"{operator_name} takes each field as an argument of its own, a name or a number, not {names}")
    return tuple(names)
