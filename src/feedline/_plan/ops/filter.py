"""`filter`."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from feedline._plan.chunk import Chunk
from feedline._plan.node import Probe
from feedline._plan.stage import Recounting, Stage, call_each, function_name
from feedline._plan.workspace import Workspace


@dataclass(frozen=True, eq=False)
class Filter(Recounting, Stage):
    name = "filter"
    predicate: Callable[[Any], Any]

    def label(self) -> str:
        return f"filter({function_name(self.predicate)})"

    def spec(self, probe: Probe) -> Any:
        return self.upstream.spec(probe)

    def apply(self, chunk: Chunk, space: Workspace) -> Chunk:
        chunk = chunk.settle(space)
        values = chunk.data.values(space)
        kept = call_each(lambda value: bool(self.predicate(value)), values, chunk.origins, self, space)
        return chunk.kept(np.flatnonzero(kept))
