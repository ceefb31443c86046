"""The node that reads a `Source`."""

import dataclasses
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from feedline._columns.chunk import Chunk, Request, origins_of, record_keys
from feedline._columns.context import TaskContext
from feedline._ops.node import Binder, Extent, Node
from feedline._ops.stream import Run
from feedline.source import Source


@dataclass(frozen=True, eq=False)
class SourceNode(Node):
    name = "source"
    source: Source
    records: int
    number: int = 0

    def bind(self, binder: Binder) -> Node:
        if len(self.source) != self.records:
            raise RuntimeError(
                f"{self.source._label()} had {self.records} records when the dataset was built and has "
                f"{len(self.source)} now; build the dataset again"
            )
        binder.sources.append(self.source)
        return dataclasses.replace(self, number=len(binder.sources) - 1)

    def parameters(self) -> dict[str, Any]:
        return {"records": self.records}

    def label(self) -> str:
        return self.source._label()

    def content_entry(self) -> Any:
        return [self.records, self.source._fingerprint()]

    @cached_property
    def extent(self) -> Extent:
        return Extent.of(self.records)

    def prepare(self, run: Run) -> None:
        self.source._verify()
        if not run.remote:
            self.source._prepare(run.context)

    def fetch(self, request: Request, context: TaskContext) -> Chunk:
        origins = origins_of(self.number, request.positions)
        request.log.origins.append(origins)
        return Chunk(self.source._columns(request.positions, origins), record_keys(request), origins)
