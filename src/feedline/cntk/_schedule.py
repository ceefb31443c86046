"""Which sequences, or pieces of them, make up each minibatch. It needs only their lengths."""

import itertools
import threading
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from feedline._columns.keys import Indices
from feedline.cntk._streams import SetupError
from feedline.cntk._timeline import Timeline

IDLE = -1


class Place(NamedTuple):
    """The next sequence to start and, under truncation, each slot's sequence and the steps of it that are done."""

    number: int
    slots: tuple[tuple[int, int], ...] = ()


class Ask(NamedTuple):
    size: int
    partitions: int
    partition: int


class Entry(NamedTuple):
    numbers: range | Indices  # this partition's sequences; `IDLE` for a slot without one
    first_steps: Indices | None  # under truncation
    end_of_sweep: bool
    after: Place


def whole_sequences(timeline: Timeline, end: int, place: Place, ask: Ask) -> Iterator[Entry]:
    start = place.number
    while start < end:
        fitting = timeline.number_from(timeline.position_of(start) + ask.size + 1) - 1
        stop = min(max(fitting, start + 1), end)
        numbers = range(start + (ask.partition - start) % ask.partitions, stop, ask.partitions)
        yield Entry(numbers, None, stop // timeline.sequences > start // timeline.sequences, Place(stop))
        start = stop


def pieces(timeline: Timeline, end: int, place: Place, ask: Ask, steps: int) -> Iterator[Entry]:
    count, upcoming = max(min(ask.size // steps, end), 1), place.number
    if any(number != IDLE for number, _ in place.slots[count:]):
        raise SetupError(f"{len(place.slots)} sequences are under way, so the minibatch cannot shrink to {count} slots")
    numbers, done = np.array([*place.slots[:count], *[(IDLE, 0)] * (count - len(place.slots))]).T

    def whole_sweeps() -> int:
        return int(numbers[numbers != IDLE].min(initial=upcoming)) // timeline.sequences

    while True:
        sweeps, free = whole_sweeps(), np.flatnonzero(numbers == IDLE)[: max(end - upcoming, 0)]
        numbers[free], upcoming = np.arange(upcoming, upcoming + len(free)), upcoming + len(free)
        if not len(busy := np.flatnonzero(numbers != IDLE)):
            return
        own = slice(ask.partition, busy[-1] + 1, ask.partitions)
        shown = numbers[own].copy(), done[own].copy()
        done[busy] += steps
        ended = busy[done[busy] >= timeline.sizes[timeline.records_of(numbers[busy])[0]]]
        numbers[ended], done[ended] = IDLE, 0
        yield Entry(
            *shown, whole_sweeps() > sweeps, Place(upcoming, tuple(zip(numbers.tolist(), done.tolist(), strict=True)))
        )


class Schedule:
    """Lets several threads look entries up by number. It forgets those that the consumer has passed."""

    def __init__(self, entries: Iterator[Entry]) -> None:
        self._entries = enumerate(itertools.chain(entries, itertools.repeat(None)))
        self._known: dict[int, Entry | None] = {}
        self._latest = -1
        self._lock = threading.Lock()

    def __getitem__(self, index: int) -> Entry | None:
        with self._lock:
            while self._latest < index:
                self._latest, entry = next(self._entries)
                self._known[self._latest] = entry
            return self._known[index]

    def forget(self, index: int) -> None:
        self._known.pop(index, None)
