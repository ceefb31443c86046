"""Arrow's own files, in the file format, which Feather is too, or the stream format, which `datasets` writes."""

import dataclasses
from collections.abc import Generator, Iterator, Sequence
from typing import Any

import numpy as np
import pyarrow as pa

from feedline import _native
from feedline._columns.keys import Indices
from feedline._readers.arrow.decoded import DecodedRows
from feedline._readers.arrow.faults import reading
from feedline._readers.arrow.held import HeldRows
from feedline._readers.arrow.in_lanes import Rows, TablePieces
from feedline._readers.arrow.layout import Layout
from feedline._readers.arrow.piece import Piece
from feedline._readers.arrow.plain_types import with_plain_types
from feedline._readers.arrow.source import TableFiles
from feedline._readers.arrow.summary import Summary
from feedline._readers.lanes import pieces
from feedline._readers.lanes.files import FileList
from feedline._readers.lanes.sharing import Blocks
from feedline._readers.lanes.stream import look_at_a_few
from feedline._readers.listing import for_each_file
from feedline._readers.raw import Damage
from feedline._readers.tables import Wanted
from feedline._storage.files import File, reopened
from feedline._storage.folder import local_file
from feedline._storage.indexes import Notes, index_of
from feedline._storage.signatures import START_BYTES, refuse_lfs_pointer
from feedline.errors import DataError

_FILE_MAGIC, _STREAM_START, _STREAM_END = b"ARROW1", b"\xff" * 4, b"\xff" * 4 + bytes(4)
_OTHERS = {b"FEA1": "Feather of version 1; save it again", b"PAR1": "Parquet; see read_parquet"}
_OPTIONS = pa.ipc.IpcReadOptions(use_threads=False)


class _Mapped:
    """One file. A remote one is read from a copy in the cache folder."""

    def __init__(self, file: File) -> None:
        self.path, local = file.path, local_file(file.path, file.access) if file.access else file
        with reopened(local) as descriptor:
            self._memory = _native.map_file(descriptor, local.size) if local.size else np.empty(0, np.uint8)
        refuse_lfs_pointer(start := self._memory[:START_BYTES].tobytes(), self.path)
        self.is_stream = not start.startswith(_FILE_MAGIC)
        with self.reading():
            if self.is_stream and not start.startswith(_STREAM_START):
                raise pa.ArrowInvalid(f"it is {_OTHERS.get(start[:4], 'in another format' if start else 'empty')}")
            if self.is_stream and self._memory[-len(_STREAM_END) :].tobytes() != _STREAM_END:
                raise pa.ArrowInvalid("it is cut off, or its writer was not closed")
            self.schema = self._reader().schema
            if len(set(self.schema.names)) < len(self.schema):
                raise pa.ArrowInvalid("two of its columns have one name")

    def reading(self) -> Any:
        return reading(self.path, f"{self.path} as Arrow", len(self._memory))

    def _reader(self) -> Any:
        return (pa.ipc.open_stream if self.is_stream else pa.ipc.open_file)(
            pa.py_buffer(self._memory), options=_OPTIONS
        )

    def batches(self, only: int | None = None) -> Iterator[Any]:
        """Their sizes are checked, but not their values."""
        with self.reading():
            reader = self._reader()
            numbers = () if self.is_stream else range(reader.num_record_batches) if only is None else [only]
            for batch in reader if self.is_stream else map(reader.get_batch, numbers):
                batch.validate()
                yield batch

    def holds(self, batch: Any) -> bool:
        """Whether it is read in place, and was not compressed."""
        start = _native.address(self._memory)
        buffers = [buffer for column in batch.columns for buffer in column.buffers() if buffer]
        return all(0 <= buffer.address - start < len(self._memory) for buffer in buffers)

    def checked(self, batch: Any, layout: Layout) -> Any:
        with self.reading():
            (batch := batch.select([name for name in batch.schema.names if name in layout.shapes])).validate(full=True)
            return with_plain_types(batch)


@dataclasses.dataclass(frozen=True)
class _Survey(Summary):
    is_compressed: bool = False
    is_stream: bool = False


def _surveyed(file: File) -> _Survey:
    mapped = _Mapped(file)

    def scan(notes: Notes) -> Iterator[Indices]:
        found, notes["compressed"] = Summary(file.path, mapped.schema, []), False
        with mapped.reading():
            for batch in mapped.batches():
                found.rows.append(len(batch))
                found.note_gaps(batch, is_whole=False)
                notes["compressed"] = notes["compressed"] or not mapped.holds(batch)
        notes |= {"nulls": sorted(found.with_nulls), "large": sorted(found.with_large)}
        yield np.cumsum([0, *found.rows])

    firsts, notes = index_of(file, "read_arrow", scan)
    gaps = set(notes["nulls"]), set(notes["large"])
    return _Survey(file.path, mapped.schema, np.diff(firsts).tolist(), *gaps, notes["compressed"], mapped.is_stream)


class ArrowFiles(TableFiles):
    _name = "read_arrow"

    def __init__(self, files: Sequence[File], wanted: Wanted) -> None:
        surveys = for_each_file(lambda number: _surveyed(files[number]), files)
        self._is_decoded = self._needs_lanes_to_shard = any(one.is_compressed for one in surveys)
        # A stream can be decoded only from its start.
        counts = [[sum(one.rows)] if self._is_decoded and one.is_stream else one.rows for one in surveys]
        super().__init__(files, Layout(surveys, wanted), counts)

    def _open(self) -> HeldRows | DecodedRows:
        files, groups, layout = self._files, self._groups, self._layout
        held: dict[int, tuple[_Mapped, list[Any]]] = {}

        def piece(number: int) -> Piece:
            file, group = groups[number]
            if file not in held:
                held[file] = (mapped := _Mapped(files[file])), list(mapped.batches())
            return Piece(held[file][0].checked(held[file][1][group], layout), layout)

        def decode(number: int) -> Generator[Piece, None, None]:
            mapped = _Mapped(files[groups[number][0]])
            yield from (Piece(mapped.checked(batch, layout), layout) for batch in mapped.batches(groups[number][1]))

        return self._decoded(decode) if self._is_decoded else HeldRows(layout, self._firsts, piece)


class ArrowPieces(TablePieces):
    name, can_cut = "read_arrow", False

    def __init__(self, files: FileList, wanted: Wanted) -> None:
        found = look_at_a_few(files, lambda number: _surveyed(files.file(number)), lambda survey: any(survey.rows))
        if not found:
            raise DataError(f"cannot read {files.path(0)} as Arrow: it is empty", path=files.path(0))
        self._layout = Layout(list(found.values()), wanted)

    def read(self, file: File, piece: pieces.Piece, first: int) -> Blocks:
        row = 0
        try:
            mapped = _Mapped(file)
            for number, batch in enumerate(filter(len, mapped.batches())):
                None if number else self._layout.check_fits(Summary(file.path, mapped.schema, [len(batch)]))
                if row + len(batch) > first:
                    yield Rows(mapped.checked(batch, self._layout), np.arange(row, row + len(batch)), file.path)
                row += len(batch)
        except DataError as error:
            yield Damage(row, error)
