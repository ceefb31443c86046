"""Parses and checks a COCO file. The annotations, which are nearly all of it, never become Python objects."""

import codecs
import json
from collections.abc import Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray

from feedline import _native
from feedline._columns.keys import Indices
from feedline._readers.detection.masks import Segmentations
from feedline._readers.detection.source import Report
from feedline._storage.access import Access
from feedline._storage.files import is_safe_in_data, open_path
from feedline._storage.signatures import START_BYTES, refuse_unless_text
from feedline.errors import DataError
from feedline.image._recipe import MAX_PIXELS

_INTEGERS = (
    "text_start text_end image_id category_id iscrowd mask_start mask_size run_height run_width run_total "
    "keypoint_start keypoint_size"
)
_RECORD = np.dtype([*((name, np.int64) for name in _INTEGERS.split()), ("box", np.float64, 4)])  # see annotations.h
_NO_INTEGER = np.iinfo(np.int64).min
_FARTHEST = 1e8  # pixels
_SHOWN_CHARACTERS = 80

Id = int | str
# Which annotations are bad, the field to show of them, and what is wrong with it.
_Check = tuple[Any, str, str]


def _whole(value: Any) -> Any:
    """Tools write 7 also as 7.0 and as "7". Other values stay as they are."""
    if isinstance(value, float) and value.is_integer():
        return int(value)
    if isinstance(value, str) and value.isascii() and value.isdecimal() and len(value) < 19:
        return int(value) if value == str(int(value)) else value
    return value


def _as_id(value: Any) -> Id | None:
    value = _whole(value)
    return value if type(value) is str or (type(value) is int and abs(value) < 2**63) else None


def _shown(value: Any) -> str:
    text = json.dumps(value, ensure_ascii=False)
    return text if len(text) <= _SHOWN_CHARACTERS else text[:_SHOWN_CHARACTERS] + "..."


