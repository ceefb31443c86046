"""The sequences of all sweeps in one line, which depends neither on minibatch sizes nor on partitions.

A *number* counts sequences along it, and a *position* samples. Stored checkpoints depend on this order.
"""

import functools
from typing import NamedTuple

import numpy as np

from feedline._columns.joining import count_within, starts_of
from feedline._columns.keys import Indices, Purpose, fold
from feedline._columns.permutation import groups, shuffled_range


class Shuffling(NamedTuple):
    """One of the windows is 0; both, for no shuffling."""

    seed: int
    chunks: int
    samples: int


class _Sweep(NamedTuple):
    records: Indices
    starts: Indices | None  # the position of each sequence; None if they all have one sample


def _sweep(sizes: Indices, chunks: Indices, shuffling: Shuffling, sweep: int) -> _Sweep:
    """Chunks in random order, and sequences mixed within windows of chunks."""
    records = np.arange(len(sizes))
    if shuffling.chunks or shuffling.samples:
        key = fold(Purpose.SHUFFLE, shuffling.seed + sweep)
        firsts = np.flatnonzero(np.diff(chunks, prepend=-1))
        order = shuffled_range(key, len(firsts))
        counts, samples = np.diff(firsts, append=len(sizes))[order], np.add.reduceat(sizes, firsts)[order]
        windows = (
            np.arange(len(order)) // shuffling.chunks if shuffling.chunks else starts_of(samples) // shuffling.samples
        )
        records = np.repeat(firsts[order], counts) + count_within(counts)
        mixed = shuffled_range(fold(key), len(records))
        records = records[mixed[np.argsort(np.repeat(windows, counts)[mixed], kind="stable")] if windows[-1] else mixed]
    return _Sweep(records, starts_of(sizes[records]) if sizes.max() > 1 else None)


class Timeline:
    def __init__(self, sizes: Indices, chunks: Indices, shuffling: Shuffling) -> None:
        self.sizes, self.sequences, self.samples = sizes, len(sizes), int(sizes.sum())
        self._shuffles = bool(shuffling.chunks or shuffling.samples)
        self._sweeps = functools.lru_cache(3)(functools.partial(_sweep, sizes, chunks, shuffling))

    def _sweep(self, sweep: int) -> _Sweep:
        return self._sweeps(sweep if self._shuffles else 0)

    def position_of(self, number: int) -> int:
        if self.samples == self.sequences:
            return number
        sweep, place = divmod(number, self.sequences)
        starts = self._sweep(sweep).starts
        assert starts is not None
        return sweep * self.samples + int(starts[place])

    def number_from(self, position: int) -> int:
        """The first sequence that starts at `position` or later."""
        if self.samples == self.sequences:
            return position
        sweep, within = divmod(position, self.samples)
        starts = self._sweep(sweep).starts
        assert starts is not None
        return sweep * self.sequences + int(starts.searchsorted(within))

    def records_of(self, numbers: Indices) -> tuple[Indices, Indices]:
        """Each one's record and sweep."""
        sweeps, places = np.divmod(numbers, self.sequences)
        for sweep, rows in groups(sweeps):
            places[rows] = self._sweep(sweep).records[places[rows]]
        return places, sweeps
