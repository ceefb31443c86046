"""A user's sampler, made to give the same indices again when an epoch is resumed."""

from collections import deque
from collections.abc import Iterable, Iterator, Sized
from typing import Any

from feedline._columns.digest import digest
from feedline._columns.keys import fold
from feedline._ops.stream import ConsumerOnly
from feedline._runtime.global_generators import privately
from feedline._runtime.state import Progress


class Sampling(ConsumerOnly):
    def __init__(self, index_sampler: Iterable[Any], batched: bool, progress: Progress) -> None:
        self._index_sampler, self._batched, self._progress = index_sampler, batched, progress
        self._samplers = [index_sampler, getattr(index_sampler, "sampler", None)]
        generators: list[Any] = [getattr(sampler, "generator", None) for sampler in self._samplers]
        self._initial = [
            (generator, generator.get_state()) for generator in generators if hasattr(generator, "get_state")
        ]
        self._passes = 0

    def set_epoch(self, epoch: int) -> None:
        for sampler in self._samplers:
            if sampler is not None and hasattr(sampler, "set_epoch"):
                sampler.set_epoch(epoch)

    def _has(self, attribute: str) -> bool:
        return any(hasattr(sampler, attribute) for sampler in self._samplers)

    def indices(self, seed: int, rank: int, epoch: int) -> Iterator[tuple[Any, int]]:
        # A sampler that divides one draw among the ranks needs them to draw alike; with any other they must differ.
        key = fold(seed, 0 if self._has("num_replicas") else rank)
        if self._progress.is_resumed:
            self._progress.is_resumed = False
            self._catch_up(key, epoch)
        for indices in self._one_pass(fold(key, epoch)):
            yield indices, int(digest(indices)[:16], 16)

    def _catch_up(self, key: int, epoch: int) -> None:
        """Runs a sampler through the earlier epochs, so that a counter or generator of its own is where it was."""
        if self._has("set_epoch") or not all(isinstance(one, Sized | None) for one in self._samplers):
            return
        if self._passes > epoch:
            self._passes = 0
            for generator, state in self._initial:
                generator.set_state(state)
        for earlier in range(self._passes, epoch):
            deque(privately(lambda: [deque(self._index_sampler, maxlen=0)], fold(key, earlier)), maxlen=0)
        self._passes = epoch

    def _one_pass(self, key: int) -> Iterator[Any]:
        self._passes += 1
        for indices in privately(lambda: self._index_sampler, key):
            # Some batch samplers fill one list again and again.
            yield list(indices) if self._batched and isinstance(indices, list) else indices
