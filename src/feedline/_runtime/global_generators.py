"""The global generators, which torch data sets and samplers draw from."""

import itertools
import random
from collections.abc import Callable, Iterable, Iterator
from typing import Any

import numpy as np
import torch

from feedline._columns.keys import fold


def seed_globals(key: int) -> None:
    """Each from other bits: Python's and NumPy's generators are the same algorithm."""
    random.seed(key)
    np.random.seed([key >> 32, key & 0xFFFFFFFF, 1])
    torch.default_generator.manual_seed((key ^ (key >> 32)) % 2**63)


def global_states() -> tuple[Any, Any, Any]:
    return random.getstate(), np.random.get_state(), torch.get_rng_state()


def restore_globals(states: tuple[Any, Any, Any]) -> None:
    random.setstate(states[0])
    np.random.set_state(states[1])
    torch.set_rng_state(states[2])


def reseed_from(states: tuple[Any, Any, Any], epoch: int) -> None:
    """Seeds each generator from its own state, so that workers that were seeded alike stay alike."""
    restore_globals(states)
    random.seed(fold(random.getrandbits(64), epoch))
    np.random.seed(fold(np.random.randint(2**31), epoch) % 2**32)
    torch.default_generator.manual_seed(fold(int(torch.randint(2**62, (), device="cpu")), epoch) % 2**63)


def privately(make: Callable[[], Iterable[Any]], key: int) -> Iterator[Any]:
    """Iterates with global generators of its own, and leaves the training loop's draws as they would have been."""
    iterator, own = None, None
    while True:
        outer = global_states()
        seed_globals(key) if own is None else restore_globals(own)
        try:
            iterator = iter(make()) if iterator is None else iterator
            taken = list(itertools.islice(iterator, 1))
        finally:
            own = global_states()
            restore_globals(outer)
        if not taken:
            return
        yield taken[0]
