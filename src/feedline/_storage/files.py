"""A file, local or at a URL: which version of it this is, and its bytes."""

from __future__ import annotations

import contextlib
import errno
import io
import os
import posixpath
import stat
import time
from collections.abc import Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any, BinaryIO, NamedTuple
from urllib.parse import quote

from feedline._budget import budget
from feedline._secrets import without_secrets
from feedline._storage.access import DEFAULT_ACCESS, Access
from feedline._storage.signatures import LFS_PROBLEM, is_lfs_pointer
from feedline.errors import DataError

MAX_FILE_BYTES = 1 << 30
_REMOTE_BUFFER_BYTES, _LOCAL_BUFFER_BYTES = 1 << 23, 1 << 18
_OVERRUN_BYTES = 1 << 14
_STORAGE_PROTOCOLS = ("http", "https", "s3", "s3a", "gs", "gcs", "az", "abfs", "abfss", "hf", "hdfs", "oss", "file")
_VERSION_FIELDS = ("ETag", "etag", "generation", "blob_id", "LastModified", "Last-Modified", "last_modified", "mtime")
# A file that changes twice within one tick of its file system's clock keeps its times.
_FINE_TICK_SECONDS, _COARSE_TICK_SECONDS = 0.02, 2.0


def is_url(path: str) -> bool:
    return "://" in path and not path.startswith("/")


def absolute(path: str | os.PathLike[str]) -> str:
    """Taken when a reader is called, so that a later change of directory does no harm."""
    name = os.fspath(path).removeprefix("file://")
    return name if is_url(name) else str(Path(name).expanduser().absolute())


def split_chain(url: str) -> tuple[str, str, str]:
    """Of `simplecache::zip://a.txt::s3://b.zip`, the link that names the file, with what comes before and after it."""
    link = next((link for link in url.split("::") if "://" in link), url) if is_url(url) else url
    return url.partition(link) if link and not url.startswith("http") else ("", url, "")


def is_safe_in_data(path: str) -> bool:
    """A list of images may point at storage. Other protocols and chains of them can run programs or templates."""
    return not is_url(path) or (path.partition("://")[0] in _STORAGE_PROTOCOLS and "::" not in path)


def resolved(folder: str, name: str) -> str:
    """The URL of a file that is named as on a disk."""
    name = posixpath.normpath(name).replace("::", "%3A%3A")
    return f"{folder.rstrip('/')}/{quote(name, errors='surrogateescape') if folder.startswith('http') else name}"


class File(NamedTuple):
    path: str
    size: int
    stamp: str  # changes when the file is written
    version: str | None  # the same, where even a hidden change would show; otherwise None
    access: Access | None = None  # of a URL

    def changed(self) -> RuntimeError:
        problem = "has changed since it was opened, or this process cannot see it; build the reader again"
        return RuntimeError(without_secrets(f"{self.path} {problem}"))


def _local(path: str, status: os.stat_result) -> File:
    stamp = f"{status.st_size} {status.st_mtime_ns}"
    tick = _FINE_TICK_SECONDS if status.st_ctime_ns % 10**9 else _COARSE_TICK_SECONDS
    settled = time.time() - status.st_ctime > tick
    return File(path, status.st_size, stamp, f"{stamp} {status.st_ctime_ns} {status.st_ino}" if settled else None)


def remote_stamp(about: Mapping[str, Any]) -> str:
    return " ".join(str(about[name]) for name in ("size", *_VERSION_FIELDS) if name in about)


def _remote(url: str, about: Mapping[str, Any] | FileNotFoundError, access: Access) -> File:
    from email.utils import parsedate_to_datetime

    if isinstance(about, FileNotFoundError):
        raise FileNotFoundError(errno.ENOENT, "There is no such file", without_secrets(url))
    if about["size"] is None:
        raise DataError(f"cannot read {url}: the server does not tell its size, so a cut would not show", path=url)
    settled = any(name in about for name in _VERSION_FIELDS)
    with contextlib.suppress(KeyError, ValueError):  # web servers make even their ETags of whole seconds
        settled = time.time() - parsedate_to_datetime(about["Last-Modified"]).timestamp() > _COARSE_TICK_SECONDS
    return File(url, about["size"], remote_stamp(about), remote_stamp(about) if settled else None, access)


def look_up(paths: Sequence[str], access: Access = DEFAULT_ACCESS) -> list[File]:
    abouts = {}
    if urls := list(filter(is_url, paths)):
        from feedline._storage import remote

        abouts = dict(zip(urls, remote.describe(urls, access), strict=True))
    return [_remote(path, abouts[path], access) if path in abouts else _local(path, os.stat(path)) for path in paths]


def _access_of(files: Iterable[File]) -> Access:
    """They are all of one reader."""
    return next((file.access for file in files if file.access), DEFAULT_ACCESS)


def check_unchanged(files: Sequence[File]) -> None:
    for file, now in zip(files, look_up([file.path for file in files], _access_of(files)), strict=True):
        if now.size != file.size or f" {file.stamp} " not in f" {now.stamp} ":  # a listing gives only a part of a stamp
            raise file.changed()


@contextlib.contextmanager
def reopened(file: File) -> Iterator[int]:
    """A descriptor of a local file, if what is known of it holds before and after its use."""
    descriptor = os.open(file.path, os.O_RDONLY)
    try:
        if _local(file.path, os.fstat(descriptor)).stamp != file.stamp:
            raise file.changed()
        yield descriptor
        if _local(file.path, os.fstat(descriptor)).stamp != file.stamp:
            raise file.changed()
    finally:
        os.close(descriptor)


