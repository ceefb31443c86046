"""Finds the rows that pass a filter. Folders' names and the statistics of row groups spare it most of the reading."""

import contextlib
import functools
import operator
from collections.abc import Callable, Iterable
from typing import Any, NoReturn

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.dataset
import pyarrow.fs
import pyarrow.parquet as pq
from numpy.typing import NDArray

from feedline import _native
from feedline._columns.digest import digest
from feedline._readers.parquet.table import OpenFile, Table

Mask = NDArray[np.bool_]
_BATCH_BYTES = 1 << 26  # with all columns, of which it reads few
_ERRORS = pa.ArrowException, TypeError, ValueError, IndexError, OverflowError
_FORMAT = pyarrow.dataset.ParquetFileFormat()


class Filter:
    """`fields` are those of all files and folders, by name."""

    def __init__(self, filters: Any, fields: dict[str, Any]) -> None:
        self._filters, self._fields = filters, fields
        try:
            self.expression = _expression(filters)
            self.names = [name for name in fields if name in str(self.expression) and self._needs(name)]
            pa.schema(fields.values()).empty_table().select(self.names).filter(self.expression)
        except _ERRORS as error:
            self._refuse(error)

    @property
    def identity(self) -> str:
        """For checkpoints. Arrow's own text leaves out the middle of a long list, and may change with its version."""

        def spelled(value: Any) -> Any:
            if isinstance(value, set | frozenset):
                return sorted(map(str, value))
            return (
                str(value) if isinstance(value, str) or not isinstance(value, Iterable) else list(map(spelled, value))
            )

        return digest(spelled(self._filters))

    def _needs(self, name: str) -> bool:
        try:
            pa.schema(one for one in self._fields.values() if one.name != name).empty_table().filter(self.expression)
        except pa.ArrowException:
            return True
        return False

    def _refuse(self, error: Exception) -> NoReturn:
        columns = ", ".join(f"{name} ({field.type})" for name, field in list(self._fields.items())[:50])
        problem = str(error).partition(" in ")[0] if "No match" in str(error) else str(error)
        raise ValueError(
            f"cannot use filters={self._filters!r}: {problem}. They are written as [('year', '>=', 2024), ...], and "
            f"the columns are {columns}"
        ) from error

    def of_file(self, table: Table, file: OpenFile, number: int) -> Callable[[int], Mask | bool]:
        """Gives the mask of a row group. One that passes or fails as a whole needs none."""
        schema = file.parquet.schema_arrow
        if not set(self.names) & set(schema.names):
            values = {name: own[number : number + 1] for name, own in table.partitions.items()}
            passes = bool(self._mask(pa.record_batch({"": [0], **values}))[0])
            return lambda _: passes
        possible = self._possible(file, schema)

        def mask_of(group: int) -> Mask | bool:
            batches = file.batches(group, _BATCH_BYTES, self.names) if group in possible else ()
            mask = np.concatenate([np.zeros(0, bool), *map(self._mask, batches)])
            return mask if mask.any() and not mask.all() else bool(mask.any())

        return mask_of

    def _possible(self, file: OpenFile, schema: Any) -> set[int]:
        """The row groups that their statistics do not rule out."""
        promises, metadata = [[pc.scalar(True)] for _ in range(file.parquet.num_row_groups)], file.metadata
        bounded = set[str]()
        for name in set(self.names) & set(schema.names) & set(metadata.paths):
            kind, number = schema.field(name).type, metadata.paths.index(name)
            stored = metadata.parsed.schema.column(number).physical_type
            for own, pair in zip(promises, _native.parquet_bounds(metadata.footer, number), strict=False):
                if None not in (bounds := [_bound(data, stored, kind) for data in pair]):
                    field, bounded = pc.field(name), bounded | {name}
                    own += [(field >= bounds[0]) | field.is_null(), (field <= bounds[1]) | field.is_null()]
        fields = [schema.field(name) if name in bounded else self._fields[name] for name in self.names]
        return set(_not_ruled_out(self.expression, pa.schema(fields), promises))

    def _mask(self, batch: Any) -> Mask:
        stored, mask = [one.name for one in batch.schema if one.type != pa.null()], np.zeros(len(batch), bool)
        columns = [batch[n] if n in stored else pa.nulls(len(batch), self._fields[n].type) for n in self.names]
        rows = pa.table([*columns, np.arange(len(batch))], [*self.names, "\0"]).filter(self.expression)
        mask[rows.column(len(columns)).to_numpy()] = True
        return mask


def _expression(filters: Any) -> Any:
    if not isinstance(filters, list | tuple | pc.Expression):
        raise TypeError("they are neither a list nor an expression of pyarrow")
    is_one = isinstance(filters, tuple) and filters and isinstance(filters[0], str)
    return pq.filters_to_expression([filters] if is_one else filters)


def _bound(data: bytes, stored: str, kind: Any) -> Any:
    """None for other types. Statistics say nothing of NaN, so those of floats would lose rows."""
    with contextlib.suppress(pa.ArrowException, UnicodeError, OverflowError):
        if stored == "BYTE_ARRAY" and data and kind in (pa.string(), pa.large_string()):
            return pa.scalar(data.decode(), kind)
        is_whole = pa.types.is_integer(kind) or pa.types.is_timestamp(kind) or kind == pa.date32()
        if is_whole and stored == f"INT{8 * len(data)}" != "INT96":
            return pa.scalar(int.from_bytes(data, "little", signed=not pa.types.is_unsigned_integer(kind)), kind)
    return None


def _not_ruled_out(expression: Any, schema: Any, promises: list[list[Any]]) -> list[int]:
    """Of parts for all of whose rows those expressions hold. Arrow does this for files, and opens none of them."""
    names, joined = [f"/{n}" for n in range(len(promises))], [functools.reduce(operator.and_, one) for one in promises]
    parts = pyarrow.dataset.FileSystemDataset.from_paths(names, schema, _FORMAT, pyarrow.fs.LocalFileSystem(), joined)
    return [int(part.path[1:]) for part in parts.get_fragments(expression)]


def in_passing_folders(filters: Any, schema: Any, partitions: dict[str, Any]) -> list[int] | None:
    """The numbers of the files whose folders do not rule them out, if one file's `schema` is enough to tell."""
    partitions = {name: values for name, values in partitions.items() if name not in schema.names}
    promises = [
        [pc.field(name).is_null() if value is None else pc.field(name) == value for name, value in row.items()]
        for row in pa.table(partitions).to_pylist()
    ]
    schema = pa.schema([*schema, *(pa.field(name, values.type) for name, values in partitions.items())])
    try:
        return _not_ruled_out(_expression(filters), schema, promises) if promises else None
    except _ERRORS:
        return None
