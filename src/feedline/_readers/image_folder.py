"""A folder of pictures, with a subfolder for each class."""

import os
from collections.abc import Sequence
from typing import Any

import numpy as np

from feedline import _checks
from feedline._plan.paths import PathList
from feedline._readers.listing import PathLike, absolute, files_under, is_hidden, not_found
from feedline._readers.pictures import PictureFiles
from feedline.dataset import Dataset
from feedline.image._decode import decoding_of
from feedline.image._pillow import EXTENSIONS


def read_image_folder(
    root: PathLike, *, classes: Sequence[str] | None = None, with_path: bool = False, **decode_options: Any
) -> Dataset:
    """The fields `image` and `label`; no `label` where the pictures lie in `root` itself.

    Labels number the subfolders in bytewise order, or in the order of `classes`, which leaves other subfolders out.
    The names are in `ds.classes`. `decode_options` are those of `image.decode`.
    """
    decoding, folder = decoding_of(**decode_options), os.fsencode(absolute(root))
    if not os.path.exists(folder):
        raise not_found(root, "folder")
    if not os.path.isdir(folder):
        raise NotADirectoryError(f"{root} is a file, but read_image_folder takes a folder")
    by_class: dict[bytes, list[bytes]] = {}
    for path in sorted(path for path in files_under(folder) if path[path.rfind(b".") :].lower() in EXTENSIONS):
        by_class.setdefault(path[: max(path.find(b"/"), 0)], []).append(path)
    loose = by_class.pop(b"", [])
    names = _class_names(folder, by_class, loose) if classes is None else _given_names(folder, by_class, classes)
    paths = [path for name in names for path in by_class.get(name, [])] if names else loose
    if not paths:
        raise ValueError(f"the folder {root} has no pictures" + (" of the given classes" if classes else ""))
    labels = np.repeat(np.arange(len(names)), [len(by_class.get(name, [])) for name in names]) if names else None
    label = f"read_image_folder({os.fspath(root)!r}, {len(paths)} pictures, {len(names)} classes)"
    files = PathList(paths, os.path.join(folder, b""))
    source = PictureFiles(label, files, labels, _checks.flag("with_path", with_path), decoding)
    source.classes = list(map(os.fsdecode, names))
    return Dataset(source)


def _class_names(folder: bytes, by_class: dict[bytes, list[bytes]], loose: list[bytes]) -> list[bytes]:
    if loose and by_class:
        raise ValueError(
            f"{os.fsdecode(folder)} has pictures both in subfolders ({os.fsdecode(min(by_class))}) and outside them "
            f"({os.fsdecode(loose[0])}), which have no label; move those, or name the subfolders with classes="
        )
    # An empty subfolder counts, so that training and validation folders number their classes alike.
    names = (name for name in os.listdir(folder) if not is_hidden(name) and os.path.isdir(os.path.join(folder, name)))
    return sorted(names) if by_class else []


def _given_names(folder: bytes, by_class: dict[bytes, list[bytes]], classes: Sequence[str]) -> list[bytes]:
    if isinstance(classes, str | set | frozenset | dict) or not all(isinstance(name, str) for name in classes):
        raise TypeError("classes must be a list of folder names, in the order of their labels")
    names = list(map(os.fsencode, classes))
    if not names or len(set(names)) < len(names):
        raise ValueError("classes must name at least one folder, and each once")
    missing = [name for name in names if not os.path.isdir(os.path.join(folder, name))]
    if missing and (unlisted := sorted(set(by_class) - set(names))):
        raise ValueError(
            f"classes names {os.fsdecode(missing[0])!r}, which {os.fsdecode(folder)} lacks, and leaves out its "
            f"subfolder {os.fsdecode(unlisted[0])!r}; is one of them misspelt?"
        )
    return names
