"""Compressed files: one thread cuts them into records, and workers parse those."""

import dataclasses
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

from feedline import _native
from feedline._budget import budget
from feedline._columns.chunk import Chunk, SeedContext, origins_of, record_keys
from feedline._columns.columns import Column, Objects
from feedline._columns.context import TaskContext
from feedline._columns.digest import digest
from feedline._columns.joining import scatter, starts_of
from feedline._columns.keys import Indices
from feedline._ops.node import Binding, Node, Probe, Run, Stream
from feedline._ops.stage import Stage
from feedline._ops.stream import Cursor, Item
from feedline._ops.traits import Traits
from feedline._readers.records.format import Block, Format, Records, place
from feedline._readers.records.indexed import RecordFile
from feedline._storage.compression import decompressed
from feedline._storage.files import check_unchanged
from feedline._storage.indexes import Notes
from feedline.errors import DataError, StateError

_RECORD_BITS = 40  # a record's number has its file's above these; changing this changes random draws


class _Raw(NamedTuple):
    data: bytes
    offset: int
    line: int
    dialect: Any
    problem: str | None


class RecordStream(Stream):
    name = "records"
    in_own_lane = True
    format: Format
    files: tuple[RecordFile, ...]
    number: int = 0

    def bind(self, binding: Binding) -> Node:
        return dataclasses.replace(self, number=binding.number_for(self))

    def _name_record(self, record: int) -> str:
        return f"record {record % (1 << _RECORD_BITS)} of {self._path_of(record)}"

    def _path_of(self, record: int) -> str:
        return self.files[record >> _RECORD_BITS].original.path

    def parameters(self) -> dict[str, Any]:
        size = sum(one.original.size for one in self.files)
        return {"files": len(self.files), "bytes": size, **self.format.parameters()}

    def label(self) -> str:
        return f"{self.format.name}({len(self.files)} compressed files)"

    def content_entry(self) -> Any:
        stamps = [one.original.stamp for one in self.files]
        return digest([stamps, repr((self.format.options(), self.format.schema())), *self.format.parameters().items()])

    def derive_traits(self) -> Traits:
        return Traits(stream_cause=f"{self.format.name} of a compressed file", cursor_width=2)

    def open(self, run: Run, seeds: SeedContext, cursor: Cursor) -> Iterator[Item]:
        first_file, skipped = cursor or (0, 0)
        for number, one in enumerate(self.files[first_file:], first_file):
            check_unchanged([one.file])
            notes: Notes = {}
            count = 0
            with decompressed(one.file, one.known.notes["compression"]) as source:
                for block in self.format.blocks(source, one.original.path, notes):
                    run.context.check()
                    rows = np.arange(max(skipped - count, 0), len(block.starts))
                    if len(rows):
                        records = (number << _RECORD_BITS) + count + rows
                        raw = Objects(self._raw(block, rows, notes.get("dialect")))
                        chunk = Chunk(raw, record_keys(seeds.request(records)), origins_of(self.number, records))
                        yield chunk.with_cursors(number, count + rows)
                    count += len(block.starts)
            if cursor and count <= skipped and number == first_file:
                raise StateError(f"the checkpoint is at record {skipped} of {one.original.path}, which has {count}")
            skipped = 0

    def _raw(self, block: Block, rows: Indices, dialect: Any) -> list[_Raw]:
        starts = block.starts[rows]
        lines = 0 * starts
        if block.line:
            lines = block.line + np.searchsorted(_native.line_ends(block.data, block.newline), starts, "right")
        items = _native.slices(block.data, starts, block.ends[rows])
        return [
            _Raw(item, block.offset + start, line, dialect, block.damaged.get(start))
            for item, line, start in zip(items, lines.tolist(), starts.tolist(), strict=True)
        ]


class Parse(Stage):
    name = "parse"
    format: Format

    def spec(self, probe: Probe) -> Any:
        return Node.spec(self, probe)

    def apply(self, chunk: Chunk, context: TaskContext) -> Chunk:
        assert isinstance(chunk.data, Objects)
        raws: list[_Raw] = chunk.data.items
        borders = [row for row in range(len(raws)) if not row or raws[row].dialect != raws[row - 1].dialect]
        parts = np.split(np.arange(len(raws)), borders[1:])
        return chunk.holding(scatter([(self._parsed(chunk.take(rows), context), rows) for rows in parts]))

    def _parsed(self, chunk: Chunk, context: TaskContext) -> Column:
        assert isinstance(chunk.data, Objects)
        items, offsets, lines, dialects, problems = zip(*chunk.data.items, strict=True)

        def error(row: int, problem: str) -> DataError:
            path, record = context.path_of_sample(chunk.origins[row]), int(chunk.origins[row, 1]) % (1 << _RECORD_BITS)
            return DataError(f"{path}, {place(offsets[row], lines[row])}: {problem}", path=path, record=record)

        for row, problem in enumerate(problems):
            if problem:
                raise error(row, problem)
        sizes = np.fromiter(map(len, items), np.int64, len(items))
        budget.spend(int(sizes.sum()))
        starts = starts_of(sizes)
        data = np.frombuffer(b"".join(items), np.uint8)
        return self.format.parse(Records(data, starts, starts + sizes, dialects[0], error))
