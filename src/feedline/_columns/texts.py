"""Text and bytes as Arrow keeps them. They become Python's objects only when someone asks for those."""

from __future__ import annotations

import itertools
from collections.abc import Sequence
from typing import Any

import numpy as np

from feedline import _native
from feedline._columns.collate import BatchField
from feedline._columns.columns import Choice, Column, Objects
from feedline._columns.context import TaskContext
from feedline._columns.keys import Indices
from feedline._memory import Bytes

_LONG = 256  # bytes, beside which an object costs little
_OBJECT_BYTES = 49


class Texts(Column):
    """Entry n is `data[borders[n]:borders[n + 1]]`. A row has the entry that its code names, or None for -1.

    Without codes, row n has entry n. Text is valid UTF-8.
    """

    def __init__(self, data: Bytes, borders: Indices, codes: Indices | None = None, is_text: bool = True) -> None:
        self.data, self.borders, self.codes, self.is_text = data, borders, codes, is_text

    @classmethod
    def of_bytes(cls, items: Sequence[bytes]) -> Texts:
        borders = np.fromiter(itertools.accumulate(map(len, items), initial=0), np.int64, len(items) + 1)
        return cls(np.frombuffer(b"".join(items), np.uint8), borders, is_text=False)

    @classmethod
    def joined(cls, parts: Sequence[Texts]) -> Texts:
        """With the bytes of their rows alone, or of their entries where those are fewer."""
        parts = [part._trimmed() for part in parts]
        sizes = [len(part.data) for part in parts]
        borders = [
            part.borders[1:] + start for part, start in zip(parts, itertools.accumulate([0, *sizes]), strict=False)
        ]
        codes, first = [], 0
        for part in parts if any(part.codes is not None for part in parts) else ():
            own = np.arange(len(part)) if part.codes is None else part.codes
            codes.append(np.where(own < 0, -1, own + first))
            first += len(part.borders) - 1
        data, all_codes = np.concatenate([part.data for part in parts]), np.concatenate(codes) if codes else None
        return cls(data, np.concatenate([[0], *borders]), all_codes, parts[0].is_text)

    def __len__(self) -> int:
        return len(self.borders) - 1 if self.codes is None else len(self.codes)

    def take(self, rows: Choice) -> Texts:
        if self.codes is None and isinstance(rows, slice) and (span := range(len(self))[rows]).step == 1:
            return Texts(self.data, self.borders[span.start : span.start + len(span) + 1], None, self.is_text)
        codes = (
            self.codes[rows]
            if self.codes is not None
            else np.arange(len(self))[rows]
            if isinstance(rows, slice)
            else rows
        )
        return Texts(self.data, self.borders, np.ascontiguousarray(codes), self.is_text)

    def _spans(self) -> tuple[Indices, Indices]:
        if self.codes is None:
            return self.borders[:-1], self.borders[1:]
        return self.borders[np.maximum(self.codes, 0)], self.borders[self.codes + 1]

    def values(self, context: TaskContext) -> list[Any]:
        if self.codes is not None and len(self.borders) < len(self):
            entries = Texts(self.data, self.borders, None, self.is_text).values(context)
            return _native.pick([None, *entries], self.codes + 1)
        spans = self.data, *self._spans()
        items: list[Any] = _native.decode_slices(*spans, "utf-8") if self.is_text else _native.slices(*spans)
        for row in () if self.codes is None else np.flatnonzero(self.codes < 0).tolist():
            items[row] = None
        return items

    def stack(self, context: TaskContext, place: BatchField) -> list[Any]:
        return self.values(context)

    def materialize(self, context: TaskContext) -> Column:
        return self if self.row_bytes() <= _LONG else Objects(self.values(context))

    def decoded(self, context: TaskContext) -> Texts:
        return self

    def _trimmed(self) -> Texts:
        """Its data has nothing but its entries, which are no more than its rows."""
        if self.codes is None or len(self.borders) <= len(self) + 1:
            return Texts(
                self.data[self.borders[0] : self.borders[-1]], self.borders - self.borders[0], self.codes, self.is_text
            )
        starts, ends = self._spans()
        borders = np.append(0, np.cumsum(sizes := ends - starts))
        _native.gather_runs(self.data, 1, starts, sizes, data := np.empty(borders[-1], np.uint8))
        codes = np.where(self.codes < 0, -1, np.arange(len(self))) if (self.codes < 0).any() else None
        return Texts(data, borders, codes, self.is_text)

    def compact(self) -> Texts:
        return Texts.joined([self])

    def row_bytes(self) -> int:
        """With its object, since most become one."""
        return _OBJECT_BYTES + self.mean_size()

    def mean_size(self) -> int:
        return int(self.borders[-1] - self.borders[0]) // max(len(self.borders) - 1, 1)

    def __reduce__(self) -> tuple[Any, ...]:
        own = self._trimmed()
        return Texts, (own.data, own.borders, own.codes, own.is_text)
