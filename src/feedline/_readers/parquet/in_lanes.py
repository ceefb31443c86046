"""Pieces of Parquet files. A range has the row groups that start in it."""

from __future__ import annotations

from typing import Any

import numpy as np
import pyarrow as pa

from feedline._budget import budget
from feedline._columns.columns import Choice, Column
from feedline._columns.keys import Indices
from feedline._readers.lanes.files import FileList
from feedline._readers.lanes.pieces import Piece
from feedline._readers.lanes.sharing import Blocks
from feedline._readers.lanes.stream import PieceReader, look_at_a_few
from feedline._readers.parquet import int96
from feedline._readers.parquet.columns import Columns
from feedline._readers.parquet.footer import Footer, footer_of, read_footer, reading
from feedline._readers.parquet.schemas import column_types
from feedline._readers.parquet.shapes import shape_of
from feedline._readers.raw import Damage, Raw
from feedline._readers.tables import Wanted
from feedline._storage.files import File, open_file
from feedline.errors import DataError

_BATCH_BYTES = 1 << 20  # changing this changes which rows of a damaged row group are given
_READ_BYTES = 1 << 22  # at once, or by the buffers of all columns together
_LEAST_BUFFER_BYTES = 1 << 16


class _Rows(Raw):
    def __init__(self, batch: Any, places: Indices, path: str, file: int) -> None:
        self.batch, self.places, self.path, self.file = batch, places, path, file

    def take(self, rows: Choice) -> _Rows:
        if not isinstance(rows, slice):
            return _Rows(self.batch.take(rows), self.places[rows], self.path, self.file)
        start, stop, _ = rows.indices(len(self))
        return _Rows(self.batch.slice(start, stop - start), self.places[rows], self.path, self.file)

    def compact(self) -> _Rows:
        return self  # `take` has copied

    def __reduce__(self) -> tuple[Any, ...]:
        return _Rows, (pa.concat_batches([self.batch]), self.places, self.path, self.file)  # a slice pickles its parent

    def row_bytes(self) -> int:
        return int(self.batch.nbytes) // max(len(self), 1)

    def error(self, row: int, problem: str) -> DataError:
        return DataError(
            f"{self.path}, row {self.places[row]}: {problem}", path=self.path, record=int(self.places[row])
        )


class _Source:
    """Arrow reads each column by itself, so neighbouring ones are fetched beforehand, in one request."""

    closed = False

    def __init__(self, file: File) -> None:
        self._file, self._start, self._held = open_file(file, 1), 0, memoryview(b"")
        self.seek, self.tell = self._file.seek, self._file.tell

    def holds(self, start: int, end: int) -> bool:
        return self._start <= start and end <= self._start + len(self._held)

    def hold(self, start: int, end: int) -> None:
        self._start, self._held = self.seek(start), memoryview(b"")
        self._held = self.read(end - start)

    def read(self, size: int) -> memoryview:
        if not self.holds(at := self.tell(), at + size):
            block = memoryview(pa.allocate_buffer(size)).cast("B")  # Arrow's pool keeps its pages; malloc would not
            return block[: self._file.readinto(block)]
        self.seek(at + size)
        return self._held[at - self._start : at - self._start + size]


def _start_of(column: Any) -> int:
    return int(column.dictionary_page_offset or column.data_page_offset)


