"""Fills a short batch up, and says which of its rows are real."""

from typing import Any

import numpy as np

from feedline import _tree
from feedline._memory import Pool


def pad_batch(batch: Any, size: int, full: int, pool: Pool) -> Any:
    if size < full:
        batch = _tree.map_leaves(lambda leaf: _padded(leaf, full - size, pool), batch)
    return with_valid(batch, pool.copy(np.arange(full) < size))


def _padded(leaf: Any, missing: int, pool: Pool) -> Any:
    if isinstance(leaf, list):
        return leaf + [leaf[0][:0] if isinstance(leaf[0], bytes | list) else "" for _ in range(missing)]
    if _tree.is_sparse(leaf):
        leaf.resize(leaf.shape[0] + missing, leaf.shape[1])
        return leaf
    out = pool.empty((len(leaf) + missing, *leaf.shape[1:]), leaf.dtype)
    out[: len(leaf)], out[len(leaf) :] = leaf, np.zeros((), leaf.dtype)
    return out


def with_valid(batch: Any, valid: Any) -> Any:
    if not isinstance(batch, dict):
        return (*batch, valid) if isinstance(batch, tuple) else (batch, valid)
    if "valid" in batch:
        raise ValueError("batch(pad=True) adds the field 'valid', which the elements have already; rename theirs")
    return {**batch, "valid": valid}
