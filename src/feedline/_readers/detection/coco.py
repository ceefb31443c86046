"""COCO's format: one JSON file that lists images, categories and objects."""

from __future__ import annotations

import errno
import os
from collections.abc import Callable

import numpy as np

from feedline import _checks
from feedline._columns.columns import Choice, Column
from feedline._columns.context import TaskContext
from feedline._columns.digest import digest
from feedline._columns.keys import Indices
from feedline._columns.paths import PathList, Paths
from feedline._progress import progress
from feedline._readers.detection.coco_file import CocoFile, Id
from feedline._readers.detection.masks import Masks, Segmentations
from feedline._readers.detection.sizes import sizes_of_contents, sizes_of_files
from feedline._readers.detection.source import AnnotatedPictures, Report, paths_below, raise_error
from feedline._readers.listing import PathLike, not_found
from feedline._storage.access import Access, StorageOptions
from feedline._storage.files import absolute, is_url, resolved, unreadable
from feedline.dataset import Dataset
from feedline.errors import DataError
from feedline.image._decode import decoding_of


class _CocoPictures(AnnotatedPictures):
    file: str
    category_ids: list[Id]
    segmentations: Segmentations | None

    def _name_record(self, record: int) -> str:
        return f"{self.paths[record]} (image {self.ids.item(record)!r} of {self.file})"

    def _files(self, indices: Indices) -> Paths:
        """A local image's size is checked now, and a remote one's when it is fetched, which saves a request."""
        if self.paths.has_urls:
            return _CheckedPaths(self.paths, indices, self.sizes)
        real = sizes_of_files(self.paths, indices, upright=False)
        for row, error in _misfits(real, self.sizes[indices]).items():
            record = int(indices[row])
            raise unreadable(error, self.paths[record], record, self._name_record(record))
        return Paths(self.paths, indices)

    def _more_columns(self, indices: Indices) -> dict[str, Column]:
        if self.segmentations is None:
            return {}
        shapes = np.column_stack([self.counts[indices], self.sizes[indices]])
        return {"masks": Masks(self.segmentations, self.firsts[indices], shapes)}

    def _fingerprint(self) -> str:
        return digest([super()._fingerprint(), list(self.segmentations or ())])


class _CheckedPaths(Paths):
    def __init__(self, paths: PathList, indices: Indices, sizes: Indices) -> None:
        super().__init__(paths, indices)
        self._sizes = sizes

    def take(self, rows: Choice) -> _CheckedPaths:
        return _CheckedPaths(self.paths, self.indices[rows], self._sizes)

    def contents(self, context: TaskContext) -> list[bytes | OSError]:
        contents = super().contents(context)
        misfits = _misfits(sizes_of_contents(contents, upright=False), self._sizes[self.indices])
        return [misfits.get(row, data) for row, data in enumerate(contents)]


def _misfits(real: Indices, annotated: Indices) -> dict[int, OSError]:
    """By row. A file of unknown size is for the decoder to report."""
    errors = {}
    for row in np.flatnonzero((real != annotated).any(axis=1) & (real[:, 0] > 0)).tolist():
        own, theirs = real[row].tolist(), annotated[row].tolist()
        problem = f"it has the height and width {own}, but its annotations are for {theirs}"
        hint = "; if they were drawn on the image as its EXIF tag turns it, save it upright" * (own[::-1] == theirs)
        errors[row] = OSError(errno.EINVAL, problem + hint)
    return errors


def read_coco(
    annotations: PathLike,
    root: PathLike,
    *,
    masks: bool = False,
    keypoints: bool = False,
    storage_options: StorageOptions = None,
) -> Dataset:
    """Reads a dataset in COCO's format, for object detection, instance segmentation or pose estimation.

    Each image, also one with no objects, gives `image`, `image_id` and `original_size` (height, width), and for its
    N objects `boxes` (left, top, right and bottom in pixels), `labels` and `iscrowd`. Labels count from 0 in the order
    of the category ids: `ds.classes` has their names and `ds.category_ids` the ids. As in pycocotools, an image is
    not turned by its EXIF tag.

    Args:
        annotations: The JSON file, as a path or a URL.
        root: The folder in which each `file_name` starts.
        masks: Adds `masks`, uint8 of shape (N, height, width), with the pixels of pycocotools' `annToMask`.
        keypoints: Adds `keypoints`, float32 of shape (N, K, 3): x, y and visibility.
        storage_options: fsspec's options for URLs.

    Example:
        >>> import json, pathlib, PIL.Image
        >>> PIL.Image.new("RGB", (64, 48)).save("a.jpg")
        >>> coco = {
        ...     "images": [{"id": 9, "file_name": "a.jpg", "height": 48, "width": 64}],
        ...     "categories": [{"id": 17, "name": "cat"}, {"id": 18, "name": "dog"}],
        ...     "annotations": [{"id": 1, "image_id": 9, "category_id": 18, "bbox": [10, 5, 20, 30]}],
        ... }
        >>> _ = pathlib.Path("instances.json").write_text(json.dumps(coco))
        >>> ds = fl.read_coco("instances.json", ".")
        >>> ds[0]["boxes"].tolist(), ds[0]["labels"].tolist(), ds.classes, ds.category_ids
        ([[10.0, 5.0, 30.0, 35.0]], [1], ['cat', 'dog'], [17, 18])
    """
    masks, keypoints, folder = _checks.flag("masks", masks), _checks.flag("keypoints", keypoints), absolute(root)
    if not is_url(folder) and not os.path.isdir(folder):
        raise not_found(root, "folder")
    return Dataset(coco_source(annotations, lambda _: folder, masks, keypoints, storage_options))


@progress("Reading annotations")
def coco_source(
    annotations: PathLike,
    root_of: Callable[[str], str],
    masks: bool | None,
    keypoints: bool,
    storage_options: StorageOptions,
    report: Report = raise_error,
) -> AnnotatedPictures:
    """`root_of` gets the first image's name. See `CocoFile` for `masks`."""
    path = absolute(annotations)
    file = CocoFile(path, Access(storage_options), masks, keypoints, report)
    root = root_of(file.names[0].replace("\\", "/"))
    try:
        paths = [os.fsencode(_located(name, root)) for name in file.names]
    except UnicodeEncodeError as error:
        raise DataError(f"{path}: this system cannot name the file {error.object!a}", path=path) from error
    source = _CocoPictures(
        f"read_coco({os.fspath(annotations)!r}, {len(paths)} images, {file.counts.sum()} objects)",
        paths_below(root, paths, Access(storage_options, home=root if is_url(root) else path)),
        decoding_of(exif=False),
        ids=np.array(file.ids, np.int64 if all(type(own) is int for own in file.ids) else np.str_),
        sizes=file.sizes,
        counts=file.counts,
        objects=file.objects,
        classes=file.classes,
    )
    source.file, source.category_ids, source.segmentations = path, file.category_ids, file.segmentations
    return source


def _located(name: str, root: str) -> str:
    if is_url(name):
        return absolute(name)
    if is_url(root):
        return resolved(root, name.replace("\\", "/"))
    path = os.path.join(root, name)
    return os.path.join(root, name.replace("\\", "/")) if "\\" in name and not os.path.exists(path) else path
