"""Races passes over data within one process, by CPU time."""

import gc
import resource
import statistics
from collections import deque


def _cpu_seconds():
    """Of all threads. A worker process counts once it has ended."""
    return sum(sum(resource.getrusage(who)[:2]) for who in (resource.RUSAGE_SELF, resource.RUSAGE_CHILDREN))


def in_alternating_rounds(passes, rounds):
    """`passes` has a function by name, which gives something to iterate over. Each gets its seconds in each round."""
    seconds = {name: [] for name in passes}
    for number in range(rounds):
        for name in list(passes)[:: -1 if number % 2 else 1]:
            gc.collect()
            started = _cpu_seconds()
            deque(passes[name](), maxlen=0)
            seconds[name].append(_cpu_seconds() - started)
    return seconds


def ratio(theirs, ours):
    ratios = [their / our for their, our in zip(theirs, ours, strict=True)]
    return f"{statistics.median(ratios):.2f}x ({min(ratios):.2f}-{max(ratios):.2f})"
