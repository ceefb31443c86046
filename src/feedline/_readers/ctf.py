"""CNTK's text format. An index of its sequences is built when it is opened, and they are parsed later."""

from __future__ import annotations

import contextlib
import os
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from feedline import _checks, _host, _native
from feedline._columns.context import TaskContext
from feedline._columns.joining import starts_of
from feedline._columns.keys import Indices
from feedline._columns.sequences import Samples, Sequences
from feedline._readers.ctf_index import infer_streams, sequences_in
from feedline._readers.listing import Listing, PathsLike
from feedline._readers.sequence_files import SequenceFiles, Stream
from feedline._storage.access import Access, StorageOptions
from feedline._storage.files import is_url, reopened
from feedline._storage.folder import local_file
from feedline.dataset import Dataset
from feedline.errors import DataError

MAX_SEQUENCE_BYTES = 1 << 30
KEPT_BYTES = 1 << 30  # what is parsed is kept for later passes, if all of it fits
_PARSED_AT_ONCE = 1 << 21
_NO_PAIRS = np.empty(0, np.int32)


def declared_streams(streams: Mapping[str, Any]) -> list[Stream]:
    """Each value is a `StreamDef`, or the dimension of a dense stream."""
    if not isinstance(streams, Mapping) or not streams:
        raise ValueError("streams must map at least one name to a StreamDef, or to the size of a dense stream")
    declared: list[Stream] = []
    for name in streams:
        given = streams[name]
        about = given if isinstance(given, Mapping) else {"stream_alias": name, "dim": given}
        field, dim = about.get("stream_alias"), about.get("dim")
        if not isinstance(field, str) or dim is None:
            raise ValueError(f"the stream {name!r} needs a field, its name in the file, and a shape")
        if field in [stream.field for stream in declared]:
            raise ValueError(f"two streams cannot share the field {field!r}")
        size = _checks.integer(f"the shape of the stream {name!r}", dim, least=1, most=2**31 - 1)
        declared.append(Stream(name, field, size, bool(about.get("is_sparse"))))
    return declared


