"""Plain files, read in any order through their indexes."""

import bisect
import contextlib
import functools
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from feedline._budget import budget
from feedline._columns.columns import Column
from feedline._columns.digest import digest
from feedline._columns.joining import scatter, starts_of
from feedline._columns.keys import Indices
from feedline._columns.permutation import groups
from feedline._readers.records.format import Format, Records, place
from feedline._storage.files import File, open_file
from feedline._storage.indexes import Index
from feedline._storage.spans import read_spans
from feedline.errors import DataError
from feedline.source import BuiltInSource

_NAMING_BYTES = 1 << 13


class RecordFile(NamedTuple):
    original: File
    file: File  # what is read
    known: Index


class IndexedRecords(BuiltInSource):
    def __init__(self, format: Format, files: Sequence[RecordFile]) -> None:
        self._format, self._files = format, files
        self._read_from = [one.file for one in files]
        self._firsts = np.cumsum([0, *(len(one.known.offsets) - 1 for one in files)])
        dialects = [repr(one.known.notes.get("dialect")) for one in files]
        self._dialects = np.unique(dialects, return_inverse=True)[1]
        self._damaged = {
            int(first) + record: problem
            for one, first in zip(files, self._firsts, strict=False)
            for record, problem in one.known.notes["damaged"]
        }

    def __len__(self) -> int:
        return int(self._firsts[-1])

    def _label(self) -> str:
        return f"{self._format.name}({len(self)} records in {len(self._files)} files)"

    def _fingerprint(self) -> str:
        stamps = [one.original.stamp for one in self._files]
        return digest([stamps, repr(self._format.options()), repr(self._format.schema())])

    def _locate(self, record: int) -> tuple[RecordFile, int]:
        number = int(np.searchsorted(self._firsts, record, "right")) - 1
        return self._files[number], record - int(self._firsts[number])

    def _path_of(self, record: int) -> str:
        return self._locate(record)[0].original.path

    def _name_record(self, record: int) -> str:
        one, number = self._locate(record)
        offset, line, name = int(one.known.offsets[number]), 0, None
        with contextlib.suppress(OSError, RuntimeError), open_file(one.file, 1) as source:  # it may be gone
            if newline := self._format.newline(one.known.notes):
                landmarks = one.known.notes["lines"]
                start, first = landmarks[bisect.bisect_right(landmarks, offset, key=lambda mark: mark[0]) - 1]
                source.seek(start)
                line = first + source.read(offset - start).count(newline)
            else:
                source.seek(offset)
                name = self._format.name_in(source.read(_NAMING_BYTES))
        return (f"{name!r} in " if name else "") + f"{one.original.path}, {place(offset, line)}"

    def _error(self, indices: Indices, row: int, problem: str) -> DataError:
        record = int(indices[row])
        path, number = self._path_of(record), self._locate(record)[1]
        return DataError(f"{self._name_record(record)}: {problem}", path=path, record=number)

    def _columns(self, indices: Indices, origins: Indices) -> Column:
        for row, record in enumerate(indices.tolist() if self._damaged else ()):
            if record in self._damaged:
                raise self._error(indices, row, self._damaged[record])
        owners, rows = np.searchsorted(self._firsts, indices, "right") - 1, np.arange(len(indices))
        return scatter([(self._parsed(indices[at], owners[at]), rows[at]) for _, at in groups(self._dialects[owners])])

    def _parsed(self, indices: Indices, owners: Indices) -> Column:
        numbers, starts, ends = indices - self._firsts[owners], np.empty_like(indices), np.empty_like(indices)
        for owner, rows in groups(owners):
            offsets = self._files[owner].known.offsets
            starts[rows], ends[rows] = offsets[numbers[rows]], offsets[numbers[rows] + 1]
        sizes = ends - starts
        places = starts_of(sizes)
        budget.spend(int(sizes.sum()))
        data = np.empty(int(sizes.sum()), np.uint8)
        read_spans(self._read_from, owners, starts, sizes, data, places)
        dialect = self._files[owners[0]].known.notes.get("dialect")
        return self._format.parse(
            Records(data, places, places + sizes, dialect, functools.partial(self._error, indices))
        )
