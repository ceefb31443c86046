"""Stacks Python values into one batch."""

import os
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from feedline import _native, _tree
from feedline._columns.context import TaskContext
from feedline._columns.keys import Indices
from feedline._memory import Pool

LARGEST_EXACT = 2**53  # in float64
_TEXT = (str, bytes, os.PathLike)
_SCALAR_DTYPES: dict[type, np.dtype[Any]] = {bool: np.dtype(bool), int: np.dtype(np.int64), float: np.dtype(np.float64)}


class BatchField(NamedTuple):
    """What an error needs: the field that is being stacked, and the name of the sample in each row."""

    name_row: Callable[[int], str]
    path: tuple[Any, ...] = ()

    @classmethod
    def of(cls, origins: Indices, context: TaskContext) -> "BatchField":
        return cls(lambda row: context.name_sample(origins[row]))

    def inside(self, name: Any) -> "BatchField":
        return BatchField(self.name_row, (*self.path, name))

    def __str__(self) -> str:
        return f"the field {'/'.join(map(repr, self.path))}" if self.path else "the elements"

    def mismatch(self, first: Any, row: int, other: Any, advice: str = "") -> ValueError:
        return ValueError(
            f"cannot batch {self}: {self.name_row(0)} has {first}, {self.name_row(row)} has {other}{advice}"
        )


def stack_values(values: Sequence[Any], pool: Pool, place: BatchField) -> Any:
    first = values[0]
    kinds = set(map(type, values))
    if len(kinds) == 1 and (dtype := _SCALAR_DTYPES.get(type(first))):
        return pool.copy(_scalars(values, dtype, place))
    if kinds in ({str}, {bytes}):
        return list(values)
    if len(kinds) == 1 and isinstance(first, np.number | np.bool_) and not isinstance(first, np.timedelta64):
        return pool.copy(np.array(values))
    if layout := _tree.layout_of(first):
        are_alike = kinds == {dict} and len(set(map(tuple, values))) == 1
        for row, value in enumerate(() if are_alike else values):
            if (other := _tree.layout_of(value)) != layout and not layout.matches(other):
                raise place.mismatch(layout, row, other or f"a {type(value).__name__}")
        return layout.build(stack_values([v[name] for v in values], pool, place.inside(name)) for name in layout.names)
    if any(map(is_text, values)) or (place.path and kinds == {type(None)}):
        return _texts(values, place)
    if kinds <= {list, type(None)} and place.path and all(not value or isinstance(value[0], dict) for value in values):
        return list(values)  # such as the turns of a conversation
    if _tree.is_sparse(first):
        import scipy.sparse

        _check_shapes([value.shape[-1:] for value in values], place)
        return scipy.sparse.vstack([value.reshape(1, -1) if value.ndim == 1 else value for value in values], "csr")
    return _arrays([as_array(value, row, place) for row, value in enumerate(values)], pool, place)


def plain_numbers(values: list[Any]) -> NDArray[Any] | None:
    """The values as an array, if all are Python's integers or all its floats."""
    kind = _native.common_type(values)
    out = np.empty(len(values), _SCALAR_DTYPES[kind]) if kind in (int, float) else None
    return out if out is not None and _native.unbox(values, out) else None


def plain_array(value: Any) -> NDArray[Any]:
    if type(value).__name__ == "MaskedArray" and value.mask.any():
        raise TypeError("a masked array would lose its mask; use its filled(), and its mask as a field of its own")
    return np.asarray(value)


def changes_values(values: Any, array: NDArray[Any]) -> bool:
    """Whether NumPy has given a list's items a common type that cannot hold them all."""
    if array.dtype.kind in "mM":
        return any(
            changes_values(one, array)
            if isinstance(one, list | tuple)
            else wrapped_times(np.asarray(one), array.dtype).any()
            for one in values
        )
    if array.dtype != np.float64 or not (large := np.abs(array) >= LARGEST_EXACT).any():
        return False
    return any(isinstance(value, int | np.integer) for value in np.array(values, object)[large])


