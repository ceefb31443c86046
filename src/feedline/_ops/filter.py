"""`filter`."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from feedline._columns.chunk import Chunk
from feedline._columns.context import TaskContext
from feedline._ops.node import Probe
from feedline._ops.stage import Recounting, Stage, call_each, function_name


@dataclass(frozen=True, eq=False)
class Filter(Recounting, Stage):
    name = "filter"
    predicate: Callable[[Any], Any]

    def label(self) -> str:
        return f"filter({function_name(self.predicate)})"

    def spec(self, probe: Probe) -> Any:
        return self.upstream.spec(probe)

    def apply(self, chunk: Chunk, context: TaskContext) -> Chunk:
        chunk = chunk.materialize(context)
        values = chunk.data.values(context)
        kept = call_each(lambda value: bool(self.predicate(value)), values, chunk.origins, self, context)
        return chunk.kept(np.flatnonzero(kept))
