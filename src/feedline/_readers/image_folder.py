"""`read_image_folder`."""

from collections.abc import Sequence
from typing import Any

from feedline import _checks
from feedline._readers.class_folders import Kind, list_classes
from feedline._readers.listing import PathLike
from feedline._readers.pictures import PictureFiles
from feedline._storage.access import StorageOptions
from feedline.dataset import Dataset
from feedline.image._decode import decoding_of
from feedline.image._pillow import EXTENSIONS


def read_image_folder(
    root: PathLike,
    *,
    classes: Sequence[str] | None = None,
    with_path: bool = False,
    storage_options: StorageOptions = None,
    **decode_options: Any,
) -> Dataset:
    """The fields `image` and `label`; no `label` where the pictures lie in `root` itself.

    Labels number the subfolders in bytewise order, or in the order of `classes`, which leaves other subfolders out.
    The names are in `ds.classes`. `decode_options` are those of `image.decode`.
    """
    decoding = decoding_of(**decode_options)
    found = list_classes(Kind("read_image_folder", "pictures", EXTENSIONS), root, classes, storage_options)
    source = PictureFiles(found.label, found.paths, found.labels, _checks.flag("with_path", with_path), decoding)
    source.classes = found.classes
    return Dataset(source)
