"""A column of any Arrow type as flat arrays, its leaves, and back as a column of feedline's."""

from __future__ import annotations

import itertools
import math
from collections.abc import Iterator
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from feedline._columns.collate import LARGEST_EXACT, wrapped_times
from feedline._columns.columns import ArrayRows, Column, Fields
from feedline._columns.context import TaskContext
from feedline._columns.joining import starts_of
from feedline._columns.keys import Indices
from feedline._columns.nested import Lists, Nested
from feedline._columns.sequences import Sequences
from feedline._columns.texts import Texts
from feedline._memory import Bytes
from feedline._readers.arrow.shapes import Shape

Leaf = tuple[Bytes, Indices | None]  # the bytes, and where each row's begin and end, unless all have one width
_MISSING = -1  # as a length
_PLAIN_STRINGS = {"text": [pa.string(), pa.large_string()], "bytes": [pa.binary(), pa.large_binary()]}


def flat_column(array: Any, shape: Shape) -> tuple[Column, Any]:
    """Of single numbers or texts, in Arrow's own buffers if it can be. With the rows that do not fit, or False."""
    array = array.storage if isinstance(array, pa.ExtensionArray) else array
    is_coded = isinstance(array, pa.DictionaryArray)
    if shape.dtype:
        values, unfit = _numbers(array.dictionary_decode() if is_coded else array, shape.dtype, False)
        return ArrayRows(values, materialized=True), unfit
    if not is_coded:
        return texts_of(array, shape.kind), False
    entries, codes = texts_of(array.dictionary, shape.kind), array.indices
    codes = (codes.cast(pa.int64()).fill_null(-1) if codes.null_count else codes).to_numpy().astype(np.int64)
    codes = codes if entries.codes is None else np.append(entries.codes, -1)[codes]
    return Texts(entries.data, entries.borders, codes, entries.is_text), False


def texts_of(array: Any, kind: str) -> Texts:
    small, large = _PLAIN_STRINGS[kind]
    array = array if array.type in (small, large) else array.cast(large)
    borders, data = np.zeros(1, np.int64), b""
    if len(array):
        (_, offsets, data), dtype = array.buffers(), np.dtype(np.int32 if array.type == small else np.int64)
        borders = np.frombuffer(offsets, dtype, len(array) + 1, dtype.itemsize * array.offset).astype(
            np.int64, copy=False
        )
    codes = np.where(_are_null(array), -1, np.arange(len(array))) if array.null_count else None
    return Texts(np.frombuffer(data or b"", np.uint8), borders, codes, kind == "text")


def _are_null(array: Any) -> Any:
    return array.is_null().to_numpy(zero_copy_only=False)


def flatten(array: Any, shape: Shape, borders: Indices | None, bad: Any) -> Iterator[Leaf]:
    """Row i has the items from `borders[i]`, or item i. Sets `bad` for rows with a value that does not fit its type."""

    def leaf(values: Any) -> Leaf:
        return np.ascontiguousarray(values).view(np.uint8), None if borders is None else borders * values.itemsize

    while isinstance(array, pa.ExtensionArray | pa.DictionaryArray):
        array = array.storage if isinstance(array, pa.ExtensionArray) else array.dictionary_decode()
    if shape.marks_nulls:
        yield leaf(_are_null(array))
    if shape.kind == "struct":
        stored = [] if pa.types.is_null(array.type) else [field.name for field in array.type]
        for name, child in shape.children:
            inner = pc.struct_field(array, [name]) if name in stored else pa.nulls(len(array))
            yield from flatten(inner, child, borders, bad)
    elif shape.dtype:
        values, unfit = _numbers(array, shape.dtype, shape.marks_nulls)
        if unfit is not False:
            bad[unfit if borders is None else np.searchsorted(borders, np.flatnonzero(unfit), "right") - 1] = True
        yield leaf(values)
    elif shape.kind == "list":
        if pa.types.is_map(array.type):
            array = array.cast(pa.list_(pa.struct([array.type.key_field, array.type.item_field])))
        array = array.cast(pa.list_(pa.null())) if pa.types.is_null(array.type) else array
        yield leaf(lengths := pc.list_value_length(array).fill_null(_MISSING).to_numpy().astype(np.int64))
        inner = np.append(0, np.cumsum(np.maximum(lengths, 0)))
        yield from flatten(array.flatten(), shape.children[0][1], inner if borders is None else inner[borders], bad)
    else:
        texts = texts_of(array, shape.kind)
        lengths = np.diff(texts.borders)
        if texts.codes is not None:  # a missing one may have bytes too, which go with it
            lengths = np.where(texts.codes < 0, _MISSING - lengths, lengths)
        yield leaf(lengths)
        yield texts.data, texts.borders if borders is None else texts.borders[borders]


def _numbers(array: Any, dtype: np.dtype[Any], nulls_are_marked: bool) -> tuple[Any, Any]:
    if dtype.kind in "iuf" and len(array) and not array.null_count and array.type == pa.from_numpy_dtype(dtype):
        return np.frombuffer(array.buffers()[1], dtype, len(array), array.offset * dtype.itemsize), False
    array = array.cast(pa.int8()) if pa.types.is_null(array.type) else array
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
    missing = _are_null(array) if array.null_count else False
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
    if shape.kind != "list":
        is_missing = stored < 0
        codes = np.where(is_missing, -1, np.arange(count)) if is_missing.any() else None
        sizes = stored if codes is None else np.where(is_missing, _MISSING - stored, stored)
        return Texts(next(leaves), np.append(0, np.cumsum(sizes)), codes, shape.kind == "text")
    lengths, inner = np.maximum(stored, 0), shape.children[0][1]
    items = rebuild(leaves, inner, int(lengths.sum()))
    column: Column
    if isinstance(items, ArrayRows):
        column = Sequences.of_flat(
            items.array.reshape(-1, *shape.inner), lengths // math.prod(shape.inner), shape.length
        )
    else:
        values = items.values(TaskContext()) if len(items) else []
        lists = [values[a:b] for a, b in itertools.pairwise([*starts_of(lengths).tolist(), len(values)])]
        column = Lists([_with_gaps(one, shape) for one in lists] if inner.dtype else lists)
    if (stored == _MISSING).any():
        rows = zip(stored.tolist(), column.values(TaskContext()), strict=True)
        return Lists([None if length == _MISSING else value for length, value in rows])
    return column
