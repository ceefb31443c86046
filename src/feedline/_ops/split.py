"""`split`: disjoint parts that stay the same in every epoch."""

import itertools
import math
import warnings
from collections.abc import Sequence
from typing import Any

import numpy as np

from feedline import _checks
from feedline._columns.chunk import Request
from feedline._columns.joining import count_within
from feedline._columns.keys import Indices, Purpose, fold
from feedline._columns.permutation import Permutations, shuffled_range
from feedline._forking import cached_property
from feedline._ops.node import Node, require_indexed
from feedline._ops.select import Select
from feedline._ops.stage import Reorder
from feedline._ops.traits import Extent, Traits


class Split(Reorder):
    """A range of a fixed permutation; of the plain order, if there is no seed."""

    name = "split"
    start: int
    stop: int
    seed: int | None

    def parameters(self) -> dict[str, Any]:
        return {"start": self.start, "stop": self.stop, "seed": self.seed}

    def derive_traits(self) -> Traits:
        return self.above._replace(extent=Extent.of(self.stop - self.start))

    @cached_property
    def _permutations(self) -> Permutations:
        return Permutations()

    def locate(self, request: Request) -> Request:
        positions = request.positions + self.start
        if self.seed is not None:
            key = fold(Purpose.SPLIT, self.ordinal, self.seed)
            positions = self._permutations.apply(key, self.above.extent.length, positions)
        return request.at(positions)


def check_splittable(node: Node) -> None:
    require_indexed(node, "split")
    if cause := node.traits.unsplittable_by:
        raise ValueError(
            f"split cannot follow {cause}: its parts would overlap or change between epochs. "
            f"Split first, then {cause} the parts"
        )


class Cuts:
    """The takes and skips of one dataset. A pair of them looks like a split, which it is only of a fixed order."""

    def __init__(self) -> None:
        self._fewest_taken, self._most_skipped, self._paired = math.inf, 0, False

    def note(self, node: Node, taken: int = 0, skipped: int = 0) -> None:
        self._fewest_taken = min(self._fewest_taken, taken if taken > 0 else math.inf)
        self._most_skipped = max(self._most_skipped, skipped)
        if self._paired or self._fewest_taken > self._most_skipped:
            return
        self._paired = True
        if cause := node.traits.reshuffled_by:
            warnings.warn(
                f"take and skip of one dataset are no split here: {cause} gives another order in each epoch, so "
                "samples move between the two. Use split() before it, or shuffle(reshuffle_each_iteration=False)",
                stacklevel=3,
            )


def borders_of(fractions: Any, length: int) -> list[int]:
    if isinstance(fractions, float) and 0 < fractions < 1:
        raise ValueError(f"fractions has the share of each part, as in split([{fractions:g}, {1 - fractions:g}])")
    shares = _checks.weights("fractions", fractions)
    if abs(shares.sum() - 1) > 1e-6:
        raise ValueError(f"fractions must add up to 1, not {shares.sum():g}")
    return [0, *(round(share * length) for share in np.cumsum(shares / shares.sum())[:-1].tolist()), length]


def split_plainly(node: Node, borders: Sequence[int], seed: int | None) -> list[Node]:
    return [Split(node, start, stop, seed) for start, stop in itertools.pairwise(borders)]


def split_stratified(node: Node, borders: Sequence[int], seed: int, labels: Any) -> list[Node]:
    length, labels = borders[-1], np.asarray(labels)
    if labels.shape != (length,):
        raise ValueError(f"stratify needs one label for each of {length} elements, not the shape {labels.shape}")
    order = shuffled_range(fold(Purpose.SPLIT, 0, seed), length).astype(np.int64)
    by_class = order[np.argsort(labels[order], kind="stable")]
    owners = np.empty(length, np.int64)
    owners[by_class] = _evenly_spread(np.diff(borders))
    return [Select(node, order[owners[order] == part]) for part in range(len(borders) - 1)]


def split_grouped(node: Node, borders: Sequence[int], seed: int | None, groups: Any) -> list[Node]:
    """The groups are laid end to end, and each goes to the part in which its middle lies."""
    length, groups = borders[-1], np.asarray(groups)
    if groups.shape != (length,):
        raise ValueError(f"groups needs one value for each of {length} elements, not the shape {groups.shape}")
    if (missing := np.flatnonzero((groups != groups) | (groups.dtype == object and np.equal(groups, None)))).size:  # type: ignore[call-overload]
        raise ValueError(f"element {missing[0]} has no group; fill or filter those first")
    _, firsts, members, sizes = np.unique(groups, return_index=True, return_inverse=True, return_counts=True)
    order = np.argsort(firsts) if seed is None else shuffled_range(fold(Purpose.SPLIT, 1, seed), len(sizes))
    owners = np.empty(len(sizes), np.int64)
    owners[order] = np.searchsorted(borders[1:-1], np.cumsum(sizes[order]) - sizes[order] / 2, "right")
    if (empty := np.flatnonzero((np.bincount(owners, minlength=len(borders) - 1) == 0) & (np.diff(borders) > 0))).size:
        problem = f"its {len(sizes)} groups, of up to {sizes.max()} elements, leave part {empty[0]} empty"
        raise ValueError(f"cannot split it so: {problem}; use larger fractions, or another seed")
    rows = np.arange(length) if seed is None else shuffled_range(fold(Purpose.SPLIT, 0, seed), length).astype(np.int64)
    return [Select(node, rows[owners[members[rows]] == part]) for part in range(len(borders) - 1)]


def _evenly_spread(sizes: Indices) -> Indices:
    """Each part's number as often as its size, so that any run of them is in about the same proportions."""
    parts = np.repeat(np.arange(len(sizes)), sizes)
    return parts[np.argsort((count_within(sizes) + 0.5) / sizes[parts], kind="stable")]
