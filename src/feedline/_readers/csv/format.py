"""Cuts a file into rows, and has pyarrow parse any choice of them."""

import codecs
import contextlib
import re
from collections import Counter
from collections.abc import Sequence
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from feedline import _native
from feedline._columns.columns import ArrayRows, Column, Fields, Objects
from feedline._columns.keys import Indices
from feedline._memory import Bytes
from feedline._readers.arrow.leaves import texts_of
from feedline._readers.csv import types
from feedline._readers.csv.header import QUOTE_PROBLEMS, Dialect, find_header, is_number
from feedline._readers.csv.rows import Headers, Rows, quote_mode, rows_in
from feedline._readers.records.format import Block, MalformedError, Records, Split
from feedline._readers.records.lines import Lines
from feedline._readers.tables import TEXT, Wanted, advice, warn_of
from feedline._storage.indexes import Index, Notes

_DOUBTS = {
    "titled_line": "is read with its header on line {line}, and a title above that. If so, pass header={line}; if "
    "line 1 is the header, pass header=1 and delimiter=",
    "like_data": "has numbers in its header. If they are names, pass header= with its line; if it has no header, names",
    "empty_rows": "has empty rows, which are left out. If they are records of missing values, pass "
    "skip_empty_rows=False; otherwise skip_empty_rows=True",
    "headers": "has its header again further down, where it is left out. If such rows are data, pass header= with a "
    "list of names, and skip(1)",
    "like_header": "has a row that is the same as its header, read as data. If files were joined, read the parts",
    "reordered": "has a row with its header's names in another order. If files were joined there, the columns below "
    "are mixed up: read the parts",
}
_LATE_HEADER = (
    "the header comes again; skip_errors() leaves it out, as does reading the files unpacked and without lanes="
)


def _padded(words: list[str]) -> list[str]:
    return [f"{before}{word}{after}" for word in words for before in ("", " ") for after in ("", " ")]


_WORDS = {
    "null_values": _padded(types.MISSING),
    "true_values": _padded([*types.TRUE, "1"]),
    "false_values": _padded([*types.FALSE, "0"]),
}


def _names(dialect: Dialect) -> list[str]:
    return [name or f"column_{number}" for number, name in enumerate(dialect.names, 1)]


def _named_width(names: Sequence[str]) -> int:
    """A row may lack the cells after the last name."""
    return max((number for number, name in enumerate(names, 1) if name), default=len(names))


