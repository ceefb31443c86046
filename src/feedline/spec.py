"""The shape and type of one field."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from feedline import _checks

__all__ = ["TensorSpec"]


@dataclass(frozen=True, init=False, repr=False)
class TensorSpec:
    """The shape and type of one field.

    Args:
        shape: Its sizes, with None for one that varies.
        dtype: NumPy's type. Text has `str`, and raw bytes `bytes`.

    Example:
        >>> fl.from_arrays(np.zeros((9, 3))).element_spec == fl.TensorSpec((3,), "float64")
        True
    """

    shape: tuple[int | None, ...]
    dtype: np.dtype[Any]

    def __init__(self, shape: Iterable[int | None], dtype: DTypeLike) -> None:
        sizes = tuple(None if size is None else _checks.integer("a dimension", size, least=0) for size in shape)
        object.__setattr__(self, "shape", sizes)
        object.__setattr__(self, "dtype", np.dtype(dtype))

    def __repr__(self) -> str:
        return f"TensorSpec(shape={self.shape}, dtype={self.dtype.name!r})"
