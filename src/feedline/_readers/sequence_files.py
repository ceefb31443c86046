"""What the readers of CNTK's text and binary formats share."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple, Protocol

import numpy as np

from feedline._columns.columns import Column, Fields
from feedline._columns.context import TaskContext
from feedline._columns.digest import digest, digest_files
from feedline._columns.joining import scatter
from feedline._columns.keys import Indices
from feedline._columns.permutation import groups
from feedline._columns.sequences import Sequences
from feedline._storage.access import DEFAULT_ACCESS, Access
from feedline.errors import DataError
from feedline.source import BuiltInSource


class Stream(NamedTuple):
    name: str
    field: str  # its name in the file
    dim: int
    sparse: bool


class SequenceFile(Protocol):
    path: str
    access: Access | None  # of a URL
    streams: list[Stream]
    lengths: Indices  # per stream and sequence

    def read(self, records: Indices) -> list[Sequences]: ...

    def name_record(self, record: int) -> str: ...

    def prepare(self, context: TaskContext) -> None: ...


class SequenceFiles(BuiltInSource):
    def __init__(self, reader: str, files: Sequence[SequenceFile]) -> None:
        self._reader, self.files = reader, files
        for file in files:
            if sorted(file.streams) != sorted(files[0].streams):
                raise DataError(f"{file.path} has other streams than {files[0].path}", path=file.path)
        self._starts = np.cumsum([0, *(file.lengths.shape[1] for file in files)])
        bounds: dict[str, set[int]] = {}
        for file in files:
            for stream, lengths in zip(file.streams, file.lengths, strict=True):
                bounds.setdefault(stream.name, set()).update((int(lengths.min()), int(lengths.max())))
        self._steps = {name: ends.pop() if len(ends) == 1 else None for name, ends in bounds.items()}

    def __len__(self) -> int:
        return int(self._starts[-1])

    def _label(self) -> str:
        return f"{self._reader}({len(self)} sequences of {', '.join(self._steps)})"

    def _prepare(self, context: TaskContext) -> None:
        for file in self.files:
            file.prepare(context)

    def _file_of(self, record: int) -> int:
        return int(np.searchsorted(self._starts, record, "right")) - 1

    def _name_record(self, record: int) -> str:
        number = self._file_of(record)
        return self.files[number].name_record(record - int(self._starts[number]))

    def _path_of(self, record: int) -> str:
        return self.files[self._file_of(record)].path

    def _fingerprint(self) -> str:
        access = next((file.access for file in self.files if file.access), DEFAULT_ACCESS)
        return digest([digest_files((file.path for file in self.files), access), list(self.files[0].streams)])

    def _of_file(self, number: int, records: Indices) -> Column:
        file = self.files[number]
        columns = {stream.name: column for stream, column in zip(file.streams, file.read(records), strict=True)}
        for name, column in columns.items():
            column.steps = self._steps[name]
        return Fields(dict, {name: columns[name] for name in self._steps}, len(records))

    def _columns(self, indices: Indices, origins: Indices) -> Column:
        if len(self.files) == 1:
            return self._of_file(0, indices)
        rows, owners = np.arange(len(indices)), np.searchsorted(self._starts, indices, "right") - 1
        return scatter([(self._of_file(n, indices[at] - self._starts[n]), rows[at]) for n, at in groups(owners)])
