"""Stacks arrays of different sizes, and says which of their items are real."""

import itertools
import numbers
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from feedline import _tree
from feedline._columns import specs
from feedline._columns.blocks import Blocks
from feedline._columns.collate import BatchField, as_array, common_dtype
from feedline._columns.columns import Column, Fields
from feedline._columns.context import TaskContext
from feedline._columns.joining import split_fields
from feedline._columns.keys import Indices
from feedline._columns.ragged import LaterAxesError, ragged
from feedline._forking import Lock
from feedline.spec import TensorSpec

Path = tuple[Any, ...]
Look = Callable[[], tuple[Any, list[Any]]]  # gives the spec of the elements, and the first few of them
Added = dict[str, Any]  # a field's mask and shape, by their suffixes


def check_pad_value(pad_value: Any) -> None:
    for value in pad_value.values() if isinstance(pad_value, Mapping) else [pad_value]:
        if not isinstance(value, numbers.Real | np.bool_):
            raise TypeError(f"pad_value must be a number, or a dict of numbers by field, not {pad_value!r}")


def exactly(value: Any, dtype: np.dtype[Any], subject: str) -> Any:
    with np.errstate(all="ignore"):
        converted = np.array(value).astype(dtype)
    if dtype.kind not in "fc" and converted != value:
        raise ValueError(f"{subject} is {value}, which its type {dtype} cannot hold")
    return converted


@dataclass(frozen=True)
class PaddingOptions:
    pad_value: Any
    pad_to: int | Mapping[Any, int] | None
    side: str = "right"
    multiple_of: int | None = None
    with_shapes: bool = False

    def __str__(self) -> str:
        """Cache files are known by it, so an option with a default shows only where it differs."""
        shown = {name: one for name, one in vars(self).items() if one != getattr(PaddingOptions, name, ...)}
        return ", ".join(f"{name}={value!r}" for name, value in shown.items())


class _Field(NamedTuple):
    """What the first elements have shown of a field of arrays."""

    spec: TensorSpec  # None for each later axis that varies
    is_free: bool  # its first axis is padded, and it gets a mask

    @property
    def is_padded(self) -> bool:
        return self.is_free or None in self.spec.shape


