"""From bytes to pixels."""

import os
from typing import Any

import numpy as np

from feedline import _checks, _tree
from feedline._columns.columns import Column, Objects
from feedline._columns.context import TaskContext
from feedline._columns.file_cells import bad_sample, has_only_path, is_pair, whole_path
from feedline._columns.keys import Indices, Keys
from feedline._columns.paths import PathList, Paths
from feedline._secrets import without_secrets
from feedline._storage.access import Access, StorageOptions
from feedline._storage.files import absolute, unreadable
from feedline.image._pictures import Pictures
from feedline.image._pillow import to_file
from feedline.image._recipe import Decoding
from feedline.image._transform import ImageTransform
from feedline.transform import Transform


def decoding_of(*, mode: str = "rgb", exif: bool = True, exact: bool = False, **others: object) -> Decoding:
    if others:
        raise TypeError(f"this reader has no argument {min(others)!r}; transforms go into .map(...) after it")
    mode = _checks.choice("mode", mode, ("rgb", "gray", "raw"))
    return Decoding(mode, _checks.flag("exif", exif), _checks.flag("exact", exact))


class _Decode(ImageTransform):
    def __init__(self, name: str, shown: str, root: str, decoding: Decoding, access: Access) -> None:
        super().__init__(name, f"{shown}mode={decoding.mode!r}, exif={decoding.exif}, exact={decoding.exact}")
        self._root, self._decoding, self._access = root, decoding, access

    def _apply(self, column: Column, keys: Keys, origins: Indices, context: TaskContext) -> Column:
        """All rows go into one column of images, so that none's pixels depend on what its neighbours are."""
        if isinstance(column, Pictures):
            raise TypeError(f"these images are decoded already; give {self._name}'s options to the reader instead")
        values = column.items if isinstance(column, Objects) else column.values(context)
        files = [self._file(value, origin, context) for value, origin in zip(values, origins, strict=True)]
        names = [os.fsencode(file) for file in files if isinstance(file, str)]
        if not names:
            return Pictures.encoded(Objects(files), origins, self._decoding)
        paths = Paths(PathList(names, self._access), np.arange(len(names)))
        if len(names) == len(files):
            return Pictures.encoded(paths, origins, self._decoding)
        rows = [row for row, file in enumerate(files) if isinstance(file, str)]
        for row, path, data in zip(rows, paths.paths, paths.contents(context), strict=True):
            if not isinstance(data, bytes):
                name = f"{without_secrets(path)} ({context.name_sample(origins[row])})"
                raise unreadable(data, path, int(origins[row, 1]), name) from data
            files[row] = data
        return Pictures.encoded(Objects(files), origins, self._decoding)

    def _file(self, value: Any, origin: Indices, context: TaskContext) -> bytes | str:
        """Its content, or its whole path."""
        if is_pair(value) and has_only_path(value):
            return self._path(value.get("path"), origin, context)
        if is_pair(value):
            return self._content(value["bytes"], origin, context)
        return (self._path if self._name == "load" else self._content)(value, origin, context)

    def _content(self, value: Any, origin: Indices, context: TaskContext) -> bytes:
        if isinstance(value, bytes | bytearray | memoryview):
            return bytes(value)
        if not _tree.is_pil_image(value):
            problem = f"{self._name} takes bytes, but {context.name_sample(origin)} has {type(value).__name__}"
            raise TypeError(problem + "; for a path, use image.load()" * isinstance(value, str | os.PathLike))
        try:
            return to_file(value, self._decoding)
        except Exception as error:  # an image that has only been opened is decoded here
            raise bad_sample(f"cannot decode {context.name_sample(origin)}: {error}", origin, context) from error

    def _path(self, value: Any, origin: Indices, context: TaskContext) -> str:
        if not isinstance(value, str | os.PathLike | None) and not (isinstance(value, bytes) and len(value) < 4096):
            raise TypeError(f"{self._name} takes paths, but {context.name_sample(origin)} has {type(value).__name__}")
        return whole_path(value, self._root, origin, context)


def decode(*, mode: str = "rgb", exif: bool = True, exact: bool = False) -> Transform:
    """Turns a file's bytes into an image. Its content decides the format.

    It also takes PIL images, and Hugging Face's `{"bytes": ..., "path": ...}`. Where those have only a path, it is
    read as by `load()`.

    Args:
        mode: "rgb", "gray" (one channel) or "raw": as stored, with palette indices, and all bands and bits of a TIFF
            or `.npy` file.
        exif: Turns the image upright.
        exact: Forbids decoding a JPEG at reduced scale when a resize follows.

    Example:
        >>> import io
        >>> np.save(file := io.BytesIO(), np.zeros((4, 6, 13), np.uint16))
        >>> fl.from_sequence([file.getvalue()]).map(fl.image.decode(mode="raw"))[0].shape
        (4, 6, 13)
    """
    folder = absolute(".")
    return _Decode("decode", "", folder, decoding_of(mode=mode, exif=exif, exact=exact), Access(None, home=folder))


def load(
    *,
    root: str | os.PathLike[str] | None = None,
    mode: str = "rgb",
    exif: bool = True,
    exact: bool = False,
    storage_options: StorageOptions = None,
) -> Transform:
    """Turns a path or a URL into an image, as `decode` does bytes.

    Of Hugging Face's `{"bytes": ..., "path": ...}`, it takes the bytes if there are any, and otherwise the path.

    Args:
        root: Where relative paths start; by default, the working directory at this call.
        mode: As for `decode`.
        exif: As for `decode`.
        exact: As for `decode`.
        storage_options: fsspec's options for URLs.

    Example:
        >>> rows = fl.from_sequence([{"file": "cat/0.jpg"}])
        >>> rows.map(fl.image.load(root="photos"), field="file", into="image")[0]["image"].shape
        (32, 40, 3)
    """
    folder, decoding = absolute(root or "."), decoding_of(mode=mode, exif=exif, exact=exact)
    shown = f"root={without_secrets(folder)!r}, "
    return _Decode("load", shown, folder, decoding, Access(storage_options, home=folder))
