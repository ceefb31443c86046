"""From a pipeline to what the runtime runs."""

from __future__ import annotations

import dataclasses

from feedline._compile.order import resumable, without_final_takes
from feedline._compile.pipeline import Pipeline
from feedline._host import find_rank
from feedline._ops.node import Binding, Node, Role, Unary
from feedline._ops.stage import Stage
from feedline._ops.traits import WAYS_TO_EVEN_STEPS, Balance


class Program:
    """The `body` runs on workers, and in sequence. The consumer does the rest: a final `take`, and later functions."""

    def __init__(self, pipeline: Pipeline) -> None:
        self.root = root = pipeline.root
        self.target = pipeline.destination.target if pipeline.destination else None
        self.on_device = [stage for _, stage in pipeline.settings if isinstance(stage, Stage)]
        prefetched, self.prefetch = pipeline.last_prefetch
        counts = [take.parameters()["count"] for take in without_final_takes(root)[1]]
        self.limit: int | None = min((count for count in counts if count >= 0), default=None)
        self.untaken: Node = root  # the same node for a dataset and its takes
        while isinstance(self.untaken, Unary) and self.untaken.role is Role.LIMIT:
            self.untaken = self.untaken.upstream
        self.in_consumer: list[Stage] = []
        while root is not prefetched and isinstance(root, Unary) and _stays_with_consumer(root):
            self.in_consumer[:0] = [root] if isinstance(root, Stage) else []
            root = root.upstream
        root = without_final_takes(root)[0]
        self.body = resumable(root) if root.traits.indexed else root
        self.finds_rank = any(ranks is None for ranks, _ in root.traits.shards)

    def binding(self, epoch: int, position: int = 0) -> Binding:
        rank, world = find_rank() if self.finds_rank else (0, 1)
        return Binding(epoch, rank, world, position)

    def view(self, epoch: int) -> Plan:
        """The whole pipeline from its start, for looking at it without iterating."""
        return Plan(self.root, self.binding(epoch))


def _stays_with_consumer(node: Node) -> bool:
    is_light = isinstance(node, Stage) and (node.runs_user_code or node.cheap)
    return node.role is Role.LIMIT or (node.role is Role.ONE_TO_ONE and is_light)


class Plan:
    """The bound nodes of one epoch. Equal inputs give equal numbers to the nodes, in any process."""

    def __init__(self, root: Node, binding: Binding) -> None:
        self.binding, own = binding, dataclasses.replace(binding, sources=[])
        self.root, self.sources = root.bind(own), own.sources
        self.nodes = list(self.root.walk())
        self.numbers = {node: number for number, node in enumerate(self.nodes)}
        *_, self.traits = (node.traits for node in self.nodes)  # from the sources down, so without deep recursion
        self.ranks = [[ranks or 1, index or 0] for ranks, index in self.traits.shards]

    def steps(self, limit: int | None) -> tuple[int, int, int]:
        """How many elements are left of an indexed epoch: here, and on the ranks with fewest and most."""
        extent = self.traits.extent
        most = extent.longest if limit is None else max(limit - extent.passed, 0)
        return min(extent.length, most), min(extent.shortest, most), min(extent.longest, most)

    def check_even(self, limit: int | None) -> None:
        if not self.traits.wants_even_steps:
            return
        if self.traits.indexed:
            _, fewest, most = self.steps(limit)
            if fewest != most:
                resumed = ", or go on with the next epoch by set_epoch" if self.binding.position else ""
                problem = f"some ranks would take {fewest} steps and others {most}"
                raise ValueError(f"{problem}. {WAYS_TO_EVEN_STEPS}{resumed}")
        elif self.traits.balance is Balance.UNKNOWN:
            cause = next(n for n in self.nodes if not n.traits.indexed and n.traits.balance is Balance.UNKNOWN)
            if cause.joins_lanes:
                raise ValueError(
                    "lanes that end give the ranks different numbers of steps. To keep them in step, put repeat() "
                    "before shard, and end the pipeline with take(n); to let them differ, pass even=False to shard"
                )
            problem = f"with {cause.name} after shard, the ranks may take different numbers of steps"
            raise ValueError(f"{problem}. {WAYS_TO_EVEN_STEPS}")
