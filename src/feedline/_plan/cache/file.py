"""Cached rows in a mapped file, which appears whole or not at all. docs/formats.md describes it."""

from __future__ import annotations

import contextlib
import json
import mmap
import os
import struct
import time
import zlib
from collections.abc import Callable, Iterator
from typing import Any, BinaryIO

import numpy as np
from numpy.typing import NDArray

from feedline._plan.cache.encoding import Decoder, Encoder, has_only_arrays
from feedline._plan.chunk import Chunk
from feedline._plan.columns import Column, Objects
from feedline._plan.keys import Indices
from feedline._plan.workspace import Workspace
from feedline.errors import DataError

VERSION = 1
_MAGIC = b"feedline cache\n\0"
_HEADER = struct.Struct("<16sI44x")
_TRAILER = struct.Struct("<QQQ")  # where the table starts, where the JSON starts, and the CRC-32 of both
_OFFSET, _LAYOUT, _KEY, _ORIGIN, _MARKS = 0, 1, 2, 3, 5  # columns of the table
_ABSENT = -1
_LOCK_POLL_SECONDS = 0.05


class _Contents:
    def __init__(self, memory: NDArray[np.uint8], table: Indices, about: dict[str, Any]) -> None:
        self.memory, self.table, self.identity, self.layouts = memory, table, about["identity"], about["layouts"]
        self.columns: Column | None = None
        if about["stride"] is not None:
            self.columns = Decoder(memory, _HEADER.size).columns(self.layouts[0], len(table), about["stride"])

    @classmethod
    def open(cls, path: str) -> _Contents | None:
        """None if there is no file, or only the remains of a cache."""
        try:
            with open(path, "rb") as file:
                start = file.read(_HEADER.size)
                if not _MAGIC.startswith(start[: len(_MAGIC)]):
                    raise DataError(f"{path} is not a feedline cache and is left as it is; use another path", path=path)
                if len(start) < _HEADER.size:
                    return None
                memory = np.frombuffer(mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ), np.uint8)
        except FileNotFoundError:
            return None
        if (version := _HEADER.unpack(start)[1]) != VERSION:
            raise DataError(f"{path} is a cache of version {version}; upgrade feedline, or delete it", path=path)
        end = len(memory) - _TRAILER.size
        table_at, about_at, checksum = _TRAILER.unpack_from(memory.data, end)
        if not _HEADER.size <= table_at <= about_at < end or zlib.crc32(memory[table_at:end].data) != checksum:
            return None
        about = json.loads(memory[about_at:end].tobytes())
        return cls(memory, memory[table_at:about_at].view("<i8").reshape(about["rows"], about["columns"]), about)


class FileStore:
    def __init__(self, path: str, identity: str | None = None, required: bool = False) -> None:
        self.path = path
        self._identity = identity
        self._contents: _Contents | None = None
        if required and not self.load(str):
            raise DataError(f"the cache {path} was removed or replaced while it was in use", path=path)

    def __reduce__(self) -> tuple[Any, ...]:
        return FileStore, (self.path, self._identity, self._contents is not None)

    def __len__(self) -> int:
        return len(self._contents.table) if self._contents else 0

    def load(self, identity: Callable[[], str]) -> bool:
        if self._contents is None:
            self._identity = self._identity or identity()
            contents = _Contents.open(self.path)
            self._contents = contents if contents and contents.identity == self._identity else None
        return self._contents is not None

    def holds(self, positions: Indices) -> NDArray[np.bool_]:
        if self._contents is None:
            return np.zeros(len(positions), bool)
        return self._contents.table[:, _LAYOUT][positions] > _ABSENT

    def read(self, positions: Indices) -> Chunk:
        contents = self._contents
        assert contents is not None
        rows = contents.table[positions]
        if contents.columns is not None:
            data = contents.columns.take(positions)
        else:
            places = zip(positions.tolist(), rows[:, _OFFSET].tolist(), rows[:, _LAYOUT].tolist(), strict=True)
            data = Objects([self._decode(contents, *place) for place in places], lent=True)
        marks = rows[:, _MARKS:] if rows.shape[1] > _MARKS else None
        return Chunk(data, rows[:, _KEY].astype(np.uint64), rows[:, _ORIGIN:_MARKS], marks)

    def _decode(self, contents: _Contents, record: int, offset: int, layout: int) -> Any:
        try:
            return Decoder(contents.memory, offset).decode(contents.layouts[layout])
        except (ValueError, TypeError, struct.error) as error:
            problem = f"record {record} of the cache {self.path} is damaged ({error}); delete the file"
            raise DataError(problem, path=self.path, record=record) from error

    @contextlib.contextmanager
    def writer(self, identity: Callable[[], str], wait: Workspace | None) -> Iterator[_Writer | None]:
        """None if another process is writing the file and `wait` is None, or has finished it in the meantime."""
        partial = self.path + ".partial"
        with _naming_cache(self.path):
            os.makedirs(os.path.dirname(self.path), exist_ok=True)
            while (file := _claim(partial)) is None and wait is not None and not self.load(identity):
                wait.check()
                time.sleep(_LOCK_POLL_SECONDS)
        if file is None:
            yield None
            return
        writer = _Writer(file, partial, self.path, self._identity or identity())
        try:
            yield None if self.load(identity) else writer
        finally:
            if not writer.published:
                os.unlink(partial)
            with contextlib.suppress(OSError):  # on a full disk, closing tries the failed write again
                file.close()
        self.load(identity)


