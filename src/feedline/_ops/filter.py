"""`filter`."""

from collections.abc import Callable
from typing import Any

import numpy as np

from feedline._columns.batched import as_rows, call_batched
from feedline._columns.chunk import Chunk
from feedline._columns.context import TaskContext
from feedline._ops.node import Probe, Role
from feedline._ops.stage import Stage, call_each, function_name


class Filter(Stage):
    name = "filter"
    role = Role.OTHER
    runs_user_code = True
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


class BatchedFilter(Filter):
    @property
    def batched(self) -> bool:
        return True

    def label(self) -> str:
        return f"filter({function_name(self.predicate)}, batched=True)"

    def apply(self, chunk: Chunk, context: TaskContext) -> Chunk:
        chunk = chunk.holding(chunk.data.decoded(context))

        def chosen(rows: slice) -> Any:
            data = chunk.data.take(rows).borrow()
            kept = np.asarray(self.predicate(as_rows(data, context, writable=False)))
            if kept.shape != (len(data),) or kept.dtype != bool:
                raise TypeError(
                    f"it must give a boolean for each row, but gave {kept.dtype} {kept.shape} for {len(data)}"
                )
            return np.flatnonzero(kept)

        return chunk.kept(call_batched(chosen, self.label(), chunk.origins, context))
