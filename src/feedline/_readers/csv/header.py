"""Finds the delimiter and the header in the first rows of a file."""

import csv
import itertools
import re
from collections import Counter
from collections.abc import Sequence
from typing import Any, Literal, NamedTuple

from feedline import _native
from feedline._memory import Bytes
from feedline._readers.csv.rows import rows_in
from feedline._readers.records.format import MAX_FIELDS, MalformedError

_DELIMITERS = "\t;,|"  # of those that fit equally well, the first is taken: commas occur in numbers and titles
_ROWS_LOOKED_AT = 200
_LONGEST_ROW_LOOKED_AT = 1 << 17  # the limit of Python's parser
_NUMBER = re.compile(r"\s*[+-]?(\d+([.,]\d*)?|[.,]\d+)([eE][+-]?\d+)?\s*")
QUOTE_PROBLEMS = {
    -1: "text follows a closing quote; double the quotes within cells, or pass quoting=False if they are plain text",
    -2: "a quote here is closed in a later line; pass quoting=False if quotes are plain text, or else quoting=True",
}
_YEARS = range(1800, 2201)
_WAY_OUT = "pass header= with the number of the header's line or, if there is none, with a list of names"


class Dialect(NamedTuple):
    delimiter: str
    names: list[str]  # empty where a column has none
    spaced: bool  # a space follows each delimiter


class Header(NamedTuple):
    dialect: Dialect
    start: int
    end: int  # where the records begin
    written: list[str]  # the names, before repeated ones are numbered
    titled_line: int  # its line, if what is above it was taken for a title; otherwise 0
    newline: int
    like_data: bool = False  # its numbers have been taken for names


class _Rows:
    def __init__(self, data: Bytes, delimiter: str, quoting: bool | None, last: bool, encoding: str) -> None:
        self._quoting: Literal[0, 3] = csv.QUOTE_NONE if quoting is False else csv.QUOTE_MINIMAL
        self.delimiter, self._data, self._encoding = delimiter, data, encoding
        found = rows_in(data, delimiter, quoting, last)[0]
        found = found.where(found.filled > 0).where(slice(_ROWS_LOOKED_AT))
        self.starts, self.ends, self.widths, self.filled, self._spaced_quotes = (column.tolist() for column in found)
        ends_in_cr = self.ends and self.line_end(0).rstrip(b"\r") == b"" != self.line_end(0)
        self.newline = ord("\r" if ends_in_cr else "\n")

    def line_end(self, row: int) -> bytes:
        found = re.match(rb"\r*\n|\r|", self._data[self.ends[row] : self.ends[row] + 3].tobytes())
        return found[0] if found else b""

    def line(self, row: int) -> int:
        return 1 + len(_native.line_ends(self._data[: self.starts[row]], self.newline))

    def size(self, row: int) -> int:
        return int(self.ends[row] - self.starts[row])

    def cells(self, row: int, errors: str = "replace", as_written: bool = False) -> list[str]:
        text = self._data[self.starts[row] : self.ends[row]].tobytes().decode(self._encoding, errors)
        options: dict[str, Any] = {"skipinitialspace": bool(self._spaced_quotes[row]) and not as_written}
        return next(
            csv.reader([text[:_LONGEST_ROW_LOOKED_AT]], delimiter=self.delimiter, quoting=self._quoting, **options)
        )

    def is_spaced(self, row: int) -> bool:
        cells = self.cells(row, as_written=True)
        return len(cells) > 1 and all(cell.startswith(" ") for cell in cells[1:])

    def has_number(self, row: int) -> bool:
        return any(map(_NUMBER.fullmatch, self.cells(row)))

    def fits_those_below(self, row: int) -> bool:
        """Most of them differ from it only in empty cells at the end."""
        below = zip(self.widths[row + 1 :], self.filled[row + 1 :], strict=True)
        fitting = [filled <= self.widths[row] and width >= self.filled[row] for width, filled in below]
        return 2 * sum(fitting) > len(fitting)

    @property
    def width(self) -> int:
        counts = Counter[int](width for width in self.widths if width > 0)
        return max(counts, key=lambda width: (counts[width], width > 1), default=1)

    @property
    def fit(self) -> int:
        return int(self.widths.count(self.width)) if self.width > 1 else 0


