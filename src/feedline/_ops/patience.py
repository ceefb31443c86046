"""Ends an endless lane that can never give an element, for which all other lanes would wait."""

from collections.abc import Iterator
from typing import Any

from feedline._columns.chunk import Chunk, SeedContext
from feedline._ops.node import Node, Run
from feedline._ops.stream import Failure, Item
from feedline._ops.traits import ENDLESS

# A pass gives a lane any one record with a chance of one in the number of lanes, so it is missed in that many passes
# less than once in 10**10 times.
_PASSES_FOR_EACH_SHARE, _LEAST_PASSES = 24, 64


def check_idle(passes: int, shares: int, seeds: SeedContext, culprit: str) -> None:
    if passes > _PASSES_FOR_EACH_SHARE * shares + _LEAST_PASSES:
        who = f"lane {seeds.lane}" if seeds.lane >= 0 else "this rank"
        raise ValueError(
            f"{culprit} has left {who} no element in {passes:,} passes, so the endless pipeline cannot go on"
        )


def passes_in(run: Run, seeds: SeedContext) -> dict[Any, int]:
    """The current pass of each endless `repeat` in a lane."""
    return run.shared.setdefault(("passes", seeds.lane), {})  # type: ignore[no-any-return]


def pause(run: Run, seeds: SeedContext, branch: Node, paused: bool) -> None:
    """The passes of a branch that is not drawn from are not waited for."""
    passes = passes_in(run, seeds)
    passes |= {node: ENDLESS * paused for node in branch.walk() if node in passes}


class Patience:
    """For a node that may drop all it gets. Many passes within one chunk, as from a shuffle, count as one."""

    def __init__(self, run: Run, node: Node, seeds: SeedContext) -> None:
        self._passes, self._node, self._seeds = passes_in(run, seeds), node, seeds
        self._applies, self._idle = node.traits.lanes and node.traits.endless, 0

    def renew(self) -> None:
        self._idle = 0

    def watching(self, inputs: Iterator[Any]) -> Iterator[Any]:
        return self._watching(inputs) if self._applies else inputs

    def renewed_by(self, outputs: Iterator[Item]) -> Iterator[Item]:
        return map(self._seen, outputs) if self._applies else outputs

    def _seen(self, item: Item) -> Item:
        if isinstance(item, Chunk):
            self.renew()
        return item

    def _watching(self, inputs: Iterator[Any]) -> Iterator[Any]:
        repeats, latest = set(self._node.walk()), 0
        for item in inputs:
            slowest = min((count for repeat, count in list(self._passes.items()) if repeat in repeats), default=0)
            self._idle, latest = self._idle + (slowest != latest), slowest
            try:
                check_idle(self._idle, self._node.traits.lanes, self._seeds, self._node.label())
            except ValueError as error:
                yield Failure(error, fatal=True)
                return
            yield item
