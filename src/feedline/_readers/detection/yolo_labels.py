"""Reads YOLO's label files: a line for each object, with its class and its box or outline as shares of the image."""

import math
import posixpath
from array import array
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from feedline._columns.keys import Indices
from feedline._readers.detection.source import Report
from feedline._readers.detection.yolo_layout import MOST_CLASSES, Layout, text_of
from feedline._storage.access import Access
from feedline._storage.faults import is_machine_fault
from feedline._storage.files import read_each, split_chain, unreadable
from feedline.errors import DataError

_FETCHED_AT_ONCE = 256
_LEAST, _MOST = -0.01, 1.01  # Ultralytics' allowance for rounding


class Labels(NamedTuple):
    files: int  # how many images have one
    counts: Indices
    classes: Indices
    boxes: NDArray[np.float64]  # left, top, right and bottom, from 0 to 1


def label_files(picture: str) -> list[str]:
    """Where its labels may be: under `labels` in place of the last `images`, or else beside it, as in Darknet."""
    before, link, after = split_chain(picture)
    beside = posixpath.splitext(link)[0] + ".txt"
    return [before + name + after for name in dict.fromkeys(["/labels/".join(beside.rsplit("/images/", 1)), beside])]


def read_labels(pictures: Sequence[str], layout: Layout, access: Access, report: Report) -> Labels:
    files, counts, rows = 0, np.zeros(len(pictures), np.int64), array("d")
    for record, path, data in _contents(pictures, access):
        files += 1
        try:
            if not isinstance(data, bytes):
                raise unreadable(data, path, record) from data
            lines = text_of(data, path).splitlines()
        except DataError as error:
            if is_machine_fault(error):
                raise
            report(error)
            continue
        before = len(rows)
        for number, line in enumerate(lines, 1):
            try:
                rows.extend(_object_in(words, layout) if (words := line.split()) else ())
            except ValueError as error:
                report(DataError(f"{path}, line {number}: {error}", path=path, record=record))
        counts[record] = (len(rows) - before) // 5
    table = np.array(rows).reshape(-1, 5)
    return Labels(files, counts, table[:, 0].astype(np.int64), table[:, 1:])


def _contents(pictures: Sequence[str], access: Access) -> Iterator[tuple[int, str, bytes | OSError]]:
    """Of the label files that exist, in the images' order."""
    for start in range(0, len(pictures), _FETCHED_AT_ONCE):
        places, found = dict(enumerate(map(label_files, pictures[start : start + _FETCHED_AT_ONCE]), start)), {}
        while tried := {record: left.pop(0) for record, left in places.items() if left and record not in found}:
            answers = read_each(list(tried.values()), [None] * len(tried), access)
            for (record, path), data in zip(tried.items(), answers, strict=True):
                if not isinstance(data, FileNotFoundError):
                    found[record] = path, data
        yield from ((record, *found[record]) for record in sorted(found))


def _object_in(words: list[str], layout: Layout) -> tuple[float, ...]:
    """Its class, left, top, right and bottom."""
    try:
        label, *numbers = map(float, words)
        if not math.isfinite(label + sum(numbers)):
            raise ValueError
    except ValueError:
        raise ValueError(f"expected numbers with spaces between them, not {' '.join(words)[:100]!r}") from None
    classes = MOST_CLASSES if layout.classes is None else len(layout.classes)
    if not (label.is_integer() and 0 <= label < classes):
        raise ValueError(f"the class {words[0]} is not an integer from 0 to {classes - 1}")
    if len(numbers) in (4, 4 + layout.keypoint_numbers):
        x, y, width, height = numbers[:4]
        box = x - width / 2, y - height / 2, x + width / 2, y + height / 2
    elif len(numbers) >= 6 and len(numbers) % 2 == 0 and not layout.keypoint_numbers:
        box = min(numbers[::2]), min(numbers[1::2]), max(numbers[::2]), max(numbers[1::2])
        x, y, width, height = (box[0] + box[2]) / 2, (box[1] + box[3]) / 2, box[2] - box[0], box[3] - box[1]
        if max(x, y, width, height) > _MOST:
            problem = f"as a polygon it reaches {max(numbers):g}, which is not a share of the image, from 0 to 1"
            raise ValueError(f"{problem}; if it is a box with keypoints, give kpt_shape in data.yaml")
    else:
        raise ValueError(
            f"after the class it has {len(numbers)} numbers, which are neither a box (x, y, width and height), nor a "
            "polygon, nor a box with the keypoints of kpt_shape in data.yaml"
        )
    if min(x, y) < _LEAST or min(width, height) < 0 or max(x, y, width, height) > _MOST:
        raise ValueError(
            f"the box at ({x:g}, {y:g}) of width {width:g} and height {height:g} is not in shares of the image, "
            "from 0 to 1"
        )
    return label, *box
