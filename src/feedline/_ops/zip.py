"""`zip`: one element from each dataset."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from feedline._columns.chunk import Chunk, Request, SeedContext
from feedline._columns.columns import Choice, Column, Fields, Objects
from feedline._columns.context import TaskContext
from feedline._columns.joining import edit_by_layout
from feedline._ops.combining import Combining
from feedline._ops.node import Extent, Probe
from feedline._ops.stream import Cursor, Failure, Item, Reader, Run

_ADVICE = "; cut the longer ones with take(n)"


@dataclass(frozen=True, eq=False)
class Zip(Combining):
    name = "zip"
    merge: bool

    def __post_init__(self) -> None:
        if len({branch.endless for branch in self.branches if branch.indexed}) > 1:
            raise ValueError("zip needs datasets of equal length, but only some are endless" + _ADVICE)

        if any(node.name == "skip_errors" for branch in self.branches for node in branch.walk()):
            raise ValueError("skip_errors before zip would pair the wrong samples; put it after zip")

    def label(self) -> str:
        return f"zip(merge={self.merge})"

    def content_entry(self) -> Any:
        return self.label()

    @property
    def endless(self) -> bool:
        return all(branch.endless for branch in self.branches)

    @cached_property
    def extent(self) -> Extent:
        lengths = [branch.extent.length for branch in self.branches]
        if len(set(lengths)) > 1:
            raise ValueError(f"zip needs datasets of equal length, not {lengths}{_ADVICE}")
        return self.combined_extent(min)

    def spec(self, probe: Probe) -> Any:
        return self._columns([Objects([branch.spec(probe)]) for branch in self.branches]).values(probe.context)[0]

    def _columns(self, columns: Sequence[Column]) -> Column:
        if not self.merge:
            return Fields.numbered(columns)
        merged: Column = Fields(dict, {}, len(columns[0]))
        for column in columns:
            merged = _merged(merged, column)
        return merged

    def _zipped(self, chunks: Sequence[Chunk]) -> Chunk:
        return chunks[0].holding(self._columns([chunk.data for chunk in chunks]))

    def fetch(self, request: Request, context: TaskContext) -> Chunk:
        salted = (request.at(request.positions, salt=self.salt(number)) for number in range(len(self.branches)))
        return self._zipped([branch.fetch(part, context) for branch, part in zip(self.branches, salted, strict=True)])

    @property
    def stream_width(self) -> int:
        return sum(branch.cursor_width for branch in self.branches)

    def open(self, run: Run, seeds: SeedContext, cursor: Cursor) -> Iterator[Item]:
        readers, start = [], 0
        for number, branch in enumerate(self.branches):
            part = None if cursor is None else cursor[start : start + branch.cursor_width]
            readers.append(Reader(self.open_branch(number, run, seeds, part)))
            start += branch.cursor_width
        while True:
            for reader in readers:
                for failure in reader.fill(1):
                    yield Failure(failure.error, fatal=True)  # skipping it would pair the wrong rows
                    return
            counts = [reader.available for reader in readers]
            if not any(counts):
                return
            if not all(counts):
                raise ValueError(
                    f"zip needs datasets of equal length, but number {counts.index(0)} ended first{_ADVICE}"
                )
            chunks = [reader.read(min(counts)) for reader in readers]
            yield self._zipped(chunks).with_cursors(*(chunk.cursors for chunk in chunks))


def _merged(left: Column, right: Column) -> Column:
    def with_right(first: Column, rows: Choice) -> Column:
        return edit_by_layout(right.take(rows), lambda second, within: _union(first.take(within), second))

    return edit_by_layout(left, with_right)


def _union(first: Column, second: Column) -> Fields:
    if not (isinstance(first, Fields) and isinstance(second, Fields) and second.layout.kind is dict):
        raise TypeError("zip(merge=True) needs elements that are dicts")
    if shared := [name for name in second.columns if name in first.columns]:
        raise ValueError(f"zip(merge=True) got the field {shared[0]!r} from two datasets; rename one of them")
    return Fields(dict, {**first.columns, **second.columns}, len(first))
