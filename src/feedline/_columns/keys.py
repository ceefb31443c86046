"""The 64-bit keys behind every order and random draw. Stored checkpoints depend on their exact values.

A sample's key is the sum, modulo 2**64, of three hashes: of its pass (epoch and repetitions), of its salt (the
seeds, branches and draws on its way) and of its record. Orders depend on the pass alone, never on the salt, so two
pipelines that share a shuffle see the same order whatever follows it.
"""

import enum
from typing import Any

import numpy as np
from numpy.typing import NDArray

from feedline import _native

Keys = NDArray[np.uint64]
Indices = NDArray[np.int64]

MASK = 2**64 - 1


class Purpose(enum.IntEnum):
    """Keeps hashes of equal numbers apart."""

    EPOCH = 1
    REPEAT = 2
    RECORD = 3
    SHUFFLE = 4
    STAGE = 5
    BRANCH = 6
    CHILD = 7
    SAMPLE = 8
    SELECT = 9
    SPLIT = 10
    MIX = 11
    SUBSTITUTE = 12
    LENGTHS = 13
    LANE = 14
    DEAL = 15


def fold(*values: int) -> int:
    key = 0
    for value in values:
        key = _native.mix((_native.mix(key) + value) & MASK)
    return key


def fold_each(key: int, values: NDArray[Any]) -> Keys:
    """`fold(*prefix, value)` for each 64-bit value, where `key` is `fold(*prefix)`."""
    result = np.empty(len(values), np.uint64)
    _native.mix_each(np.ascontiguousarray(values).view(np.uint64), _native.mix(key), result)
    return result


def child_keys(parents: Keys, children: Indices) -> Keys:
    return fold_each(fold(Purpose.CHILD), parents) + fold_each(fold(Purpose.CHILD, 1), children)
