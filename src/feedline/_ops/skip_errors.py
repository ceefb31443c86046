"""`skip_errors`: drops bad samples, or puts others in their place."""

import dataclasses
from collections.abc import Iterator
from typing import Any

from feedline._columns.chunk import Chunk, FetchLog, Replacement, Request, SeedContext, join_chunks, sample_of
from feedline._columns.context import TaskContext
from feedline._columns.isolating import NO_ROW, all_or_each
from feedline._columns.keys import Indices
from feedline._forking import cached_property
from feedline._ops.lanes import refuse_lanes
from feedline._ops.node import Indexed, Node, Probe, Role, Run, Stream, Unary, require_indexed
from feedline._ops.patience import Patience
from feedline._ops.stage import fetch
from feedline._ops.stream import Cursor, Failure, Item, Skipped
from feedline._ops.tally import Tally
from feedline._ops.traits import Traits
from feedline._storage.faults import is_machine_fault

_SUBSTITUTE_ATTEMPTS = 100


def skip_errors(upstream: Node, limit: int, replace: bool) -> Node:
    if upstream.traits.was_batched:
        raise ValueError("skip_errors after batch would drop good samples with the bad; put it before batch")
    if replace:
        refuse_lanes([upstream], "skip_errors(replace=True)", "leave replace out: endless lanes stay even without it")
        require_indexed(upstream, "skip_errors(replace=True)", "leave replace out")
    return (_ReplaceErrors if replace else _DropErrors)(upstream, limit)


class _SkipErrors(Unary):
    name = "skip_errors"
    limit: int

    def spec(self, probe: Probe) -> Any:
        try:
            return self.upstream.spec(probe)
        except Exception:
            return Node.spec(self, probe)


class _DropErrors(_SkipErrors, Stream):
    def derive_traits(self) -> Traits:
        return self.above.recounted(self.name)._replace(skips_errors=True)

    def label(self) -> str:
        return f"skip_errors(limit={self.limit})"

    @cached_property
    def _tally(self) -> Tally:
        return Tally(self.limit)

    def open(self, run: Run, seeds: SeedContext, cursor: Cursor) -> Iterator[Item]:
        patience = Patience(run, self, seeds)
        for item in patience.renewed_by(patience.watching(run.stream(self.upstream, seeds, cursor))):
            if not isinstance(item, Failure) or item.fatal or isinstance(item, Skipped):
                yield item
            elif self.above.lanes:
                yield Skipped(item.error, sample=item.sample, tally=run.shared.setdefault(self, Tally(self.limit)))
            else:
                self._tally.report(item.error, item.sample, "Skipped")


class _ReplaceErrors(_SkipErrors, Indexed):
    role = Role.POSITIONAL

    def derive_traits(self) -> Traits:
        return self.above.varying(self.label()).unsplittable(self.name)._replace(skips_errors=True)

    def label(self) -> str:
        return f"skip_errors(limit={self.limit}, replace=True)"

    def order_entry(self, inputs: list[Any]) -> None:
        return None

    def fetch(self, request: Request, context: TaskContext) -> Chunk:
        logs = {}

        def attempt(rows: slice) -> Chunk:
            logs[rows.start] = log = FetchLog()
            chunk = fetch(self.upstream, dataclasses.replace(request.take(rows), log=log), context).materialize(context)
            request.log.replacements += log.replacements
            return chunk

        if request.redraw is not None:  # a later skip_errors is trying this sample
            return attempt(slice(0, len(request)))
        chunks = []
        for rows, outcome in all_or_each(len(request), attempt):
            if isinstance(outcome, Chunk):
                chunks.append(outcome)
            elif rows != NO_ROW:
                chunks.append(self._replace(request.take(rows), outcome, logs[rows.start].origins, context))
        request.log.origins.append((whole := join_chunks(chunks)).origins)
        return whole

    def _replace(self, request: Request, error: Exception, origins: list[Indices], context: TaskContext) -> Chunk:
        if is_machine_fault(error):
            raise error
        for redraw in range(_SUBSTITUTE_ATTEMPTS):
            try:
                chunk = self.fetch(dataclasses.replace(request, redraw=redraw), context)
            except Exception as other:
                if is_machine_fault(other):
                    raise
                continue
            request.log.replacements.append(Replacement(error, sample_of(error, origins), self.ordinal, self.limit))
            return chunk
        error.add_note(f"skip_errors found no good sample to put in its place in {_SUBSTITUTE_ATTEMPTS} tries")
        raise error
