"""Tells a newcomer once what their pipeline lacks."""

import logging
import time

from feedline._host import usable_cpus
from feedline._ops.node import Node

WAITED_SECONDS, _WAITED_SHARE = 10.0, 0.25
_log = logging.getLogger("feedline")


def note_missing_batch(root: Node, framework: str) -> None:
    """A function or a generator may give whole batches, so those get no hint."""
    nodes = list(root.walk())
    if not root.traits.batch_depth and not any(node.runs_user_code for node in nodes) and root.traits.indexed:
        _log.warning(
            "to(%r) gets single samples, since there is no batch; a model needs .batch(n) before it", framework
        )


class Waits:
    """The time that a loop spends in a pipeline without `prefetch`."""

    def __init__(self) -> None:
        self._first: float | None = None
        self._waited, self._is_judged = 0.0, False

    def add(self, since: float) -> None:
        now, self._first = time.perf_counter(), self._first or since
        self._waited += now - since
        if self._waited > WAITED_SECONDS and not self._is_judged:
            self._is_judged, share = True, self._waited / (now - self._first)
            if share > _WAITED_SHARE and usable_cpus() > 1:
                advice = "add .prefetch() at the end of the pipeline, so that it loads on all cores while you compute"
                _log.warning("your loop has spent %.0f%% of its time waiting for data; %s", 100 * share, advice)
