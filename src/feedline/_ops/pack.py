"""`pack`: sequences in rows of one length, either end to end or each of them whole."""

import warnings
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from feedline import _checks, _native
from feedline._columns.chunk import Chunk, SeedContext, join_chunks, origins_of_parts
from feedline._columns.collate import BatchField, common_dtype
from feedline._columns.columns import Column, Fields
from feedline._columns.context import TaskContext
from feedline._columns.isolating import NO_ROW, all_or_each
from feedline._columns.joining import edit_by_layout, fields_of, starts_of
from feedline._columns.keys import Indices, child_keys
from feedline._columns.packed import Segments
from feedline._columns.pad_lengths import check_pad_value, exactly
from feedline._columns.ragged import ragged
from feedline._columns.sequences import Sequences
from feedline._ops.node import Node, Probe, Run, Stream, Unary
from feedline._ops.patience import Patience
from feedline._ops.stream import Cursor, Failure, Item, Uneven, split_cursor
from feedline._ops.traits import Traits

ADDED_FIELDS = ("segment_ids", "positions")
# How many rows' worth of tokens are fitted together. Each lane holds such a window. Changing these changes orders.
_ROWS_IN_WINDOW, _ROWS_IN_LANES_WINDOW = 256, 64


def pack(upstream: Node, length: int, fields: str | Sequence[str], eos: Any, split: bool, pad_value: Any) -> Node:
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
        eos = {name: _checks.integer("eos", eos[name]) for name in names}
    elif eos is not None:
        eos = _checks.integer("eos", eos)
    check_pad_value(pad_value)
    if isinstance(pad_value, Mapping) and (unknown := set(pad_value) - set(names)):
        raise ValueError(f"pad_value names {unknown.pop()!r}, which is not among the fields {list(names)}")
    return (_EndToEnd if split else _BestFit)(upstream, length, names, eos, pad_value)


class _Tokens(NamedTuple):
    """`sequences` has no data; it tells where each comes from. `sizes` count an `eos`, which `fields` lack."""

    sequences: Chunk
    lengths: Indices
    sizes: Indices
    fields: list[NDArray[Any]]

    def part(self, start: int, stop: int | None = None) -> "_Tokens":
        rows, first = slice(start, stop), int(self.lengths[:start].sum())
        flats = [flat[first : first + int(self.lengths[rows].sum())] for flat in self.fields]
        return _Tokens(self.sequences.take(rows), self.lengths[rows], self.sizes[rows], flats)


def _given_type(flat: NDArray[Any]) -> np.dtype[Any]:
    return np.dtype(np.int64) if flat.dtype.kind in "iu" else flat.dtype


def _joined(parts: list[_Tokens]) -> _Tokens:
    if len(parts) == 1:
        return parts[0]
    fields = []
    for flats in zip(*(part.fields for part in parts), strict=True):
        if len({flat.dtype for flat in flats}) > 1:
            flats = tuple(flat.astype(_given_type(flat)) for flat in flats)
            common_dtype(flats, BatchField(lambda _: "a sequence that is packed beside one of floats"))
        fields.append(np.concatenate(flats))
    lengths, sizes = np.concatenate([p.lengths for p in parts]), np.concatenate([p.sizes for p in parts])
    return _Tokens(join_chunks([p.sequences for p in parts]), lengths, sizes, fields)


class _Pack(Unary, Stream):
    name = "pack"
    length: int
    fields: tuple[str, ...]
    eos: Any
    pad_value: Any

    def parameters(self) -> dict[str, Any]:
        return {"length": self.length, "fields": list(self.fields), "eos": self.eos}

    def content_entry(self) -> Any:
        return [self.order_entry([]), repr(self.pad_value)] if self.pad_value else self.order_entry([])

    def spec(self, probe: Probe) -> Any:
        return Node.spec(self, probe)

    def derive_traits(self) -> Traits:
        return self.above.recounted(self.name).widened(1)

    def _check_sizes(self, sizes: Indices, place: BatchField) -> None:
        pass

    def _read(self, run: Run, seeds: SeedContext, cursor: Cursor) -> Iterator[_Tokens | Failure]:
        patience = Patience(run, self, seeds)
        for item in patience.watching(run.stream(self.upstream, seeds, cursor)):
            for tokens in [item] if isinstance(item, Failure) else self._isolated(item, run.context):
                if isinstance(tokens, Failure):
                    yield from [] if isinstance(tokens, Uneven) else [tokens]
                elif len(tokens.sizes):
                    patience.renew()
                    yield tokens

    def _isolated(self, chunk: Chunk, context: TaskContext) -> Iterator[_Tokens | Failure]:
        labels = chunk.data.columns.get("labels") if isinstance(chunk.data, Fields) else None
        if isinstance(labels, Sequences) and "input_ids" in self.fields and "labels" not in self.fields:
            warnings.warn(
                "pack drops 'labels', so every token would be trained on; name it in fields, or drop it with keep",
                stacklevel=1,
            )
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
            fields.append(flat.astype(np.int64) if not len(flat) and flat.dtype == np.float64 else flat)
            self._fillers(name, fields[-1])
        self._check_sizes(sizes := lengths + (self.eos is not None), place)
        filled = np.flatnonzero(sizes)
        return _Tokens(chunk.holding(Fields(dict, {}, len(chunk))).take(filled), lengths[filled], sizes[filled], fields)

    def _fillers(self, name: str, flat: NDArray[Any]) -> list[Any]:
        """That field's `eos` and `pad_value`."""
        options = {"eos": self.eos or 0, "pad_value": self.pad_value}
        return [
            exactly(one.get(name, 0) if isinstance(one, Mapping) else one, _given_type(flat), f"{what} for {name!r}")
            for what, one in options.items()
        ]

    def _rows(self, tokens: _Tokens, segments: Segments, owners: Indices, offsets: Indices) -> Chunk:
        """A row is known by one of its sequences, and the token of that with which it starts."""
        columns: dict[str, Column] = {
            name: segments.tokens(flat, *self._fillers(name, flat))
            for name, flat in zip(self.fields, tokens.fields, strict=True)
        }
        columns |= {"segment_ids": segments.segment_ids(), "positions": segments.positions()}
        first = tokens.sequences.take(owners)
        keys, origins = child_keys(first.keys, offsets), origins_of_parts(first.origins, offsets)
        return Chunk(Fields(dict, columns, len(owners)), keys, origins, first.cursors)


