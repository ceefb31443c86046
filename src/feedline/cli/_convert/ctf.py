"""Writes CNTK's text format."""

import itertools
import re
from typing import IO, Any

import numpy as np

from feedline import _tree
from feedline.cli._data import PICTURE_SETS, Data, in_batches
from feedline.cli._fields import first_records, records_per_batch
from feedline.cli._pictures import pictures_in
from feedline.cli._terminal import UsageError, note
from feedline.errors import DataError


def write(data: Data, file: IO[bytes], one_hot: str | None) -> int:
    dataset, pictures = pictures_in(data, data.open())
    if data.format in PICTURE_SETS:
        dataset = dataset.keep(*(name for name in dataset.element_spec if name != "path"))
    if not dataset or not (records := first_records(dataset) or [dataset.peek()]):
        raise DataError("there are no records to write")
    if one_hot is not None and one_hot not in records[0]:
        raise UsageError(f"there is no field {one_hot!r}, but {list(records[0])}")
    streams = [_Stream(name, records, name in pictures, name == one_hot) for name in records[0]]
    if len({stream.title for stream in streams}) < len(streams):
        raise DataError(f"two of the fields {list(records[0])} would have one name in CTF")

    def lines_of(record: dict[str, Any]) -> list[str]:
        if record.keys() != records[0].keys():
            raise DataError(f"the fields are {list(record)}, but {list(records[0])} at first")
        steps = itertools.zip_longest(*(stream.steps(record[stream.name]) for stream in streams))
        return [" ".join(filter(None, step)) for step in steps]

    count = 0
    for sequences in in_batches(dataset.map(lines_of), records_per_batch(dataset), list, "Converting"):
        lines = (f"{number} {line}\n" for number, lines in enumerate(sequences, count) for line in lines)
        file.write("".join(lines).encode("utf-8", "surrogateescape"))
        count += len(sequences)
    return count


class _Stream:
    def __init__(self, name: str, records: list[dict[str, Any]], is_picture: bool, is_one_hot: bool) -> None:
        self.name, self._is_picture, self._is_one_hot = name, is_picture, is_one_hot
        self.title = re.sub(r"^#|[\s|]", "_", name) or "_"
        if self.title != name:
            note(f"The field {name!r} is written as {self.title}")
        values: list[Any] = [record.get(name) for record in records]
        # Lists of one length are vectors, and others are sequences of numbers.
        self._is_sequence = len({value.shape for value in values if getattr(value, "ndim", 0) == 1}) > 1
        self._step_shape = None if _tree.is_sparse(values[0]) else self._rows(values[0]).shape[1:]

    def _refuse(self, problem: str) -> DataError:
        return DataError(f"the field {self.name!r} {problem}")

    def _rows(self, value: Any) -> Any:
        if self._is_picture and isinstance(value, list):
            raise self._refuse("has lists of images")
        array = np.asarray(value)
        if array.dtype.kind not in "biuf":
            raise self._refuse("is not numbers, which is all that CTF holds; choose others with -O columns='[\"a\"]'")
        array = array.astype(np.uint8) if array.dtype.kind == "b" else array
        if self._is_picture:
            return array.transpose(2, 0, 1)[None]
        return array.reshape(-1, 1) if self._is_one_hot or self._is_sequence else np.atleast_2d(array)

    def steps(self, value: Any) -> list[str]:
        rows = value if _tree.is_sparse(value) else self._rows(value)
        if not min(rows.shape) or not np.isfinite(rows.data if _tree.is_sparse(rows) else rows).all():
            raise self._refuse("is empty, missing or infinite, for which CTF has no form")
        if _tree.is_sparse(rows):
            pairs = [f"{index}:{number}" for index, number in zip(rows.indices, rows.data.astype(str), strict=True)]
            texts = [" ".join(pairs[start:end]) for start, end in itertools.pairwise(rows.indptr)]
        elif self._is_one_hot:
            if (rows < 0).any() or (rows % 1).any():
                raise self._refuse("must have whole numbers from 0, to be written as one-hot")
            texts = [f"{int(index)}:1" for index in rows.flat]
        elif rows.shape[1:] != self._step_shape:
            raise self._refuse(f"has the shape {rows.shape[1:]}, but {self._step_shape} at first; CTF has one size")
        else:
            numbers = rows.reshape(len(rows), -1)
            numbers = numbers.astype(str) if numbers.dtype.kind == "f" else numbers  # the shortest that reads back
            texts = [" ".join(map(str, row)) for row in numbers.tolist()]
        return [f"|{self.title} {text}".rstrip() for text in texts]
