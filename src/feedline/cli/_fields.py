"""What a dataset's first records tell, and the class that a label stands for."""

from typing import Any

import numpy as np

from feedline import _tree
from feedline._columns.columns import Objects
from feedline.dataset import Dataset

_PROBED_RECORDS = 16
_BATCH_BYTES = 1 << 21


def first_records(dataset: Dataset) -> list[Any]:
    """The good ones among the first few."""
    try:
        return dataset._inspector.survey(_PROBED_RECORDS)
    except ValueError:
        return []


def records_per_batch(dataset: Dataset) -> int:
    largest = max((Objects([record]).row_bytes() for record in first_records(dataset)), default=_BATCH_BYTES)
    return min(max(_BATCH_BYTES // max(largest, 1), 1), 1024)


def class_of(value: Any) -> str | int | None:
    """Of a whole number, text or a one-hot row. Raises `ValueError` for anything else."""
    if value is None or isinstance(value, str | bytes):
        return value.decode("utf-8", "backslashreplace").strip() if isinstance(value, bytes) else value
    if _tree.is_sparse(value) and value.nnz == 1:
        return int(value.indices[0])
    row = np.ravel(value)
    if row.dtype.kind in "biuf":
        if row.size > 1 and np.count_nonzero(row) == 1 and row.max() == 1:
            return int(row.argmax())
        if row.size == 1 and (np.isnan(row[0]) or float(row[0]).is_integer()):
            return None if np.isnan(row[0]) else int(row[0])
    raise ValueError("it is not a class")
