"""A set of Parquet files as one table, and one of them opened."""

import dataclasses
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from feedline._forking import cached_property
from feedline._readers.arrow.layout import Layout
from feedline._readers.arrow.plain_types import plain_type, with_plain_types
from feedline._readers.listing import for_each_file
from feedline._readers.parquet import int96
from feedline._readers.parquet.footer import Footer, Metadata, read_footer
from feedline._readers.tables import Wanted
from feedline._storage.files import File, open_file

READ_BYTES = 1 << 22  # at once, or by the buffers of all columns together
_LEAST_BUFFER_BYTES = 1 << 16
_BATCH_ROWS = 1 << 16
_BATCH_BYTES_BY_COLUMN, _MOST_BATCH_BYTES = 1 << 17, 1 << 25  # each column takes some Python in each batch


class Table:
    def __init__(
        self, files: Sequence[File], footers: Sequence[Footer], wanted: Wanted, partitions: dict[str, Any]
    ) -> None:
        """`partitions` has the columns that the folders' names give, each with a value for each file of the set."""
        stored = {name for footer in footers for name in footer.schema.names}
        self.int96_unit = int96.unit_of(files, footers, wanted.columns or list(stored))
        if self.int96_unit != "ns":
            footers = for_each_file(lambda number: read_footer(files[number], self.int96_unit), files)
        self.partitions = {name: values for name, values in partitions.items() if name not in stored}
        footers = list(map(self.with_partitions, footers))
        self.layout = Layout(footers, wanted)
        self.fields: dict[str, Any] = {}  # also those that are not wanted, each with a type that a file has values of
        for field in (field for schema in dict.fromkeys(one.schema for one in footers) for field in schema):
            if field.name not in self.fields or pa.types.is_null(self.fields[field.name].type):
                self.fields[field.name] = field.with_type(plain_type(field.type))

    def with_partitions(self, footer: Footer) -> Footer:
        schema = pa.schema([*footer.schema, *(pa.field(name, own.type) for name, own in self.partitions.items())])
        nulls = footer.with_nulls | {name for name, values in self.partitions.items() if values.null_count}
        return dataclasses.replace(footer, schema=schema, with_nulls=nulls) if self.partitions else footer


class Source:
    """It holds no descriptor. Arrow reads each column by itself, so neighbouring ones can be fetched beforehand."""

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


class OpenFile:
    """The file of that number in the set."""

    def __init__(self, table: Table, source: Source, number: int, metadata: Metadata | None = None) -> None:
        self._table, self._source, self._number, self.metadata = table, source, number, metadata or Metadata(source)

    @cached_property
    def parquet(self) -> Any:
        return self._opened(0, None)

    def _opened(self, buffer_bytes: int, dictionaries: list[str] | None) -> Any:
        return pq.ParquetFile(
            self._source,
            metadata=self.metadata.parsed,
            read_dictionary=dictionaries,
            buffer_size=buffer_bytes,
            pre_buffer=False,
            page_checksum_verification=True,
            coerce_int96_timestamp_unit=self._table.int96_unit,
        )

    def spans(self, size: int) -> list[tuple[int, int, bool]]:
        """Each row group's start and end, within the file whatever its footer says; and whether most is wanted."""
        metadata, types = self.metadata, self._table.layout.types
        begins, sizes = metadata.starts.min(axis=1, initial=size - 1), metadata.packed_bytes.sum(axis=1)
        wanted = metadata.packed_bytes[:, [path.partition(".")[0] in types for path in metadata.paths]]
        columns = begins, np.minimum(begins + sizes, size), 2 * wanted.sum(axis=1) > sizes
        return list(zip(*(column.tolist() for column in columns), strict=True))

    def batches(self, group: int, batch_bytes: int, wanted: Any) -> Iterator[Any]:
        """With those of the `wanted` columns that it or its folders have. `batch_bytes` counts them as encoded."""
        about, done = self.metadata.parsed.row_group(group), 0
        names = [name for name in self.metadata.names if name in wanted]
        batch_bytes = max(batch_bytes, min(_BATCH_BYTES_BY_COLUMN * about.num_columns, _MOST_BATCH_BYTES))
        fitting = max(batch_bytes * about.num_rows // max(about.total_byte_size, 1), 1)
        step = min(1 << (fitting.bit_length() - 1), _BATCH_ROWS)  # so that few of the usual batches lie across two
        # A buffer keeps a large group from being read whole, and would only be a copy of a small one.
        is_large = about.total_byte_size > max(4 * batch_bytes, 4 * _LEAST_BUFFER_BYTES * about.num_columns)
        buffer = max(READ_BYTES // max(len(names), 1), _LEAST_BUFFER_BYTES) * is_large
        dictionaries = self._worth_a_dictionary(group, names, about.num_rows, step)
        parquet = self._opened(buffer, dictionaries) if buffer or dictionaries else self.parquet
        for batch in parquet.iter_batches(step, [group], names, use_threads=False):
            batch.validate(full=True)
            batch, done = with_plain_types(batch), done + len(batch)
            for name, values in self._table.partitions.items():
                batch = (
                    batch.append_column(name, pa.repeat(values[self._number], len(batch))) if name in wanted else batch
                )
            yield batch
        if done != about.num_rows:
            raise pa.ArrowInvalid(f"it has {done} rows and not {about.num_rows}")

    def _worth_a_dictionary(self, group: int, names: list[str], rows: int, step: int) -> list[str]:
        """Columns of text that are stored as codes into few values. Each batch gets a copy of those."""
        sizes = self.metadata.dictionary_bytes[group]
        are_few = (sizes > 0) & (sizes <= 2 * step) & (self.metadata.unpacked_bytes[group] <= 6 * rows)
        paths, texts = self.metadata.paths, self.metadata.texts
        return [paths[n] for n in np.flatnonzero(are_few).tolist() if paths[n] in texts and paths[n] in names]
