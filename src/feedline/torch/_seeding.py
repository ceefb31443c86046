"""The global generators, which torch data sets and samplers draw from."""

import contextlib
import random
from collections.abc import Iterator
from typing import Any

import numpy as np
import torch


def seed_globals(key: int) -> None:
    """Each from other bits: Python's and NumPy's generators are the same algorithm."""
    random.seed(key)
    np.random.seed([key >> 32, key & 0xFFFFFFFF, 1])
    torch.default_generator.manual_seed((key ^ (key >> 32)) % 2**63)


def _states() -> tuple[Any, Any, Any]:
    return random.getstate(), np.random.get_state(), torch.get_rng_state()


def _restore(states: tuple[Any, Any, Any]) -> None:
    random.setstate(states[0])
    np.random.set_state(states[1])
    torch.set_rng_state(states[2])


@contextlib.contextmanager
def seeded_globals(key: int) -> Iterator[None]:
    """Seeds them for a block, and leaves the training loop's own draws as they would have been."""
    outer = _states()
    seed_globals(key)
    try:
        yield
    finally:
        _restore(outer)
