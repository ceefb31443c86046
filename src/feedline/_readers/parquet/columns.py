"""The columns that a set of Parquet files has, and Arrow's batches as their leaves."""

import itertools
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from feedline._columns.columns import Column, Fields
from feedline._memory import Bytes
from feedline._readers.listing import for_each_file
from feedline._readers.parquet import int96
from feedline._readers.parquet.footer import Footer, read_footer
from feedline._readers.parquet.leaves import Leaf, flatten, rebuild
from feedline._readers.parquet.schemas import column_types
from feedline._readers.parquet.shapes import Gaps, absent_paths, shape_of
from feedline._readers.tables import Wanted
from feedline._storage.files import File
from feedline.errors import DataError

_BATCH_ROWS = 1 << 15


class Columns:
    def __init__(
        self, files: Sequence[File], footers: Sequence[Footer], wanted: Wanted, partitions: dict[str, Any]
    ) -> None:
        """`partitions` has the columns that the folders' names give, each with a value for each file of the set."""
        stored = {name for footer in footers for name in footer.schema.names}
        self.int96_unit = int96.unit_of(files, footers, wanted.columns or list(stored))
        if self.int96_unit != "ns":
            footers = for_each_file(lambda number: read_footer(files[number], self.int96_unit), files)
        self._partitions = {name: values for name, values in partitions.items() if name not in stored}
        footers = list(map(self.with_partitions, footers))
        self.types = column_types(files, footers, wanted)
        self.gaps = Gaps(
            set[str]().union(*(footer.with_nulls for footer in footers)),
            set[str]().union(*(footer.with_large for footer in footers)),
        )
        self.gaps.nulls.update(name for name, values in self._partitions.items() if values.null_count)
        schemas = {footer.schema for footer in footers if sum(footer.rows)}
        for (name, kind), schema in itertools.product(self.types.items(), schemas):
            self.gaps.nulls.update(absent_paths(kind, schema.field(name).type if name in schema.names else None, name))
        self.shapes = {
            name: shape_of(kind, name, self.gaps, wanted.dtypes.get(name)) for name, kind in self.types.items()
        }
        self.widths = [4, *(width for shape in self.shapes.values() for width in shape.widths())]

    def with_partitions(self, footer: Footer) -> Footer:
        for name, values in self._partitions.items():
            footer = footer._replace(schema=footer.schema.append(pa.field(name, values.type)))
        return footer

    def open(self, source: Any, buffer_bytes: int, metadata: Any = None) -> Any:
        return pq.ParquetFile(
            source,
            metadata=metadata,
            buffer_size=buffer_bytes,
            pre_buffer=False,
            page_checksum_verification=True,
            coerce_int96_timestamp_unit=self.int96_unit,
        )

    def batches(self, parquet: Any, group: int, batch_bytes: int) -> Iterator[Any]:
        about, done = parquet.metadata.row_group(group), 0
        step = min(max(batch_bytes * about.num_rows // max(about.total_byte_size, 1), 1), _BATCH_ROWS)
        names = [name for name in parquet.schema_arrow.names if name in self.shapes]
        for batch in parquet.iter_batches(step, [group], names, use_threads=False):
            batch.validate(full=True)
            done += len(batch)
            yield batch
        if done != about.num_rows:
            raise pa.ArrowInvalid(f"it has {done} rows and not {about.num_rows}")

    def leaves(self, batch: Any, file: int) -> list[Leaf]:
        """The first has the number, from 1, of a column whose value does not fit."""
        borders, unfit, leaves = np.arange(len(batch) + 1), np.zeros(len(batch), np.int32), list[Leaf]()
        stored = set(batch.schema.names)
        for number, (name, shape) in enumerate(self.shapes.items(), 1):
            bad = np.zeros(len(batch), bool)
            if name in self._partitions:
                array = pa.repeat(self._partitions[name][file], len(batch))
            else:
                array = batch[name] if name in stored else pa.nulls(len(batch))
            leaves += flatten(array, shape, borders, bad)
            unfit[bad] = number
        return [(unfit.view(np.uint8), 4 * borders), *leaves]

    def rebuilt(self, leaves: Iterator[Bytes], count: int, error: Callable[[int, str], DataError]) -> Column:
        if (unfit := next(leaves).view(np.int32)).any():
            name = list(self.shapes)[unfit[row := int(np.flatnonzero(unfit)[0])] - 1]
            problem = f"the column {name!r} has a missing value, or one that its type cannot hold exactly"
            raise error(row, f"{problem}; pass another, such as dtypes={{{name!r}: str}}")
        return Fields(dict, {name: rebuild(leaves, shape, count) for name, shape in self.shapes.items()}, count)
