"""A transform of torchvision or timm that is handed to `map` as it is. Those of v2 pass arrays through, silently."""

from collections.abc import Callable
from typing import Any

import numpy as np

from feedline import _tree

_WAY_OUT = "write map(*image.from_torchvision(transform))"
_OF_ARRAYS = ("ToImage", "ToTensor", "ToPILImage", "MaybeToTensor", "Lambda")


def _is_theirs(kind: type) -> bool:
    return kind.__module__.startswith(("torchvision.transforms", "timm.data"))


def _first_step(transform: Any) -> Any:
    while type(transform).__name__ in ("Compose", "Sequential"):
        if not (steps := list(getattr(transform, "transforms", transform))):
            break
        transform = steps[0]
    return transform


def guarded(function: Any) -> Any:
    """Any other function stays as it is."""
    is_container = type(function).__module__.startswith(("torch.nn", "torchvision"))
    first = _first_step(function) if is_container else function
    return _Guarded(function, first) if any(map(_is_theirs, type(function).__mro__ + type(first).__mro__)) else function


class _Guarded:
    def __init__(self, transform: Callable[[Any], Any], first: Any) -> None:
        self._transform, self.__name__ = transform, type(transform).__name__
        self._first = type(first).__name__
        self._ignores_arrays = _is_theirs(type(first)) and self._first not in _OF_ARRAYS

    def __call__(self, value: Any) -> Any:
        if self._ignores_arrays and _has_only_arrays(value):
            raise TypeError(f"{self._first} takes PIL images and tensors, and this image is an array; {_WAY_OUT}")
        try:
            return self._transform(value)
        except Exception as error:
            error.add_note(f"To apply {self.__name__} to the field 'image', {_WAY_OUT}")
            raise


def _has_only_arrays(value: Any) -> bool:
    leaves = list(_tree.leaves(value))
    has_theirs = any(_tree.is_pil_image(one) or (hasattr(one, "numpy") and one.ndim > 1) for one in leaves)
    return not has_theirs and any(isinstance(one, np.ndarray) and one.ndim > 1 for one in leaves)
