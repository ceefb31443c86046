"""JSON Lines, with one object on each line; and files that are one array of objects."""

import codecs
import contextlib
import itertools
import json
from collections import Counter
from collections.abc import Mapping, Sequence, Sized
from typing import Any

import numpy as np
from numpy.typing import NDArray

from feedline import _native
from feedline._columns.collate import LARGEST_EXACT, plain_numbers
from feedline._columns.columns import ArrayRows, Column, Fields, Objects
from feedline._columns.context import TaskContext
from feedline._columns.nested import Lists, Nested
from feedline._columns.sequences import Sequences
from feedline._memory import Bytes
from feedline._readers.json_arrays import ARRAY, ArrayUnderKey, opens_array, split_array, without_separators
from feedline._readers.json_columns import Kind, flat_columns
from feedline._readers.listing import PathsLike
from feedline._readers.records.format import MAX_FIELDS, Block, MalformedError, Records, Split
from feedline._readers.records.lines import Lines
from feedline._readers.records.opening import read_records
from feedline._readers.tables import TEXT, Wanted, advice, warn_of
from feedline._storage.access import StorageOptions
from feedline._storage.indexes import Index, Notes
from feedline.dataset import Dataset
from feedline.errors import DataError

_BLANK = " \t\r\n\ufeff"  # the last is left where files have been joined
_NOTHING = type(None)
_ALLOWED: dict[str, set[type]] = {"b": {bool}, "i": {int, bool}, "u": {int, bool}, "f": {int, float, bool, _NOTHING}}
_scan = json.JSONDecoder().scan_once  # type: ignore[attr-defined]


def _objects(texts: list[str]) -> list[Any]:
    """`json.loads` of each, less its Python layers. Raises `ValueError` unless all are objects."""
    texts = list(map(str.strip, texts, itertools.repeat(_BLANK)))
    with contextlib.suppress(RecursionError):
        # A line that starts with no value ends the map early.
        scanned = list(itertools.chain.from_iterable(map(_scan, texts, itertools.repeat(0))))
        values, ends = scanned[0::2], scanned[1::2]
        if ends == list(map(len, texts)) and {dict}.issuperset(map(type, values)):
            return values
    raise ValueError


def _field(rows: list[Any], name: str) -> list[Any]:
    return list(map(dict.get, rows, itertools.repeat(name)))


def _problem_in(text: str) -> str | None:
    try:
        value = json.loads(text.strip(_BLANK))
    except json.JSONDecodeError as error:
        return f"it is not JSON: {error.msg} at character {error.pos + 1}"
    except (RecursionError, ValueError):
        return "it is nested too deeply, or has a number of thousands of digits"
    return None if isinstance(value, dict) else f"it has a {type(value).__name__} and not an object"


def _check_field_count(names: Sized) -> None:
    if len(names) > MAX_FIELDS:
        raise MalformedError(f"it has more than the limit of {MAX_FIELDS:,} different fields")


def _kinds_by_field(rows: list[Any]) -> dict[str, dict[str, int]]:
    """What `_native.json_survey` gives, for the lines that it declines."""
    fields: dict[str, dict[str, int]] = {name: {} for name in dict.fromkeys(itertools.chain.from_iterable(rows))}
    _check_field_count(fields)
    for name, found in fields.items():
        values = _field(rows, name)
        types = Counter(map(type, values))
        found |= {kind.__name__: count for kind, count in types.items() if kind is not _NOTHING}
        if types[int]:
            whole = values if len(types) == 1 else [value for value in values if type(value) is int]
            found["long"] = max(max(whole), -min(whole)) >= LARGEST_EXACT
        if types[list]:
            items = itertools.chain.from_iterable(value for value in values if type(value) is list)
            found |= {f"item {kind.__name__}": 1 for kind in set(map(type, items))}
    return fields


def _only_digits_are_exact(counts: Counter[str], missing: int) -> bool:
    """As in CSV, integers that NaN would make inexact are text."""
    return bool(missing and counts["long"] and not counts["float"])


def _dtype_of(counts: Counter[str], missing: int) -> np.dtype[Any] | None:
    numbers = counts["int"] + counts["float"] + counts["bool"]
    if counts["list"] or counts["dict"] or not numbers + counts["str"]:
        return None
    if counts["str"] > numbers or _only_digits_are_exact(counts, missing):
        return TEXT
    return np.dtype("float64" if counts["float"] or missing else "int64" if counts["int"] else "bool")


