"""From a chain to what the engine runs: where a checkpoint counts, what runs where, and the plan of one epoch."""

from __future__ import annotations

from functools import cached_property
from typing import Any

from feedline._host import find_rank
from feedline._ops.batch import Batch
from feedline._ops.combining import Combining
from feedline._ops.enumerate import Enumerate
from feedline._ops.map import Map
from feedline._ops.node import Balance, Binder, Node, Setting, Unary
from feedline._ops.prefetch import Prefetch
from feedline._ops.shard import WAYS_OUT, Shard
from feedline._ops.skip import Resume
from feedline._ops.skip_errors import ReplaceErrors
from feedline._ops.stage import OneToOne, Stage
from feedline._ops.take import Take
from feedline._ops.to import target_of
from feedline.errors import StateError


def elastic_part(root: Node) -> list[Unary]:
    """The end of a chain, last node first, in which batch size and rank count do not change the order.

    A global checkpoint counts the elements that enter it. It is empty for a chain whose checkpoints are local.
    """
    part: list[Unary] = []
    node = root
    while isinstance(node, OneToOne | Batch | Enumerate | Shard):
        if isinstance(node, Shard) and any(isinstance(later, Shard) for later in part):
            break
        part.append(node)
        node = node.upstream
    return part if root.indexed and not _is_sharded(node) else []


def _is_sharded(node: Node) -> bool:
    return any(isinstance(above, Shard) for above in node.walk())


def tier_of(root: Node) -> str:
    return "global" if root.indexed and (elastic_part(root) or not _is_sharded(root)) else "local"


def without_final_takes(root: Node) -> tuple[Node, list[Take]]:
    """A `take` that only one-to-one stages follow is a limit on the iterator, so they do not change its checkpoints."""
    if not isinstance(root, Take | OneToOne) or isinstance(root, ReplaceErrors):
        return root, []
    upstream, takes = without_final_takes(root.upstream)
    if isinstance(root, Take):
        return upstream, [*takes, root]
    return root.over(upstream) if takes else root, takes


def order_of(root: Node) -> list[dict[str, Any]]:
    """What fixes the order, from the source down."""
    elastic = [node for node in elastic_part(root) if isinstance(node, Batch | Shard)]

    final = without_final_takes(root)[1]

    def entries(node: Node) -> list[dict[str, Any]]:
        entry = None if node in elastic else node.order_entry()
        if entry and node in final:
            entry["final"] = True  # the position then counts what enters it
        if isinstance(node, Unary):
            return entries(node.upstream) + ([entry] if entry else [])
        if isinstance(node, Combining):
            return [node.order_entry_over([entries(branch) for branch in node.inputs])]
        return [entry or {}]

    return entries(root)


class Program:
    """A chain, less what the consumer's iterator does itself: a final `take`, and functions after `prefetch`."""

    def __init__(self, root: Node) -> None:
        self.root = root
        self.target = target_of(root)
        self.chain: Node = root
        while isinstance(self.chain, Take):
            self.chain = self.chain.upstream  # the same node for a dataset and its takes
        root, takes = without_final_takes(root)
        self.limit = min((take.count for take in takes if take.count >= 0), default=None)
        self.prefetch = next((node for node in reversed(list(root.walk())) if isinstance(node, Prefetch)), None)
        self.in_consumer: list[Stage] = []
        while self.prefetch and isinstance(root, Stage) and root is not self.prefetch and _stays_with_consumer(root):
            self.in_consumer.insert(0, root)
            root = root.upstream
        if all(stage.name == "to" for stage in self.in_consumer):
            self.in_consumer = []
        self.body = _resumable(root) if root.indexed else root
        self.finds_rank = any(isinstance(node, Shard) and node.num_shards is None for node in root.walk())

    def setting(self, epoch: int, position: int = 0) -> Setting:
        rank, world = find_rank() if self.finds_rank else (0, 1)
        return Setting(epoch, rank, world, position)

    def delivered(self, element: Any) -> Any:
        """As `to` would give it."""
        target = self.target and self.target.for_epoch()
        return target.receive(target.send(element)) if target else element

    def view(self, epoch: int) -> Plan:
        """The whole chain from its start, for looking at it without iterating."""
        return Plan(self.root, self.setting(epoch))


def _stays_with_consumer(stage: Stage) -> bool:
    return isinstance(stage, Map) or (stage.cheap and not isinstance(stage, Prefetch))


def _resumable(root: Node) -> Node:
    part = elastic_part(root)
    node: Node = Resume(part[-1].upstream if part else root, 0)
    for later in reversed(part):
        node = later.over(node)
    return node


class Plan:
    """The bound nodes of one epoch. Equal inputs give equal numbers to the nodes, in any process."""

    def __init__(self, root: Node, setting: Setting) -> None:
        binder = Binder(setting)
        self.root = root.bind(binder)
        self.setting, self.sources = setting, binder.sources
        self.nodes = list(self.root.walk())
        self.numbers = {node: number for number, node in enumerate(self.nodes)}
        for node in self.nodes:
            if node.indexed:
                _ = node.extent  # raises if lengths do not fit together

    @cached_property
    def ranks(self) -> list[list[int]]:
        return [[node.ranks, node.index or 0] for node in self.nodes if isinstance(node, Shard)]

    def position_after(self, delivered: int) -> int:
        node, count = self.root, delivered * self.root.extent.world
        while not isinstance(node, Resume):
            assert isinstance(node, Unary)
            count = node.consumed(count)
            node = node.upstream
        return node.consumed(count)

    def steps(self, limit: int | None) -> tuple[int, int, int]:
        """How many elements are left of an indexed epoch: here, and on the ranks with fewest and most."""
        extent = self.root.extent
        most = extent.longest if limit is None else max(limit - extent.passed, 0)
        return min(extent.length, most), min(extent.shortest, most), min(extent.longest, most)

    def check_position(self) -> None:
        for node in self.nodes:
            if isinstance(node, Resume) and node.count > node.upstream.extent.length:
                raise StateError(f"the checkpoint is at position {node.count} of {node.upstream.extent.length}")

    def check_even(self, limit: int | None) -> None:
        root = self.root
        if not root.wants_even_steps:
            return
        if root.indexed:
            _, fewest, most = self.steps(limit)
            if fewest != most:
                resumed = ", or go on with the next epoch by set_epoch" if self.setting.position else ""
                raise ValueError(f"some ranks would take {fewest} steps and others {most}. {WAYS_OUT}{resumed}")
        elif root.balance is Balance.UNKNOWN:
            cause = next(node for node in self.nodes if not node.indexed and node.balance is Balance.UNKNOWN)
            raise ValueError(
                f"with {cause.name} after shard, the ranks may take different numbers of steps. {WAYS_OUT}"
            )
