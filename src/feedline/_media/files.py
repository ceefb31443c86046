"""The file of video or sound that a cell stands for."""

import contextlib
import errno
import hashlib
import io
import os
from collections.abc import Hashable, Iterator
from typing import IO, Any

from feedline._columns.columns import Column
from feedline._columns.context import TaskContext
from feedline._columns.file_cells import has_only_path, is_pair, whole_path
from feedline._columns.keys import Indices
from feedline._columns.paths import Paths
from feedline._secrets import without_secrets
from feedline._storage.access import Access
from feedline._storage.faults import is_machine_fault
from feedline._storage.files import File, is_url, look_up, open_file, read_each, unreadable
from feedline._storage.signatures import LFS_PROBLEM, START_BYTES, is_lfs_pointer
from feedline.errors import DataError

VIDEO_EXTENSIONS = frozenset(b".mp4 .m4v .mov .mkv .webm .avi .3gp .mpg .mpeg .ts .mts .flv .wmv .ogv".split())
AUDIO_EXTENSIONS = frozenset(b".wav .flac .mp3 .ogg .oga .opus .m4a .aac .aif .aiff .au .caf .sph .w64 .wma".split())
FETCHED_WHOLE = 1 << 24  # bytes at a URL; of a larger file, only the parts that are needed
_LIBRARIES = ("av", "soundfile")


class DamageError(Exception):
    """What is wrong with a file, which `MediaFile.reading` names."""


class MediaFile:
    def __init__(self, source: bytes | File, name: str, path: str | None, record: int) -> None:
        self.source, self._name, self._path, self._record = source, name, path, record
        self.size = len(source) if isinstance(source, bytes) else source.size

    def open(self, buffer_bytes: int | None = None) -> IO[bytes]:
        return io.BytesIO(self.source) if isinstance(self.source, bytes) else open_file(self.source, buffer_bytes)

    def read(self, start: int, size: int) -> bytes:
        with self.open(1) as source:
            source.seek(start)
            return source.read(size)

    def start(self) -> bytes:
        if not (start := self.read(0, START_BYTES)) or is_lfs_pointer(start):
            raise DamageError(LFS_PROBLEM if start else "it is empty")
        return start

    @property
    def identity(self) -> Hashable:
        source = self.source
        return (
            hashlib.sha256(source).digest()
            if isinstance(source, bytes)
            else (source.path, source.stamp, source.version)
        )

    def error(self, problem: str) -> DataError:
        return DataError(f"cannot decode {self._name}: {problem}", path=self._path, record=self._record)

    @contextlib.contextmanager
    def reading(self) -> Iterator[None]:
        try:
            yield
        except DamageError as error:
            raise self.error(str(error)) from DamageError()
        except Exception as error:
            if type(error).__module__.partition(".")[0] in _LIBRARIES:
                reason = getattr(error, "strerror", None) or getattr(error, "error_string", error)
                # FFmpeg says "I/O error" and "out of memory" of damaged files, which must not pass for the machine's.
                raise self.error(f"it is damaged, or in no known format ({reason})") from DamageError()
            if isinstance(error, OSError) and not is_machine_fault(error):
                raise self.error(error.strerror or str(error)) from error
            raise


def _source_in(value: Any, root: str, origin: Indices, context: TaskContext) -> bytes | str:
    if is_pair(value):
        value = value.get("path") if has_only_path(value) else value["bytes"]
    if isinstance(value, bytes | bytearray | memoryview):
        return bytes(value)
    if not isinstance(value, str | os.PathLike | None):
        kinds = "a path, a URL, bytes or {'bytes', 'path'}"
        raise TypeError(f"expected {kinds}, but {context.name_sample(origin)} has {type(value).__name__}")
    return whole_path(value, root, origin, context)


def media_files(column: Column, origins: Indices, context: TaskContext, root: str, access: Access) -> list[MediaFile]:
    """Small files at URLs are fetched now, all at once."""
    cells = [_source_in(value, root, at, context) for value, at in zip(column.values(context), origins, strict=True)]
    listed = column.paths.sizes if isinstance(column, Paths) else None
    access = column.paths.access if isinstance(column, Paths) else access
    urls = {row: cell for row, cell in enumerate(cells) if isinstance(cell, str) and is_url(cell)}
    if isinstance(column, Paths) and listed is not None:
        sizes: dict[int, Any] = {row: int(listed[column.indices[row]]) for row in urls}
    else:
        sizes = dict(zip(urls, _sizes_at(list(urls.values()), access), strict=True))
    small = {row: url for row, url in urls.items() if (sizes[row] or 0) <= FETCHED_WHOLE}
    fetched = dict(zip(small, read_each(list(small.values()), [sizes[row] for row in small], access), strict=True))
    files = []
    for row, (cell, origin) in enumerate(zip(cells, origins, strict=True)):
        name, record = context.name_sample(origin), int(origin[1])
        if isinstance(cell, bytes):
            files.append(MediaFile(cell, name, context.path_of_sample(origin), record))
            continue
        name = name if without_secrets(cell) in name else f"{without_secrets(cell)} ({name})"
        if isinstance(source := fetched[row] if row in fetched else _looked_up(cell, access), OSError):
            raise unreadable(source, cell, record, name) from source
        files.append(MediaFile(source, name, cell, record))
    return files


def _sizes_at(urls: list[str], access: Access) -> list[int | None]:
    if not urls:
        return []
    from feedline._storage import remote

    return [about["size"] if isinstance(about, dict) else None for about in remote.describe(urls, access)]


def _looked_up(path: str, access: Access) -> File | OSError:
    try:
        (file,) = look_up([path], access)
    except OSError as error:
        if is_machine_fault(error):
            raise
        return error
    return file if file.access or os.path.isfile(path) else OSError(errno.EINVAL, "it is not a regular file")