def is_text(value: Any) -> bool:
    if isinstance(value, list):
        return is_text(next((item for item in value if item is not None), None))
    return isinstance(value, _TEXT) or (isinstance(value, np.ndarray) and value.dtype.kind in "UST")


def _scalars(values: Sequence[Any], dtype: np.dtype[Any], place: BatchField) -> NDArray[Any]:
    try:
        return np.fromiter(values, dtype, len(values))
    except OverflowError as error:
        row = next(row for row, value in enumerate(values) if not -(2**63) <= value < 2**63)
        raise ValueError(
            f"cannot batch {place}: {place.name_row(row)} has {values[row]}, which does not fit int64; "
            "give it as a NumPy uint64, or as text"
        ) from error


def _texts(values: Sequence[Any], place: BatchField) -> list[Any]:
    for row, value in enumerate(values):
        is_blank = all(item is None for item in value) if isinstance(value, list) else value is None and place.path
        if not is_text(value) and not is_blank:
            raise TypeError(f"cannot batch {place}: {place.name_row(row)} has {type(value).__name__} among text")
    return [value.tolist() if isinstance(value, np.ndarray | np.generic) else value for value in values]


def as_array(value: Any, row: int, place: BatchField) -> NDArray[Any]:
    try:
        array = plain_array(value)
    except Exception as error:
        error.add_note(f"while batching {place} of {place.name_row(row)}")
        raise
    if isinstance(value, list | tuple) and changes_values(value, array):
        raise _mixed_types(place, row, *["wrap the far dates"] * (array.dtype.kind in "mM"))
    if value is None:
        raise TypeError(
            f"cannot batch {place}: {place.name_row(row)} has None, a missing value; fill or filter it first"
        )
    if array.dtype.kind in "OUS":
        raise TypeError(
            f"cannot batch {place}: {place.name_row(row)} has a {type(value).__name__}, which is neither numbers nor "
            "text; convert it in a map, or pass collate= to batch"
        )
    return array


def _check_shapes(shapes: Sequence[tuple[int, ...]], place: BatchField) -> None:
    for row, shape in enumerate(shapes):
        if shape != shapes[0]:
            ways = "images with image.resize((height, width)) or a crop, and sounds with audio.pad_or_trim"
            advice = f"; bring them to one shape first ({ways}), or use padded_batch or collate="
            raise place.mismatch(f"shape {shapes[0]}", row, f"shape {shape}", advice)


def _mixed_types(place: BatchField, row: int, harm: str = "round the integers") -> ValueError:
    problem = f"its mixed types would {harm} of {place.name_row(row)}"
    return ValueError(f"cannot batch {place}: {problem}; give every sample one dtype")


def common_dtype(arrays: Sequence[NDArray[Any]], place: BatchField) -> np.dtype[Any]:
    """It holds every value exactly."""
    dtypes = {array.dtype for array in arrays}
    dtype: np.dtype[Any] = np.result_type(*dtypes).newbyteorder("=")
    for row, array in enumerate(arrays) if len(dtypes) > 1 else ():
        if array.dtype.kind in "iu" and dtype.kind in "fc" and (np.abs(array.astype(float)) >= LARGEST_EXACT).any():
            raise _mixed_types(place, row)
        if wrapped_times(array, dtype).any():
            raise _mixed_types(place, row, "wrap the far dates")
    return dtype


def wrapped_times(array: NDArray[Any], dtype: np.dtype[Any]) -> NDArray[np.bool_]:
    """Which of them a finer unit cannot reach."""
    if array.dtype.kind not in "mM" or array.dtype == dtype:
        return np.zeros(array.shape, bool)
    step = int(np.ones((), np.int64).astype(array.dtype).astype(dtype).astype(np.int64))
    return np.asarray((np.abs(array.astype(np.int64) * float(step)) >= 2.0**63) & ~np.isnat(array))


def _arrays(arrays: Sequence[NDArray[Any]], pool: Pool, place: BatchField) -> NDArray[Any]:
    _check_shapes([array.shape for array in arrays], place)
    dtype = common_dtype(arrays, place)
    out = pool.empty((len(arrays), *arrays[0].shape), dtype)
    for row, array in enumerate(arrays):
        out[row] = array
    return out
