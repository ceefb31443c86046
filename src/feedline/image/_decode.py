"""From bytes to pixels."""

import os

import numpy as np

from feedline import _checks
from feedline._columns.columns import Column, Objects
from feedline._columns.context import TaskContext
from feedline._columns.keys import Indices, Keys
from feedline._columns.paths import PathList, Paths
from feedline._secrets import without_secrets
from feedline._storage.access import Access, StorageOptions
from feedline._storage.files import absolute, is_safe_in_data, is_url, resolved
from feedline.errors import DataError
from feedline.image._pictures import ImageTransform, Pictures
from feedline.image._recipe import Decoding
from feedline.transform import Transform


def decoding_of(*, mode: str = "rgb", exif: bool = True, exact: bool = False) -> Decoding:
    mode = _checks.choice("mode", mode, ("rgb", "gray", "raw"))
    return Decoding(mode, _checks.flag("exif", exif), _checks.flag("exact", exact))


class _Decode(ImageTransform):
    def __init__(self, decoding: Decoding) -> None:
        super().__init__("decode", f"mode={decoding.mode!r}, exif={decoding.exif}, exact={decoding.exact}")
        self._decoding = decoding

    def _apply(self, column: Column, keys: Keys, origins: Indices, context: TaskContext) -> Column:
        if isinstance(column, Pictures):
            raise TypeError("these pictures are decoded already; give decode's options to the reader instead")
        values = column.values(context)
        for value, origin in zip(values, origins, strict=True):
            if not isinstance(value, bytes | bytearray | memoryview):
                raise TypeError(f"decode takes bytes, but {context.name_sample(origin)} has {type(value).__name__}")
        return Pictures.encoded(Objects(list(map(bytes, values))), origins, self._decoding)


def decode(*, mode: str = "rgb", exif: bool = True, exact: bool = False) -> Transform:
    """Turns a file's bytes into a picture. Its content decides the format.

    `mode` is "rgb", "gray" (one channel) or "raw" (palette indices and 16 bits kept). `exif` turns the picture
    upright. `exact` forbids decoding a JPEG at reduced scale when a resize follows.
    """
    return _Decode(decoding_of(mode=mode, exif=exif, exact=exact))


class _Load(ImageTransform):
    def __init__(self, root: str, decoding: Decoding, access: Access) -> None:
        shown = f"root={without_secrets(root)!r}, mode={decoding.mode!r}, exif={decoding.exif}, exact={decoding.exact}"
        super().__init__("load", shown)
        self._root, self._decoding, self._access = root, decoding, access

    def _apply(self, column: Column, keys: Keys, origins: Indices, context: TaskContext) -> Column:
        paths = []
        for value, origin in zip(column.values(context), origins, strict=True):
            if not isinstance(value, str | os.PathLike | None) and not (isinstance(value, bytes) and len(value) < 4096):
                raise TypeError(f"load takes paths, but {context.name_sample(origin)} has {type(value).__name__}")
            name = os.fsdecode(value or "").removeprefix("file://")
            if not name or "\0" in name or not is_safe_in_data(name):
                problem = (
                    f"{context.name_sample(origin)} has {name[:200]!r}, which is neither a path nor a URL of storage"
                )
                raise DataError(problem, path=context.path_of_sample(origin), record=int(origin[1]))
            paths.append(os.fsencode(self._located(name)))
        return Pictures.encoded(Paths(PathList(paths, self._access), np.arange(len(paths))), origins, self._decoding)

    def _located(self, name: str) -> str:
        if is_url(name) or name.startswith("/"):
            return name
        if is_url(self._root):
            return resolved(self._root, name.replace("\\", "/"))
        path = f"{self._root}/{name}"
        return path.replace("\\", "/") if "\\" in name and not os.path.exists(path) else path


def load(
    *,
    root: str | os.PathLike[str] | None = None,
    mode: str = "rgb",
    exif: bool = True,
    exact: bool = False,
    storage_options: StorageOptions = None,
) -> Transform:
    """Turns a path or a URL into a picture, as `decode` does bytes.

    A relative path starts from `root`, or from the working directory at this call.
    """
    folder = absolute(root or ".")
    return _Load(folder, decoding_of(mode=mode, exif=exif, exact=exact), Access(storage_options, home=folder))
