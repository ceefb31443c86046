"""Compressed files: one thread cuts them into records, and workers parse those."""

import dataclasses
from collections.abc import Iterator
from typing import Any

import numpy as np

from feedline._columns.chunk import Chunk, SeedContext, origins_of, record_keys
from feedline._columns.digest import digest
from feedline._ops.node import Binding, Node, Run, Stream
from feedline._ops.stream import Cursor, Item
from feedline._ops.traits import Traits
from feedline._readers.raw import RECORD_BITS
from feedline._readers.records.format import Format
from feedline._readers.records.indexed import RecordFile
from feedline._readers.records.raw import RawRecords
from feedline._storage.compression import decompressed
from feedline._storage.files import check_unchanged
from feedline._storage.indexes import Notes
from feedline.errors import StateError


class RecordStream(Stream):
    name = "records"
    reads_ahead = True
    format: Format
    files: tuple[RecordFile, ...]
    number: int = 0

    @property
    def needs_lanes_to_shard(self) -> bool:
        return True

    def bind(self, binding: Binding) -> Node:
        return dataclasses.replace(self, number=binding.number_for(self))

    def _name_record(self, record: int) -> str:
        return f"record {record % (1 << RECORD_BITS)} of {self._path_of(record)}"

    def _path_of(self, record: int) -> str:
        return self.files[record >> RECORD_BITS].original.path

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
                        records = (number << RECORD_BITS) + count + rows
                        raw = RawRecords.of(block, one.original.path, notes.get("dialect"), count).take(rows)
                        chunk = Chunk(raw, record_keys(seeds.request(records)), origins_of(self.number, records))
                        yield chunk.with_cursors(number, count + rows)
                    count += len(block.starts)
            if cursor and count <= skipped and number == first_file:
                raise StateError(f"the checkpoint is at record {skipped} of {one.original.path}, which has {count}")
            skipped = 0
