"""The rows of Parquet files as one source."""

import itertools
import os
from collections.abc import Sequence
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from feedline import _native
from feedline._columns.columns import Column, Fields
from feedline._columns.digest import digest
from feedline._columns.keys import Indices
from feedline._readers.listing import for_each_file
from feedline._readers.parquet import int96
from feedline._readers.parquet.footer import opened, read_footer
from feedline._readers.parquet.leaves import Leaf, flatten, rebuild
from feedline._readers.parquet.rows import Pieces, RowStore
from feedline._readers.parquet.schemas import column_types
from feedline._readers.parquet.shapes import Gaps, absent_paths, shape_of
from feedline._readers.tables import Wanted
from feedline._storage.files import File, check_unchanged, is_url
from feedline.errors import DataError
from feedline.source import BuiltInSource

_PIECE_BYTES, _PIECE_ROWS = 1 << 22, 1 << 15
_READ_BYTES = 1 << 20


class ParquetFiles(BuiltInSource):
    def __init__(self, files: Sequence[File], wanted: Wanted, partitions: dict[str, Any]) -> None:
        """`partitions` has the columns that the folders' names give, each with a value for each file."""
        self._files = files
        footers = for_each_file(lambda number: read_footer(files[number]), files)
        stored = {name for footer in footers for name in footer.schema.names}
        self._int96_unit = int96.unit_of(files, footers, wanted.columns or list(stored))
        if self._int96_unit != "ns":
            footers = for_each_file(lambda number: read_footer(files[number], self._int96_unit), files)
        self._partitions = {name: values for name, values in partitions.items() if name not in stored}
        for name, values in self._partitions.items():
            footers = [one._replace(schema=one.schema.append(pa.field(name, values.type))) for one in footers]
            footers[0].with_nulls.update([name] * bool(values.null_count))
        kinds = column_types(files, footers, wanted)
        schemas = {footer.schema for footer in footers if sum(footer.rows)}
        gaps = Gaps(
            set[str]().union(*(footer.with_nulls for footer in footers)),
            set[str]().union(*(footer.with_large for footer in footers)),
        )
        for (name, kind), schema in itertools.product(kinds.items(), schemas):
            gaps.nulls.update(absent_paths(kind, schema.field(name).type if name in schema.names else None, name))
        self._shapes = {name: shape_of(kind, name, gaps, wanted.dtypes.get(name)) for name, kind in kinds.items()}
        self._widths = [4, *(width for shape in self._shapes.values() for width in shape.widths())]
        self._groups = [
            (number, group, rows, size)
            for number, footer in enumerate(footers)
            for group, (rows, size) in enumerate(zip(footer.rows, footer.sizes, strict=True))
        ]
        self._firsts = np.cumsum([0, *(rows for _, _, rows, _ in self._groups)])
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
        return digest([[file.stamp for file in self._files], repr(self._shapes)])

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
        number, group, rows, size = self._groups[owner]
        file, done = self._files[number], 0
        check_unchanged([] if is_url(file.path) else [file])
        step = min(max(_PIECE_BYTES * rows // max(size, 1), 1), _PIECE_ROWS)
        try:
            with opened(file, f"its row group {group}") as source:
                parquet = pq.ParquetFile(
                    source,
                    buffer_size=_READ_BYTES,
                    pre_buffer=False,
                    page_checksum_verification=True,
                    coerce_int96_timestamp_unit=self._int96_unit,
                )
                names = [name for name in parquet.schema_arrow.names if name in self._shapes]
                for batch in parquet.iter_batches(step, [group], names, use_threads=False):
                    batch.validate(full=True)
                    done += len(batch)
                    yield self._packed(batch, number)
                if done != rows:
                    raise pa.ArrowInvalid(f"it has {done} rows and not {rows}")
        except DataError as error:
            self._undecodable[owner] = error
            raise

    def _packed(self, batch: Any, file: int) -> tuple[Any, Indices]:
        """The first leaf has the number, from 1, of a column whose value does not fit."""
        borders, unfit, leaves = np.arange(len(batch) + 1), np.zeros(len(batch), np.int32), list[Leaf]()
        stored = set(batch.schema.names)
        for number, (name, shape) in enumerate(self._shapes.items(), 1):
            bad = np.zeros(len(batch), bool)
            if name in self._partitions:
                array = pa.repeat(self._partitions[name][file], len(batch))
            else:
                array = batch[name] if name in stored else pa.nulls(len(batch))
            leaves += flatten(array, shape, borders, bad)
            unfit[bad] = number
        return _native.pack_rows([(unfit.view(np.uint8), 4 * borders), *leaves], self._widths)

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
        leaves = iter(_native.unpack_rows(packed, len(indices), self._widths))
        if (unfit := next(leaves).view(np.int32)).any():
            name = list(self._shapes)[unfit[row := int(np.flatnonzero(unfit)[0])] - 1]
            problem = f"the column {name!r} has a missing value, or one that its type cannot hold exactly"
            raise self._error(int(indices[row]), f"{problem}; pass another, such as dtypes={{{name!r}: str}}")
        columns = {name: rebuild(leaves, shape, len(indices)) for name, shape in self._shapes.items()}
        return Fields(dict, columns, len(indices))
