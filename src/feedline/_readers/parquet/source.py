"""The rows of Parquet files as one source."""

import functools
from collections.abc import Generator, Sequence
from typing import Any

import numpy as np

from feedline._columns.digest import digest
from feedline._memory import Bytes
from feedline._readers.arrow.decoded import DecodedRows
from feedline._readers.arrow.faults import reading
from feedline._readers.arrow.piece import Piece
from feedline._readers.arrow.source import TableFiles
from feedline._readers.listing import for_each_file
from feedline._readers.parquet.footer import Footer, Metadata, read_footer
from feedline._readers.parquet.table import OpenFile, Source, Table
from feedline._readers.tables import Wanted
from feedline._storage.files import File

_BATCH_BYTES = 1 << 24
_KEPT_FOOTERS = 16


class _Decoder:
    """`masks` has a bit for each row of the groups that a filter passes in part, by their numbers in `groups`."""

    def __init__(self, files: Sequence[File], table: Table, groups: list[tuple[int, int]], masks: dict[int, Bytes]):
        self._files, self._table, self._groups, self._masks = files, table, groups, masks
        self._metadata = functools.lru_cache(_KEPT_FOOTERS)(lambda number: Metadata(Source(files[number])))

    def __call__(self, owner: int) -> Generator[Piece, None, None]:
        (number, group), layout, done = self._groups[owner], self._table.layout, 0
        mask = np.unpackbits(self._masks[owner]).view(bool) if owner in self._masks else None
        with reading(self._files[number].path, f"its row group {group}"):
            file = OpenFile(self._table, source := Source(self._files[number]), number, self._metadata(number))
            begin, end, is_dense = file.spans(self._files[number].size)[group]
            source.hold(begin, end) if is_dense and end - begin <= _BATCH_BYTES else None
            for batch in file.batches(group, _BATCH_BYTES, layout.shapes):
                rows = slice(done, done := done + len(batch))
                yield Piece(batch if mask is None else batch.filter(mask[rows]), layout)


class ParquetFiles(TableFiles):
    _name, _needs_lanes_to_shard = "read_parquet", True

    def __init__(self, files: Sequence[File], wanted: Wanted, partitions: dict[str, Any], filters: Any) -> None:
        footers = for_each_file(lambda number: read_footer(files[number]), files)
        self._table, self._masks = Table(files, footers, wanted, partitions), dict[int, Bytes]()
        self._is_filtered = filters is not None
        self._stored_firsts = [first for footer in footers for first in np.cumsum([0, *footer.rows])[:-1].tolist()]
        counts = [footer.rows for footer in footers] if filters is None else self._filtered(files, footers, filters)
        super().__init__(files, self._table.layout, counts)

    def _filtered(self, files: Sequence[File], footers: Sequence[Footer], filters: Any) -> list[list[int]]:
        """How many rows of each group pass."""
        from feedline._readers.parquet.filters import Filter

        chosen, firsts = Filter(filters, self._table.fields), np.cumsum([0, *(len(one.rows) for one in footers)])

        def counts_of(number: int) -> list[int]:
            counts = list(footers[number].rows)
            with reading(files[number].path, f"the columns {chosen.names} of {files[number].path} to filter them"):
                file = OpenFile(self._table, Source(files[number]), number)
                for group, mask in enumerate(map(chosen.of_file(self._table, file, number), range(len(counts)))):
                    counts[group] = counts[group] * mask if isinstance(mask, bool) else int(mask.sum())
                    self._masks |= {} if isinstance(mask, bool) else {int(firsts[number]) + group: np.packbits(mask)}
            return counts

        return for_each_file(counts_of, files)

    def _fingerprint(self) -> str:
        chosen = [self._firsts, [self._masks[group] for group in sorted(self._masks)]]
        return digest([super()._fingerprint(), chosen]) if self._is_filtered else super()._fingerprint()

    def _locate(self, record: int) -> tuple[str, int]:
        owner = int(np.searchsorted(self._firsts, record, "right")) - 1
        row = record - int(self._firsts[owner])
        row = int(np.flatnonzero(np.unpackbits(self._masks[owner]))[row]) if owner in self._masks else row
        return self._files[self._groups[owner][0]].path, self._stored_firsts[owner] + row

    def _open(self) -> DecodedRows:
        return self._decoded(_Decoder(self._files, self._table, self._groups, self._masks))
