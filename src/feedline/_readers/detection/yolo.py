"""YOLO's format: a text file of labels for each image."""

import os

import numpy as np

from feedline._columns.keys import Indices
from feedline._columns.paths import Paths
from feedline._progress import progress
from feedline._readers.detection.sizes import sizes_of_files
from feedline._readers.detection.source import AnnotatedPictures, Report, paths_below, raise_error
from feedline._readers.detection.yolo_labels import label_files, read_labels
from feedline._readers.detection.yolo_layout import Layout
from feedline._readers.listing import PathLike
from feedline._storage.access import Access, StorageOptions
from feedline._storage.files import absolute, read_whole
from feedline.dataset import Dataset
from feedline.errors import DataError
from feedline.image._decode import decoding_of


class _YoloPictures(AnnotatedPictures):
    def _files(self, indices: Indices) -> Paths:
        """An image of unknown size has no boxes in pixels. It fails here, where `skip_errors` can pass over it."""
        for record in indices[self.sizes[indices, 0] == 0].tolist():
            path = self.paths[record]
            read_whole(path, record, access=self.paths.access)  # which tells why, if it cannot be read
            problem = "it was not an image in a known format, or its header was damaged, when read_yolo was called"
            raise DataError(f"cannot decode {path}: {problem}", path=path, record=record)
        return Paths(self.paths, indices)


def read_yolo(path: PathLike, split: str = "train", *, storage_options: StorageOptions = None) -> Dataset:
    """Reads a dataset in YOLO's format, as Ultralytics, Roboflow and Darknet lay it out, for object detection.

    Each image gives `image`, `image_id` (its place in the split) and `original_size` (height, width), and for its
    objects `boxes` (left, top, right and bottom in pixels) and `labels`. The names are in `ds.classes`. An image with
    no label file has no objects, and a polygon gives its bounding box. As in Ultralytics, an image is turned upright
    by its EXIF tag. All label files and the header of each image are read at the call.

    Args:
        path: `data.yaml`, the dataset's folder, or a .txt file that lists images. A `download` entry is never run.
        split: Such as "train", "val" or "test": an entry of `data.yaml`, or a folder.
        storage_options: fsspec's options for URLs.

    Example:
        >>> import os, pathlib, PIL.Image
        >>> os.makedirs("pets/images/train"); os.makedirs("pets/labels/train")
        >>> PIL.Image.new("RGB", (64, 48)).save("pets/images/train/a.jpg")
        >>> _ = pathlib.Path("pets/labels/train/a.txt").write_text("1 0.5 0.5 0.25 0.5")
        >>> _ = pathlib.Path("pets/data.yaml").write_text("{train: images/train, names: [cat, dog]}")
        >>> ds = fl.read_yolo("pets/data.yaml")
        >>> ds[0]["boxes"].tolist(), ds[0]["labels"].tolist(), ds.classes
        ([[24.0, 12.0, 40.0, 36.0]], [1], ['cat', 'dog'])
    """
    return Dataset(yolo_source(path, split, storage_options))


@progress("Reading annotations")
def yolo_source(
    path: PathLike, split: str, storage_options: StorageOptions, report: Report = raise_error
) -> AnnotatedPictures:
    if not isinstance(split, str):
        raise TypeError(f"split must be a name such as 'train', not {split!r}")
    layout = Layout(place := absolute(path), access := Access(storage_options, home=place))
    pictures = layout.pictures(split)
    labels = read_labels(pictures, layout, access, report)
    if not labels.files and split != "test":  # which is often published without its labels
        problem = f"none of the {len(pictures)} images of {place} has a label file, such as"
        raise DataError(f"{problem} {label_files(pictures[0])[0]}", path=place)
    paths, ids = paths_below(layout.folder, list(map(os.fsencode, pictures)), access), np.arange(len(pictures))
    sizes = sizes_of_files(paths, ids, upright=True)
    boxes = labels.boxes * np.repeat(sizes[:, [1, 0, 1, 0]], labels.counts, axis=0)
    return _YoloPictures(
        f"read_yolo({os.fspath(path)!r}, {split!r}, {len(paths)} images, {len(boxes)} objects)",
        paths,
        decoding_of(),
        ids=ids,
        sizes=sizes,
        counts=labels.counts,
        objects={"boxes": boxes.astype(np.float32), "labels": labels.classes},
        classes=layout.classes or list(map(str, range(labels.classes.max(initial=-1) + 1))),
    )
