"""Reads a table all of whose pieces are in memory, or mapped into it."""

from collections.abc import Callable

import numpy as np

from feedline import _native
from feedline._columns.columns import Column
from feedline._columns.keys import Indices
from feedline._memory import Pool
from feedline._readers.arrow.layout import Layout, RowError
from feedline._readers.arrow.piece import Piece, runs_of, take_in_order

_ROWS_WORTH_A_VISIT = 256  # of one piece, by Python


class HeldRows:
    """Piece n starts at row `firsts[n]`, and is made when it is first needed."""

    def __init__(self, layout: Layout, firsts: Indices, piece: Callable[[int], Piece]) -> None:
        self._layout, self._firsts, self._make = layout, firsts, piece
        self._pieces: dict[int, Piece] = {}
        self._pool = Pool()

    def _piece(self, number: int) -> Piece:
        if number not in self._pieces:
            self._pieces[number] = self._make(number)
        return self._pieces[number]

    def read(self, rows: Indices, error: RowError) -> Column:
        firsts = self._firsts
        if (np.diff(rows) > 0).all():
            runs = list(runs_of(firsts, rows))
            if len(runs) <= 2 + len(rows) // _ROWS_WORTH_A_VISIT:
                return take_in_order([(self._piece(number), rows[at] - firsts[number]) for number, at in runs], error)
        if len(firsts) == 2:
            return self._piece(0).take(rows, error)
        owners = np.searchsorted(firsts, rows, "right") - 1
        is_used = np.bincount(owners) > 0
        pieces = [self._piece(number).leaves for number in np.flatnonzero(is_used).tolist()]
        leaves = _native.gather_leaves(
            pieces, (np.cumsum(is_used) - 1)[owners], rows - firsts[owners], self._pool.bytes
        )
        return self._layout.rebuilt(iter(leaves), len(rows), error)
