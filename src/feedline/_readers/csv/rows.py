"""Which rows of a file are records: not the blank ones, nor a header that comes again."""

import codecs
import re
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from feedline import _native
from feedline._columns.keys import Indices
from feedline._memory import Bytes


class Rows(NamedTuple):
    starts: Indices
    ends: Indices
    widths: Indices  # in cells; negative for a problem with quotes
    filled: Indices  # the cells up to the last that has a value
    spaced_quotes: Indices

    def where(self, chosen: NDArray[np.bool_] | slice) -> "Rows":
        return Rows(*(column[chosen] for column in self))


def quote_mode(delimiter: str, quoting: bool | None) -> int:
    """One of `Quotes` in native/records/csv.h."""
    return 2 if quoting is None and delimiter == "\t" else int(quoting is not False)


def rows_in(data: Bytes, delimiter: str, quoting: bool | None, last: bool) -> tuple[Rows, int]:
    """With where the first unfinished row starts."""
    found, used = _native.csv_rows(data, ord(delimiter), quote_mode(delimiter, quoting), last)
    return Rows(*found.T), used


class Headers:
    """Finds the header where it comes again, as in files that have been joined."""

    def __init__(self, names: list[bytes], delimiter: bytes, title: bytes) -> None:
        """`title` is all that stands above the header."""
        self._names, self._delimiter, self._title = names, delimiter, title
        self._first = next((number for number, name in enumerate(names) if name), 0)
        cells = [re.escape(name).replace(b'"', b'""?') for name in names[self._first :]]
        while len(cells) > 1 and not cells[-1]:
            cells.pop()
        between = rb'[ "]*' + re.escape(delimiter) + rb'[ "]*'
        self._pattern = re.compile(between.join(cells) + rb'[ "' + re.escape(delimiter) + rb"]*(?![^\r\n])")
        self._may_lead = np.zeros(256, bool)
        self._may_lead[[*names[self._first][:1], *b' "', *delimiter, codecs.BOM_UTF8[0]]] = True

    def _matches(self, data: Bytes, rows: Rows) -> Iterator[re.Match[bytes]]:
        """A search of all the text takes longer than cutting it into rows, and the first letter rules most out."""
        leads = data.take(rows.starts + (data.take(rows.starts, mode="clip") == ord('"')), mode="clip")
        likely = rows.where(self._may_lead[leads])
        if 8 * len(likely.starts) > len(rows.starts):
            yield from self._pattern.finditer(data.data)
        else:
            for start, end in zip(likely.starts.tolist(), likely.ends.tolist(), strict=True):
                yield from self._pattern.finditer(data.data, start, end)

    def among(self, data: Bytes, rows: Rows) -> tuple[NDArray[np.bool_], NDArray[np.bool_]]:
        """Which rows are the header, and which are its title."""
        headers, titles = np.zeros((2, len(rows.starts)), bool)
        for found in self._matches(data, rows) if len(rows.starts) else ():
            row = int(np.searchsorted(rows.starts, found.start(), "right")) - 1
            start = int(rows.starts[row])
            before = data[start : found.start()].tobytes().removeprefix(codecs.BOM_UTF8).translate(None, b' "')
            if row >= 0 and found.end() == rows.ends[row] and before == self._delimiter * self._first:
                headers[row] = True
                if self._title and data[:start][-len(self._title) :].tobytes() == self._title:
                    titles[np.searchsorted(rows.ends, start - len(self._title)) : row] = True
        return headers, titles

    def reordered_among(self, data: Bytes, rows: Rows) -> bool:
        likely = rows.ends - rows.starts == len(self._delimiter.join(self._names))
        likely[likely] = np.isin(data[rows.starts[likely]], [name[0] for name in self._names if name])
        texts = _native.slices(data, rows.starts[likely], rows.ends[likely])
        cells = (text.split(self._delimiter) for text in set(texts))
        return any(one != self._names and sorted(one) == sorted(self._names) for one in cells)