def fetch_spans(spans: Sequence[tuple[File, int, int]]) -> list[bytes]:
    from feedline._storage import remote

    found = []
    asked = [remote.Span(file.path, start, end, end - start) for file, start, end in spans]
    answers = remote.fetch(asked, _access_of(file for file, _, _ in spans))
    for (file, _, _), answer in zip(spans, answers, strict=True):
        if not isinstance(answer, bytes):
            raise file.changed() from answer
        found.append(answer)
    check_unchanged(list({file for file, _, _ in spans}))  # afterwards, and for each: fsspec shows no answer's version
    return found


class _Reader(io.RawIOBase):
    """Holds no descriptor between reads, and notices at each that the file has changed."""

    def __init__(self, file: File, until: int) -> None:
        self._file, self._position, self._until = file, 0, until

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True

    def seek(self, offset: int, whence: int = 0) -> int:
        self._position = offset + (0, self._position, self._file.size)[whence]
        return self._position

    def readinto(self, buffer: Any) -> int:
        wanted = max(self._until - self._position, 0) + _OVERRUN_BYTES
        count = max(min(len(buffer), self._file.size - self._position, wanted), 0)
        if self._file.access:
            buffer[:count] = fetch_spans([(self._file, self._position, self._position + count)])[0]
        else:
            with reopened(self._file) as descriptor:
                count = os.preadv(descriptor, [memoryview(buffer)[:count]], self._position)
        self._position += count
        return count


def open_file(file: File, buffer_bytes: int | None = None, until: int | None = None) -> io.BufferedReader[Any]:
    """Little will be read past `until`, so it does not read far ahead there."""
    usual = _REMOTE_BUFFER_BYTES if file.access else _LOCAL_BUFFER_BYTES
    return io.BufferedReader(_Reader(file, until or file.size), max(min(buffer_bytes or usual, file.size), 1))


def open_path(path: str, access: Access = DEFAULT_ACCESS) -> io.BufferedReader[Any]:
    """To be read at once. A local one may be a pipe."""
    return open_file(look_up([path], access)[0]) if is_url(path) else open(path, "rb")


def create_file(path: str, access: Access = DEFAULT_ACCESS) -> contextlib.AbstractContextManager[BinaryIO]:
    if not is_url(path):
        return open(path, "wb")
    import fsspec.core

    filesystem, name = access.filesystem(path)
    with contextlib.suppress(OSError):  # most storage has no folders, and may forbid making them
        filesystem.makedirs(filesystem._parent(name), exist_ok=True)
    return fsspec.core.OpenFile(filesystem, name, "wb")  # type: ignore[no-any-return]


def read_whole(path: str, record: int | None = None, name: str | None = None, access: Access = DEFAULT_ACCESS) -> bytes:
    """`name` is what to call the file in an error, if that is more than its path."""
    answer = read_each([path], [None], access)[0]
    if not isinstance(answer, bytes):
        raise unreadable(answer, path, record, name) from answer
    return answer


def unreadable(error: OSError, path: str, record: int | None, name: str | None = None) -> DataError:
    return DataError(f"cannot read {name or path}: {error.strerror or 'No such file'}", path=path, record=record)


def _too_large(size: int) -> OSError:
    return OSError(errno.EFBIG, f"its {size:,} bytes are over the limit of {MAX_FILE_BYTES:,}")


def read_each(
    paths: Sequence[str], sizes: Sequence[int | None], access: Access = DEFAULT_ACCESS
) -> list[bytes | OSError]:
    """Whole files. The remote ones are fetched at once."""
    answers: dict[int, bytes | OSError] = {}
    wanted = {}
    for row, (path, size) in enumerate(zip(paths, sizes, strict=True)):
        if not is_url(path):
            answers[row] = _read_local(path)
        elif size is not None and size > MAX_FILE_BYTES:
            answers[row] = _too_large(size)
        else:  # one byte more shows a file that has grown
            budget.spend(size or 0)
            wanted[row] = path, 0, 1 + (MAX_FILE_BYTES if size is None else size), size
    if wanted:
        from feedline._storage import remote

        fetched = remote.fetch([remote.Span(*span) for span in wanted.values()], access)
        for row, answer in zip(wanted, fetched, strict=True):
            fits = not isinstance(answer, bytes) or len(answer) <= MAX_FILE_BYTES
            answers[row] = answer if fits else _too_large(MAX_FILE_BYTES + 1)
    return [_unless_pointer(answers[row]) for row in range(len(paths))]


def _unless_pointer(answer: bytes | OSError) -> bytes | OSError:
    return OSError(errno.EINVAL, LFS_PROBLEM) if isinstance(answer, bytes) and is_lfs_pointer(answer) else answer


def _read_local(path: str) -> bytes | OSError:
    try:
        status = os.stat(path)
        if not stat.S_ISREG(status.st_mode):
            return OSError(errno.EINVAL, "it is not a regular file")
        if status.st_size > MAX_FILE_BYTES:
            return _too_large(status.st_size)
        budget.spend(status.st_size)
        with open(path, "rb") as file:
            return file.read()
    except OSError as error:
        return error
    except ValueError as error:  # a NUL in the path
        return OSError(errno.EINVAL, str(error))
