"""What a column of any Arrow type becomes, given where it has gaps."""

from __future__ import annotations

import dataclasses
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from feedline._readers.tables import TEXT


@dataclasses.dataclass(frozen=True)
class Shape:
    """Its `repr` is part of the identity of cache files."""

    kind: str  # "number", "text", "bytes", "list" or "struct"
    dtype: np.dtype[Any] | None = None
    children: tuple[tuple[str, Shape], ...] = ()
    length: int | None = None
    inner: tuple[int, ...] = ()  # the further dimensions of a tensor
    marks_nulls: bool = dataclasses.field(default=False, repr=False)  # in a leaf of their own, since no value can

    def widths(self, top: bool = True) -> Iterator[int]:
        """Of each leaf, the bytes in a row; -1 where that varies."""
        if self.marks_nulls:
            yield 1 if top else -1
        if self.kind != "struct":
            yield -1 if not top else self.dtype.itemsize if self.dtype else 8
        if self.kind in ("text", "bytes"):
            yield -1
        for _, child in self.children:
            yield from child.widths(top and self.kind == "struct")

    @property
    def blank(self) -> Any:
        """What a batch has where this is missing."""
        if self.kind == "struct":
            return {name: child.blank for name, child in self.children}
        if self.dtype is None or self.dtype.kind not in "fmM":
            return None
        return np.array("nan" if self.dtype.kind == "f" else "NaT", self.dtype)[()]


class Gaps(NamedTuple):
    """The paths of the columns that have missing values, and of those with integers that float64 may round."""

    nulls: set[str]
    large: set[str]


def is_wrapper(kind: Any) -> bool:
    return pa.types.is_dictionary(kind) or pa.types.is_run_end_encoded(kind) or isinstance(kind, pa.BaseExtensionType)


def unwrapped(kind: Any) -> Any:
    return kind.storage_type if isinstance(kind, pa.BaseExtensionType) else kind.value_type


def absent_paths(kind: Any, stored: Any, path: str) -> Iterator[str]:
    """Those within `kind` for which a file, whose type is `stored` or None, has no values at all."""
    if stored is not None and pa.types.is_null(stored):
        stored = None
    if pa.types.is_struct(kind) and (stored is None or pa.types.is_struct(stored)):
        own = {field.name: field.type for field in stored or ()}
        for field in kind:
            yield from absent_paths(field.type, own.get(field.name), f"{path}.{field.name}")
    elif stored is None and not pa.types.is_nested(kind):
        yield path
    elif stored is not None and stored != kind and all(hasattr(one, "value_field") for one in (kind, stored)):
        yield from absent_paths(kind.value_type, stored.value_type, f"{path}.list.element")


def shape_of(kind: Any, path: str, gaps: Gaps, dtype: np.dtype[Any] | None, listed_in: str | None = None) -> Shape:
    """`listed_in` is the path of the outermost list above it."""
    if isinstance(kind, pa.FixedShapeTensorType) and (order := kind.permutation or []) == sorted(order):
        shape = shape_of(kind.storage_type, path, gaps, dtype, listed_in)
        return dataclasses.replace(shape, length=kind.shape[0], inner=tuple(kind.shape[1:]))
    if is_wrapper(kind):
        return shape_of(unwrapped(kind), path, gaps, dtype, listed_in)
    if pa.types.is_union(kind) or pa.types.is_interval(kind):
        raise TypeError(f"the column {path!r} is of the type {kind}, which NumPy lacks; convert it, or leave it out")
    if pa.types.is_struct(kind):
        children = [(one.name, shape_of(one.type, f"{path}.{one.name}", gaps, dtype, listed_in)) for one in kind]
        return Shape("struct", children=tuple(children), marks_nulls=True)
    if pa.types.is_nested(kind):
        item = pa.struct([kind.key_field, kind.item_field]) if pa.types.is_map(kind) else kind.value_type
        child = shape_of(item, path, gaps, dtype, listed_in or path)
        return Shape("list", children=(("", child),), length=getattr(kind, "list_size", None))
    if dtype is not None:
        return Shape("text") if dtype == TEXT else Shape("number", dtype)
    if "binary" in str(kind):
        return Shape("bytes")
    if "string" in str(kind) or pa.types.is_null(kind) or pa.types.is_time(kind):
        return Shape("text")
    if pa.types.is_temporal(kind):
        unit = getattr(kind, "unit", "D" if kind == pa.date32() else "ms")
        return Shape("number", np.dtype(f"{'m' if pa.types.is_duration(kind) else 'M'}8[{unit}]"))
    if pa.types.is_decimal(kind) and kind.scale:
        return Shape("number", np.dtype(np.float64))
    own = np.dtype(np.int64) if pa.types.is_decimal(kind) else pa.array([], kind).to_numpy(zero_copy_only=False).dtype
    if own.kind == "f":
        return Shape("number", own)
    if listed_in:  # the statistics count an empty list as a null too, so only the rows themselves can tell
        return Shape("number", own, marks_nulls=any(one.startswith(f"{listed_in}.") for one in gaps.nulls))
    if path in gaps.nulls:
        return Shape("text") if path in gaps.large else Shape("number", np.dtype(np.float64))
    return Shape("number", own)
