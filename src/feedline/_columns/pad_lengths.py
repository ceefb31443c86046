"""Stacks sequences of different lengths, and says which of their items are real."""

import contextlib
import itertools
import threading
from collections.abc import Callable, Iterator, Mapping
from typing import Any

import numpy as np

from feedline import _tree
from feedline._columns import specs
from feedline._columns.collate import BatchField
from feedline._columns.columns import Column, Fields
from feedline._columns.context import TaskContext
from feedline._columns.joining import split_fields
from feedline._columns.keys import Indices
from feedline._columns.ragged import ragged
from feedline.spec import TensorSpec

Path = tuple[Any, ...]
Look = Callable[[], tuple[Any, list[Any]]]  # gives the spec of the elements, and the first few of them


class Padding:
    """Which fields are padded is decided once, from the first elements of epoch 0, so all batches are alike."""

    def __init__(self, look: Look, value: Any, length: int | Mapping[Any, int] | None) -> None:
        self._look, self._value, self._length = look, value, length
        self._free: dict[Path, TensorSpec] | None = None
        self._lock = threading.Lock()

    def __getstate__(self) -> dict[str, Any]:
        return {**vars(self), "_lock": None}

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state, _lock=threading.Lock())

    def __repr__(self) -> str:
        return f"pad_value={self._value!r}, pad_to={self._length!r}"

    @property
    def free(self) -> dict[Path, TensorSpec]:
        with self._lock:
            if self._free is None:
                self._free = self._find_free()
            return self._free

    def _find_free(self) -> dict[Path, TensorSpec]:
        spec, elements = self._look()
        arrays: dict[Path, TensorSpec] = {}
        lengths: dict[Path, set[int]] = {}
        for path, value in itertools.chain.from_iterable(map(_tree.leaves_by_path, elements)):
            leaf = specs.spec_of(value)
            if leaf.shape and leaf.dtype.kind in "biufc" and not _tree.is_sparse(value):
                lengths.setdefault(path, set()).add(leaf.shape[0])
                arrays[path] = leaf if leaf.shape[0] or path not in arrays else arrays[path]
        named = {name for option in (self._value, self._length) if isinstance(option, Mapping) for name in option}
        if unknown := named - {path[-1] for path in arrays if path}:
            raise KeyError(f"padded_batch found no sequence of numbers in the field {unknown.pop()!r}")
        declared = [
            path for path, leaf in _tree.leaves_by_path(spec) if path in arrays and leaf and leaf.shape[:1] == (None,)
        ]
        free = [path for path in arrays if len(lengths[path]) > 1 or named & set(path[-1:])]
        return {path: arrays[path] for path in free or declared or arrays}

    def _option(self, option: Any, path: Path, default: Any) -> Any:
        return option.get(path[-1], default) if isinstance(option, Mapping) else option

    def varies(self) -> bool:
        """Whether a field is padded to the longest of its batch."""
        return any(self._option(self._length, path, None) is None for path in self.free)

    def spec(self, spec: Any, size: int | None) -> Any:
        def leaf(one: TensorSpec, path: Path) -> tuple[Any, Any]:
            if path not in self.free:
                return TensorSpec((size, *one.shape), one.dtype), None
            shape, one = (size, self._option(self._length, path, None)), self.free[path]
            return TensorSpec((*shape, *one.shape[1:]), one.dtype), TensorSpec(shape, bool)

        def walk(node: Any, path: Path) -> tuple[Any, Any]:
            if not (layout := _tree.layout_of(node)):
                return leaf(node, path)
            return _with_masks(layout, [walk(node[name], (*path, name)) for name in layout.names]), None

        values, mask = walk(spec, ())
        return values if mask is None else (values, mask)

    def lengths(self, column: Column, context: TaskContext, place: BatchField) -> Indices:
        """Of each element's longest padded field."""
        column, longest = split_fields(column, context), np.zeros(len(column), np.int64)
        if isinstance(column, Fields):
            for name, inner in column.columns.items():
                longest = np.maximum(longest, self.lengths(inner, context, place.inside(name)))
        elif place.path in self.free:
            longest = np.maximum(ragged(column, context, place).lengths, self._option(self._length, place.path, 0) or 0)
        return longest

    def stack(self, column: Column, context: TaskContext, place: BatchField) -> Any:
        values, mask = self._stack(column, context, place)
        return values if mask is None else (values, mask)

    def _stack(self, column: Column, context: TaskContext, place: BatchField) -> tuple[Any, Any]:
        if isinstance(column := split_fields(column, context), Fields):
            parts = [self._stack(inner, context, place.inside(name)) for name, inner in column.columns.items()]
            return _with_masks(column.layout, parts), None
        if place.path in self.free:
            return self._padded(column, context, place)
        with _advising(place):
            return column.stack(context, place), None

    def _padded(self, column: Column, context: TaskContext, place: BatchField) -> tuple[Any, Any]:
        flat, lengths = ragged(column, context, place)
        if not len(flat):
            usual = self.free[place.path]
            flat = np.empty((0, *(size or 0 for size in usual.shape[1:])), usual.dtype)
        width, longest = self._option(self._length, place.path, None), int(lengths.argmax())
        if width is not None and lengths[longest] > width:
            raise ValueError(
                f"{place} of {place.name_row(longest)} has the length {lengths[longest]}, more than pad_to={width}; "
                "cut or filter such sequences first"
            )
        mask = context.pool.empty((len(lengths), int(lengths[longest]) if width is None else width), np.dtype(bool))
        np.less(np.arange(mask.shape[1]), lengths[:, None], out=mask)
        out = context.pool.empty((*mask.shape, *flat.shape[1:]), flat.dtype)
        out[...] = exactly(self._option(self._value, place.path, 0), flat.dtype, f"pad_value for {place}")
        out[mask] = flat
        return out, mask


def exactly(value: Any, dtype: np.dtype[Any], subject: str) -> Any:
    with np.errstate(all="ignore"):
        converted = np.array(value).astype(dtype)
    if dtype.kind not in "fc" and converted != value:
        raise ValueError(f"{subject} is {value}, which its type {dtype} cannot hold")
    return converted


@contextlib.contextmanager
def _advising(place: BatchField) -> Iterator[None]:
    try:
        yield
    except ValueError as error:
        if place.path and "has shape" in str(error):
            error.add_note(
                f"It has one length in the first elements; to pad it, pass pad_value={{{place.path[-1]!r}: 0}}"
            )
        raise


def _with_masks(layout: _tree.Layout, parts: list[tuple[Any, Any]]) -> Any:
    masks = {f"{name}_mask": mask for name, (_, mask) in zip(layout.names, parts, strict=True) if mask is not None}
    values = layout.build(values for values, _ in parts)
    if layout.kind is not dict:
        return (*values, *masks.values()) if masks else values
    if taken := masks.keys() & values.keys():
        raise ValueError(f"padded_batch adds the field {taken.pop()!r}, which the elements have already; rename theirs")
    return values | masks
