"""Records of one block, on their way to be parsed."""

from __future__ import annotations

from typing import Any

import numpy as np

from feedline import _native
from feedline._budget import budget
from feedline._columns.columns import Choice, Column
from feedline._columns.joining import starts_of
from feedline._columns.keys import Indices
from feedline._memory import Bytes
from feedline._readers.raw import Raw
from feedline._readers.records.format import Block, Format, Records, place
from feedline.errors import DataError


class RawRecords(Raw):
    def __init__(self, data: Bytes, table: Indices, path: str, dialect: Any, damaged: dict[int, str]) -> None:
        """For each record `table` has its start and size in `data`, and its offset, line and number in the file."""
        self._data, self._table, self._path, self._dialect, self._damaged = data, table, path, dialect, damaged
        self.places = table[2]

    @classmethod
    def of(cls, block: Block, path: str, dialect: Any, before: int | None) -> RawRecords:
        """`before` is the number of earlier records in the file, if that is known."""
        starts, lines = block.starts, block.line + np.searchsorted(block.line_ends, block.starts, "right")
        numbers = np.full(len(starts), -1) if before is None else before + np.arange(len(starts))
        table = np.array([starts, block.ends - starts, block.offset + starts, lines, numbers], np.int64)
        return cls(block.data, table, path, dialect, {block.offset + at: why for at, why in block.damaged.items()})

    def take(self, rows: Choice) -> RawRecords:
        table = np.ascontiguousarray(self._table[:, rows])
        return RawRecords(self._data, table, self._path, self._dialect, self._damaged)

    def compact(self) -> RawRecords:
        (starts, sizes), table = self._table[:2], self._table.copy()
        _native.gather_runs(self._data, 1, starts, sizes, data := np.empty(int(sizes.sum()), np.uint8))
        table[0] = starts_of(sizes)
        return RawRecords(data, table, self._path, self._dialect, self._damaged)

    def __reduce__(self) -> tuple[Any, ...]:
        own = self.compact()
        return RawRecords, (own._data, own._table, self._path, self._dialect, self._damaged)

    def row_bytes(self) -> int:
        return int(self._table[1].sum()) // max(len(self), 1)

    def _error(self, row: int, problem: str) -> DataError:
        offset, line, number = self._table[2:, row].tolist()
        record = None if number < 0 else number
        return DataError(f"{self._path}, {place(offset, line)}: {problem}", path=self._path, record=record)

    def parsed(self, format: Format) -> Column:
        for row, offset in enumerate(self.places.tolist()) if self._damaged else ():
            if offset in self._damaged:
                raise self._error(row, self._damaged[offset])
        first, sizes = self._table[0, 0], self._table[1]
        budget.spend(int(sizes.sum()))
        starts = self._table[0] - first
        data = self._data[first : first + starts[-1] + sizes[-1]]
        return format.parse(Records(data, starts, starts + sizes, self._dialect, self._error))
