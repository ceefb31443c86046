"""Writes Parquet."""

import contextlib
import functools
from collections.abc import Iterator
from typing import IO, Any

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from feedline import _tree
from feedline._storage.files import read_whole
from feedline.cli._data import PICTURE_SETS, Data, in_batches
from feedline.cli._fields import records_per_batch
from feedline.cli._formats import Format
from feedline.cli._terminal import UsageError
from feedline.dataset import Dataset
from feedline.errors import DataError

_ROW_GROUP_BYTES = 1 << 26


def write(data: Data, file: IO[bytes]) -> int:
    if data.format is Format.PARQUET:  # it would only lose time zones, decimals and metadata
        raise UsageError(f"{data.paths[0]} is Parquet already")
    dataset = data.open()
    if data.format in PICTURE_SETS:
        dataset = _as_stored(dataset)
    tensors, size = _fixed_shapes(dataset), records_per_batch(dataset)

    def tables() -> Iterator[Any]:
        return in_batches(dataset, size, lambda records: _table(records, tensors), "Converting")

    try:
        count, schema = _write_while_types_hold(tables(), None, file)
        if count is None:
            file.truncate(file.seek(0))
            count, _ = _write_while_types_hold(tables(), schema, file)
    except pa.ArrowException as error:
        raise DataError(f"cannot write {data.paths[0]} as Parquet: {error}") from error
    assert count is not None
    return count


def _as_stored(pictures: Dataset) -> Dataset:
    """Each image's own bytes: decoding would make the file ten times as large, and encoding again change it."""
    names = getattr(pictures, "classes", None)
    dataset = pictures.keep(*(name for name in pictures.element_spec if name != "image"))
    dataset = dataset.map(read_whole, field="path", into="image")
    return dataset.map(names.__getitem__, field="label", into="class") if names else dataset


def _fixed_shapes(dataset: Dataset) -> set[str]:
    with contextlib.suppress(ValueError, TypeError):
        shapes = {name: getattr(spec, "shape", ()) for name, spec in dataset.element_spec.items()}
        return {name for name, shape in shapes.items() if len(shape) > 1 and all(shape)}
    return set()


def _table(records: list[dict[str, Any]], tensors: set[str]) -> Any:
    columns = {}
    for name in dict.fromkeys(name for record in records for name in record):
        values: list[Any] = [record.get(name) for record in records]
        try:
            if all(isinstance(value, np.generic) for value in values):
                columns[name] = pa.array(np.array(values))
            elif name in tensors and all(isinstance(value, np.ndarray) for value in values):
                stacked = np.stack(values)
                kind = pa.fixed_shape_tensor(pa.from_numpy_dtype(stacked.dtype), stacked.shape[1:])
                rows = pa.FixedSizeListArray.from_arrays(stacked.ravel(), stacked[0].size)
                columns[name] = pa.ExtensionArray.from_storage(kind, rows)
            else:
                columns[name] = pa.array(list(map(_nested, values)))
        except (pa.ArrowException, OverflowError, UnicodeError) as error:
            raise DataError(f"the field {name!r} has values that no one type of Parquet holds: {error}") from error
    return pa.table(columns)


def _nested(value: Any) -> Any:
    if _tree.is_sparse(value):
        rows = zip(np.split(value.indices, value.indptr[1:-1]), np.split(value.data, value.indptr[1:-1]), strict=True)
        return [{"indices": indices, "values": values} for indices, values in rows][: value.shape[0]]
    if isinstance(value, dict):
        return {name: _nested(item) for name, item in value.items()}
    is_nested = isinstance(value, list) or (isinstance(value, np.ndarray) and value.ndim > 1)
    return list(map(_nested, value)) if is_nested else value


def _write_while_types_hold(tables: Iterator[Any], schema: Any, file: IO[bytes]) -> tuple[int | None, Any]:
    """If later records bring new fields or wider types, there is no count, but a schema that holds all records."""
    count, groups = 0, _row_groups(tables)
    if (group := next(groups, None)) is None:
        raise DataError("there are no records to write")
    schema = _widened(schema, group.schema)
    with pq.ParquetWriter(file, schema, write_page_checksum=True) as writer:
        while group is not None:
            if _widened(schema, group.schema) != schema:
                return None, functools.reduce(
                    _widened, (table.schema for table in tables), _widened(schema, group.schema)
                )
            writer.write_table(_joined([schema.empty_table(), group]))
            count, group = count + len(group), next(groups, None)
    return count, schema


def _widened(*schemas: Any) -> Any:
    return pa.unify_schemas([schema for schema in schemas if schema is not None], promote_options="permissive")


def _joined(tables: list[Any]) -> Any:
    return pa.concat_tables(tables, promote_options="permissive")


def _row_groups(tables: Iterator[Any]) -> Iterator[Any]:
    held, size = [], 0
    for table in tables:
        held.append(table)
        if (size := size + table.nbytes) >= _ROW_GROUP_BYTES:
            yield _joined(held)
            held, size = [], 0
    if held:
        yield _joined(held)
