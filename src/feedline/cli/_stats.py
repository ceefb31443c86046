"""`feedline stats`."""

import functools
import operator
from collections import Counter
from collections.abc import Iterator
from typing import IO, Any
from xml.etree import ElementTree

import numpy as np

from feedline import _tree
from feedline.cli._data import Data, in_batches
from feedline.cli._fields import records_per_batch
from feedline.cli._moments import Floats, Moments
from feedline.cli._output import Output
from feedline.cli._pictures import each_picture, pictures_in
from feedline.cli._terminal import UsageError, say, say_table
from feedline.errors import DataError

_MOST_COLUMNS = 1 << 17  # wider sparse rows get one mean
_COLUMNS_SHOWN = 6


def measure(data: Data, size: tuple[int, int] | None, mean_file: Output | None) -> dict[str, Any]:
    dataset, pictures = pictures_in(data, data.open(), size)
    if size and not pictures:
        raise UsageError(f"--size is for images, and {data.paths[0]} has none in its first records")

    def summarise(records: list[Any]) -> tuple[int, list[tuple[str, int, Moments | None]], list[Any]]:
        averaged = [one for record in records for one in each_picture(record.get(pictures[0]))] if mean_file else []
        with np.errstate(over="ignore", invalid="ignore"):
            return len(records), list(_numbers(records, pictures)), averaged

    records, fields, present = 0, dict[str, Moments](), Counter[str]()
    picture_count, pixel_sums = 0, np.zeros(())
    for count, found, averaged in in_batches(dataset, records_per_batch(dataset), summarise, "Measuring"):
        records, picture_count = records + count, picture_count + len(averaged)
        pixel_sums = pixel_sums + np.sum(averaged, 0, np.float64)
        for name, filled, moments in found:
            present[name] += filled
            with np.errstate(over="ignore", invalid="ignore"):
                fields |= {name: fields[name] + moments if name in fields else moments} if moments else {}
    if mean_file:
        if not picture_count:
            raise DataError(f"{data.paths[0]} has no images")
        with mean_file.writing() as file:
            _write_mean_file(pixel_sums / picture_count, file)
    return {"records": records, "fields": {name: one.summary(records - present[name]) for name, one in fields.items()}}


def _numbers(records: list[Any], pictures: list[str], prefix: str = "") -> Iterator[tuple[str, int, Moments | None]]:
    """Each field, with the number of records in which it has a value."""
    for name in dict.fromkeys(name for record in records for name in record):
        values = [record[name] for record in records if record.get(name) is not None]
        if name in pictures:
            each = [Moments.of_picture(one) for value in values for one in each_picture(value)]
            yield name, len(values), functools.reduce(operator.add, each) if each else None
        elif values and all(isinstance(value, dict) for value in values):
            yield from _numbers(values, [], f"{prefix}{name}.")
        elif values:
            yield prefix + name, len(values), _moments(values)


def _moments(values: list[Any]) -> Moments | None:
    """The last axis has the columns. Where its length varies, all values count as one column."""
    if _tree.is_sparse(values[0]):
        import scipy.sparse

        rows = scipy.sparse.vstack(values, "csr")
        if rows.shape[1] <= _MOST_COLUMNS:
            return Moments.of_sparse_rows(rows)
        zeros = Moments(*np.array([[float(rows.shape[0]) * rows.shape[1] - rows.nnz], [0], [0], [0]]))
        return Moments.of_rows(rows.data[:, None]) + zeros
    if isinstance(values[0], str | bytes):
        return None
    try:
        arrays = list(map(np.atleast_1d, values))
    except ValueError:  # ragged lists of lists
        return None
    if any(array.dtype.kind not in "biuf" for array in arrays) or not any(array.size for array in arrays):
        return None
    width = arrays[0].shape[-1] if len({array.shape[-1] for array in arrays}) == 1 else 1
    return Moments.of_rows(np.concatenate(arrays, axis=None).reshape(-1, width))


def _write_mean_file(mean: Floats, file: IO[bytes]) -> None:
    """An OpenCV matrix, so blue comes first."""
    root = ElementTree.Element("opencv_storage")
    for name, value in zip(("Channel", "Row", "Col"), np.roll(mean.shape, 1), strict=True):
        ElementTree.SubElement(root, name).text = str(value)
    matrix = ElementTree.SubElement(root, "MeanImg", type_id="opencv-matrix")
    lines = (" ".join(f"{value:e}" for value in pixel) for pixel in mean[..., ::-1].reshape(-1, mean.shape[2]))
    for name, text in {"rows": "1", "cols": str(mean.size), "dt": "f", "data": "\n".join(lines)}.items():
        ElementTree.SubElement(matrix, name).text = text
    ElementTree.indent(root)
    file.write(b'<?xml version="1.0" ?>\n' + ElementTree.tostring(root) + b"\n")


def print_stats(stats: dict[str, Any]) -> None:
    def some(values: list[float]) -> str:
        more = f", ... ({len(values):,} columns)" if len(values) > _COLUMNS_SHOWN else ""
        return ", ".join(f"{value:.6g}" for value in values[:_COLUMNS_SHOWN]) + more

    say(f"{stats['records']:,} records")
    rows = [(name, some(one["mean"]), some(one["std"]), f"{one['missing']:,}") for name, one in stats["fields"].items()]
    say_table([("field", "mean", "std", "missing"), *rows])
