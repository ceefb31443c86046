"""Finds and combines trees of `TensorSpec`."""

import contextlib
import functools
from collections.abc import Iterable
from typing import Any

import numpy as np

from feedline import _tree
from feedline.spec import TensorSpec


class _SparseSpec(TensorSpec):
    """Of sparse rows, which stack along the axis that they have."""

    def __eq__(self, other: object) -> bool:
        return isinstance(other, TensorSpec) and (self.shape, self.dtype) == (other.shape, other.dtype)

    __hash__ = TensorSpec.__hash__


def is_sparse(spec: TensorSpec) -> bool:
    return isinstance(spec, _SparseSpec)


def by_dotted_name(spec: Any) -> dict[str, TensorSpec]:
    return {".".join(map(str, path)): leaf for path, leaf in _tree.leaves_by_path(spec)}


def spec_of(value: Any) -> Any:
    return _tree.map_leaves(_leaf_spec, value)


def _leaf_spec(value: Any) -> TensorSpec:
    if isinstance(value, str | bytes):
        return TensorSpec((), str if isinstance(value, str) else bytes)
    if _tree.is_sparse(value):
        return _SparseSpec((1, *value.shape)[-2:], value.dtype)
    try:
        array = np.asarray(value)
    except (ValueError, TypeError, RuntimeError):
        return TensorSpec((), object)
    return TensorSpec(array.shape, array.dtype.kind if array.dtype.kind in "US" else array.dtype)


def of_device_element(element: Any, batched: bool) -> Any:
    """Its arrays may be any framework's, and out of NumPy's reach."""

    def leaf(value: Any) -> TensorSpec:
        spec = _leaf_spec(value)
        with contextlib.suppress(AttributeError, TypeError):  # NumPy lacks some of their types
            spec = TensorSpec(tuple(value.shape), object)
            spec = TensorSpec(spec.shape, str(getattr(value.dtype, "name", value.dtype)).removeprefix("torch."))
        return TensorSpec((None, *spec.shape[1:]), spec.dtype) if batched and spec.shape else spec

    return _tree.map_leaves(leaf, element)


def common_spec(specs: Iterable[Any]) -> Any:
    """Frees each dimension in which the specs differ."""
    return functools.reduce(_common, specs)


def _common(first: Any, second: Any) -> Any:
    layout, other = _tree.layout_of(first), _tree.layout_of(second)
    if layout and layout.matches(other):
        return layout.build(_common(first[name], second[name]) for name in layout.names)
    if layout or other or len(first.shape) != len(second.shape):
        raise ValueError(f"the elements have no spec in common: one is {first}, another {second}")
    shape = (size if size == same else None for size, same in zip(first.shape, second.shape, strict=True))
    return type(first)(shape, np.result_type(first.dtype, second.dtype))


def with_leading(size: int | None, spec: Any) -> Any:
    def stacked(leaf: TensorSpec) -> TensorSpec:
        if isinstance(leaf, _SparseSpec):
            return _SparseSpec((size if leaf.shape[0] == 1 else None, leaf.shape[1]), leaf.dtype)
        return TensorSpec((size, *leaf.shape), leaf.dtype)

    return _tree.map_leaves(stacked, spec)


def without_leading(spec: Any) -> Any:
    def row(leaf: TensorSpec) -> TensorSpec:
        return type(leaf)((1,) * isinstance(leaf, _SparseSpec) + leaf.shape[1:], leaf.dtype)

    return _tree.map_leaves(row, spec)
