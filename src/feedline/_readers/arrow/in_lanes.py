"""What the readers of tables in lanes share."""

from __future__ import annotations

from typing import Any

import numpy as np

from feedline._budget import budget
from feedline._columns.columns import Choice, Column
from feedline._columns.keys import Indices
from feedline._readers.arrow.layout import Layout
from feedline._readers.arrow.piece import Piece
from feedline._readers.lanes.stream import PieceReader
from feedline._readers.raw import Raw
from feedline.errors import DataError


class Rows(Raw):
    def __init__(self, batch: Any, places: Indices, path: str) -> None:
        self.batch, self.places, self.path = batch, places, path

    def take(self, rows: Choice) -> Rows:
        if not isinstance(rows, slice):
            return Rows(self.batch.take(rows), self.places[rows], self.path)
        start, stop, _ = rows.indices(len(self))
        return Rows(self.batch.slice(start, stop - start), self.places[rows], self.path)

    def compact(self) -> Rows:
        return self  # `take` has copied

    def __reduce__(self) -> tuple[Any, ...]:
        return Rows, (self.batch.take(np.arange(len(self))), self.places, self.path)  # a slice pickles its parent

    def row_bytes(self) -> int:
        return int(self.batch.nbytes) // max(len(self), 1)

    def error(self, row: int, problem: str) -> DataError:
        place = int(self.places[row])
        return DataError(f"{self.path}, row {place}: {problem}", path=self.path, record=place)


class TablePieces(PieceReader):
    place_name, takes_empty_files = "row", False
    _layout: Layout

    @property
    def is_batched(self) -> bool:
        return self._layout.is_wide

    def parse(self, raw: Rows) -> Column:
        budget.spend(raw.batch.nbytes)
        return Piece(raw.batch, self._layout).take(slice(None), raw.error)
