"""Pieces of Parquet files. A range has the row groups that start in it."""

from typing import Any

import numpy as np

from feedline._readers.arrow.faults import reading
from feedline._readers.arrow.in_lanes import Rows, TablePieces
from feedline._readers.lanes.files import FileList
from feedline._readers.lanes.pieces import Piece
from feedline._readers.lanes.sharing import Blocks
from feedline._readers.lanes.stream import look_at_a_few
from feedline._readers.parquet import int96
from feedline._readers.parquet.footer import Footer, footer_of, read_footer
from feedline._readers.parquet.table import READ_BYTES, OpenFile, Source, Table
from feedline._readers.raw import Damage
from feedline._readers.tables import Wanted
from feedline._storage.files import File
from feedline.errors import DataError

_BATCH_BYTES = 1 << 20  # changing this changes which rows of a damaged row group are given


class ParquetPieces(TablePieces):
    name = "read_parquet"

    def __init__(self, files: FileList, wanted: Wanted, partitions: dict[str, Any], filters: Any) -> None:
        def look(number: int) -> tuple[File, Footer]:
            return (file := files.file(number)), read_footer(file)

        found = look_at_a_few(files, look, lambda pair: any(pair[1].rows))
        if not found:
            raise DataError(f"cannot read {files.path(0)} as Parquet: it has no bytes", path=files.path(0))
        self._files, self._footers = zip(*found.values(), strict=True)
        self._table = Table(self._files, self._footers, wanted, partitions)
        self._layout, self._filter = self._table.layout, None
        if filters is not None:
            from feedline._readers.parquet.filters import Filter

            self._filter = Filter(filters, self._table.fields)
        self.can_cut = any(len(footer.rows) > 1 for footer in self._footers)
        self.grain = max(file.size // max(len(footer.rows), 1) for file, footer in found.values())

    def parameters(self) -> dict[str, Any]:
        return {"filters": self._filter.identity} if self._filter else {}

    def _check_fits(self, file: File, footer: Footer) -> None:
        files, footers = [*self._files, file], [*self._footers, footer]
        if footer.int96 and int96.unit_of(files, footers, list(self._layout.types)) != self._table.int96_unit:
            raise DataError(f"{file.path} has a date before 1678 or after 2261, unlike the first files", path=file.path)
        self._layout.check_fits(self._table.with_partitions(footer))

    def read(self, file: File, piece: Piece, first: int) -> Blocks:
        source, start, end = Source(file), piece.start, piece.end
        try:
            with reading(file.path, f"{file.path} as Parquet"):
                if end - start == file.size <= READ_BYTES and not self._layout.wanted.columns:
                    source.hold(0, file.size)
                opened = OpenFile(self._table, source, piece.file)
                footer = footer_of(opened.parquet, file.path)
                spans = opened.spans(file.size)
                self._check_fits(file, footer) if any(footer.rows) else None
                borders = np.cumsum([0, *footer.rows]).tolist()
                own = [group for group, span in enumerate(spans) if start <= span[0] < end and footer.rows[group]]
                own = [group for group in own if borders[group + 1] > first]
                passes = self._filter.of_file(self._table, opened, piece.file) if self._filter else lambda _: True
        except DataError as error:
            yield Damage(0, error)
            return
        for group in own:
            (begin, stop, is_dense), row = spans[group], borders[group]
            try:
                with reading(file.path, f"row group {group} of {file.path}, which starts at row {row}"):
                    if (mask := passes(group)) is False:
                        continue
                    if is_dense and stop - begin <= READ_BYTES and not source.holds(begin, stop):
                        source.hold(begin, max(stop, min(begin + READ_BYTES, spans[own[-1]][1])))
                    for batch in opened.batches(group, _BATCH_BYTES, self._layout.shapes):
                        rows = Rows(batch, np.arange(row, row + len(batch)), file.path)
                        yield rows if mask is True else rows.take(np.flatnonzero(mask[rows.places - borders[group]]))
                        row += len(batch)
            except DataError as error:
                yield Damage(row, error)
