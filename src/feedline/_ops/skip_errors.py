"""`skip_errors`: drops bad samples, or puts others in their place."""

import logging
from collections.abc import Hashable, Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from feedline._columns.chunk import Chunk, Replacement, Request, SeedContext, join_chunks, sample_of
from feedline._columns.context import TaskContext
from feedline._ops.node import Node, Probe, Unary, require_indexed
from feedline._ops.stage import OneToOne, Recounting
from feedline._ops.stream import Cursor, Failure, Item, Run
from feedline._secrets import without_secrets
from feedline._storage.faults import is_machine_fault
from feedline.errors import DataError

_log = logging.getLogger("feedline")
_SUBSTITUTE_ATTEMPTS = 100


def skip_errors_node(upstream: Node, limit: int, replace: bool) -> Node:
    if any(node.batch_levels for node in upstream.walk()):
        raise ValueError("skip_errors after batch would drop good samples with the bad; put it before batch")
    if replace:
        require_indexed(upstream, "skip_errors(replace=True)", "leave replace out")
    return (ReplaceErrors if replace else DropErrors)(upstream, limit)


class Tally:
    """Counts bad samples against a limit. One that comes again in a later repetition counts once."""

    def __init__(self, limit: int, owner: str = "skip_errors") -> None:
        self._limit, self._owner = limit, owner
        self._seen: set[Hashable] = set()

    def report(self, error: BaseException, sample: Hashable, action: str) -> None:
        sample = object() if sample is None else sample
        text = "; ".join([f"{type(error).__name__}: {error}", *getattr(error, "__notes__", ())])
        text = without_secrets(text)
        if sample not in self._seen and len(self._seen) == self._limit:
            path, record = (error.path, error.record) if isinstance(error, DataError) else (None, None)
            problem = f"there are more bad samples than the limit of {self._limit} that {self._owner} sets"
            raise DataError(f"{problem}. The last was {text}", path=path, record=record) from error
        self._seen.add(sample)
        _log.warning("%s a bad sample (%d of at most %d): %s", action, len(self._seen), self._limit, text)


@dataclass(frozen=True, eq=False)
class DropErrors(Recounting):
    name = "skip_errors"
    limit: int

    def label(self) -> str:
        return f"skip_errors(limit={self.limit})"

    def spec(self, probe: Probe) -> Any:
        return _spec_despite_errors(self, probe)

    @cached_property
    def _tally(self) -> Tally:
        return Tally(self.limit)

    def open(self, run: Run, seeds: SeedContext, cursor: Cursor) -> Iterator[Item]:
        for item in run.stream(self.upstream, seeds, cursor):
            if isinstance(item, Failure) and not item.fatal:
                self._tally.report(item.error, item.sample, "Skipped")
            else:
                yield item


@dataclass(frozen=True, eq=False)
class ReplaceErrors(OneToOne):
    name = "skip_errors"
    limit: int

    def label(self) -> str:
        return f"skip_errors(limit={self.limit}, replace=True)"

    @property
    def varies(self) -> bool:
        return True

    def spec(self, probe: Probe) -> Any:
        return _spec_despite_errors(self, probe)

    def apply(self, chunk: Chunk, context: TaskContext) -> Chunk:
        return chunk.materialize(context)

    def fetch(self, request: Request, context: TaskContext) -> Chunk:
        log = request.log
        reported, asked = len(log.replacements), len(log.origins)
        try:
            return super().fetch(request, context)
        except Exception as error:
            if is_machine_fault(error):
                raise
            del log.replacements[reported:]
            if len(request) == 1:
                return self._replace(request, error, sample_of(error, log.origins[asked:]), context)
        return join_chunks([self.fetch(request.take(slice(row, row + 1)), context) for row in range(len(request))])

    def _replace(self, request: Request, error: Exception, sample: Hashable, context: TaskContext) -> Chunk:
        for attempt in range(_SUBSTITUTE_ATTEMPTS):
            try:
                chunk = self.substitute(request, attempt, context)
            except Exception as other:
                if is_machine_fault(other):
                    raise
                continue
            request.log.replacements.append(Replacement(error, sample, self.ordinal, self.limit))
            return chunk
        error.add_note(f"skip_errors found no good sample to put in its place in {_SUBSTITUTE_ATTEMPTS} tries")
        raise error


def _spec_despite_errors(node: Unary, probe: Probe) -> Any:
    try:
        return node.upstream.spec(probe)
    except Exception:
        return Node.spec(node, probe)
