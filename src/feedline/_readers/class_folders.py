"""A folder of files, with a subfolder for each class."""

import itertools
import logging
import os
import re
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from feedline._columns.keys import Indices
from feedline._columns.paths import PathList
from feedline._progress import progress
from feedline._readers.listing import PathLike, files_under, is_hidden, not_found, remote_entries
from feedline._secrets import without_secrets
from feedline._storage.access import Access, StorageOptions
from feedline._storage.files import absolute, is_url

_log = logging.getLogger("feedline")
_SPLITS = {b"train", b"training", b"val", b"valid", b"validation", b"dev", b"test", b"testing"}
_WITH_COPIES = (b"_temporary", b"@eaDir")  # Spark's unfinished output, and a Synology's thumbnails


class Kind(NamedTuple):
    reader: str
    files: str  # what they are called
    extensions: frozenset[bytes]


class Listed(NamedTuple):
    label: str
    paths: PathList
    labels: Indices | None
    classes: list[str]


@progress("Listing files")
def list_classes(kind: Kind, root: PathLike, classes: Sequence[str] | None, storage_options: StorageOptions) -> Listed:
    folder, access = os.fsencode(absolute(root)), Access(storage_options)
    remote = remote_entries(os.fsdecode(folder), access) if is_url(os.fsdecode(folder)) else None
    if not (os.path.exists(folder) if remote is None else remote):
        raise not_found(root, "folder")
    if remote is not None:
        found = [name for name, (_, about) in remote.items() if not about["is_folder"]]
        subfolders = {
            name.partition(b"/")[0] for name, (_, about) in remote.items() if about["is_folder"] or b"/" in name
        }
    elif os.path.isdir(folder):
        found = list(files_under(folder))
        subfolders = {name for name in os.listdir(folder) if os.path.isdir(os.path.join(folder, name))}
    else:
        raise NotADirectoryError(f"{root} is a file, but {kind.reader} takes a folder")
    by_class: dict[bytes, list[bytes]] = {}
    if copies := [name for name in _WITH_COPIES if os.fsdecode(name) not in (classes or ())]:
        below = re.compile(rb"(^|/)(%b)/" % b"|".join(copies)).search
        found = list(itertools.filterfalse(below, found))
        subfolders -= set(copies)
    for path in sorted(path for path in found if path[path.rfind(b".") :].lower() in kind.extensions):
        by_class.setdefault(path[: max(path.find(b"/"), 0)], []).append(path)
    loose = by_class.pop(b"", [])
    if classes is None:
        names = _class_names(folder, subfolders, by_class, loose, kind.files)
    else:
        names = _given_names(folder, subfolders, by_class, classes)
    if classes is None and len(names) > 1 and _SPLITS.issuperset(map(bytes.lower, names)):
        first = os.path.join(os.fspath(root), "train")
        _log.warning(
            "the classes of %s would be its splits; read each by itself, as in %r", kind.reader, without_secrets(first)
        )
    paths = [path for name in names for path in by_class.get(name, [])] if names else loose
    if not paths:
        raise ValueError(f"the folder {root} has no {kind.files}" + (" of the given classes" if classes else ""))
    labels = np.repeat(np.arange(len(names)), [len(by_class.get(name, [])) for name in names]) if names else None
    label = f"{kind.reader}({os.fspath(root)!r}, {len(paths)} {kind.files}, {len(names)} classes)"
    if remote is None:
        files = PathList(paths, access, os.path.join(folder, b""))
    else:
        files = PathList([remote[path][0] for path in paths], access, described=[remote[path][1] for path in paths])
    return Listed(label, files, labels, list(map(os.fsdecode, names)))


def _class_names(
    folder: bytes, subfolders: set[bytes], by_class: dict[bytes, list[bytes]], loose: list[bytes], files: str
) -> list[bytes]:
    if loose and by_class:
        raise ValueError(
            f"{os.fsdecode(folder)} has {files} both in subfolders ({os.fsdecode(min(by_class))}) and outside them "
            f"({os.fsdecode(loose[0])}), which have no label; move those, or name the subfolders with classes="
        )
    # An empty subfolder counts, so that training and validation folders number their classes alike.
    return sorted(name for name in subfolders if not is_hidden(name)) if by_class else []


def _given_names(
    folder: bytes, subfolders: set[bytes], by_class: dict[bytes, list[bytes]], classes: Sequence[str]
) -> list[bytes]:
    if isinstance(classes, str | set | frozenset | dict) or not all(isinstance(name, str) for name in classes):
        raise TypeError("classes must be a list of folder names, in the order of their labels")
    names = list(map(os.fsencode, classes))
    if not names or len(set(names)) < len(names):
        raise ValueError("classes must name at least one folder, and each once")
    missing = [name for name in names if name not in subfolders]
    if missing and (unlisted := sorted(set(by_class) - set(names))):
        raise ValueError(
            f"classes names {os.fsdecode(missing[0])!r}, which {os.fsdecode(folder)} lacks, and leaves out its "
            f"subfolder {os.fsdecode(unlisted[0])!r}; is one of them misspelt?"
        )
    return names