def _claim(partial: str) -> BinaryIO | None:
    """The file, locked and emptied. The lock dies with its holder, so a killed writer blocks nobody."""
    import fcntl

    file = open(os.open(partial, os.O_WRONLY | os.O_CREAT, 0o666), "wb")  # noqa: SIM115
    try:
        fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
        # The last holder may have published or removed the file between our open and our lock.
        if os.path.samestat(os.fstat(file.fileno()), os.stat(partial)):
            file.truncate()
            return file
    except (BlockingIOError, FileNotFoundError):
        pass
    file.close()
    return None


@contextlib.contextmanager
def _naming_cache(path: str) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        advice = "free some space, or give cache another path"
        raise OSError(error.errno, f"cannot write the cache {path}: {error.strerror}; {advice}") from error


class _Writer:
    def __init__(self, file: BinaryIO, partial: str, path: str, identity: str) -> None:
        self._file, self._partial, self._path, self._identity = file, partial, path, identity
        self._layouts: dict[str, int] = {}
        self._tables: list[tuple[Indices, Indices]] = []
        self._shapes: set[tuple[int, ...]] = set()
        self._end = _HEADER.size
        self.published = False
        file.write(_HEADER.pack(_MAGIC, VERSION))

    def add(self, positions: Indices, chunk: Chunk) -> None:
        assert isinstance(chunk.data, Objects)
        places = [
            self._append(value, int(position)) for value, position in zip(chunk.data.items, positions, strict=True)
        ]
        marks = [] if chunk.marks is None else [chunk.marks]
        self._tables.append((positions, np.column_stack([places, chunk.keys.astype(np.int64), chunk.origins, *marks])))

    def _append(self, value: Any, position: int) -> tuple[int, int]:
        encoder = Encoder()
        try:
            layout = self._layouts.setdefault(json.dumps(encoder.encode(value)), len(self._layouts))
        except (TypeError, ValueError, OverflowError) as error:
            raise TypeError(
                f"a cache file holds numbers and text, and cannot take element {position}: {error}"
            ) from error
        if len(self._shapes) < 2:
            self._shapes.add((layout, *encoder.counts))
        with _naming_cache(self._path):
            self._file.writelines(encoder.parts)
        self._end += encoder.size
        return self._end - encoder.size, layout

    def finish(self, length: int) -> None:
        table = np.full((length, self._tables[0][1].shape[1] if self._tables else _MARKS), _ABSENT, "<i8")
        for positions, rows in self._tables:
            table[positions] = rows
        layouts = [json.loads(layout) for layout in self._layouts]
        alike = len(self._shapes) == 1 and has_only_arrays(layouts[0]) and (table[:, _LAYOUT] == 0).all()
        stride = (self._end - _HEADER.size) // length if alike else None
        about = {
            "identity": self._identity,
            "rows": length,
            "columns": table.shape[1],
            "layouts": layouts,
            "stride": stride,
        }
        index = table.tobytes() + json.dumps(about).encode()
        with _naming_cache(self._path):
            self._file.write(index + _TRAILER.pack(self._end, self._end + table.nbytes, zlib.crc32(index)))
            self._file.flush()
            os.fsync(self._file.fileno())
            os.replace(self._partial, self._path)
        self.published = True