class CtfFile:
    def __init__(self, path: str, streams: Sequence[Stream], access: Access, kept_bytes: int = KEPT_BYTES) -> None:
        self.path, self.streams = path, list(streams)
        self._fields = [(os.fsencode(stream.field), stream.dim, stream.sparse) for stream in streams]
        self._local, self.access = local_file(path, access), access if is_url(path) else None
        self.offsets, self._lines, self.keys, lengths, pairs = sequences_in(path, self._local, self._fields)
        if not len(self.keys):
            raise DataError(f"{path} is empty: it has no sequences", path=path)
        if (sizes := np.diff(self.offsets)).max() > MAX_SEQUENCE_BYTES:
            record = int(sizes.argmax())
            raise self._error(record, 0, -1, f"the sequence is over the limit of {MAX_SEQUENCE_BYTES} bytes")
        self.lengths, self._pairs = (np.ascontiguousarray(a.reshape(-1, len(streams)).T) for a in (lengths, pairs))
        self._keeps = sum(map(_parsed_bytes, streams, self.lengths, self._pairs)) <= kept_bytes
        self._prepared = False
        # The room is only reserved: memory is used as sequences are parsed into it.
        self._parsed = np.zeros(len(self.keys) * self._keeps, bool)
        self._kept = self._room_for(slice(None)) if self._keeps else []

    def __getstate__(self) -> dict[str, Any]:
        """Each worker process would keep a copy of everything, so they keep nothing."""
        return {**vars(self), "_keeps": False, "_kept": [], "_parsed": None}

    def name_record(self, record: int) -> str:
        return f"line {self._lines[record]} of {self.path}"

    def _error(self, record: int, line: int, stream: int, problem: str) -> DataError:
        where = f"{self.path}, line {self._lines[record] + line}"
        if stream >= 0:
            name, field, _, _ = self.streams[stream]
            where += f", stream {name!r}" + (f" (field {field!r})" if field != name else "")
        return DataError(f"{where}: {problem}", path=self.path, record=record)

    def _room_for(self, records: Indices | slice) -> list[Sequences]:
        room = []
        for stream, lengths, pairs in zip(self.streams, self.lengths[:, records], self._pairs[:, records], strict=True):
            rows, count = int(lengths.sum()), int(pairs.sum())
            samples = (
                Samples(np.empty((rows, stream.dim), np.float32))
                if not stream.sparse
                else Samples(
                    np.empty(count, np.float32), np.empty(count, np.int32), np.empty(rows, np.int32), stream.dim
                )
            )
            room.append(Sequences(samples, np.stack([starts_of(lengths), lengths, starts_of(pairs), pairs])))
        return room

    def prepare(self, context: TaskContext) -> None:
        """Parses all that will be kept, which is several times faster in the file's order than in a shuffled one."""
        if self._keeps and not self._prepared:
            firsts = np.flatnonzero(np.diff(self.offsets[:-1] // _PARSED_AT_ONCE, prepend=-1))
            context.share(_Reading(self, np.split(np.arange(len(self.keys)), firsts[1:])))
            self._prepared = True

    def read(self, records: Indices) -> list[Sequences]:
        if not self._keeps:
            room = self._room_for(records)
            self._parse(records, room)
            return room
        # Threads can only race to write equal values.
        if len(missing := np.sort(records[~self._parsed[records]])):
            self._parse(missing, [column.take(missing) for column in self._kept])
            self._parsed[missing] = True
        return [column.take(records) for column in self._kept]

    def _parse(self, records: Indices, room: Sequence[Sequences]) -> None:
        targets = [
            (
                column.samples.values.reshape(-1),
                *(_NO_PAIRS if a is None else a for a in column.samples[1:3]),
                *column.spans,
            )
            for column in room
        ]
        begins, ends = self.offsets[records], self.offsets[records + 1]
        with reopened(self._local) as descriptor:
            mistake = _native.ctf_read(descriptor, self._fields, begins, ends, targets, _host.instruction_set())
        if mistake:
            row, line, stream, problem = mistake
            text = problem.decode("utf-8", "backslashreplace").replace("\r", "\\r")
            raise self._error(int(records[row]), line, stream, text)


class _Reading:
    def __init__(self, file: CtfFile, blocks: list[Indices]) -> None:
        self._file, self._blocks = file, blocks[::-1]

    def work(self) -> None:
        while self._blocks:
            with contextlib.suppress(Exception):  # it is raised again at the batch that it belongs to
                self._file.read(self._blocks.pop())

    def cancel(self) -> None:
        self._blocks.clear()


def _parsed_bytes(stream: Stream, lengths: Indices, pairs: Indices) -> int:
    samples = 4 * int(lengths.sum()) * (1 if stream.sparse else stream.dim)
    return samples + 8 * int(pairs.sum()) + 32 * len(lengths)


def read_ctf(
    paths: PathsLike, streams: Mapping[str, Any] | None = None, *, storage_options: StorageOptions = None
) -> Dataset:
    """Reads CNTK's text format. An element is a sequence: for each stream, float32 of shape (steps, dim), dense or CSR.

    `batch` stacks dense sequences of one length, and sparse ones of one step. Others need `padded_batch` or `collate`.

    Args:
        paths: A file, a folder, a glob or a URL, or a list of those.
        streams: Maps each name to a `feedline.cntk.StreamDef`, or fields to the sizes of dense streams. By default all
            fields are read, and their sizes are found from the files.
        storage_options: fsspec's options for URLs.

    Example:
        >>> _ = Path("iris.ctf").write_text("|features 5.5 3.5 |label 1 0 0")
        >>> fl.read_ctf("iris.ctf")[0]["features"].tolist()
        [[5.5, 3.5]]
    """
    names = Listing(paths, access := Access(storage_options)).names()
    declared = infer_streams(names, access) if streams is None else declared_streams(streams)
    files = [CtfFile(name, declared, access, KEPT_BYTES // len(names)) for name in names]
    return Dataset(SequenceFiles("read_ctf", files))
