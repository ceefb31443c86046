"""What the sources of tables share."""

import abc
import os
from collections.abc import Sequence
from typing import Any

import numpy as np

from feedline._columns.columns import Column
from feedline._columns.digest import digest
from feedline._columns.keys import Indices
from feedline._readers.arrow.decoded import Decode, DecodedRows
from feedline._readers.arrow.held import HeldRows
from feedline._readers.arrow.layout import Layout
from feedline._storage.files import File, check_unchanged
from feedline.errors import DataError
from feedline.source import BuiltInSource


class TableSource(BuiltInSource):
    """Its rows lie in groups of the sizes `counts`."""

    def __init__(self, layout: Layout, counts: Sequence[int]) -> None:
        self._layout, self._firsts, self._is_batched = layout, np.cumsum([0, *counts]), layout.is_wide
        self._opened: dict[int, HeldRows | DecodedRows] = {}  # by process: a fork must not write to its parent's file
        self._home = os.getpid()

    def __getstate__(self) -> dict[str, Any]:
        return {**vars(self), "_opened": {}}

    def __len__(self) -> int:
        return int(self._firsts[-1])

    @abc.abstractmethod
    def _open(self) -> HeldRows | DecodedRows: ...

    def _decoded(self, decode: Decode) -> DecodedRows:
        return DecodedRows(self._layout, self._firsts, decode, is_worker=os.getpid() != self._home)

    def _rows(self) -> HeldRows | DecodedRows:
        return self._opened.get(pid := os.getpid()) or self._opened.setdefault(pid, self._open())

    def _error(self, record: int, problem: str) -> DataError:
        return DataError(f"{self._name_record(record)}: {problem}", record=record)

    def _columns(self, indices: Indices, origins: Indices) -> Column:
        return self._rows().read(indices, lambda row, problem: self._error(int(indices[row]), problem))


class TableFiles(TableSource):
    _name: str

    def __init__(self, files: Sequence[File], layout: Layout, counts: Sequence[Sequence[int]]) -> None:
        """`counts` has the sizes of each file's groups."""
        super().__init__(layout, [count for own in counts for count in own])
        self._files, self._file_firsts = files, np.cumsum([0, *map(sum, counts)])
        self._groups = [(number, group) for number, own in enumerate(counts) for group in range(len(own))]

    def _label(self) -> str:
        return f"{self._name}({len(self)} rows in {len(self._files)} files)"

    def _fingerprint(self) -> str:
        return digest([[file.stamp for file in self._files], repr(self._layout.shapes)])

    def _verify(self) -> None:
        check_unchanged(self._files)

    def _locate(self, record: int) -> tuple[str, int]:
        number = int(np.searchsorted(self._file_firsts, record, "right")) - 1
        return self._files[number].path, record - int(self._file_firsts[number])

    def _path_of(self, record: int) -> str:
        return self._locate(record)[0]

    def _name_record(self, record: int) -> str:
        return "{}, row {}".format(*self._locate(record))

    def _error(self, record: int, problem: str) -> DataError:
        path, row = self._locate(record)
        return DataError(f"{path}, row {row}: {problem}", path=path, record=row)
