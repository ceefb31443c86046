"""A column of any Arrow type as flat arrays, its leaves, and back as a column of feedline's."""

from __future__ import annotations

import itertools
import math
from collections.abc import Iterator
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from feedline import _native
from feedline._columns.collate import LARGEST_EXACT, wrapped_times
from feedline._columns.columns import ArrayRows, Column, Fields, Objects
from feedline._columns.context import TaskContext
from feedline._columns.joining import starts_of
from feedline._columns.keys import Indices
from feedline._columns.nested import Nested
from feedline._columns.sequences import Sequences
from feedline._memory import Bytes
from feedline._readers.parquet.shapes import Shape

Leaf = tuple[Bytes, Indices]  # the bytes, and where each row's begin and end
_MISSING = -1  # as a length
_PLAIN_STRINGS = {"text": [pa.string()], "bytes": [pa.binary()]}


def flatten(array: Any, shape: Shape, borders: Indices, bad: Any) -> Iterator[Leaf]:
    """Row i has the items from `borders[i]`. Sets `bad` for the rows with a value that their type cannot hold."""
    array = array.storage if isinstance(array, pa.ExtensionArray) else array
    array = array.dictionary_decode() if pa.types.is_dictionary(array.type) else array
    if shape.marks_nulls:
        yield array.is_null().to_numpy(zero_copy_only=False).view(np.uint8), borders
    if pa.types.is_null(array.type) and shape.kind != "struct":
        array = array.cast(pa.list_(pa.null()) if shape.kind == "list" else pa.int8() if shape.dtype else pa.string())
    if shape.kind == "struct":
        stored = [] if pa.types.is_null(array.type) else [field.name for field in array.type]
        for name, child in shape.children:
            inner = pc.struct_field(array, [name]) if name in stored else pa.nulls(len(array))
            yield from flatten(inner, child, borders, bad)
    elif shape.dtype:
        values, unfit = _numbers(array, shape.dtype, shape.marks_nulls)
        if unfit is not False:
            bad[np.searchsorted(borders, np.flatnonzero(unfit), "right") - 1] = True
        yield np.ascontiguousarray(values).view(np.uint8), borders * shape.dtype.itemsize
    elif len(array) and not array.null_count and array.type in _PLAIN_STRINGS.get(shape.kind, ()):
        _, offsets, data = array.buffers()  # each of Arrow's functions would hand the GIL over
        ends = np.frombuffer(offsets, np.int32, len(array) + 1, 4 * array.offset).astype(np.int64)
        yield np.diff(ends).view(np.uint8), borders * 8
        yield np.frombuffer(data or b"", np.uint8), ends[borders]
    else:
        if pa.types.is_map(array.type):
            array = array.cast(pa.list_(pa.struct([array.type.key_field, array.type.item_field])))
        elif shape.kind != "list":
            array = array.cast(pa.large_string() if shape.kind == "text" else pa.large_binary())
        lengths = pc.list_value_length(array) if shape.kind == "list" else pc.binary_length(array)
        lengths = lengths.fill_null(_MISSING).to_numpy().astype(np.int64)
        yield lengths.view(np.uint8), borders * 8
        inner = np.append(0, np.cumsum(np.maximum(lengths, 0)))[borders]
        if shape.kind == "list":
            yield from flatten(array.flatten(), shape.children[0][1], inner, bad)
        else:
            array = array.drop_null()
            _, offsets, data = array.buffers()
            first = np.frombuffer(offsets, np.int64)[array.offset] if len(array) else 0
            yield np.frombuffer(data or b"", np.uint8)[first:], inner


def _numbers(array: Any, dtype: np.dtype[Any], nulls_are_marked: bool) -> tuple[Any, Any]:
    if dtype.kind in "iuf" and len(array) and not array.null_count and array.type == pa.from_numpy_dtype(dtype):
        return np.frombuffer(array.buffers()[1], dtype, len(array), array.offset * dtype.itemsize), False
    if dtype.kind in "mM":
        if array.null_count == len(array):
            return np.full(len(array), "NaT", dtype), False
        source = array.to_numpy(zero_copy_only=False)
        wrapped = wrapped_times(source, dtype)
        return np.where(wrapped, np.zeros_like(source), source).astype(dtype, copy=False), wrapped
    if not (pa.types.is_integer(array.type) or pa.types.is_floating(array.type) or pa.types.is_boolean(array.type)):
        array = array.cast(
            pa.float64() if dtype.kind == "f" and getattr(array.type, "scale", None) != 0 else pa.int64()
        )
    missing = array.is_null().to_numpy(zero_copy_only=False) if array.null_count else False
    filler = pa.scalar(0).cast(array.type)
    source = (array.fill_null(filler) if array.null_count else array).to_numpy(zero_copy_only=False)
    with np.errstate(all="ignore"):
        values = source.astype(dtype, copy=bool(array.null_count))
    if dtype.kind != "f":
        return values, (missing & (not nulls_are_marked)) | (values is not source and values != source)
    if array.null_count:
        values[missing] = np.nan
    if source.dtype.kind in "iu" and dtype == np.float64:
        return values, np.abs(values) >= LARGEST_EXACT
    return values, values is not source and np.isinf(values) & np.isfinite(source)


def rebuild(leaves: Iterator[Bytes], shape: Shape, count: int) -> Column:
    nulls = next(leaves).view(bool) if shape.marks_nulls else None
    column = _rebuilt(leaves, shape, count)
    if nulls is None or not nulls.any():
        return column
    values = column.values(TaskContext())
    return Nested(
        [None if null else value for null, value in zip(nulls.tolist(), values, strict=True)], blank=shape.blank
    )


def _with_gaps(items: list[Any], shape: Shape) -> Any:
    """A list of integers is one of floats if it has a gap, unless that would round them."""
    if None not in items:
        array = np.array(items, shape.children[0][1].dtype)
    elif any(item is not None and abs(int(item)) >= LARGEST_EXACT for item in items):
        return [None if item is None else str(item) for item in items]
    else:
        array = np.array(items, np.float64)
    return array.reshape(-1, *shape.inner)


def _rebuilt(leaves: Iterator[Bytes], shape: Shape, count: int) -> Column:
    if shape.kind == "struct":
        return Fields(dict, {name: rebuild(leaves, child, count) for name, child in shape.children}, count)
    if shape.dtype:
        return ArrayRows(next(leaves).view(shape.dtype), materialized=True)
    stored = next(leaves).view(np.int64)
    lengths = np.maximum(stored, 0)
    starts = starts_of(lengths)
    column: Column
    if shape.kind == "text":
        column = Objects(_native.decode_slices(next(leaves), starts, starts + lengths, "utf-8"))
    elif shape.kind == "bytes":
        column = Objects(_native.slices(next(leaves), starts, starts + lengths))
    else:
        inner = shape.children[0][1]
        items = rebuild(leaves, inner, int(lengths.sum()))
        if isinstance(items, ArrayRows):
            column = Sequences.of_flat(
                items.array.reshape(-1, *shape.inner), lengths // math.prod(shape.inner), shape.length
            )
        else:
            values = items.values(TaskContext()) if len(items) else []
            lists = [values[a:b] for a, b in itertools.pairwise([*starts.tolist(), len(values)])]
            column = Objects([_with_gaps(one, shape) for one in lists] if inner.dtype else lists)
    if (stored == _MISSING).any():
        rows = zip(stored.tolist(), column.values(TaskContext()), strict=True)
        return Objects([None if length == _MISSING else value for length, value in rows])
    return column
