"""Finds the images among a dataset's fields, and decodes them."""

import os
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from feedline import image
from feedline._columns.columns import Column, Objects
from feedline._columns.context import TaskContext
from feedline._columns.keys import Indices, Keys
from feedline.cli._data import DETECTION_SETS, PICTURE_SETS, Data
from feedline.cli._fields import first_records
from feedline.cli._formats import Format, format_by_name
from feedline.cli._terminal import note
from feedline.dataset import Dataset
from feedline.errors import DataError
from feedline.transform import ColumnTransform, Transform


class Pictures(NamedTuple):
    dataset: Dataset
    fields: list[str]  # each has a decoded image, or a list of them


def pictures_in(data: Data, dataset: Dataset, size: tuple[int, int] | None = None) -> Pictures:
    steps = [image.resize(size)] if size else []
    is_files = data.format in (*PICTURE_SETS, *DETECTION_SETS)
    if is_files or (data.format in (Format.CIFAR, Format.IDX) and _has_pixels(dataset)):
        return Pictures(dataset.map(*steps) if steps else dataset, ["image"])
    if data.format is Format.WEBDATASET:
        dataset = dataset.map(_with_one_name_for_pictures)
        names = dict.fromkeys(name for record in first_records(dataset) for name in record)
        fields = [name for name in names if _is_picture_in_tar(name)]
        return Pictures(dataset.map(_Decoding(fields, steps, in_tar=True)), fields)
    if data.format is Format.FILES:
        fields = ["bytes"] * all(map(_is_picture_name, data.files))
    else:
        fields = _probed_fields(dataset)
    return Pictures(dataset.map(_Decoding(fields, steps)) if fields else dataset, fields)


def each_picture(value: Any) -> list[Any]:
    return value if isinstance(value, list) else [] if value is None else [value]


def _has_pixels(dataset: Dataset) -> bool:
    spec = dataset.element_spec["image"]
    return bool(spec.dtype == np.uint8 and len(spec.shape) == 3 and spec.shape[2] in (1, 3) and all(spec.shape))


def _is_picture_name(name: str) -> bool:
    return format_by_name(name) is Format.IMAGE_FOLDER


def _is_picture_in_tar(name: str) -> bool:
    return name == "image" or _is_picture_name(f".{name}")


def _with_one_name_for_pictures(sample: dict[str, Any]) -> dict[str, Any]:
    """One sample may have a jpg and the next a png."""
    names = list(filter(_is_picture_in_tar, sample))
    return {"image" if [name] == names else name: value for name, value in sample.items()}


def _encoded(value: Any) -> Any:
    """Hugging Face stores an image as its bytes, or else its path."""
    return (value["bytes"] or value.get("path")) if isinstance(value, dict) and "bytes" in value else value


def _is_local_picture(value: Any) -> bool:
    """A URL in the data is not fetched unasked."""
    return isinstance(value, str) and "://" not in value and _is_picture_name(value)


def _probed_fields(dataset: Dataset) -> list[str]:
    """Those in which one of the first records has an image that decodes."""
    records, found, not_found = first_records(dataset), [], []
    for name in dict.fromkeys(name for record in records for name in record):
        values = [_encoded(item) for record in records for item in each_picture(record.get(name))]
        has_paths = any(map(_is_local_picture, values))
        if has_paths or any(isinstance(value, bytes) for value in values):
            if any(each_picture(record[name]) for record in first_records(dataset.map(_Decoding([name])))):
                found.append(name)
            elif has_paths:
                not_found.append(name)
    for name in () if found else not_found:
        note(f"The images that {name!r} names are neither here nor beside the table; run this in their folder")
    return found


class _Decoding(ColumnTransform):
    is_random = False

    def __init__(self, fields: Sequence[str], steps: Sequence[Transform] = (), in_tar: bool = False) -> None:
        self._fields, self._steps, self._in_tar = fields, steps, in_tar
        self._decode, self._load = image.decode(), image.load()

    def __repr__(self) -> str:
        return f"images in {list(self._fields)}"

    def _apply(self, column: Column, keys: Keys, origins: Indices, context: TaskContext) -> Column:
        rows = enumerate(column.values(context))
        return Objects([self._record(one, keys[row : row + 1], origins[row : row + 1], context) for row, one in rows])

    def _record(self, record: dict[str, Any], keys: Keys, origins: Indices, context: TaskContext) -> dict[str, Any]:
        def picture(name: str, value: Any) -> Any:
            table, transform = context.path_of_sample(origins[0]), self._decode
            if isinstance(value := _encoded(value), str) and "://" not in value:
                value = value if os.path.exists(value) else os.path.join(os.path.dirname(table or ""), value)
                transform = self._load
            elif not isinstance(value, bytes):
                problem = f"{context.name_sample(origins[0])}: the field {name!r} has no image, nor a local one's path"
                raise DataError(problem, path=table, record=int(origins[0, 1]))
            column: Column = Objects([value])
            for step in (transform, *self._steps):
                column = step._apply(column, keys, origins, context)
            return column.values(context)[0]

        names = list(filter(_is_picture_in_tar, record)) if self._in_tar else []
        for name in names or self._fields:
            value = record.get(name)
            record[name] = [picture(name, item) for item in value] if isinstance(value, list) else picture(name, value)
        return {name: value for name, value in record.items() if name in self._fields or name not in names}