class Padding:
    """Which fields are padded is decided once, from the first elements of epoch 0, so all batches are alike."""

    def __init__(self, look: Look, options: PaddingOptions) -> None:
        self._look, self.options = look, options
        self._fields: dict[Path, _Field] | None = None
        self._lock = Lock()

    def __repr__(self) -> str:
        return str(self.options)

    @property
    def fields(self) -> dict[Path, _Field]:
        with self._lock:
            if self._fields is None:
                self._fields = self._survey()
            return self._fields

    def _survey(self) -> dict[Path, _Field]:
        spec, elements = self._look()
        arrays: dict[Path, list[TensorSpec]] = {}
        for path, value in itertools.chain.from_iterable(map(_tree.leaves_by_path, elements)):
            leaf = specs.spec_of(value)
            if leaf.shape and leaf.dtype.kind in "biufc" and not _tree.is_sparse(value):
                arrays.setdefault(path, []).append(leaf)
        options = self.options.pad_value, self.options.pad_to
        named = {name for option in options if isinstance(option, Mapping) for name in option}
        if unknown := named - {path[-1] for path in arrays if path}:
            raise KeyError(f"padded_batch found no sequence of numbers in the field {unknown.pop()!r}")
        declared = [
            path for path, leaf in _tree.leaves_by_path(spec) if path in arrays and leaf and leaf.shape[:1] == (None,)
        ]
        varying = [path for path in arrays if len({one.shape[0] for one in arrays[path]}) > 1 or named & set(path[-1:])]
        return {path: _Field(_usual(seen), path in (varying or declared or arrays)) for path, seen in arrays.items()}

    def _option(self, option: Any, path: Path, default: Any) -> Any:
        return option.get(path[-1], default) if isinstance(option, Mapping) else option

    def _pad_to(self, path: Path) -> Any:
        return self._option(self.options.pad_to, path, None)

    def _rounded(self, size: Any) -> Any:
        return size + -size % (self.options.multiple_of or 1)

    def varies(self) -> bool:
        """Whether a field is padded to the largest of its batch."""
        fields = self.fields.items()
        return any(None in one.spec.shape or (one.is_free and self._pad_to(path) is None) for path, one in fields)

    def spec(self, spec: Any, size: int | None) -> Any:
        def walk(node: Any, path: Path) -> tuple[Any, Added]:
            if layout := _tree.layout_of(node):
                return _with_added(layout, [walk(node[name], (*path, name)) for name in layout.names]), {}
            if not (field := self.fields.get(path)) or not field.is_padded:
                return TensorSpec((size, *node.shape), node.dtype), {}
            shape = size, self._pad_to(path) if field.is_free else field.spec.shape[0], *field.spec.shape[1:]
            added = {"mask": TensorSpec(shape[:2], bool)} if field.is_free else {}
            added |= {"shape": TensorSpec((size, len(shape) - 1), np.int64)} if self.options.with_shapes else {}
            return TensorSpec(shape, field.spec.dtype), added

        return _whole(*walk(spec, ()))

    def lengths(self, column: Column, context: TaskContext, place: BatchField) -> Indices:
        """Of each element's longest padded field."""
        column, longest = split_fields(column, context), np.zeros(len(column), np.int64)
        if isinstance(column, Fields):
            for name, inner in column.columns.items():
                longest = np.maximum(longest, self.lengths(inner, context, place.inside(name)))
        elif (field := self.fields.get(place.path)) and field.is_free:
            try:
                lengths = ragged(column, context, place).lengths
            except LaterAxesError:
                lengths = np.array(list(map(len, column.values(context))))
            longest = np.maximum(self._rounded(lengths), self._pad_to(place.path) or 0)
        return longest

    def stack(self, column: Column, context: TaskContext, place: BatchField) -> Any:
        return _whole(*self._stack(column, context, place))

    def _stack(self, column: Column, context: TaskContext, place: BatchField) -> tuple[Any, Added]:
        if isinstance(column := split_fields(column, context), Fields):
            parts = [self._stack(inner, context, place.inside(name)) for name, inner in column.columns.items()]
            return _with_added(column.layout, parts), {}
        field = self.fields.get(place.path)
        if not field or not field.is_padded:
            return self._plain(column, context, place), {}
        try:
            padded = self._arrays if None in field.spec.shape or isinstance(column, Blocks) else self._sequences
            out, shapes = padded(column, context, place)
        except LaterAxesError:
            out, shapes = self._arrays(column, context, place)
        added = {"mask": self._mask(shapes[:, 0], out.shape[1], context)} if field.is_free else {}
        return out, added | ({"shape": context.pool.copy(shapes)} if self.options.with_shapes else {})

    def _plain(self, column: Column, context: TaskContext, place: BatchField) -> Any:
        try:
            return column.stack(context, place)
        except ValueError as error:
            if "has shape" not in str(error):
                raise
            if place.path in self.fields and not self.options.with_shapes:  # or batches would differ in their fields
                return self._arrays(column, context, place)[0]
            raise _advised(error, place) from None

    def _mask(self, lengths: Indices, width: int, context: TaskContext) -> NDArray[np.bool_]:
        places = np.arange(width)[:: -1 if self.options.side == "left" else 1]
        np.less(places, lengths[:, None], out=(mask := context.pool.empty((len(lengths), width), np.dtype(bool))))
        return mask

    def _pad_value(self, dtype: np.dtype[Any], place: BatchField) -> Any:
        return exactly(self._option(self.options.pad_value, place.path, 0), dtype, f"pad_value for {place}")

    def _width(self, lengths: Indices, place: BatchField) -> int:
        width, longest = self._pad_to(place.path), int(lengths.argmax())
        if width is not None and lengths[longest] > width:
            raise ValueError(
                f"{place} of {place.name_row(longest)} has the length {lengths[longest]}, more than pad_to={width}; "
                "cut or filter such sequences first"
            )
        return int(width or self._rounded(lengths[longest]))

    def _sequences(self, column: Column, context: TaskContext, place: BatchField) -> tuple[Any, Indices]:
        """With the shape of each row. Only the first axis varies."""
        flat, lengths = ragged(column, context, place)
        if not len(flat):
            usual = self.fields[place.path].spec
            flat = np.empty((0, *(size or 0 for size in usual.shape[1:])), usual.dtype)
        mask = self._mask(lengths, self._width(lengths, place), context)
        out = context.pool.empty((*mask.shape, *flat.shape[1:]), flat.dtype)
        out[...] = self._pad_value(flat.dtype, place)
        out[mask] = flat
        return out, np.column_stack([lengths, *(np.full(len(lengths), size) for size in flat.shape[1:])])

    def _arrays(self, column: Column, context: TaskContext, place: BatchField) -> tuple[Any, Indices]:
        """The same where any axis may vary. An empty list has no say in the type or the other axes."""
        usual, is_free = self.fields[place.path]
        values = column.stand_ins() if isinstance(column, Blocks) else column.values(context)
        arrays = [as_array(value, row, place) for row, value in enumerate(values)]
        nothing = np.empty((0, *(size or 0 for size in usual.shape[1:])), usual.dtype)
        arrays = [nothing if array.shape == (0,) else array for array in arrays]
        for row, array in enumerate(arrays):
            if array.ndim != arrays[0].ndim or not array.ndim or (len(array) != len(arrays[0]) and not is_free):
                error = place.mismatch(f"shape {arrays[0].shape}", row, f"shape {array.shape}")
                raise _advised(error, place) if array.ndim == arrays[0].ndim else error
        shapes = np.array([array.shape for array in arrays], np.int64)
        known = [size is None for size in usual.shape] if len(usual.shape) == shapes.shape[1] else False
        sizes = np.where((np.ptp(shapes, axis=0) > 0) | known, self._rounded(shapes.max(axis=0)), shapes[0]).tolist()
        sizes[0] = self._width(shapes[:, 0], place) if is_free else sizes[0]
        out = context.pool.empty((len(arrays), *sizes), common_dtype(arrays, place))
        value = self._pad_value(out.dtype, place)
        for row, array in enumerate(arrays):
            inside = _padded_around(out[row], array.shape, value, self.options.side)
            if isinstance(column, Blocks):
                column.blocks[row].made(context, inside)
            else:
                inside[...] = array
        return out, shapes


