"""An element as bytes, plus a JSON-safe layout that says how to read them. docs/formats.md describes both."""

import math
import os
import struct
from typing import Any

import numpy as np
from numpy.typing import NDArray

from feedline import _memory, _tree
from feedline._columns.columns import ArrayRows, Column, Fields

_WORD = struct.Struct("<q")
_NUMBERS = {int: "<i8", float: "<f8"}
_ARRAY_KINDS = "biufcmMSU"


class Encoder:
    def __init__(self) -> None:
        self.parts: list[Any] = []
        self.size = 0
        self.counts: list[int] = []  # every length and dimension: rows that agree in these have one stride

    def _put(self, data: bytes | _memory.Bytes) -> None:
        self.parts += [data, bytes(-len(data) % 8)]
        self.size += len(data) + -len(data) % 8

    def _count(self, *counts: int) -> None:
        self.counts += counts
        self._put(struct.pack(f"<{len(counts)}q", *counts))

    def encode(self, value: Any) -> Any:
        """Appends `value`, and returns its layout."""
        if value is None or type(value) is bool:
            return ["constant", value]
        if type(value) in _NUMBERS:
            self._put(np.array(value, _NUMBERS[type(value)]).tobytes())
            return [type(value).__name__]
        if isinstance(value, str | bytes | os.PathLike):
            text = os.fspath(value)
            data = text.encode("utf-8", "surrogatepass") if isinstance(text, str) else text
            self._count(len(data))
            self._put(data)
            return ["str" if isinstance(text, str) else "bytes"]
        if isinstance(value, list):
            return self._list(value)
        if layout := _tree.layout_of(value):
            if not all(isinstance(name, str | int) for name in layout.names):
                raise TypeError(f"field names must be text or integers, not {list(layout.names)}")
            return [
                "dict" if layout.kind is dict else "tuple",
                [[name, self.encode(value[name])] for name in layout.names],
            ]
        if _tree.is_sparse(value):
            matrix = value.tocsr()
            kind = "csr_matrix" if type(matrix).__name__ == "csr_matrix" else "csr_array"
            return [kind, self.encode((matrix.data, matrix.indices, matrix.indptr, list(map(int, matrix.shape))))]
        array = np.asarray(value)
        if array.dtype.kind not in _ARRAY_KINDS:
            raise TypeError(f"a {type(value).__name__} of {array.dtype} is neither numbers nor text")
        self._count(*array.shape)
        self._put(_memory.bytes_of(np.ascontiguousarray(array)))
        return ["scalar" if isinstance(value, np.generic) else "array", array.dtype.str, array.ndim]

    def _list(self, items: list[Any]) -> Any:
        self._count(len(items))
        if len(kinds := set(map(type, items))) == 1 and (kind := kinds.pop()) in _NUMBERS:
            self._put(np.array(items, _NUMBERS[kind]).tobytes())
            return ["list", [[kind.__name__]]]
        layouts = [self.encode(item) for item in items]
        return ["list", layouts[:1] if all(layout == layouts[0] for layout in layouts) else layouts]


def has_only_arrays(layout: Any) -> bool:
    if layout[0] in ("dict", "tuple"):
        return all(has_only_arrays(inner) for _, inner in layout[1])
    return layout[0] in ("array", "scalar") and np.dtype(layout[1]).kind not in "SU"


class Decoder:
    """Arrays come back as read-only views of `memory`."""

    def __init__(self, memory: _memory.Bytes, offset: int) -> None:
        self._memory, self._offset = memory, offset

    def _take(self, dtype: str, shape: tuple[int, ...]) -> NDArray[Any]:
        kind = np.dtype(dtype)
        if kind.kind not in _ARRAY_KINDS:
            raise ValueError(f"{dtype!r} is not a dtype of numbers or text")
        array: NDArray[Any] = np.ndarray(shape, kind, self._memory, self._offset)
        self._offset += math.ceil(array.nbytes / 8) * 8
        return array

    def _count(self) -> int:
        (count,) = _WORD.unpack_from(self._memory.data, self._offset)
        self._offset += _WORD.size
        if count < 0:
            raise ValueError("a length is negative")
        return int(count)

    def decode(self, layout: Any) -> Any:
        match layout:
            case ["array" | "scalar" as kind, dtype, dimensions]:
                array = self._take(dtype, tuple(self._count() for _ in range(dimensions)))
                return array[()] if kind == "scalar" else array
            case ["dict", fields]:
                return {name: self.decode(inner) for name, inner in fields}
            case ["tuple", fields]:
                return tuple(self.decode(inner) for _, inner in fields)
            case ["constant", value]:
                return value
            case ["int" | "float" as kind]:
                return self._take(f"<{kind[0]}8", ()).item()
            case ["str" | "bytes" as kind]:
                data = self._take("u1", (self._count(),)).tobytes()
                return data.decode("utf-8", "surrogatepass") if kind == "str" else data
            case ["list", [["int" | "float" as kind]]]:
                return self._take(f"<{kind[0]}8", (self._count(),)).tolist()
            case ["list", layouts]:
                return [self.decode(layouts[item % len(layouts)]) for item in range(self._count())]
            case ["csr_matrix" | "csr_array" as kind, inner]:
                import scipy.sparse

                *arrays, shape = self.decode(inner)
                matrix = getattr(scipy.sparse, kind)(tuple(arrays), shape=tuple(shape), copy=True)
                matrix.check_format()
                return matrix
        raise ValueError(f"{layout!r} is not a layout")

    def columns(self, layout: Any, rows: int, stride: int) -> Column:
        """All rows of a file in which they are alike, with no work per row."""
        if layout[0] in ("dict", "tuple"):
            columns = {name: self.columns(inner, rows, stride) for name, inner in layout[1]}
            return Fields(dict if layout[0] == "dict" else tuple, columns, rows)
        start = self._offset + _WORD.size * layout[2]
        first = self.decode(["array", *layout[1:]])
        return ArrayRows(np.ndarray((rows, *first.shape), first.dtype, self._memory, start, (stride, *first.strides)))
