"""The user's cache folder. Whatever is in it can be made again."""

import contextlib
import errno
import hashlib
import os
import shutil
import tempfile
import time
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import IO

from feedline._storage.access import DEFAULT_ACCESS, Access
from feedline._storage.files import File, is_url, look_up, open_file

_KEPT_SECONDS = 24 * 3600


def cache_folder() -> Path:
    base = os.environ.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache")
    return Path(os.environ.get("FEEDLINE_CACHE_DIR") or Path(base, "feedline")).absolute()


@contextlib.contextmanager
def naming_cache_folder() -> Iterator[None]:
    try:
        yield
    except OSError as error:
        if error.errno not in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG, errno.EROFS):
            raise
        problem = f"cannot write to the cache folder {cache_folder()}: {error.strerror}"
        raise OSError(error.errno, f"{problem}; free some space, or set FEEDLINE_CACHE_DIR") from error


def entry_name(*identity: str) -> str:
    return hashlib.sha256(ascii(identity).encode()).hexdigest()[:32]


def scratch_file() -> IO[bytes]:
    """It has no name, so nothing is left of it. The usual folder for such files is often in memory."""
    try:
        cache_folder().mkdir(parents=True, exist_ok=True)
        return tempfile.TemporaryFile(dir=cache_folder())
    except OSError:
        return tempfile.TemporaryFile()


@contextlib.contextmanager
def publishing(path: Path) -> Iterator[IO[bytes]]:
    """The file appears whole, or not at all."""
    path.parent.mkdir(parents=True, exist_ok=True)
    partial = path.with_name(f".{path.name}.{os.urandom(6).hex()}.partial")
    try:
        with open(partial, "xb") as file:
            yield file
            file.flush()
            os.fsync(file.fileno())
        os.replace(partial, path)
    finally:
        partial.unlink(missing_ok=True)


def derived_file(file: File, kind: str, write: Callable[[IO[bytes]], object]) -> File:
    """A local file made from another one. It is made again when that changes."""
    folder = cache_folder() / "copies" / entry_name(file.path, kind)
    path = folder / entry_name(file.version or os.urandom(16).hex())
    if not path.exists():
        with naming_cache_folder(), publishing(path) as target:
            write(target)
        for other in folder.iterdir():
            with contextlib.suppress(OSError):  # a younger one may be another rank's, of the same file
                if time.time() - other.stat().st_mtime > _KEPT_SECONDS:
                    other.unlink()
    return look_up([str(path)])[0]


def local_file(path: str, access: Access = DEFAULT_ACCESS) -> File:
    """The file itself or, for formats that are read through a descriptor, a copy of what is at a URL."""
    (file,) = look_up([path], access)
    if not is_url(path):
        return file
    with open_file(file) as source:
        return derived_file(file, "copy", lambda target: shutil.copyfileobj(source, target))