class Csv(Lines):
    name = "read_csv"

    def __init__(
        self,
        wanted: Wanted,
        encoding: str,
        delimiter: str | None,
        decimal: str | None,
        header: int | Sequence[str] | None,
        quoting: bool | None,
        skip_empty_rows: bool | None,
    ) -> None:
        super().__init__(encoding)
        if self.encoding != "utf-8" and len(bytes(range(256)).decode(self.encoding, "replace")) < 256:
            self.copied_from, self.encoding = self.encoding, "utf-8"  # a character's second byte may be a delimiter
        self._quoting, self._skip_empty_rows = quoting, skip_empty_rows
        self._drops_headers = True  # a stream does so only if its checkpoints can say that
        self._has_spaced_quotes = False
        self._guessed: list[str] = []
        self._wanted, self._delimiter, self._decimal, self._header = wanted, delimiter, decimal, header
        self._dtypes: dict[str, np.dtype[Any]] = {}
        self._parsed_as: dict[str, Any] = {}
        self._marks: dict[str, str] = {}  # by delimiter

    def options(self) -> list[Any]:
        return [self.encoding, self._delimiter, self._header, self._quoting, *self._keeping()]

    def _keeping(self) -> list[str]:
        return ["empty rows"] if self._skip_empty_rows is False else []

    def schema(self) -> Any:
        return self._dtypes, self._marks, *["spaced quotes"] * self._has_spaced_quotes

    def parameters(self) -> dict[str, Any]:
        found = {"without": "repeated headers"} if self._drops_headers else {}
        return found | ({"with": "empty rows"} if self._keeping() else {})

    def is_plain_lines(self, start: bytes) -> bool:
        return False  # a quoted cell may have line breaks

    def holds_still(self, index: Index, start: bytes) -> bool:
        notes: Notes = {}
        try:
            self.split(np.frombuffer(start, np.uint8), True, index.offsets[-1:].tolist() == [len(start)], notes)
        except MalformedError:
            return False
        columns = [Counter[str](counts) for counts in index.notes.get("columns", {}).values()]
        if notes.get("dialect") != index.notes.get("dialect") or notes.keys() & {"newline", "spaced_quotes", "headers"}:
            return False
        unfit_rows = columns and not index.notes["compression"] and columns[0]["cells"] != len(index.offsets) - 1
        names = notes.get("dialect", ["", []])[1]
        named = [counts for counts, name in zip(columns, names, strict=True) if name and not is_number(name)]
        if unfit_rows or all(map(types.has_words, named)):  # a header that comes again has one in each of those
            return False
        index.notes.update({name: notes[name] for name in ("titled_line", "like_data", "empty_rows") if name in notes})
        return True

    def split(self, data: Bytes, first: bool, last: bool, notes: Notes) -> Split:
        begin = self.text_start(data) if first else 0
        if first:
            try:
                found = find_header(data[begin:], last, self.encoding, self._delimiter, self._quoting, self._header)
            except UnicodeDecodeError as error:
                raise MalformedError(f"in the header, {self.undecodable(error)}") from None
            if found is None:
                if last and data[begin:].tobytes().strip():
                    raise MalformedError("it has no header, or a quote in it is never closed")
                return Split(np.empty(0, np.int64), 0)
            written = [name.encode(self.encoding, "replace") for name in found.written]
            notes |= {"dialect": list(found.dialect), "titled_line": found.titled_line, "like_data": found.like_data}
            if not all(is_number(name) for name in found.written if name):  # else a row of values may equal them
                title = data[begin : begin + found.start].tobytes()
                notes["_headers"] = Headers(written, found.dialect.delimiter.encode(), title)
            notes |= {} if found.newline == ord("\n") else {"newline": found.newline}
            begin += found.end
        rows, used = rows_in(data[begin:], notes["dialect"][0], self._quoting, last)
        if last and begin + used < len(data):
            raise MalformedError(
                "a quote in this row is never closed; if it is plain text, pass quoting=False", begin + used
            )
        starts, late_headers = self._records(
            data, rows._replace(starts=rows.starts + begin, ends=rows.ends + begin), notes
        )
        return Split(starts, begin + used, dict.fromkeys(late_headers.tolist(), _LATE_HEADER))

    def _records(self, data: Bytes, rows: Rows, notes: Notes) -> tuple[Indices, Indices]:
        """The starts of those among the rows, and of the headers that must stay among them."""
        names = notes["dialect"][1]
        empty = (rows.filled == 0) & (rows.widths >= _named_width(names))
        kept = (rows.filled > 0) | (empty & (self._skip_empty_rows is False))
        if len(names) == 1 and self._skip_empty_rows is None:  # empty lines at the end are no gaps
            empty &= np.cumsum(kept[::-1])[::-1] > 0
        headers = titles = np.zeros(len(kept), bool)
        found = {"empty_rows": empty.sum(), "spaced_quotes": rows.spaced_quotes.sum()}
        if "_headers" in notes:
            headers, titles = notes["_headers"].among(data, rows)
            found["reordered"] = notes["_headers"].reordered_among(data, rows)
        if len(names) == 1 or not isinstance(self._header, int | None):  # it may well be a value
            found["like_header"], headers, titles = headers.sum(), headers & False, titles & False
        found["headers"], headers = headers.sum(), headers | (titles & kept)
        notes |= {name: notes.get(name, 0) + int(count) for name, count in found.items() if count}
        return rows.starts[kept & ~(headers & self._drops_headers)], rows.starts[headers & (not self._drops_headers)]

    def survey(self, block: Block, notes: Notes) -> None:
        dialect = Dialect(*notes["dialect"])
        columns = notes.setdefault("columns", {name: {} for name in _names(dialect)})
        found = _native.csv_kinds(block.data, block.starts, block.ends, *self._layout(dialect))
        for name, counts in zip(_names(dialect), found, strict=True):
            columns[name] = Counter(columns[name]) + Counter(counts)

    def find_schema(self, notes: Sequence[tuple[str, Notes]]) -> None:
        files = []
        for path, one in notes:
            if "columns" in one:
                dialect = Dialect(*one["dialect"])
                counts = {name: Counter[str](found) for name, found in one["columns"].items()}
                for given, name in zip(dialect.names, _names(dialect), strict=True):
                    if not given and counts[name]["cells"] == counts[name]["empty"]:
                        counts.pop(name)
                files.append((path, dialect.delimiter, counts))
        if not files:
            raise MalformedError("it is empty, and has no header")
        self._warn_of_doubts(notes)
        names = self._wanted.common_names([(path, list(counts)) for path, _, counts in files])
        for _, _, counts in files:
            rows = max((one["cells"] for one in counts.values()), default=0)
            lacking = [name for name in names if name not in counts]
            counts |= {name: Counter(cells=rows, empty=rows, missing=rows) for name in lacking}
        maybe_numbers = [name for name in names if self._wanted.dtypes.get(name) != TEXT]
        for delimiter in sorted({delimiter for _, delimiter, _ in files}):
            columns = [(name, counts[name]) for _, one, counts in files if one == delimiter for name in maybe_numbers]
            self._marks[delimiter] = self._decimal or types.decimal_mark(delimiter, columns)
        for name in names:
            total = sum((types.with_mark(counts[name], self._marks[one]) for _, one, counts in files), Counter[str]())
            dtype = self._dtypes[name] = self._wanted.dtypes.get(name, types.dtype_of(total))
            parsed = np.dtype(bool) if total["bool"] > total["int"] + total["float"] else dtype
            parsed = np.dtype(np.float64) if parsed.kind == "f" else parsed
            self._parsed_as[name] = pa.binary() if dtype == TEXT else pa.from_numpy_dtype(parsed)
        if any(one.get("partial") or (one["compression"] and "columns" not in one) for _, one in notes):
            self._guessed = [name for name in names if name not in self._wanted.dtypes and self._dtypes[name] != TEXT]

    def _warn_of_doubts(self, notes: Sequence[tuple[str, Notes]]) -> None:
        def having(name: str) -> list[str]:
            return [path for path, one in notes if one.get(name)]

        self._drops_headers, self._has_spaced_quotes = bool(having("headers")), bool(having("spaced_quotes"))
        line = next((one["titled_line"] for _, one in notes if one.get("titled_line")), 0)
        for name, doubt in _DOUBTS.items():
            settled = name == "empty_rows" and self._skip_empty_rows is not None
            warn_of([] if settled else having(name), doubt.format(line=line))

    def parse(self, records: Records) -> Column:
        dialect = Dialect(*records.dialect)
        if self._wanted.columns is None and (lacking := self._dtypes.keys() - _names(dialect)):
            raise records.error(0, f"the file has no column {min(lacking)!r}")
        if self._wanted.columns is None and (more := set(filter(None, dialect.names)) - self._dtypes.keys()):
            raise records.error(0, f"only this file has the column {min(more)!r}; choose with columns=")
        try:
            return self._parsed(records.data, records.starts, records.ends, dialect)
        except MalformedError:
            for row in range(len(records.starts)):
                try:
                    self._parsed(records.data, records.starts[row : row + 1], records.ends[row : row + 1], dialect)
                except MalformedError as error:
                    raise records.error(row, str(error)) from error.__cause__
            raise

    def _layout(self, dialect: Dialect) -> tuple[int, int, int, int]:
        quotes = quote_mode(dialect.delimiter, self._quoting)
        return ord(dialect.delimiter), quotes, _named_width(dialect.names), len(dialect.names)

    def _table(self, text: Bytes, dialect: Dialect, kinds: dict[str, Any], mark: str = ".", lead: int = 1) -> Any:
        """`lead` is how many lines come before the rows."""
        quote = False if self._quoting is False else '"'
        return pyarrow.csv.read_csv(
            pa.BufferReader(pa.py_buffer(text)),
            pyarrow.csv.ReadOptions(
                use_threads=False, block_size=len(text) + 1, column_names=_names(dialect), skip_rows=lead
            ),
            pyarrow.csv.ParseOptions(
                delimiter=dialect.delimiter, quote_char=quote, newlines_in_values=True, ignore_empty_lines=False
            ),
            pyarrow.csv.ConvertOptions(
                column_types=kinds,
                include_columns=list(kinds),
                include_missing_columns=True,
                decimal_point=mark,
                **_WORDS,
            ),
        )

    def _check_for_ids(self, text: Bytes, dialect: Dialect) -> None:
        """In the rows that were not looked at to find the types."""
        table = self._table(text, dialect, dict.fromkeys(self._guessed, pa.binary()))
        for name in self._guessed:
            if len(ids := types.ids_among(table[name], self._dtypes[name])):
                raise MalformedError(f"{ids[0].as_py().decode()!r} {advice(name, self._dtypes[name], missing=False)}")

    def _as_written(self, data: Bytes, starts: Indices, ends: Indices, dialect: Dialect, mark: str) -> Any:
        """Most rows need no tidying. Without quotes, pyarrow fails on those that do, or finds too many rows."""
        text = data[starts[0] : ends[-1]]
        if self._guessed or len(dialect.names) < 2 or not np.array_equal(starts[1:], ends[:-1]):
            return None
        if text[:3].tobytes() == codecs.BOM_UTF8 or len(_native.line_ends(text, ord('"'))):
            return None
        with contextlib.suppress(pa.ArrowInvalid):
            table = self._table(text, dialect, self._parsed_as, mark, lead=0)
            return table if len(table) == len(starts) else None
        return None

    def _parsed(self, data: Bytes, starts: Indices, ends: Indices, dialect: Dialect) -> Column:
        mark = self._marks.get(dialect.delimiter, self._decimal or ".")
        if (table := self._as_written(data, starts, ends, dialect, mark)) is None:
            table = self._tidied(data, starts, ends, dialect, mark)
        return Fields(dict, {name: self._column(name, table[name], dialect) for name in self._dtypes}, len(starts))

    def _tidied(self, data: Bytes, starts: Indices, ends: Indices, dialect: Dialect, mark: str) -> Any:
        text, odd_width = _native.csv_join(data, starts, ends, *self._layout(dialect))
        if odd_width is not None:
            unlike = f"it has {odd_width} cells, and the header has {len(dialect.names)}"
            raise MalformedError(QUOTE_PROBLEMS.get(odd_width, unlike))
        if self._guessed:
            self._check_for_ids(text, dialect)
        try:
            return self._table(text, dialect, self._parsed_as, mark)
        except pa.ArrowInvalid as error:
            if not (found := re.search(r"column #(\d+).*?value ('.*')", str(error), re.DOTALL)):
                raise MalformedError(str(error)) from error
            name = _names(dialect)[int(found[1])]
            raise MalformedError(f"{found[2][:80]} {advice(name, self._dtypes[name], missing=False)}") from error

    def _column(self, name: str, cells: Any, dialect: Dialect) -> Column:
        dtype, cells = self._dtypes[name], cells.chunk(0) if cells.num_chunks == 1 else cells.combine_chunks()
        if dtype != TEXT:
            if cells.null_count and dtype.kind != "f":
                raise MalformedError(advice(name, dtype, missing=True))
            cells = pc.cast(cells, pa.float64()) if cells.null_count and cells.type == pa.bool_() else cells
            try:
                with np.errstate(over="raise"):
                    return ArrayRows(cells.to_numpy(zero_copy_only=False).astype(dtype, copy=False), materialized=True)
            except FloatingPointError as error:
                raise MalformedError(f"{cells[0]} {advice(name, dtype, missing=False)}") from error
        if cells.null_count:  # the file lacks the column
            return Objects([None] * len(cells))
        if self.encoding == "utf-8" and not dialect.spaced:
            with contextlib.suppress(pa.ArrowInvalid):  # then Python's codec tells what is wrong
                texts = texts_of(cells.cast(pa.string()), "text")
                is_empty = np.diff(texts.borders) == 0
                return texts.take(np.where(is_empty, -1, np.arange(len(texts)))) if is_empty.any() else texts
        _, borders, data = cells.buffers()
        borders = np.frombuffer(borders, np.int32, len(cells) + 1).astype(np.int64)
        try:
            items = _native.decode_slices(np.frombuffer(data, np.uint8), borders[:-1], borders[1:], self.encoding)
        except UnicodeDecodeError as error:
            raise MalformedError(self.undecodable(error)) from error
        items = [text.strip(" ") for text in items] if dialect.spaced else items
        return Objects([text or None for text in items] if "" in items else items)
