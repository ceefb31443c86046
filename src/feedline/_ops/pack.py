"""`pack`: sequences end to end, cut into rows of one length."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from feedline import _checks
from feedline._columns.chunk import Chunk, SeedContext, join_chunks, origins_of_parts
from feedline._columns.collate import BatchField, common_dtype
from feedline._columns.columns import ArrayRows, Fields
from feedline._columns.context import TaskContext
from feedline._columns.isolating import NO_ROW, all_or_each
from feedline._columns.joining import edit_by_layout, fields_of, starts_of
from feedline._columns.keys import Indices, child_keys
from feedline._columns.pad_lengths import exactly
from feedline._columns.ragged import ragged
from feedline._ops.node import Node, Probe, Run, Stream, Unary
from feedline._ops.patience import Patience
from feedline._ops.stream import Cursor, Failure, Item, Uneven, split_cursor
from feedline._ops.traits import Traits

ADDED_FIELDS = ("segment_ids", "positions")


def pack(upstream: Node, length: int, fields: str | Sequence[str], eos: Any) -> Node:
    names = (fields,) if isinstance(fields, str) else tuple(fields)
    if not names or not all(isinstance(name, str) for name in names) or len(set(names)) < len(names):
        raise TypeError(f"fields must be a name, or a list of different names, not {fields!r}")
    if taken := set(names) & set(ADDED_FIELDS):
        raise ValueError(f"pack adds the field {taken.pop()!r}; rename the one that the elements have")
    if upstream.traits.batch_depth:
        raise ValueError("pack takes single sequences and not batches; put unbatch() before it")
    if isinstance(eos, Mapping):
        if set(eos) != set(names):
            raise ValueError(f"eos must be one token, or a dict with one for each of {list(names)}")
        return Pack(upstream, length, names, {name: _checks.integer("eos", eos[name]) for name in names})
    return Pack(upstream, length, names, None if eos is None else _checks.integer("eos", eos))


class _Tokens(NamedTuple):
    """`sequences` has no data; it tells where each comes from."""

    sequences: Chunk
    lengths: Indices
    fields: list[NDArray[Any]]


class Pack(Unary, Stream):
    name = "pack"
    length: int
    fields: tuple[str, ...]
    eos: Any

    def parameters(self) -> dict[str, Any]:
        return {"length": self.length, "fields": list(self.fields), "eos": self.eos}

    def spec(self, probe: Probe) -> Any:
        return Node.spec(self, probe)

    def derive_traits(self) -> Traits:
        return self.above.recounted(self.name).widened(1)

    def open(self, run: Run, seeds: SeedContext, cursor: Cursor) -> Iterator[Item]:
        """A cursor has the sequence in which the row starts, and how many of its tokens earlier rows have."""
        above, (used,) = split_cursor(cursor, 0)
        held: list[_Tokens] = []
        count = -used
        patience = Patience(run, self, seeds)
        for item in patience.watching(run.stream(self.upstream, seeds, above)):
            for tokens in [item] if isinstance(item, Failure) else self._isolated(item, run.context):
                if isinstance(tokens, Failure):
                    yield from [] if isinstance(tokens, Uneven) else [tokens]
                    continue
                if len(tokens.lengths):
                    held.append(tokens)
                    patience.renew()
                if (count := count + int(tokens.lengths.sum())) >= self.length:
                    tokens, rows = _joined(held), count // self.length
                    yield self._rows(tokens, used, rows)
                    rest, used = _after(tokens, used + rows * self.length)
                    held, count = [rest] if len(rest.lengths) else [], count % self.length
        if count > 0:
            yield self._rows(_joined(held), used, 1)

    def _isolated(self, chunk: Chunk, context: TaskContext) -> Iterator[_Tokens | Failure]:
        for rows, outcome in all_or_each(len(chunk), lambda rows: self._tokens(chunk.take(rows), context)):
            if not isinstance(outcome, Exception):
                yield outcome
            elif rows != NO_ROW:
                yield Failure.of(outcome, [chunk.origins[rows]])

    def _tokens(self, chunk: Chunk, context: TaskContext) -> _Tokens:
        place, fields = BatchField.of(chunk.origins, context), list[NDArray[Any]]()
        for name in self.fields:
            column = edit_by_layout(chunk.data, lambda part, _: fields_of(part, self.name).field(name))  # noqa: B023
            flat, own = ragged(column, context, place.inside(name))
            if not fields:
                lengths = own
            elif (own != lengths).any():
                row = int((own != lengths).argmax())
                raise ValueError(
                    f"pack needs fields of one length, but {place.name_row(row)} has {lengths[row]} in "
                    f"{self.fields[0]!r} and {own[row]} in {name!r}"
                )
            if flat.dtype == np.uint64 and (flat >= 2**63).any():
                raise ValueError(f"pack gives int64, which cannot hold all of {name!r} in {place.name_row(0)}")
            if flat.dtype.kind in "iu" or (not len(flat) and flat.dtype == np.float64):
                flat = flat.astype(np.int64, copy=False)
            if self.eos is not None:
                eos = self.eos[name] if isinstance(self.eos, Mapping) else self.eos
                flat = np.insert(flat, np.cumsum(own), exactly(eos, flat.dtype, f"eos for {name!r}"), axis=0)
            fields.append(flat)
        lengths = lengths + (self.eos is not None)
        filled = np.flatnonzero(lengths)
        return _Tokens(chunk.holding(Fields(dict, {}, len(chunk))).take(filled), lengths[filled], fields)

    def _rows(self, tokens: _Tokens, used: int, rows: int) -> Chunk:
        size, starts = rows * self.length, starts_of(tokens.lengths) - used
        real = min(size, len(tokens.fields[0]) - used)
        begins = np.zeros(size, bool)
        begins[starts[(starts > 0) & (starts < real)]] = begins[:: self.length] = True
        segments = np.cumsum(begins.reshape(rows, -1), axis=1).reshape(-1)
        places = np.arange(size)
        positions = places - np.maximum.accumulate(places * begins)
        columns = {}
        flats = [*(flat[used:] for flat in tokens.fields), segments, positions]
        for name, flat in zip((*self.fields, *ADDED_FIELDS), flats, strict=True):
            flat = flat[:real]
            if real < size:
                flat = np.concatenate([flat, np.zeros((size - real, *flat.shape[1:]), flat.dtype)])
            columns[name] = ArrayRows(flat.reshape(rows, self.length, *flat.shape[1:]), materialized=True)
        owners = np.searchsorted(starts, places[:: self.length], "right") - 1
        first, offsets = tokens.sequences.take(owners), places[:: self.length] - starts[owners]
        chunk = Chunk(
            Fields(dict, columns, rows), child_keys(first.keys, offsets), origins_of_parts(first.origins, offsets)
        )
        return chunk.with_cursors(first.cursors, offsets)


def _joined(parts: list[_Tokens]) -> _Tokens:
    by_field = list(zip(*(part.fields for part in parts), strict=True))
    for flats in by_field:
        common_dtype(flats, BatchField(lambda _: "a sequence that is packed beside one of floats"))
    fields = list(map(np.concatenate, by_field))
    return _Tokens(join_chunks([p.sequences for p in parts]), np.concatenate([p.lengths for p in parts]), fields)


def _after(tokens: _Tokens, count: int) -> tuple[_Tokens, int]:
    """The sequences that reach past `count` tokens, and how much of the first of them does not."""
    whole = int(np.searchsorted(np.cumsum(tokens.lengths), count, "right"))
    start = int(tokens.lengths[:whole].sum())
    rest = tokens.sequences.take(slice(whole, None))
    return _Tokens(rest, tokens.lengths[whole:], [flat[start:] for flat in tokens.fields]), count - start
