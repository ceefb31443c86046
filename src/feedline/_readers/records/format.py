"""What a format tells the reader: where records start, what fields the files have, and how to parse them."""

import abc
from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple, Protocol

import numpy as np

from feedline import _native
from feedline._columns.columns import Column
from feedline._columns.keys import Indices
from feedline._memory import Bytes
from feedline._readers.side_files import Documents
from feedline._storage.compression import compression_of
from feedline._storage.indexes import Index, Notes
from feedline._storage.signatures import START_BYTES, refuse_lfs_pointer
from feedline.errors import DataError

MAX_FIELDS = 10_000
_BLOCK_BYTES = 1 << 21


class Readable(Protocol):
    def readinto(self, buffer: Any, /) -> int: ...


class Records(NamedTuple):
    data: Bytes
    starts: Indices
    ends: Indices
    dialect: Any  # how the file that they come from is written
    error: Callable[[int, str], DataError]  # of a row and a problem

    def items(self) -> list[bytes]:
        return _native.slices(self.data, self.starts, self.ends)


class Split(NamedTuple):
    """A record reaches to the next start, so it may end in blank lines or other filler."""

    starts: Indices
    used: int  # the bytes after these come again, with more
    damaged: dict[int, str] | None = None  # by start: what is wrong that the record's own bytes do not show


class Block(NamedTuple):
    data: Bytes
    starts: Indices
    damaged: dict[int, str]
    offset: int
    line: int  # 0 in a file whose records are not named by their lines
    line_ends: Indices

    @property
    def ends(self) -> Indices:
        return np.append(self.starts, len(self.data))[1:]


class MalformedError(Exception):
    """A file cannot be read on. Its arguments are the problem, and the offset in the block if that is known."""


class Format(abc.ABC):
    name: str
    has_lines = False
    takes_empty_files = True
    documents: Documents = "no data"
    max_record_bytes = 1 << 30
    lane_block_bytes = 1 << 20  # changing it changes the types that are found, and what is left of a damaged file
    copied_from: str | None = None  # an encoding whose files are read from a copy in UTF-8

    def options(self) -> list[Any]:
        """Those on which the index depends."""
        return []

    def schema(self) -> Any:
        """What else the elements depend on."""
        return None

    def parameters(self) -> dict[str, Any]:
        """What else the order of a stream depends on."""
        return {}

    def compression_of(self, start: bytes) -> str | None:
        return compression_of(start)

    def check_start(self, start: bytes, path: str) -> None:
        refuse_lfs_pointer(start, path)

    def is_plain_lines(self, start: bytes) -> bool:
        """Whether, in the file that starts so, every line is a record or blank. It can then be cut anywhere."""
        return False

    def holds_still(self, index: Index, start: bytes) -> bool:
        """Whether an index of version 1 is what a scan would give now. `start` is that of the unpacked file."""
        return True

    def newline(self, notes: Notes) -> int:
        """The byte that ends a line; 0 where records are named by their offsets."""
        return int(notes.get("newline", ord("\n") * self.has_lines))

    def name_in(self, start: bytes) -> str | None:
        """The record's own name, from its first bytes."""
        return None

    @abc.abstractmethod
    def split(self, data: Bytes, first: bool, last: bool, notes: Notes) -> Split: ...

    def survey(self, block: Block, notes: Notes) -> None:  # noqa: B027
        """Notes what the records hold."""

    def find_schema(self, notes: Sequence[tuple[str, Notes]]) -> None:  # noqa: B027
        """Decides on the fields and their types, from the path and notes of each file."""

    @abc.abstractmethod
    def parse(self, records: Records) -> Column: ...

    def blocks(self, source: Readable, path: str, notes: Notes, size: int = 0, offset: int = 0) -> Iterator[Block]:
        """Of about `size` bytes. Where the source starts at an `offset`, the numbers of lines are not known."""
        held, lines, last, counts_lines = np.empty(0, np.uint8), 0, False, not offset
        while not last:
            wanted = max(size or _BLOCK_BYTES, min(len(held), self.max_record_bytes + 1 - len(held)))
            data = np.empty(len(held) + wanted, np.uint8)
            data[: len(held)] = held
            count = source.readinto(data[len(held) :].data)
            data, last = data[: len(held) + count], not count
            if not offset:
                self.check_start(data[:START_BYTES].tobytes(), path)
            try:
                starts, used, damaged = self.split(data, not offset, last, notes)
                borders = np.append(starts, [used, len(data)])
                if (sizes := np.diff(borders)).max() > self.max_record_bytes:
                    what = "line" if self.newline(notes) else "record"
                    problem = f"a {what} is over the limit of {self.max_record_bytes:,} bytes"
                    raise MalformedError(problem, int(borders[sizes.argmax()]))
            except MalformedError as error:
                (problem, *ats), newline = error.args, self.newline(notes) * counts_lines
                where = [place(offset + at, newline and lines + 1 + int((data[:at] == newline).sum())) for at in ats]
                raise DataError(f"{', '.join([path, *where])}: {problem}", path=path) from None
            newline = self.newline(notes) * counts_lines
            line_ends = _native.line_ends(data[: used * bool(newline)], newline)
            if used or len(starts):
                yield Block(data[:used], starts, damaged or {}, offset, newline and lines + 1, line_ends)
            held, offset, lines = data[used:], offset + used, lines + len(line_ends)


def place(offset: int, line: int) -> str:
    return f"line {line}" if line else f"offset {offset}"