class CocoFile:
    """Its images in the file's order, and their objects image after image.

    With `masks=None` it has masks if any annotation has a segmentation, and those of the others are empty.
    """

    def __init__(self, path: str, access: Access, masks: bool | None, keypoints: bool, report: Report) -> None:
        self._path, self._report = path, report
        self._text = self._read(access)
        error_at, images, categories, table, parts, points = _native.parse_coco(
            np.frombuffer(self._text, np.uint8), masks is not False, keypoints
        )
        if error_at >= 0:
            raise self._syntax_error(error_at)
        records: NDArray[np.void] = table.view(_RECORD)
        self._records = records
        self._read_images(self._entries("images", images))
        self._read_categories(self._entries("categories", categories))
        pictures, labels = self._places("image_id", self.ids), self._places("category_id", self.category_ids)
        good = self._passing(
            [
                *self._box_checks(pictures, labels),
                *(self._mask_checks(pictures, required=bool(masks)) if masks is not False else ()),
                *(self._keypoint_checks(labels) if keypoints else ()),
            ]
        )
        order = good[np.argsort(pictures[good], kind="stable")]
        self.counts = np.bincount(pictures[good], minlength=len(self.ids))
        boxes = records["box"][order]
        boxes[:, 2:] += boxes[:, :2]
        self.objects: dict[str, NDArray[Any]] = {
            "boxes": boxes.astype(np.float32),
            "labels": labels[order],
            "iscrowd": records["iscrowd"][order],
        }
        if keypoints:
            self.objects["keypoints"] = self._padded_keypoints(points, order)
        self.segmentations = None
        if masks or len(parts):
            self.segmentations = Segmentations(parts, records["mask_start"][order], records["mask_size"][order])

    def _error(self, problem: str) -> DataError:
        return DataError(f"{self._path}: {problem}", path=self._path)

    def _read(self, access: Access) -> bytes:
        with open_path(self._path, access) as file:
            text = file.read()
        if text.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
            text = text.decode("utf-16", "replace").encode()
        refuse_unless_text(text[:START_BYTES], self._path)
        return text.removeprefix(codecs.BOM_UTF8)

    def _syntax_error(self, at: int) -> DataError:
        if self._text[:START_BYTES].lstrip().startswith(b"["):
            return self._error("it is a list, as COCO's results are; read_coco takes an object with 'images'")
        if at >= len(self._text):
            return self._error("it is cut off" if self._text.strip() else "it is empty")
        line, column = self._text.count(b"\n", 0, at) + 1, at - self._text.rfind(b"\n", 0, at)
        found = self._text[at : at + 30]
        return self._error(f"it is not COCO's JSON in UTF-8 from line {line}, column {column} on: {found!r}")

    def _json(self, span: slice) -> Any:
        return json.loads(self._text[span])

    def _entries(self, key: str, span: slice) -> list[dict[str, Any]]:
        if span.start == span.stop and key == "categories":
            return []
        entries = self._json(span) if span.stop else None
        if not isinstance(entries, list) or not all(isinstance(entry, dict) for entry in entries):
            raise self._error(f"it has no list of objects under {key!r}, as a COCO file must")
        return entries

    def _ids_of(self, kind: str, entries: list[dict[str, Any]]) -> list[Id]:
        ids: dict[Id, None] = {}
        for number, entry in enumerate(entries):
            if (found := _as_id(entry.get("id"))) is None:
                raise self._error(f"{kind} number {number + 1} has no id that is an integer or text: {_shown(entry)}")
            if found in ids:
                raise self._error(f"the {kind} id {found!r} is used twice")
            ids[found] = None
        return list(ids)

    def _read_images(self, entries: list[dict[str, Any]]) -> None:
        if not entries:
            raise self._error("it lists no images")
        self.ids, self.names, sizes = self._ids_of("image", entries), list[str](), list[int]()
        for own, entry in zip(self.ids, entries, strict=True):
            name, height, width = entry.get("file_name"), _whole(entry.get("height")), _whole(entry.get("width"))
            if not isinstance(name, str) or not name or "\0" in name or not is_safe_in_data(name):
                raise self._error(f"image {own!r} has the file_name {_shown(name)}, not a path or a URL of storage")
            if not (type(height) is type(width) is int and min(height, width) > 0 and height * width <= MAX_PIXELS):
                raise self._error(f"image {own!r} has the height {_shown(height)} and the width {_shown(width)}")
            self.names.append(name)
            sizes += height, width
        self.sizes = np.array(sizes, np.int64).reshape(-1, 2)

    def _read_categories(self, entries: list[dict[str, Any]]) -> None:
        by_id = dict(zip(self._ids_of("category", entries), entries, strict=True))
        # By id, so that the files for training and validation number their classes alike.
        self.category_ids = sorted(by_id, key=lambda own: (isinstance(own, str), own))
        self.classes = [str(by_id[own].get("name", own)) for own in self.category_ids]
        joints = [by_id[own].get("keypoints") for own in self.category_ids]
        self._joints = np.array([len(names) if isinstance(names, list) else 0 for names in joints], np.int64)

    def _annotation(self, row: int) -> dict[str, Any]:
        annotation: dict[str, Any] = self._json(slice(self._records["text_start"][row], self._records["text_end"][row]))
        return annotation

    def _places(self, field: str, ids: list[Id]) -> Indices:
        """Of each annotation's id among `ids`, or -1."""
        place_of: dict[Id | None, int] = {own: place for place, own in enumerate(ids)}
        given = self._records[field]
        distinct, inverse = np.unique(given, return_inverse=True)
        places = np.array([place_of.get(own, -1) for own in distinct.tolist()], np.int64)[inverse]
        for row in np.flatnonzero(given == _NO_INTEGER).tolist():
            places[row] = place_of.get(_as_id(self._annotation(row).get(field)), -1)
        return places

    def _box_checks(self, pictures: Indices, labels: Indices) -> Iterator[_Check]:
        boxes, crowds = self._records["box"], self._records["iscrowd"]
        yield pictures < 0, "image_id", "is not among the images"
        yield labels < 0, "category_id", "is not among the categories"
        yield (
            ~(np.abs(boxes) <= _FARTHEST).all(axis=1),
            "bbox",
            "is not left, top, width and height in pixels, as four numbers without quotes",
        )
        yield (boxes[:, 2:] < 0).any(axis=1), "bbox", "has a negative width or height"
        yield (crowds != 0) & (crowds != 1), "iscrowd", "is neither 0 nor 1"

    def _mask_checks(self, pictures: Indices, required: bool) -> Iterator[_Check]:
        records, (height, width) = self._records, self.sizes[pictures].T
        yield records["mask_size"] < 0, "segmentation", "is neither a list of polygons of x and y nor a run-length code"
        yield (records["mask_size"] == 0) & required, "segmentation", "is empty, but masks=True needs one"
        has_runs = records["run_total"] >= 0
        other_size = (records["run_height"] != height) | (records["run_width"] != width)
        yield has_runs & other_size, "segmentation", "has a size that is not the height and width of its image"
        yield has_runs & (records["run_total"] != height * width), "segmentation", "has runs that do not fill its size"

    def _keypoint_checks(self, labels: Indices) -> Iterator[_Check]:
        sizes, named = self._records["keypoint_size"], np.append(self._joints, 0)[labels]
        if len(sizes) and not sizes.any():
            raise self._error("none of its annotations has keypoints; COCO's are in person_keypoints_*.json")
        yield (sizes < 0) | (sizes % 3 != 0), "keypoints", "is not a list of x, y and visibility"
        yield (sizes > 0) & (named > 0) & (sizes != 3 * named), "keypoints", "has not as many points as its category"

    def _passing(self, checks: list[_Check]) -> Indices:
        """Reports the other annotations, in the file's order."""
        bad = np.logical_or.reduce([failed for failed, _, _ in checks])
        for row in np.flatnonzero(bad).tolist():
            annotation, (field, problem) = self._annotation(row), next(one[1:] for one in checks if one[0][row])
            name = _shown(annotation["id"]) if "id" in annotation else f"number {row + 1} (it has no id)"
            what = f"its {field} {_shown(annotation[field])} {problem}" if field in annotation else f"it has no {field}"
            self._report(self._error(f"annotation {name}: {what}"))
        return np.flatnonzero(~bad)

    def _padded_keypoints(self, points: NDArray[np.float32], order: Indices) -> NDArray[np.float32]:
        """Objects with fewer points than others, or none, get points that are not labelled."""
        starts, sizes = self._records["keypoint_start"][order], self._records["keypoint_size"][order]
        most = max(sizes.max(initial=0) // 3, self._joints.max(initial=0))
        padded = np.zeros((len(order), 3 * most), np.float32)
        for size in np.unique(sizes[sizes > 0]):
            rows = sizes == size
            padded[rows, :size] = np.lib.stride_tricks.sliding_window_view(points, size)[starts[rows]]
        return padded.reshape(len(order), most, 3)