def _numbers(values: list[Any], dtype: np.dtype[Any]) -> NDArray[Any]:
    if (array := plain_numbers(values)) is not None and array.dtype == dtype:
        return array
    if not _ALLOWED[dtype.kind].issuperset(map(type, values)):
        raise ValueError
    with np.errstate(over="raise"):
        array = np.array(values, dtype)
    large = np.flatnonzero(np.abs(array) >= LARGEST_EXACT).tolist() if dtype == np.float64 else []
    if any(type(values[row]) is int for row in large):
        raise ValueError
    return array


class _JsonLines(Lines):
    name = "read_jsonl"

    def __init__(self, wanted: Wanted, encoding: str, field: str | None) -> None:
        super().__init__(encoding)
        self._wanted, self._field = wanted, field
        self._kinds: dict[str, Kind] = {}
        self._any_as_text = set(wanted.dtypes)  # the fields whose other values are written out, if they are text

    def options(self) -> list[Any]:
        return [self.encoding, *self.parameters().values()]

    def parameters(self) -> dict[str, Any]:
        return {} if self._field is None else {"field": self._field}

    def schema(self) -> Any:
        return self._kinds

    def is_plain_lines(self, start: bytes) -> bool:
        is_object = start.removeprefix(codecs.BOM_UTF8).lstrip()[:1] == b"{"
        return is_object and self._field is None and super().is_plain_lines(start)

    def holds_still(self, index: Index, start: bytes) -> bool:
        counts = index.notes.get("fields", {}).values()
        with_gaps = any(0 < one.get("int", 0) < index.notes["rows"] and "float" not in one for one in counts)
        return not with_gaps and not index.notes.get("problem")

    def split(self, data: Bytes, first: bool, last: bool, notes: Notes) -> Split:
        begin = self.text_start(data) if first else 0
        if first and (self._field is not None or opens_array(data, begin)):
            notes |= {"dialect": ARRAY, "newline": 0}
        if self._field is not None:
            return notes.setdefault("_under", ArrayUnderKey(self._field, self.encoding)).split(data, begin, last)  # type: ignore[no-any-return]
        if notes.get("dialect") == ARRAY:
            return split_array(data, begin, last, notes)
        starts, used, _ = super().split(data, first, last, notes)
        filled = data[starts] == ord("{")
        ends = np.append(starts, used)[1:]
        for row in np.flatnonzero(~filled).tolist():
            filled[row] = bool(data[starts[row] : ends[row]].tobytes().strip(b" \t\r\n"))
        return Split(starts[filled], used)

    def survey(self, block: Block, notes: Notes) -> None:
        records = Records(block.data, block.starts, block.ends, None, lambda _, problem: DataError(problem))
        records = without_separators(records) if notes.get("dialect") == ARRAY else records
        found = _native.json_survey(records.data, records.starts, records.ends) if self.encoding == "utf-8" else None
        count = len(records.starts)
        if self._field is not None and count:
            notes["_end"] = block.offset + len(block.data)
        if found is None:
            rows = self._good_rows(records, notes)
            found, count = _kinds_by_field(rows), len(rows)
        notes["rows"] = notes.get("rows", 0) + count
        fields = notes.setdefault("fields", {})
        _check_field_count(found.keys() | fields.keys())
        for name, counts in found.items():
            fields[name] = Counter(fields.get(name)) + Counter(counts)

    def _good_rows(self, records: Records, notes: Notes) -> list[Any]:
        try:
            return _objects(self.texts(records))
        except ValueError:
            texts = [item.decode(self.encoding, "replace") for item in records.items()]
            problems = list(map(_problem_in, texts))
            notes.setdefault("problem", next(filter(None, problems), None))
            return [json.loads(text.strip(_BLANK)) for text, bad in zip(texts, problems, strict=True) if not bad]

    def find_schema(self, notes: Sequence[tuple[str, Notes]]) -> None:
        fields: dict[str, Counter[str]] = {}
        for path, one in notes:
            if one.get("problem") and not one["rows"]:
                problem = "does not have one JSON object on each line, nor is it one array of objects"
                hint = "; for an array under a key, pass field=" * (self._field is None)
                raise DataError(f"{path} {problem}: {one['problem']}{hint}", path=path)
            for name, counts in one.get("fields", {}).items():
                fields.setdefault(name, Counter()).update(counts)
        rows = sum(one.get("rows", 0) for _, one in notes)
        usual = max((one for _, one in notes), key=lambda one: one.get("rows", 0)).get("fields", {})
        strangers = [path for path, one in notes if one.get("fields") and usual.keys().isdisjoint(one["fields"])]
        warn_of(strangers, "has none of the other files' fields; if it is not data, list the files or give a glob")
        if any(one.get("partial") or "fields" not in one for _, one in notes):  # they may turn up later
            fields |= {name: Counter() for name in self._wanted.columns or () if name not in fields}
        for name in self._wanted.names(list(fields), notes[0][0]) if rows else ():
            counts, dtype = fields[name], self._wanted.dtypes.get(name)
            items = Counter({kind[5:]: 1 for kind in counts if kind.startswith("item ")})
            if counts["list"] and not items.keys() & {"str", "list", "dict"} and dtype != TEXT:
                self._kinds[name] = dtype or _dtype_of(items, items["NoneType"]), True
            else:
                missing = rows - counts["int"] - counts["float"] - counts["bool"] - counts["str"]
                self._kinds[name] = _dtype_of(counts, missing) if dtype is None else dtype, False
                self._any_as_text.update([name] * _only_digits_are_exact(counts, missing))

    def parse(self, records: Records) -> Column:
        records = without_separators(records) if records.dialect == ARRAY else records
        if self.encoding == "utf-8" and (found := flat_columns(records, self._kinds, bool(self._wanted.columns))):
            return Fields(dict, found, len(records.starts))
        texts = self.texts(records)
        try:
            rows = _objects(texts)
        except ValueError:
            raise next(records.error(row, bad) for row, bad in enumerate(map(_problem_in, texts)) if bad) from None
        if self._wanted.columns is None and not self._kinds.keys() >= set(itertools.chain.from_iterable(rows)):
            row, name = next((n, name) for n, row in enumerate(rows) for name in row if name not in self._kinds)
            raise records.error(row, f"the field {name!r} is not in the first records; name the fields in columns=")
        columns = {name: self._column(name, _field(rows, name), records) for name in self._kinds}
        return Fields(dict, columns, len(rows))

    def _column(self, name: str, values: list[Any], records: Records) -> Column:
        with contextlib.suppress(ValueError, ArithmeticError):
            return self._converted(name, values)
        dtype = self._kinds[name][0]
        assert dtype is not None
        for row, value in enumerate(values):
            try:
                self._converted(name, [value])
            except (ValueError, ArithmeticError):
                shown = "" if value is None else f"{json.dumps(value)[:80]} "
                raise records.error(row, shown + advice(name, dtype, value is None)) from None
        raise AssertionError("a column converts if each of its values does")

    def _converted(self, name: str, values: list[Any]) -> Column:
        dtype, listed = self._kinds[name]
        if dtype == TEXT and _native.common_type(values) is not str:
            values = [None if value != value else value for value in values]  # NaN, as pandas has for missing text
        if dtype is None or (dtype == TEXT and {str, _NOTHING}.issuperset(map(type, values))):
            return Nested(values) if dtype is None else Objects(values)
        if dtype == TEXT:
            if name not in self._any_as_text:
                raise ValueError
            return Objects([v if isinstance(v, str | None) else json.dumps(v, ensure_ascii=False) for v in values])
        if not listed:
            return ArrayRows(_numbers(values, dtype), materialized=True)
        if not {list, _NOTHING}.issuperset(map(type, values)):
            raise ValueError
        lengths = np.array([len(value or ()) for value in values], np.int64)
        column = Sequences.of_flat(_numbers(list(itertools.chain.from_iterable(filter(None, values))), dtype), lengths)
        if None not in values:
            return column
        return Lists([None if v is None else row for v, row in zip(values, column.values(TaskContext()), strict=True)])


