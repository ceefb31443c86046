"""CNTK's binary format."""

from __future__ import annotations

import array
import mmap
import os
import struct
from typing import Any

import numpy as np

from feedline._columns.context import TaskContext
from feedline._columns.joining import starts_of
from feedline._columns.keys import Indices
from feedline._columns.sequences import Samples, Sequences
from feedline._readers.listing import Listing, PathsLike
from feedline._readers.sequence_files import SequenceFiles, Stream
from feedline._storage.access import Access, StorageOptions
from feedline._storage.files import is_url, reopened
from feedline._storage.folder import local_file
from feedline._storage.signatures import START_BYTES, refuse_lfs_pointer
from feedline.dataset import Dataset
from feedline.errors import DataError

_MAGIC = 0x636E746B5F62696E
_START, _HEADER, _CHUNK = struct.Struct("<QI"), struct.Struct("<QII"), struct.Struct("<qII")
_DENSE, _SPARSE = struct.Struct("<I"), struct.Struct("<II")  # before the values: the steps; and the pairs


class CbfFile:
    def __init__(self, path: str, access: Access) -> None:
        self.path, self._local = path, local_file(path, access)
        self.access = access if is_url(path) else None
        self.streams: list[Stream] = []
        self.dtypes: list[np.dtype[Any]] = []
        with open(self._local.path, "rb") as file:
            refuse_lfs_pointer(file.read(START_BYTES), path)
            try:
                with mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as memory:
                    self._index(memory)
            except (ValueError, struct.error, OverflowError) as error:
                raise DataError(f"{path} is not a whole CBF file: {error}", path=path) from error

    def _index(self, memory: mmap.mmap) -> None:
        if _START.unpack_from(memory) != (_MAGIC, 1):
            raise ValueError("it does not start as one of version 1")
        (header,) = struct.unpack_from("<q", memory, len(memory) - 8)
        if not _START.size <= header < len(memory) or _HEADER.unpack_from(memory, header)[0] != _MAGIC:
            raise ValueError("its header, which comes last, is missing; is it cut off?")
        _, chunks, streams = _HEADER.unpack_from(memory, header)
        at = header + _HEADER.size
        for _ in range(streams):
            sparse, size = struct.unpack_from("<BI", memory, at)
            name, double, dim = struct.unpack_from(f"<{size}sBI", memory, at + 5)
            if sparse > 1 or double > 1 or not 0 < dim < 2**31 or name.decode() in [s.name for s in self.streams]:
                raise ValueError(f"the description of its stream number {len(self.streams)} is damaged")
            self.streams.append(Stream(name.decode(), name.decode(), dim, bool(sparse)))
            self.dtypes.append(np.dtype("<f8" if double else "<f4"))
            at += size + 10
        tables, counts = [array.array("q") for _ in self.streams], []
        least = _START.size
        for chunk in range(chunks):
            offset, count, _ = _CHUNK.unpack_from(memory, at + chunk * _CHUNK.size)
            end = self._index_chunk(memory, offset + 4 * count, count, tables) if least <= offset else header + 1
            if end > header:
                raise ValueError(f"its chunk {chunk} is out of place")
            least = end
            counts.append(count)
        if not streams or not sum(counts):
            raise ValueError("it has no sequences")
        self.chunks = np.repeat(np.arange(chunks), counts)
        self._offsets, self.lengths, self._pairs = np.array(tables).reshape(streams, -1, 3).transpose(2, 0, 1)

    def _index_chunk(self, memory: mmap.mmap, at: int, count: int, tables: list[array.array[int]]) -> int:
        for stream, dtype, table in zip(self.streams, self.dtypes, tables, strict=True):
            head = _SPARSE if stream.sparse else _DENSE
            for _ in range(count):
                steps, pairs, *_ = *head.unpack_from(memory, at), 0
                at += head.size
                table.extend((at, steps, pairs))
                at += pairs * (dtype.itemsize + 4) + 4 * steps if stream.sparse else steps * stream.dim * dtype.itemsize
        return at

    def name_record(self, record: int) -> str:
        return f"sequence {record} of {self.path}"

    def prepare(self, context: TaskContext) -> None:
        """There is nothing to parse."""

    def read(self, records: Indices) -> list[Sequences]:
        with reopened(self._local) as descriptor:
            return [self._read_stream(descriptor, number, records) for number in range(len(self.streams))]

    def _read_stream(self, descriptor: int, number: int, records: Indices) -> Sequences:
        stream, dtype = self.streams[number], self.dtypes[number]
        offsets, lengths, pairs = (table[number, records] for table in (self._offsets, self.lengths, self._pairs))

        def runs(starts: Indices, counts: Indices, kind: np.dtype[Any]) -> Any:
            spans = zip(starts.tolist(), (counts * kind.itemsize).tolist(), strict=True)
            data = b"".join([os.pread(descriptor, size, start) for start, size in spans])
            if len(data) != counts.sum() * kind.itemsize:
                raise self._local.changed()
            return np.frombuffer(data, kind)

        if not stream.sparse:
            return Sequences.of_flat(runs(offsets, lengths * stream.dim, dtype).reshape(-1, stream.dim), lengths)
        indices_at, integers = offsets + pairs * dtype.itemsize, np.dtype("<i4")
        indices, row_sizes = runs(indices_at, pairs, integers), runs(indices_at + 4 * pairs, lengths, integers)
        by_pair, by_row = (np.repeat(np.arange(len(records)), counts) for counts in (pairs, lengths))
        bad = np.bincount(by_row, row_sizes, len(records)) != pairs
        bad[by_row[row_sizes < 0]] = bad[by_pair[(indices < 0) | (indices >= stream.dim)]] = True
        if bad.any():
            record = int(records[bad.argmax()])
            problem = f"expected indices from 0 to {stream.dim - 1}, and counts that add up to their number"
            raise DataError(
                f"{self.name_record(record)}, stream {stream.name!r}: {problem}", path=self.path, record=record
            )
        samples = Samples(runs(offsets, pairs, dtype), indices, row_sizes, stream.dim)
        return Sequences(samples, np.stack([starts_of(lengths), lengths, starts_of(pairs), pairs]))


def read_cbf(paths: PathsLike, *, storage_options: StorageOptions = None) -> Dataset:
    """Reads CNTK's binary format. It gives what `read_ctf` gives, in the stored precision.

    Args:
        paths: A file, a folder, a glob or a URL, or a list of those.
        storage_options: fsspec's options for URLs.

    Example:
        >>> fl.read_cbf("sequences.cbf")[0]["features"].shape
        (3, 2)
    """
    names = Listing(paths, access := Access(storage_options)).names()
    return Dataset(SequenceFiles("read_cbf", [CbfFile(name, access) for name in names]))
