"""`zip`: one element from each dataset."""

from collections.abc import Iterator, Sequence
from typing import Any, Self

from feedline._columns.chunk import Chunk, Request, SeedContext
from feedline._columns.columns import Choice, Column, Fields, Objects
from feedline._columns.context import TaskContext
from feedline._columns.joining import edit_by_layout
from feedline._ops.combining import Combining, all_indexed, combined
from feedline._ops.lanes import refuse_lanes
from feedline._ops.node import Binding, Indexed, Node, Probe, Run, Stream
from feedline._ops.stage import fetch
from feedline._ops.stream import Cursor, Failure, Item, Reader
from feedline._ops.traits import Traits

_ADVICE = "; cut the longer ones with take(n)"


def zipped(branches: tuple[Node, ...], merge: bool) -> Node:
    refuse_lanes(branches, "zip", "it would pair the wrong samples. Zip datasets with a length, and then call lanes()")
    if len({branch.traits.endless for branch in branches if branch.traits.indexed}) > 1:
        raise ValueError("zip needs datasets of equal length, but only some are endless" + _ADVICE)
    if any(branch.traits.skips_errors for branch in branches):
        raise ValueError("skip_errors before zip would pair the wrong samples; put it after zip")
    return (IndexedZip if all_indexed(branches) else _StreamZip)(branches, merge)


class _Zip(Combining):
    name = "zip"
    merge: bool

    def label(self) -> str:
        return f"zip(merge={self.merge})"

    def content_entry(self) -> Any:
        return self.label()

    def derive_traits(self) -> Traits:
        traits = combined(self.branches, min, sum(branch.traits.cursor_width for branch in self.branches))
        return traits._replace(endless=all(branch.traits.endless for branch in self.branches))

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


class IndexedZip(_Zip, Indexed):
    def bind(self, binding: Binding) -> Self:
        bound = super().bind(binding)
        if len(set(lengths := [branch.traits.extent.length for branch in bound.branches])) > 1:
            raise ValueError(f"zip needs datasets of equal length, not {lengths}{_ADVICE}")
        return bound

    def fetch(self, request: Request, context: TaskContext) -> Chunk:
        salted = (request.at(request.positions, salt=self.salt(number)) for number in range(len(self.branches)))
        return self._zipped([fetch(branch, part, context) for branch, part in zip(self.branches, salted, strict=True)])


class _StreamZip(_Zip, Stream):
    def open(self, run: Run, seeds: SeedContext, cursor: Cursor) -> Iterator[Item]:
        readers, start = [], 0
        for number, branch in enumerate(self.branches):
            part = None if cursor is None else cursor[start : start + branch.traits.cursor_width]
            readers.append(Reader(self.open_branch(number, run, seeds, part)))
            start += branch.traits.cursor_width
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