def read_jsonl(
    paths: PathsLike,
    *,
    columns: Sequence[str] | None = None,
    dtypes: Mapping[str, Any] | None = None,
    encoding: str = "utf-8",
    storage_options: StorageOptions = None,
    lanes: int | None = None,
    field: str | None = None,
) -> Dataset:
    """Reads JSON: an object on each line, or one array of objects. `read_json` and `read_jsonl` are the same.

    Each key is a field, with one type in all records. A missing number is NaN, and all else that is missing None.

    Args:
        paths: Files, folders, globs or URLs, plain or compressed.
        columns: The keys to read; by default all.
        dtypes: Types in place of those that are found, by key.
        encoding: Of the files.
        storage_options: fsspec's options for URLs.
        lanes: Makes it a stream in that many lanes, of which each rank reads only its own, with no index.
        field: For a file that is one object, the key of the array that has the records.

    Example:
        >>> import pathlib
        >>> _ = pathlib.Path("set.json").write_text('{"version": 2, "data": [{"x": 1}, {"x": 5}]}')
        >>> fl.read_json("set.json", field="data").batch(2).peek()
        {'x': array([1, 5])}
    """
    if not isinstance(field, str | None):
        raise TypeError(f"field must be the name of a key, not {field!r}")
    return read_records(paths, _JsonLines(Wanted(columns, dtypes), encoding, field), storage_options, lanes)


read_json = read_jsonl
