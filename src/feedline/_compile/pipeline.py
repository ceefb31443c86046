"""A pipeline: its nodes, and the settings that say where they run and where the elements go."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

from feedline._devices.target import Target, target_for
from feedline._ops.node import Node
from feedline._ops.stage import Stage


@dataclass(frozen=True)
class Prefetch:
    buffer_size: int
    workers: int | None
    executor: str
    # For front doors:
    timeout: float | None = None
    persistent: bool | None = None  # True: workers outlive a `break` too. False: they get a new copy each epoch
    fork: bool = False  # workers inherit the plan, so a new copy means new workers
    has_threads: bool = True  # if not, streams run in the consumer's thread

    def label(self) -> str:
        return f"prefetch(buffer_size={self.buffer_size}, workers={self.workers}, executor={self.executor!r})"


class Destination:
    def __init__(self, framework: str, device: Any, target: Target | None = None) -> None:
        self._framework, self._device = framework, device
        self.target = target or target_for(framework, device)

    def label(self) -> str:
        return f"to({self._framework!r}" + f", device={self._device!r}" * (self._device is not None) + ")"


Setting = Prefetch | Destination | Stage  # a stage here follows `to`


class Pipeline(NamedTuple):
    root: Node
    settings: tuple[tuple[Node, Setting], ...] = ()  # in order, each with the node that it was called on

    @classmethod
    def over(cls, root: Node, inputs: Sequence[Pipeline]) -> Pipeline:
        """`root` has been made of those pipelines, whose settings it takes over."""
        _ = root.traits  # now, while those of its inputs are known: a long pipeline would otherwise recurse deeply
        return cls(root, sum((one.settings for one in inputs), ()))

    def setting(self, value: Setting) -> Pipeline:
        return Pipeline(self.root, (*self.settings, (self.root, value)))

    @property
    def last_prefetch(self) -> tuple[Node, Prefetch | None]:
        """With what it was called on; the root, if there is none."""
        found = ((node, one) for node, one in reversed(self.settings) if isinstance(one, Prefetch))
        return next(found, (self.root, None))

    def replacing(self, nodes: Mapping[Node, Node]) -> Pipeline:
        return Pipeline(nodes[self.root], tuple((nodes.get(node, node), one) for node, one in self.settings))

    @property
    def destination(self) -> Destination | None:
        return next((one for _, one in self.settings if isinstance(one, Destination)), None)

    def check_extensible(self, operator: str) -> None:
        if self.destination and operator == "to":
            raise ValueError(f"this dataset already goes {self.destination.label()}, and can have only one to()")
        if self.destination:
            raise ValueError(f"only map, prefetch and take may follow to(), so put {operator} before it")
