"""`read_image_folder`."""

from collections.abc import Sequence
from typing import Never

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
    mode: str = "rgb",
    exif: bool = True,
    exact: bool = False,
    **decode_options: Never,
) -> Dataset:
    """Reads images with a subfolder for each class: `image`, as uint8 RGB of shape (height, width, 3), and `label`.

    Files count by their extension, in any case: jpg, jpeg, jpe, jfif, png, bmp, gif, tif, tiff, webp, ppm, pgm, pbm,
    pnm, jp2, avif and, with `pillow-heif` registered, heic and heif. Other files, hidden ones and `__MACOSX` are passed
    over. Links are followed, and images may lie at any depth in a subfolder.

    Args:
        root: The folder or its URL. If all images lie in it directly, there is no `label`. Images both there and in
            subfolders are an error.
        classes: The subfolders to read, in the order of their labels. By default they are all, empty ones too, in
            bytewise order; see `Dataset.classes`. A listed class may lack its folder, unless a subfolder is left out as
            well, which suggests a misspelling.
        with_path: Adds the field `path`.
        storage_options: fsspec's options for URLs.
        mode: `"rgb"`, `"gray"` or `"raw"`, as for `image.decode`.
        exif: Turns each image upright.
        exact: Forbids decoding a JPEG at reduced scale when a resize follows.
        **decode_options: There are no others.

    Example:
        >>> photos = fl.read_image_folder("photos")
        >>> photos[0]["image"].shape, photos.classes[photos[0]["label"]]
        ((32, 40, 3), 'cat')
    """
    decoding = decoding_of(mode=mode, exif=exif, exact=exact, **decode_options)
    found = list_classes(Kind("read_image_folder", "images", EXTENSIONS), root, classes, storage_options)
    source = PictureFiles(found.label, found.paths, found.labels, _checks.flag("with_path", with_path), decoding)
    source.classes = found.classes
    return Dataset(source)
