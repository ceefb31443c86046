"""`to`: it changes nothing in the plan, and tells the consumer's iterator where elements go."""

from dataclasses import dataclass
from typing import Any

from feedline._columns.chunk import Chunk
from feedline._columns.context import TaskContext
from feedline._devices.target import Target, target_for
from feedline._ops.node import Node, Probe
from feedline._ops.stage import OneToOne
from feedline._ops.stream import ConsumerOnly

_MAY_FOLLOW = ("prefetch", "take")


class Destination(ConsumerOnly):
    def __init__(self, framework: str, device: Any) -> None:
        self._arguments = framework, device
        self.target: Target = target_for(framework, device)

    def __reduce__(self) -> tuple[Any, ...]:
        return Destination, self._arguments


@dataclass(frozen=True, eq=False)
class To(OneToOne):
    name = "to"
    cheap = True
    destination: Destination
    text: str

    def label(self) -> str:
        return f"to({self.text})"

    def spec(self, probe: Probe) -> Any:
        return self.upstream.spec(probe)

    def apply(self, chunk: Chunk, context: TaskContext) -> Chunk:
        return chunk


def to_node(upstream: Node, framework: str, device: Any) -> Node:
    return To(upstream, Destination(framework, device), repr(framework) + f", device={device!r}" * (device is not None))


def target_of(root: Node) -> Target | None:
    while root.name in _MAY_FOLLOW:
        (root,) = root.inputs
    return root.destination.target if isinstance(root, To) else None


def check_follows(node: Node) -> None:
    if node.name not in _MAY_FOLLOW and any(map(target_of, node.arguments)):
        raise ValueError(f"only prefetch and take may follow to(), so put {node.name} before it")
