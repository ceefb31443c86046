"""The node that reads a `Source`."""

import dataclasses
from typing import Any

from feedline._columns.chunk import Chunk, Request, origins_of, record_keys
from feedline._columns.context import TaskContext
from feedline._ops.node import Binding, Indexed, Node, Run
from feedline._ops.traits import Extent, Traits
from feedline.source import Source


class Read(Indexed):
    name = "source"
    source: Source
    records: int
    number: int = 0

    @property
    def needs_lanes_to_shard(self) -> bool:
        return self.source._needs_lanes_to_shard

    @property
    def batched(self) -> bool:
        return self.source._is_batched

    def derive_traits(self) -> Traits:
        return Traits(Extent.of(self.records))

    def bind(self, binding: Binding) -> Node:
        if len(self.source) != self.records:
            raise RuntimeError(
                f"{self.source._label()} had {self.records} records when the dataset was built and has "
                f"{len(self.source)} now; build the dataset again"
            )
        return dataclasses.replace(self, number=binding.number_for(self.source))

    def parameters(self) -> dict[str, Any]:
        return {"records": self.records}

    def label(self) -> str:
        return self.source._label()

    def content_entry(self) -> Any:
        return [self.records, self.source._fingerprint()]

    def prepare(self, run: Run) -> None:
        self.source._verify()
        if not run.remote:
            self.source._prepare(run.context)

    def fetch(self, request: Request, context: TaskContext) -> Chunk:
        origins = origins_of(self.number, request.positions)
        request.log.origins.append(origins)
        return Chunk(self.source._columns(request.positions, origins), record_keys(request), origins)


def sources_of(root: Node) -> list[Source]:
    return [node.source for node in root.walk() if isinstance(node, Read)]
