"""The rows of Parquet files as one source."""

import os
from collections.abc import Sequence
from typing import Any

import numpy as np

from feedline import _native
from feedline._columns.columns import Column
from feedline._columns.digest import digest
from feedline._columns.keys import Indices
from feedline._readers.listing import for_each_file
from feedline._readers.parquet.columns import Columns
from feedline._readers.parquet.footer import opened, read_footer
from feedline._readers.parquet.rows import Pieces, RowStore
from feedline._readers.tables import Wanted
from feedline._storage.files import File, check_unchanged, is_url
from feedline.errors import DataError
from feedline.source import BuiltInSource

_BATCH_BYTES = 1 << 22
_READ_BYTES = 1 << 20


class ParquetFiles(BuiltInSource):
    _needs_lanes_to_shard = True

    def __init__(self, files: Sequence[File], wanted: Wanted, partitions: dict[str, Any]) -> None:
        self._files = files
        footers = for_each_file(lambda number: read_footer(files[number]), files)
        self._table = Columns(files, footers, wanted, partitions)
        self._groups = [(number, group) for number, footer in enumerate(footers) for group in range(len(footer.rows))]
        self._firsts = np.cumsum([0, *(rows for footer in footers for rows in footer.rows)])
        self._file_firsts = np.cumsum([0, *(sum(footer.rows) for footer in footers)])
        self._store: RowStore | None = RowStore(len(self._groups))
        self._undecodable: dict[int, DataError] = {}

    def __getstate__(self) -> dict[str, Any]:
        return {**vars(self), "_store": None, "_undecodable": {}}

    def __len__(self) -> int:
        return int(self._firsts[-1])

    def _label(self) -> str:
        return f"read_parquet({len(self)} rows in {len(self._files)} files)"

    def _fingerprint(self) -> str:
        return digest([[file.stamp for file in self._files], repr(self._table.shapes)])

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
        return DataError(f"{self._name_record(record)}: {problem}", path=path, record=row)

    def _decode(self, owner: int) -> Pieces:
        number, group = self._groups[owner]
        file, table = self._files[number], self._table
        check_unchanged([] if is_url(file.path) else [file])
        try:
            with opened(file, f"its row group {group}") as source:
                for batch in table.batches(table.open(source, _READ_BYTES), group, _BATCH_BYTES):
                    yield _native.pack_rows(table.leaves(batch, number), table.widths)
        except DataError as error:
            self._undecodable[owner] = error
            raise

    def _check_decodable(self, indices: Indices, owners: Indices) -> None:
        for record, owner in zip(indices.tolist(), owners.tolist(), strict=True) if self._undecodable else ():
            if error := self._undecodable.get(owner):
                raise self._error(record, str(error)) from error.__cause__

    def _columns(self, indices: Indices, origins: Indices) -> Column:
        if self._store is None or self._store.pid != os.getpid():  # a fork must not write to its parent's file
            self._store = RowStore(len(self._groups))
        owners = np.searchsorted(self._firsts, indices, "right") - 1
        self._check_decodable(indices, owners)
        try:
            packed = self._store.read(owners, indices - self._firsts[owners], self._decode)
        except DataError:
            self._check_decodable(indices, owners)
            raise
        leaves = iter(_native.unpack_rows(packed, len(indices), self._table.widths))
        return self._table.rebuilt(leaves, len(indices), lambda row, problem: self._error(int(indices[row]), problem))
