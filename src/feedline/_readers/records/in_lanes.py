"""Pieces of record files. Only files of plain lines are cut: elsewhere a record's start cannot be told for certain."""

import contextlib
import io
from collections.abc import Generator
from typing import Any

from feedline._columns.columns import Column
from feedline._readers.lanes.files import FileList
from feedline._readers.lanes.pieces import Piece
from feedline._readers.lanes.sharing import Blocks
from feedline._readers.lanes.stream import PieceReader, look_at_a_few
from feedline._readers.raw import Damage
from feedline._readers.records.format import Block, Format, MalformedError
from feedline._readers.records.raw import RawRecords
from feedline._readers.records.transcoding import readable
from feedline._storage.compression import unpacking
from feedline._storage.files import File, open_file
from feedline._storage.indexes import Notes
from feedline._storage.signatures import START_BYTES
from feedline.errors import DataError

_LOCAL_READ_BYTES, _REMOTE_READ_BYTES = 1 << 15, 1 << 22


class _LinesUpTo:
    """Reads as far as the end of the line that has the byte before `end`."""

    def __init__(self, source: io.BufferedReader, end: int, longest: int) -> None:
        self._source, self._left, self._longest = source, end - source.tell(), longest
        self._rest = io.BytesIO()

    def readinto(self, buffer: Any) -> int:
        count = self._source.readinto(buffer[: max(self._left, 0)])
        self._left -= count
        if count and not self._left and buffer[count - 1] != ord("\n"):
            self._rest = io.BytesIO(self._source.readline(self._longest + 1))
        return count + self._rest.readinto(buffer[count:])


class RecordPieces(PieceReader):
    place_name = "offset"

    def __init__(self, format: Format, files: FileList) -> None:
        self._format, self.name, self.takes_empty_files = format, format.name, format.takes_empty_files
        found = look_at_a_few(files, lambda number: self._survey(files.file(number)), lambda notes: notes["_filled"])
        self.can_cut = all(notes["_can_cut"] for notes in found.values())
        try:
            format.find_schema([(files.path(number), notes) for number, notes in found.items()]) if found else None
        except MalformedError as error:
            raise DataError(f"{(path := files.path(min(found)))}: {error}", path=path) from None

    def parameters(self) -> dict[str, Any]:
        return self._format.parameters()

    def _survey(self, file: File) -> Notes:
        notes: Notes = {"partial": True, "_filled": False}
        with contextlib.closing(self._blocks(file, 0, file.size, 0, notes, _LOCAL_READ_BYTES)) as blocks:
            for block in blocks:
                try:
                    self._format.survey(block, notes)
                except MalformedError as error:
                    raise DataError(f"{file.path}: {error}", path=file.path) from None
                notes["_filled"] = notes["_filled"] or bool(len(block.starts))
                if notes["_filled"] and block.offset + len(block.data) > self._format.lane_block_bytes // 2:
                    break
        return notes

    def _blocks(
        self, original: File, start: int, end: int, first: int, notes: Notes, read_bytes: int
    ) -> Generator[Block, None, None]:
        """Of a file that turns out not to be cut, the first range has all records."""
        format, file, path = self._format, readable(original, self._format), original.path
        from_start = not start and not first
        with open_file(
            file, read_bytes if from_start else START_BYTES, until=end if end < file.size else None
        ) as source:
            head = source.peek(START_BYTES)[:START_BYTES]
            notes["compression"] = compression = format.compression_of(head)
            notes["_can_cut"] = can_cut = file is original and not compression and format.is_plain_lines(head)
            if from_start:
                with unpacking(source, compression, path) as unpacked:
                    lines = _LinesUpTo(source, end, format.max_record_bytes) if can_cut else unpacked
                    yield from format.blocks(lines, path, notes, format.lane_block_bytes)
                return
        if not can_cut:
            yield from () if start else self._blocks(original, 0, end, 0, notes, read_bytes)
            return
        format.check_start(head, path)
        with open_file(file, read_bytes, until=end) as source:
            source.seek(first or start - 1)
            while not first and source.tell() < end and (rest := source.readline(_LOCAL_READ_BYTES)):
                if rest.endswith(b"\n"):
                    break
            offset = source.tell()
            yield from format.blocks(
                _LinesUpTo(source, end, format.max_record_bytes), path, notes, format.lane_block_bytes, offset
            )

    def read(self, file: File, piece: Piece, first: int) -> Blocks:
        start, end = piece.start, piece.end
        notes, count, offset = Notes(), 0, max(start, first)
        try:
            for block in self._blocks(
                file, start, end, first, notes, _REMOTE_READ_BYTES if file.access else _LOCAL_READ_BYTES
            ):
                known = not notes["_can_cut"] or block.line
                if len(block.starts):
                    yield RawRecords.of(block, file.path, notes.get("dialect"), count if known else None)
                count, offset = count + len(block.starts), block.offset + len(block.data)
        except DataError as error:
            unpacked = " of its unpacked bytes" * bool(notes.get("compression"))
            lost = DataError(
                f"{error}; the rest of this piece, from offset {offset}{unpacked}, is lost", path=file.path
            )
            lost.__cause__ = error.__cause__
            yield Damage(offset, lost)

    def parse(self, raw: RawRecords) -> Column:
        return raw.parsed(self._format)
