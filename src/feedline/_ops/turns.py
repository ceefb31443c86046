"""Where joined lanes stand.

A cursor for each lane on every joined row would cost more than the rows. So a joined row's cursor is a tag, the only
negative number that a cursor can have, and a ticket. A ledger turns that pair into all the lanes' cursors.
"""

from __future__ import annotations

from collections.abc import Hashable, Sequence
from typing import NamedTuple

import numpy as np

from feedline._columns.keys import Indices
from feedline.errors import StateError


class Turns(NamedTuple):
    position: int  # how many elements have been taken, over all ranks
    lanes: dict[int, list[int]]  # how many each has given, and the cursor of the last of those

    def of(self, lanes: Sequence[int], cursor_width: int) -> list[list[int]]:
        if lacking := [lane for lane in lanes if lane not in self.lanes]:
            raise StateError(
                f"the checkpoint lacks lane {lacking[0]}" + f" and {len(lacking) - 1} more" * (len(lacking) > 1) + ". "
                "Load each rank's own state on as many ranks as before, or a list of the states of all ranks"
            )
        rows = [self.lanes[lane] for lane in lanes]
        if any(len(row) != 1 + cursor_width * bool(row[0]) for row in rows):
            raise StateError("the checkpoint is damaged: a lane's cursor has the wrong length")
        return rows


class Rounds(NamedTuple):
    """A run of joined rows, for which the lanes at `slots` take turns."""

    ticket: int  # of the first row
    position: int
    lanes: range  # this rank's
    table: Indices  # for each of them, before the first row: its count and its cursor
    slots: Indices
    cursors: Indices  # of the rows, within their lanes

    @property
    def end(self) -> int:
        return self.ticket + len(self.cursors)

    def table_after(self, rows: int) -> Indices:
        table, width = self.table.copy(), len(self.slots)
        table[self.slots, 0] += (rows - np.arange(width) + width - 1) // width
        latest = np.arange(max(rows - width, 0), rows)
        table[self.slots[latest % width], 1:] = self.cursors[latest]
        return table

    def turns_at(self, ticket: int) -> Turns:
        rows = zip(self.lanes, self.table_after(ticket - self.ticket).tolist(), strict=True)
        lanes = {lane: row if row[0] else [0] for lane, row in rows}
        return Turns(self.position + (ticket - self.ticket) * self.lanes.step, lanes)


class Ledger:
    """One thread adds to it while another reads and forgets, so each looks at a copy of the entries."""

    def __init__(self, loaded: Sequence[Turns] = ()) -> None:
        """The cursor (-1 - n, 0) stands for `loaded[n]`."""
        self.loaded = {-1 - number: turns for number, turns in enumerate(loaded)}
        self._tags: dict[Hashable, int] = {}
        self._entries: dict[int, dict[int, Rounds]] = {tag: {} for tag in self.loaded}
        self._tickets: dict[int, int] = {}

    def tag_for(self, join: Hashable, cursor: Sequence[int] | None) -> int:
        tag = self._tags.setdefault(join, cursor[0] if cursor else -1 - len(self._entries))
        self._entries.setdefault(tag, {})
        return tag

    def next_ticket(self, tag: int) -> int:
        return self._tickets.get(tag, 0)

    def add(self, tag: int, rounds: Rounds) -> None:
        self._entries[tag][rounds.ticket], self._tickets[tag] = rounds, rounds.end

    def turns_at(self, tag: int, ticket: int) -> Turns | None:
        """Just before that row; None if the lanes have ended before the row that precedes it."""
        entries = reversed(list(self._entries[tag].values()))
        return next((one.turns_at(ticket) for one in entries if one.ticket <= ticket <= one.end), None)

    def resolved(self, cursor: Sequence[int]) -> tuple[list[int], tuple[Turns, ...]]:
        """As a later run can load it."""
        plain, joins = list(cursor), list[Turns]()
        for at in (at for at, number in enumerate(cursor) if number < 0):
            turns = self.turns_at(cursor[at], cursor[at + 1])
            assert turns is not None
            plain[at : at + 2] = -1 - len(joins), 0
            joins.append(turns)
        return plain, tuple(joins)

    def forget(self, before: Indices, since: Indices | None = None) -> None:
        """No checkpoint will be of a row between those two cursors."""
        for at in np.flatnonzero(before < 0).tolist() if self._entries else ():
            first = 0 if since is None else since[at + 1] if since[at] == before[at] else before[at + 1]
            entries = self._entries[int(before[at])]
            for one in list(entries.values()):
                if first <= one.ticket and one.end < before[at + 1]:
                    entries.pop(one.ticket, None)