class ParquetPieces(PieceReader):
    name, place_name, takes_empty_files = "read_parquet", "row", False

    def __init__(self, files: FileList, wanted: Wanted, partitions: dict[str, Any]) -> None:
        def look(number: int) -> tuple[File, Footer]:
            return (file := files.file(number)), read_footer(file)

        found = look_at_a_few(files, look, lambda pair: any(pair[1].rows))
        if not found:
            raise DataError(f"cannot read {files.path(0)} as Parquet: it has no bytes", path=files.path(0))
        self._wanted, (self._files, self._footers) = wanted, zip(*found.values(), strict=True)
        self._columns = Columns(self._files, self._footers, wanted, partitions)
        self.can_cut = any(len(footer.rows) > 1 for footer in self._footers)
        self.grain = max(file.size // max(len(footer.rows), 1) for file, footer in found.values())

    def _check_fits(self, file: File, footer: Footer) -> None:
        """The types were found from a few files, and must hold for this one's values too."""
        columns, wanted = self._columns, self._wanted
        if (
            footer.int96
            and int96.unit_of([*self._files, file], [*self._footers, footer], list(columns.types)) != columns.int96_unit
        ):
            raise DataError(f"{file.path} has a date before 1678 or after 2261, unlike the first files", path=file.path)
        known = footer._replace(schema=pa.schema(columns.types.items()))
        for name, kind in column_types(
            [self._files[0], file], [known, columns.with_partitions(footer)], wanted
        ).items():
            if shape_of(kind, name, columns.gaps, wanted.dtypes.get(name)) != columns.shapes[name]:
                problem = (
                    f"the column {name!r} is {columns.types[name]} in {self._files[0].path}, and {kind} in {file.path}"
                )
                raise DataError(f"{problem}; pass dtypes=", path=file.path)

    def read(self, file: File, piece: Piece, first: int) -> Blocks:
        source, columns, start, end = _Source(file), self._columns, piece.start, piece.end
        try:
            with reading(file, f"{file.path} as Parquet"):
                if end - start == file.size <= _READ_BYTES and not self._wanted.columns:
                    source.hold(0, file.size)
                parquet = columns.open(source, max(_READ_BYTES // len(columns.widths), _LEAST_BUFFER_BYTES))
                footer = footer_of(parquet)
                spans = [self._span(parquet.metadata.row_group(group), file.size) for group in range(len(footer.rows))]
                self._check_fits(file, footer) if any(footer.rows) else None
                if all(stop - begin <= _READ_BYTES for begin, stop, _ in spans):  # a buffer would only be a copy
                    parquet = columns.open(source, 0, parquet.metadata)
        except DataError as error:
            yield Damage(0, error)
            return
        own = [group for group, span in enumerate(spans) if start <= span[0] < end and footer.rows[group]]
        borders = np.cumsum([0, *footer.rows]).tolist()
        for group in (group for group in own if borders[group + 1] > first):
            (begin, stop, is_dense), row = spans[group], borders[group]
            try:
                with reading(file, f"row group {group} of {file.path}, which starts at row {row}"):
                    if is_dense and stop - begin <= _READ_BYTES and not source.holds(begin, stop):
                        source.hold(begin, max(stop, min(begin + _READ_BYTES, spans[own[-1]][1])))
                    for batch in columns.batches(parquet, group, _BATCH_BYTES):
                        yield _Rows(batch, np.arange(row, row + len(batch)), file.path, piece.file)
                        row += len(batch)
            except DataError as error:
                yield Damage(row, error)

    def _span(self, group: Any, size: int) -> tuple[int, int, bool]:
        """A row group's start and end, within the file whatever its footer says; and whether most of it is wanted."""
        parts = list(map(group.column, range(group.num_columns)))
        begin = min(max(min(map(_start_of, parts), default=0), 0), size - 1)
        sizes = [part.total_compressed_size for part in parts]
        wanted = sum(
            one
            for one, part in zip(sizes, parts, strict=True)
            if part.path_in_schema.partition(".")[0] in self._columns.types
        )
        return begin, min(begin + max(sum(sizes), 0), size), 2 * wanted > sum(sizes)

    def parse(self, raw: _Rows) -> Column:
        budget.spend(raw.batch.nbytes)
        try:
            leaves = self._columns.leaves(raw.batch, raw.file)
        except pa.ArrowException as error:
            raise raw.error(0, str(error)) from error
        return self._columns.rebuilt((data[at[0] : at[-1]] for data, at in leaves), len(raw), raw.error)
