"""Finds files. The order is bytewise, so it is the same on every machine and in every locale."""

import errno
import glob
import os
from collections.abc import Iterable, Iterator
from pathlib import Path

PathLike = str | os.PathLike[str]
PathsLike = PathLike | Iterable[PathLike]


def absolute(path: PathLike) -> str:
    """Taken when a reader is called, so that a later change of directory does no harm."""
    if "://" in os.fspath(path):
        raise ValueError(f"{path} is a URL, and this release reads local files only")
    return str(Path(path).expanduser().absolute())


def not_found(path: PathLike, what: str = "file") -> FileNotFoundError:
    return FileNotFoundError(errno.ENOENT, f"There is no such {what}", os.fspath(path))


def is_hidden(name: bytes) -> bool:
    return name.startswith(b".") or name == b"__MACOSX"


def files_under(folder: bytes, above: frozenset[tuple[int, int]] = frozenset()) -> Iterator[bytes]:
    """Paths relative to `folder`, in no order. Links are followed, but not around a loop."""
    status = os.stat(folder)
    if (identity := (status.st_dev, status.st_ino)) in above:
        return
    with os.scandir(folder) as scan:
        entries = [entry for entry in scan if not is_hidden(entry.name)]
    for entry in entries:
        if entry.is_dir():
            yield from (entry.name + b"/" + name for name in files_under(entry.path, above | {identity}))
        else:
            yield entry.name


def expand(paths: PathsLike, folders: bool = True) -> list[bytes]:
    """A path, a folder, a glob or a list of them, as absolute paths. A list keeps its order."""
    found: list[bytes] = []
    for given in [paths] if isinstance(paths, str | os.PathLike) else paths:
        plain = isinstance(given, str) and given.startswith("/")  # millions of these must not each make a Path
        path = os.fsencode(given if plain else absolute(given))
        if os.path.isfile(path):
            found.append(path)
        elif os.path.isdir(path):
            if not folders:
                raise IsADirectoryError(
                    errno.EISDIR, "This is a folder; name its files, or give a glob", os.fspath(given)
                )
            inside = [os.path.join(path, name) for name in sorted(files_under(path))]
            if not inside:
                raise ValueError(f"the folder {given} has no files")
            found += inside
        else:
            pattern = os.fsencode(os.path.expanduser(given))
            matches = [os.path.join(os.getcwdb(), match) for match in glob.glob(pattern, recursive=True)]
            if not (files := sorted(match for match in matches if not os.path.isdir(match))):
                raise not_found(given, "file, and none matches")
            found += files
    if not found:
        raise ValueError("the list of paths is empty")
    return found
