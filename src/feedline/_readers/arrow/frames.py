"""Data frames and tables that are in memory already, as one source."""

import hashlib
from typing import Any

import numpy as np
import pyarrow as pa

from feedline._columns.columns import Column
from feedline._columns.digest import digest
from feedline._columns.keys import Indices
from feedline._readers.arrow.held import HeldRows
from feedline._readers.arrow.layout import Layout
from feedline._readers.arrow.piece import Piece
from feedline._readers.arrow.plain_types import with_plain_types
from feedline._readers.arrow.source import TableSource
from feedline._readers.arrow.summary import Summary
from feedline._readers.tables import Wanted


def _of_datasets(dataset: Any) -> tuple[Any, Indices | None]:
    """Its table, and the rows that `select`, `shuffle` or `filter` have chosen of that."""
    if isinstance(dataset, dict):
        raise TypeError(f"from_table takes one split, as in from_table(splits[{next(iter(dataset), 'train')!r}])")
    if not hasattr(dataset, "_indices"):
        raise TypeError(
            f"from_table needs rows that exist, and a {type(dataset).__name__} has none; see from_generator"
        )
    if dataset.format["type"] == "custom":
        raise ValueError("from_table would not run its transform; pass it with_format(None), and the function to map")
    names = dataset.column_names if dataset.format["output_all_columns"] else dataset.format["columns"]
    chosen = None if dataset._indices is None else dataset._indices.column(0).to_numpy().astype(np.int64)
    return dataset.data.table.select(names), chosen


def _as_arrow(table: Any) -> tuple[Any, Indices | None]:
    packages = {kind.__module__.partition(".")[0] for kind in type(table).__mro__}
    if "datasets" in packages:
        return _of_datasets(table)
    if "polars" in packages and hasattr(table, "collect"):
        raise TypeError("from_table needs rows that exist; pass frame.collect(), or read its files with read_parquet")
    if "polars" in packages and (names := [n for n, kind in getattr(table, "schema", {}).items() if kind.is_object()]):
        raise TypeError(f"the column {names[0]!r} holds Python objects, which Arrow cannot; convert or drop it")
    if not hasattr(table, "__arrow_c_stream__") or getattr(table, "ndim", 2) != 2 or type(table).__name__ == "Series":
        kinds = "a table of pandas, Polars, Arrow or datasets"
        raise TypeError(f"from_table takes {kinds}, not a {type(table).__name__}; see from_arrays")
    try:
        if "pandas" in packages:  # left to itself, Arrow would drop an index of evenly spaced ids
            table = pa.Table.from_pandas(table, preserve_index=any(name is not None for name in table.index.names))
        return with_plain_types(table.to_arrow() if "polars" in packages else pa.table(table)), None
    except pa.ArrowException as error:
        raise TypeError(f"from_table cannot take this {type(table).__name__}: {'; '.join(error.args)}") from error


class Frame(TableSource):
    def __init__(self, table: Any) -> None:
        table, self._chosen = _as_arrow(table)
        if not table.num_columns or len(set(table.column_names)) < table.num_columns:
            raise ValueError(f"a table needs columns with different names, and this one has {table.column_names[:50]}")
        self._batches = [batch for batch in table.to_batches() if len(batch)]
        summary = Summary("the table", table.schema, list(map(len, self._batches)))
        summary.note_gaps(table, is_whole=True)
        super().__init__(Layout([summary], Wanted(None, None)), summary.rows)

    def __getstate__(self) -> dict[str, Any]:
        """A slice would pickle all of its parent."""
        batches = [
            one.take(np.arange(len(one))) if one.get_total_buffer_size() > 2 * one.nbytes else one
            for one in self._batches
        ]
        return {**super().__getstate__(), "_batches": batches}

    def __len__(self) -> int:
        return super().__len__() if self._chosen is None else len(self._chosen)

    def _label(self) -> str:
        return f"from_table({len(self)} rows)"

    def _name_record(self, record: int) -> str:
        return f"row {record}"

    def _open(self) -> HeldRows:
        batches, layout = self._batches, self._layout
        return HeldRows(layout, self._firsts, lambda number: Piece(batches[number], layout))

    def _columns(self, indices: Indices, origins: Indices) -> Column:
        rows = indices if self._chosen is None else self._chosen[indices]
        return self._rows().read(rows, lambda row, problem: self._error(int(indices[row]), problem))

    def _fingerprint(self) -> str:
        state = hashlib.sha256()
        for leaves in (Piece(batch, self._layout).leaves for batch in self._batches):
            leaves.pack(packed := np.empty(leaves.packed_sizes().sum(), np.uint8))
            state.update(packed.data)
        return digest([state.hexdigest(), repr(self._layout.shapes), self._chosen])
