"""Which dataset fills each place of a `mix`: blocks with a fixed quota for each, shuffled within."""

import bisect
import functools
import operator
from collections.abc import Sequence
from fractions import Fraction
from typing import Any, NamedTuple

import numpy as np

from feedline._columns.joining import count_within
from feedline._columns.keys import Indices, fold
from feedline._columns.permutation import shuffled_range

_BLOCK = 256  # changing this changes orders
_LARGEST_DENOMINATOR = 10**12
_SHARE_BITS = 128

Weights = tuple[float, ...]


class Shares:
    """Exact, and read as people mean them: 0.3 is three tenths."""

    def __init__(self, weights: Sequence[float]) -> None:
        self._weights, most = weights, max(weights)
        self.ratios = [Fraction(weight / most).limit_denominator(_LARGEST_DENOMINATOR) for weight in weights]
        self._total = total = sum(self.ratios, Fraction())
        # The total of many has thousands of digits, so each share is kept rounded down, to less than 3 in its last bit.
        unit = (total.denominator << _SHARE_BITS) // total.numerator
        self._rounded = [unit * ratio.numerator // ratio.denominator for ratio in self.ratios]
        self.of = functools.lru_cache(32)(self._of)

    def __reduce__(self) -> tuple[Any, ...]:
        return Shares, (self._weights,)

    def _of(self, count: int) -> list[int]:
        """Each share of `count`, rounded down."""
        parts = [count * share >> _SHARE_BITS for share in self._rounded]
        for number, share in enumerate(self._rounded):
            if count * (share + 3) >> _SHARE_BITS != parts[number]:
                parts[number] = count * self.ratios[number] // self._total
        return parts


shares_of = functools.lru_cache(16)(Shares)


class _Phase(NamedTuple):
    block: int  # its first
    drawn: list[int]  # from each dataset, before that
    shares: Shares


class Blocks:
    """Those of one pass of one lane. A change of weights cuts a block short, and affects no earlier place."""

    def __init__(self, schedule: dict[int, Weights], totals: Sequence[int], key: Sequence[int]) -> None:
        """`totals` has the most that each dataset gives."""
        self._totals, self._key = totals, key
        self._phases = [_Phase(0, [0] * len(totals), shares_of(schedule[0]))]
        for start, weights in list(schedule.items())[1:]:
            owners = self.places(last := self.block_of(start - 1))[0][: start - sum(before := self.drawn_before(last))]
            drawn = np.add(before, np.bincount(owners, minlength=len(totals))).tolist()
            self._phases.append(_Phase(last + 1, drawn, shares_of(weights)))

    def _phase_of(self, block: int) -> _Phase:
        return self._phases[bisect.bisect_right(self._phases, block, key=lambda phase: phase.block) - 1]

    def shares_in(self, block: int) -> Shares:
        return self._phase_of(block).shares

    def drawn_before(self, block: int, phase: _Phase | None = None) -> list[int]:
        first, drawn, shares = phase or self._phase_of(block)
        since = shares.of((block - first) * _BLOCK)
        return list(map(min, self._totals, map(operator.add, drawn, since) if first else since))

    def block_of(self, position: int) -> int:
        low = position // _BLOCK if len(self._phases) == 1 else 0
        high = max(low, position // _BLOCK) + 1
        while sum(self.drawn_before(high)) <= position:
            low, high = high, high + 2 * (high - low)
        return bisect.bisect_right(range(high), position, low, key=lambda block: sum(self.drawn_before(block))) - 1

    def places(self, block: int) -> tuple[Indices, Indices]:
        """For each place in a block: the dataset, and the position within that."""
        before = np.array(self.drawn_before(block))
        quotas = np.array(self.drawn_before(block + 1, self._phase_of(block))) - before
        owners = np.repeat(np.arange(len(quotas)), quotas)
        owners = owners[shuffled_range(fold(*self._key, block), len(owners))]
        positions = np.empty_like(owners)
        positions[np.argsort(owners, kind="stable")] = count_within(quotas)
        size = sum(self.drawn_before(block + 1)) - before.sum() if len(self._phases) > 1 else len(owners)
        return owners[:size], (positions + before[owners])[:size]
