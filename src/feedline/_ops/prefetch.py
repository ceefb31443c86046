"""`prefetch`: it changes no element, and tells the engine where to run the plan."""

from dataclasses import dataclass
from typing import Any

from feedline._columns.chunk import Chunk
from feedline._columns.context import TaskContext
from feedline._ops.node import Probe
from feedline._ops.stage import OneToOne


@dataclass(frozen=True, eq=False)
class Prefetch(OneToOne):
    name = "prefetch"
    cheap = True
    buffer_size: int
    workers: int | None
    executor: str
    # For front doors:
    timeout: float | None = None
    persistent: bool | None = None  # True: workers outlive a `break` too. False: they get a new copy each epoch
    fork: bool = False  # workers inherit the plan, so a new copy means new workers
    sequence_in_consumer: bool = False  # a stream's sequential part runs in the consumer's thread

    def parameters(self) -> dict[str, Any]:
        return {"buffer_size": self.buffer_size, "workers": self.workers, "executor": self.executor}

    def content_entry(self) -> Any:
        return None

    def spec(self, probe: Probe) -> Any:
        return self.upstream.spec(probe)

    def apply(self, chunk: Chunk, context: TaskContext) -> Chunk:
        return chunk