def _padded_around(out: NDArray[Any], shape: Sequence[int], value: Any, side: str) -> NDArray[Any]:
    """Fills all of `out` but a part of that shape, and gives the part."""
    for axis, size in enumerate(shape):
        cut, before = out.shape[axis] - size if side == "left" else size, (slice(None),) * axis
        head, tail = out[(*before, slice(cut))], out[(*before, slice(cut, None))]
        padding, out = (head, tail) if side == "left" else (tail, head)
        padding[...] = value
    return out


def _usual(seen: list[TensorSpec]) -> TensorSpec:
    filled = [one for one in seen if one.shape[0]] or seen[:1]
    last = filled[-1]
    later = zip(*(one.shape[1:] for one in filled if len(one.shape) == len(last.shape)), strict=True)
    return TensorSpec((last.shape[0], *(sizes[0] if len(set(sizes)) == 1 else None for sizes in later)), last.dtype)


def _advised(error: ValueError, place: BatchField) -> ValueError:
    if place.path:
        error.add_note(f"It has one length in the first elements; to pad it, pass pad_value={{{place.path[-1]!r}: 0}}")
    return error


def _whole(values: Any, added: Added) -> Any:
    return (values, *added.values()) if added else values


def _with_added(layout: _tree.Layout, parts: list[tuple[Any, Added]]) -> Any:
    added = {
        f"{name}_{suffix}": own[suffix]
        for suffix in ("mask", "shape")
        for name, (_, own) in zip(layout.names, parts, strict=True)
        if suffix in own
    }
    values = layout.build(values for values, _ in parts)
    if layout.kind is not dict:
        return (*values, *added.values()) if added else values
    if taken := added.keys() & values.keys():
        raise ValueError(f"padded_batch adds the field {taken.pop()!r}, which the elements have already; rename theirs")
    return values | added
