"""Which rows of a file are records: not the blank ones, nor a header that comes again."""

import codecs
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from feedline import _native
from feedline._memory import Bytes
from feedline._plan.keys import Indices
from feedline._readers.records.format import MalformedError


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


def headers_among(data: Bytes, rows: Rows, names: list[bytes], delimiter: bytes) -> NDArray[np.bool_]:
    """As where files have been joined. One whose columns have changed places would swap values, so it is refused."""
    found, wanted = np.zeros(len(rows.starts), bool), sorted(names)
    sizes, least = rows.ends - rows.starts, sum(map(len, names)) + rows.filled - 1
    firsts = [name[0] if name else delimiter[0] for name in names] + [ord('"'), ord(" "), codecs.BOM_UTF8[0]]
    room = len(codecs.BOM_UTF8) + 4 * len(names)  # for quotes and spaces
    likely = (rows.filled > 0) & (sizes >= least - len(names)) & (sizes <= least + room)
    likely[likely] = np.isin(data[rows.starts[likely]], firsts)
    longest = max(names, key=len)
    for row in np.flatnonzero(likely).tolist():
        if longest in (text := data[rows.starts[row] : rows.ends[row]].tobytes()):
            cells = [cell.strip(b' "') for cell in text.removeprefix(codecs.BOM_UTF8).split(delimiter)]
            cells = (cells + [b""] * len(names))[: max(len(names), rows.filled[row])]
            found[row] = cells == names or text.removeprefix(codecs.BOM_UTF8).replace(b'"', b"") == delimiter.join(
                names
            )
            if not found[row] and sorted(cells) == wanted:
                problem = "the header comes again, with its columns in another order; read the parts as separate files"
                raise MalformedError(problem, int(rows.starts[row]))
    return found