class _EndToEnd(_Pack):
    def open(self, run: Run, seeds: SeedContext, cursor: Cursor) -> Iterator[Item]:
        """A cursor has the sequence in which the row starts, and how many of its tokens earlier rows have."""
        above, (used,) = split_cursor(cursor, 0)
        held: list[_Tokens] = []
        count = -used
        for tokens in self._read(run, seeds, above):
            if isinstance(tokens, Failure):
                yield tokens
                continue
            held.append(tokens)
            if (count := count + int(tokens.sizes.sum())) >= self.length:
                tokens, size, count = _joined(held), count - count % self.length, count % self.length
                yield self._cut(tokens, used, size)
                whole = int(np.searchsorted(np.cumsum(tokens.sizes), used + size, "right"))
                held, used = [tokens.part(whole)] if count else [], used + size - int(tokens.sizes[:whole].sum())
        if count > 0:
            yield self._cut(_joined(held), used, count)

    def _cut(self, tokens: _Tokens, used: int, size: int) -> Chunk:
        """The rows for `size` tokens, after the first `used`."""
        begins, borders = starts_of(tokens.sizes) - used, np.arange(0, size, self.length)
        cuts = np.sort(np.concatenate([borders, begins[(begins > 0) & (begins < size) & (begins % self.length > 0)]]))
        owners, sizes = np.searchsorted(begins, cuts, "right") - 1, np.diff(cuts, append=size)
        offsets, firsts = cuts - begins[owners], np.searchsorted(cuts, borders)
        starts, counts = (
            starts_of(tokens.lengths)[owners] + offsets,
            np.minimum(sizes, tokens.lengths[owners] - offsets),
        )
        segments = Segments(self.length, np.append(firsts, len(cuts)), sizes, starts, counts)
        rows = self._rows(tokens, segments, owners[firsts], offsets[firsts])
        return rows.with_cursors(rows.cursors, offsets[firsts])


class _BestFit(_Pack):
    """Places the sequences of a window, longest first, each in the fullest row that has room."""

    def parameters(self) -> dict[str, Any]:
        return {**super().parameters(), "split": False}

    def _check_sizes(self, sizes: Indices, place: BatchField) -> None:
        if len(over := np.flatnonzero(sizes > self.length)):
            raise ValueError(
                f"{place.name_row(over[0])} has {sizes[over[0]]} tokens{' with its eos' * (self.eos is not None)}, "
                f"more than a row of pack({self.length}, split=False); cut it with max_length, or filter such sequences"
            )

    def open(self, run: Run, seeds: SeedContext, cursor: Cursor) -> Iterator[Item]:
        """A cursor has the window's first sequence, and the number of the row."""
        above, (first,) = split_cursor(cursor, 0)
        budget = self.length * (_ROWS_IN_LANES_WINDOW if self.above.lanes else _ROWS_IN_WINDOW)
        held: list[_Tokens] = []
        count = 0
        for tokens in self._read(run, seeds, above):
            if isinstance(tokens, Failure):
                yield tokens
                continue
            held.append(tokens)
            count += int(tokens.sizes.sum())
            while count > budget:
                tokens = _joined(held)
                window = tokens.part(0, int(np.searchsorted(np.cumsum(tokens.sizes), budget, "right")))
                yield self._fitted(window, first)
                held, count, first = [tokens.part(len(window.sizes))], count - int(window.sizes.sum()), 0
        if count:
            yield self._fitted(_joined(held), first)

    def _fitted(self, window: _Tokens, first: int) -> Chunk:
        by_size = np.argsort(-window.sizes, kind="stable")
        fitted = _native.best_fit(window.sizes[by_size], self.length)
        # Rows go by the place of their longest sequence. In the order of fitting, they would go from long to short.
        longest, rows = by_size[np.unique(fitted, return_index=True)[1]], np.empty_like(fitted)
        rows[by_size] = longest[fitted]
        order, owners = np.argsort(rows, kind="stable"), np.sort(longest)
        firsts = np.append(np.searchsorted(rows[order], owners), len(order))
        starts, counts = starts_of(window.lengths)[order], window.lengths[order]
        chunk = self._rows(
            window, Segments(self.length, firsts, window.sizes[order], starts, counts), owners, 0 * owners
        )
        cursors = window.sequences.cursors[0 * owners], np.arange(len(owners))
        return chunk.with_cursors(*cursors).take(slice(first, None))
