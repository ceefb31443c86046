"""Text and numbers as the ids of embeddings."""

import struct
from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray

from feedline import _checks, _native
from feedline._columns.columns import ArrayRows, Column, Fields
from feedline._columns.context import TaskContext
from feedline._columns.digest import digest
from feedline._columns.joining import Joined, consolidated
from feedline._columns.keys import Indices, Keys
from feedline._columns.nested import Lists
from feedline._columns.sequences import Sequences
from feedline._columns.texts import Texts
from feedline._forking import cached_property
from feedline.transform import ColumnTransform, Transform

_MISSING_KEY = b"\xfe"
_INT64 = np.dtype(np.int64)


def _key_of(value: Any) -> bytes:
    """As native/tables/ids.cpp makes it of a number."""
    if isinstance(value, str | bytes):
        return value if isinstance(value, bytes) else value.encode(errors="surrogatepass")
    if isinstance(value, int | np.integer | np.bool_) and not isinstance(value, np.timedelta64):
        return b"%d" % int(value)
    value = None if type(value).__name__ == "NAType" else value  # of pandas
    if value is not None and not isinstance(value, float | np.floating):
        raise TypeError(f"only text and numbers have ids, not a {type(value).__name__}")
    if value is None or value != value:
        return _MISSING_KEY
    return b"%d" % value if abs(float(value)) < 2**63 and value.is_integer() else b"\xff" + struct.pack("<d", value)


class _ToIds(ColumnTransform):
    is_random, _is_batched = False, True
    _ids: _native.Buckets | _native.Vocabulary

    def __init__(self, text: str) -> None:
        self._text = text

    def __repr__(self) -> str:
        return self._text

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if name != "_ids"}

    def _apply(self, column: Column, keys: Keys, origins: Indices, context: TaskContext) -> Column:
        if isinstance(column, Fields):
            raise TypeError(f"{self!r} acts on one field, and the element has {column.layout}; pass field= to map")
        if isinstance(column, Joined):
            return consolidated(column.with_each(lambda part: self._apply(part, keys, origins, context)))
        if isinstance(column, Texts):
            return ArrayRows(self._of_texts(column, context), materialized=True)
        if isinstance(column, ArrayRows):
            return ArrayRows(self._of_numbers(column.rows(), context), materialized=True)
        if isinstance(column, Sequences) and not column.is_sparse:
            return Sequences.of_flat(self._of_numbers(column.flat(context.pool), context), column.lengths, column.steps)
        values = column.values(context)
        if isinstance(column, Lists) or any(isinstance(value, list | tuple | np.ndarray) for value in values):
            return Lists([self._of_several([] if value is None else value, context) for value in values])
        return ArrayRows(self._of_several(values, context), materialized=True)

    def _of_several(self, values: Any, context: TaskContext) -> Indices:
        if isinstance(values, np.ndarray) and values.dtype.kind not in "OUST":
            return self._of_numbers(values, context)
        items = np.array(values, object)
        return self._of_texts(Texts.of_bytes(list(map(_key_of, items.flat))), context).reshape(items.shape)

    def _of_texts(self, texts: Texts, context: TaskContext) -> Indices:
        self._ids.of_texts(texts.data, texts.borders, texts.codes, out := context.pool.empty((len(texts),), _INT64))
        return out

    def _of_numbers(self, numbers: NDArray[Any], context: TaskContext) -> Indices:
        if numbers.dtype.kind not in "biuf":
            raise TypeError(f"only text and numbers have ids, not {numbers.dtype}")
        widened = np.ascontiguousarray(numbers, {"f": np.float64, "u": np.uint64}.get(numbers.dtype.kind, np.int64))
        self._ids.of_numbers(widened.reshape(-1), out := context.pool.empty((numbers.size,), _INT64))
        return out.reshape(numbers.shape)


class _Hash(_ToIds):
    def __init__(self, buckets: int) -> None:
        super().__init__(f"hash({buckets})")
        self._buckets = buckets

    @cached_property
    def _ids(self) -> _native.Buckets:  # type: ignore[override]
        return _native.Buckets(self._buckets)


def hash(buckets: int) -> Transform:
    """Gives each text or number an int64 id by a hash, which is the same in every process and every release.

    `7`, `7.0` and `"7"` get one id, and so do None and NaN. Each item of a list gets its own.

    Args:
        buckets: The ids are from 0 to one less than this.

    Example:
        >>> rows = fl.from_arrays({"city": ["Oslo", "Lima", "Oslo"]})
        >>> rows.map(fl.table.hash(1000), field="city").batch(3).peek()
        {'city': array([963, 852, 963])}
    """
    return _Hash(_checks.integer("buckets", buckets, least=1, most=2**63 - 1))


class _Lookup(_ToIds):
    def __init__(self, keys: Texts, numbers: Indices, unknown: int) -> None:
        content = digest([keys.data, keys.borders, numbers])[:16]  # by which a cache file knows it
        super().__init__(f"lookup({len(keys)} entries {content}, unknown={unknown})")
        self._keys, self._numbers, self._unknown = keys, numbers, unknown

    @cached_property
    def _ids(self) -> _native.Vocabulary:  # type: ignore[override]
        return _native.Vocabulary(self._keys.data, self._keys.borders, self._numbers, self._unknown)


def lookup(vocabulary: Iterable[Any] | Mapping[Any, int], *, unknown: int = 0) -> Transform:
    """Gives each text or number its int64 id in a vocabulary.

    `7`, `7.0` and `"7"` are one entry, and so are None and NaN. Each item of a list gets its own id.

    Args:
        vocabulary: A list, whose entries get the ids from 1, or a dict of ids.
        unknown: The id of all that is not in it.

    Example:
        >>> rows = fl.from_arrays({"city": ["Oslo", "Lima", "Bonn"]})
        >>> rows.map(fl.table.lookup(["Lima", "Oslo"]), field="city").batch(3).peek()
        {'city': array([2, 1, 0])}
    """
    if isinstance(vocabulary, str | bytes | set | frozenset) or not isinstance(vocabulary, Iterable):
        kind = type(vocabulary).__name__
        raise TypeError(f"vocabulary must be a list or a dict, not a {kind}; sort a set, so that its ids never change")
    if type(vocabulary).__name__ == "Series" and hasattr(vocabulary, "index"):
        raise TypeError("a Series of pandas may be a list or a dict; pass its tolist() or its to_dict()")
    entries = vocabulary.to_pylist() if hasattr(vocabulary, "to_pylist") else list(vocabulary)
    keys, limits = list(map(_key_of, entries)), {"least": -(2**63), "most": 2**63 - 1}
    if len(places := dict(zip(keys, range(len(keys)), strict=True))) < len(keys):
        twice = next(entries[place] for place, key in enumerate(keys) if places[key] != place)
        raise ValueError(f"the vocabulary has {twice!r} twice")
    numbers = np.arange(1, len(keys) + 1)
    if isinstance(vocabulary, Mapping):
        numbers = np.array([_checks.integer("each id", one, **limits) for one in vocabulary.values()], np.int64)
    return _Lookup(Texts.of_bytes(keys), numbers, _checks.integer("unknown", unknown, **limits))
