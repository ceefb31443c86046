"""Cached rows in a mapped file, which appears whole or not at all. docs/formats.md describes it."""

from __future__ import annotations

import contextlib
import json
import os
import struct
import time
import zlib
from collections.abc import Callable, Iterator
from typing import Any, BinaryIO

import numpy as np
from numpy.typing import NDArray

from feedline import _native
from feedline._columns.chunk import NO_CURSORS, Chunk
from feedline._columns.columns import Column, Objects
from feedline._columns.context import TaskContext
from feedline._columns.keys import Indices
from feedline._ops.cache.drafts import draft_of
from feedline._ops.cache.encoding import Decoder, Encoder, has_only_arrays
from feedline.errors import DataError

VERSION = 1
_MAGIC = b"feedline cache\n\0"
_HEADER = struct.Struct("<16sI44x")
_TRAILER = struct.Struct("<QQQ")  # where the table starts, where the JSON starts, and the CRC-32 of both
_OFFSET, _LAYOUT, _KEY, _ORIGIN, _CURSORS = 0, 1, 2, 3, 5  # columns of the table
_ABSENT = -1
_LOCK_POLL_SECONDS = 0.05


class _Contents:
    def __init__(
        self, memory: NDArray[np.uint8], table: Indices, about: dict[str, Any], status: os.stat_result
    ) -> None:
        self._status, self._trailer = status, memory[-_TRAILER.size :].tobytes()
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
                status = os.fstat(file.fileno())
                memory = _native.map_file(file.fileno(), status.st_size)
        except FileNotFoundError:
            return None
        if (version := _HEADER.unpack(start)[1]) != VERSION:
            raise DataError(f"{path} is a cache of version {version}; upgrade feedline, or delete it", path=path)
        end = len(memory) - _TRAILER.size
        table_at, about_at, checksum = _TRAILER.unpack_from(memory.data, end)
        if not _HEADER.size <= table_at <= about_at < end or zlib.crc32(memory[table_at:end].data) != checksum:
            return None
        about = json.loads(memory[about_at:end].tobytes())
        return cls(
            memory, memory[table_at:about_at].view("<i8").reshape(about["rows"], about["columns"]), about, status
        )

    def is_overwritten(self, path: str) -> bool:
        """Reading past the end of a mapped file kills the process. One that is removed or replaced stays as it was."""
        with contextlib.suppress(FileNotFoundError):
            if os.path.samestat(now := os.stat(path), self._status):
                return now.st_size != len(self.memory) or self.memory[-_TRAILER.size :].tobytes() != self._trailer
        return False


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

    def forget_if_overwritten(self) -> bool:
        if overwritten := self._contents is not None and self._contents.is_overwritten(self.path):
            self._contents = None
        return overwritten

    def _unchanged(self) -> _Contents:
        if self._contents is None or self._contents.is_overwritten(self.path):
            raise RuntimeError(f"the cache {self.path} was cut or written over while it was in use")
        return self._contents

    def holds(self, positions: Indices) -> NDArray[np.bool_]:
        if self._contents is None:
            return np.zeros(len(positions), bool)
        return self._unchanged().table[:, _LAYOUT][positions] > _ABSENT

    def read(self, positions: Indices) -> Chunk:
        contents = self._unchanged()
        rows = contents.table[positions]
        if contents.columns is not None:
            data = contents.columns.take(positions)
        else:
            places = zip(positions.tolist(), rows[:, _OFFSET].tolist(), rows[:, _LAYOUT].tolist(), strict=True)
            data = Objects([self._decode(contents, *place) for place in places], borrowed=True)
        cursors = rows[:, _CURSORS:] if rows.shape[1] > _CURSORS else NO_CURSORS
        return Chunk(data, rows[:, _KEY].astype(np.uint64), rows[:, _ORIGIN:_CURSORS], cursors)

    def _decode(self, contents: _Contents, record: int, offset: int, layout: int) -> Any:
        try:
            return Decoder(contents.memory, offset).decode(contents.layouts[layout])
        except (ValueError, TypeError, struct.error) as error:
            problem = f"record {record} of the cache {self.path} is damaged ({error}); delete the file"
            raise DataError(problem, path=self.path, record=record) from error

    @contextlib.contextmanager
    def writer(self, identity: Callable[[], str], wait: TaskContext | None) -> Iterator[_Writer | None]:
        """None if another process is writing the file and `wait` is None, or has finished it in the meantime."""
        with contextlib.ExitStack() as held:
            with _naming_cache(self.path):
                while (draft := draft_of(self.path, held)) is None and wait and not self.load(identity):
                    wait.check()
                    time.sleep(_LOCK_POLL_SECONDS)
            if draft is None or self.load(identity):
                yield None
            else:
                yield _Writer(draft, self.path, self._identity or identity(), lambda: self.load(identity))
        self.load(identity)


@contextlib.contextmanager
def _naming_cache(path: str) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        advice = "free some space, or give cache another path"
        raise OSError(error.errno, f"cannot write the cache {path}: {error.strerror}; {advice}") from error


class _Writer:
    def __init__(self, file: BinaryIO, path: str, identity: str, is_filled: Callable[[], bool]) -> None:
        self._file, self._path, self._identity, self._is_filled = file, path, identity, is_filled
        self._layouts: dict[str, int] = {}
        self._tables: list[tuple[Indices, Indices]] = []
        self._shapes: set[tuple[int, ...]] = set()
        self._end = _HEADER.size
        file.write(_HEADER.pack(_MAGIC, VERSION))

    def add(self, positions: Indices, chunk: Chunk) -> None:
        assert isinstance(chunk.data, Objects)
        places = [
            self._append(value, int(position)) for value, position in zip(chunk.data.items, positions, strict=True)
        ]
        cursors = [chunk.cursors] if len(chunk.cursors) else []
        self._tables.append(
            (positions, np.column_stack([places, chunk.keys.astype(np.int64), chunk.origins, *cursors]))
        )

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
        table = np.full((length, self._tables[0][1].shape[1] if self._tables else _CURSORS), _ABSENT, "<i8")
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
            if not self._is_filled():  # by another host, which would lose its mapping on a network file system
                os.replace(self._file.name, self._path)