def find_header(
    data: Bytes,
    last: bool,
    encoding: str,
    delimiter: str | None,
    quoting: bool | None,
    header: int | Sequence[str] | None,
) -> Header | None:
    """None if there is no whole row."""
    readings = [_Rows(data, one, quoting, last, encoding) for one in delimiter or _DELIMITERS]
    # With one column, any delimiter that does not occur will do.
    rows = max(
        readings,
        key=lambda rows: (rows.fit, not rows.fit and (-max(map(abs, rows.widths), default=1), rows.delimiter == ",")),
    )
    if not rows.starts or (len(rows.starts) < 2 and not last):
        return None
    if not isinstance(header, int | None):
        return Header(Dialect(rows.delimiter, list(header), False), 0, 0, list(header), 0, rows.newline)
    if header is None:
        row = _header_row(rows)
    elif (row := next((row for row in range(len(rows.starts)) if rows.line(row) == header), -1)) < 0:
        raise MalformedError(f"header={header}, but no row starts on that line, counting from 1")
    cells = rows.cells(row, "strict")
    names = [cell.strip() for cell in cells]
    if rows.widths[row] < 0:
        raise MalformedError(QUOTE_PROBLEMS[rows.widths[row]], rows.starts[row])
    if len(names) != rows.widths[row] or len(names) > MAX_FIELDS or rows.size(row) > _LONGEST_ROW_LOOKED_AT:
        raise MalformedError(f"the header is over the limit of {MAX_FIELDS:,} columns or 128 KB", rows.starts[row])
    titled = header is None and row and not (row == 1 and rows.cells(0)[0].startswith("sep="))
    dialect = Dialect(rows.delimiter, _numbered(names), rows.is_spaced(row))
    end, like_data = rows.ends[row] + len(rows.line_end(row)), header is None and _looks_like_data(rows, row)
    return Header(dialect, rows.starts[row], end, names, rows.line(row) if titled else 0, rows.newline, like_data)


def is_number(cell: str) -> bool:
    return bool(_NUMBER.fullmatch(cell))


def _looks_like_data(rows: _Rows, row: int) -> bool:
    numbers, below = (list(map(is_number, rows.cells(at))) for at in (row, min(row + 1, len(rows.starts) - 1)))
    return any(numbers) and numbers == below


def _numbered(names: list[str]) -> list[str]:
    """As in pandas, a name that comes again is `name.1`, then `name.2`."""
    taken, uses, distinct = set(names), Counter[str](), []
    for name in names:
        if name and uses[name]:
            uses[name] = next(n for n in itertools.count(uses[name]) if f"{name}.{n}" not in taken)
        distinct.append(f"{name}.{uses[name]}" if name and uses[name] else name)
        uses[name] += 1
    return distinct


def _numbers_are_names(rows: _Rows, row: int) -> bool:
    """Several years in order, or pandas's 0, 1, 2, above columns that have nothing like them."""
    cells = {at: cell.strip() for at, cell in enumerate(rows.cells(row)) if _NUMBER.fullmatch(cell)}
    if len(cells) < 2 or not all(cell.isdecimal() and len(cell) < 10 for cell in cells.values()):
        return False
    numbers = list(map(int, cells.values()))
    steps = {second - first for first, second in itertools.pairwise(numbers)}
    years = all(number in _YEARS for number in numbers) and (min(steps) > 0 or max(steps) < 0)
    below = [
        cell.strip()
        for later in range(row + 1, len(rows.starts))
        for at, cell in enumerate(rows.cells(later))
        if at in cells
    ]
    whole = [int(cell) for cell in below if cell.removeprefix("-").isdecimal() and len(cell) < 10]
    if years:
        return bool(below) and 10 * sum(number in _YEARS for number in whole) < len(below)
    return steps == {1} and numbers[0] <= 1 and bool(below) and not whole


def _header_row(rows: _Rows) -> int:
    width = rows.width
    for row in range(len(rows.starts)):
        cells = rows.cells(row)
        filled = sum(bool(cell.strip()) for cell in cells)
        before_gap = row + 1 < len(rows.starts) and rows.line(row + 1) > rows.line(row) + 1
        lone_cell = filled == 1 and bool(cells[0].strip())
        if width > 1:
            # A spreadsheet pads a title with delimiters, but so it does the header of a table with an empty column.
            wider_below = row + 1 < len(rows.starts) and any(cell.strip() for cell in rows.cells(row + 1)[1:])
            is_title = (lone_cell and wider_below) or (lone_cell and len(cells) < width)
            is_title |= (before_gap or 2 * filled <= width) and len(cells) != width
            is_title |= before_gap and 2 * filled <= width and bool(cells[0].strip())
        else:
            is_title = False
            if before_gap and row == 0 and rows.line(min(2, len(rows.starts) - 1)) == rows.line(1) + 1:
                raise MalformedError(f"this may be a title or the header; {_WAY_OUT}", rows.starts[row])
        fits = len(cells) != width and rows.fits_those_below(row)
        is_title &= not (fits and rows.has_number(row + 1))
        if is_title and len(cells) == 1 and not before_gap and rows.delimiter in ";|" and row + 1 < len(rows.starts):
            is_prose = rows.is_spaced(row + 1) and rows.delimiter == ";"
            if (cells[0].isidentifier() or is_prose) and not any(
                map(rows.has_number, range(row + 1, len(rows.starts)))
            ):
                problem = "this may be a title, or the header of one column; pass delimiter=',' for one column, or"
                raise MalformedError(f"{problem} header= with the number of the header's line", rows.starts[row])
        if is_title and row + 1 < len(rows.starts):
            continue
        if len(cells) not in (width, *rows.widths[row + 1 :]) and not fits and len(rows.starts) > row + 2:
            problem = f"this row has {len(cells)} cells and those below have {width}"
            raise MalformedError(f"{problem}; mend it, or {_WAY_OUT}", rows.starts[row])
        if _looks_like_data(rows, row) and not _numbers_are_names(rows, row):
            raise MalformedError(f"this row looks like data and not like a header; {_WAY_OUT}", rows.starts[row])
        return row
    raise AssertionError("the last row is never a title")
