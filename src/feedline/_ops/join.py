"""Joins lanes into one stream: an element of each in turn. Lane l belongs to rank l modulo the number of ranks."""

import dataclasses
import math
from collections.abc import Generator, Iterator, Sequence
from typing import Any, Self

import numpy as np

from feedline._columns.chunk import Chunk, SeedContext, join_chunks
from feedline._columns.joining import consolidated
from feedline._columns.keys import Indices
from feedline._ops.node import Binding, Node, Role, Run, Stream, Unary
from feedline._ops.stream import Cursor, Failure, Item, Reader, Skipped
from feedline._ops.traits import ENDLESS, Balance, Traits
from feedline._ops.turns import Rounds, Turns

_ROUNDS_AT_ONCE = 256  # that are worth waiting for, so that the work for each lane is spread over many rows
_LEAST_BYTES, _BYTES_FOR_A_LANE = 1 << 23, 1 << 17  # of a joined chunk


class _Lane:
    def __init__(self, slot: int, count: int, items: Iterator[Item]) -> None:
        self.slot, self.count, self.reader = slot, count, Reader(items)
        self._enough = 1

    def top_up(self) -> None:
        """With one chunk at most: while the join waits for this lane, the others get no further."""
        if self.reader.available < self._enough and (chunk := self.reader.read_on()) is not None:
            self._enough = min(max(len(chunk) // 2, 1), _ROUNDS_AT_ONCE)


class Join(Unary, Stream):
    """Of all lanes, where nothing shards them."""

    name = "join"
    ranks: int = 1
    rank: int = 0
    surveying: bool = False

    def bind(self, binding: Binding) -> Self:
        return self.over(self.bound_input(binding, dealt_to=1, unordered=ENDLESS), surveying=binding.surveying)

    def label(self) -> str:
        return f"join({self.above.lanes} lanes)"

    def order_entry(self, inputs: list[Any]) -> dict[str, Any] | None:
        return None

    def derive_traits(self) -> Traits:
        return self.above._replace(lanes=0, joined=self.ranks, cursor_width=2)

    def open(self, run: Run, seeds: SeedContext, cursor: Cursor) -> Iterator[Item]:
        if self.surveying:
            items = run.stream(self.upstream, seeds, None)
            yield from (item.with_cursors(0, 0) if isinstance(item, Chunk) else item for item in items)
            return
        own, tag = range(self.rank, self.above.lanes, self.ranks), run.ledger.tag_for(self, cursor)
        turns = run.ledger.loaded[tag] if cursor else Turns(0, {lane: [0] for lane in own})
        rows = turns.of(own, self.above.cursor_width)
        streams = [
            self._rest(run, seeds._replace(lane=lane, beside=own), row) for lane, row in zip(own, rows, strict=True)
        ]
        position, table = turns.position, np.zeros((len(own), 1 + self.above.cursor_width), np.int64)
        for slot, row in enumerate(rows):
            table[slot, : len(row)] = row
        with run.side_by_side(streams) as opened:
            for taken in _in_turn([_Lane(slot, rows[slot][0], items) for slot, items in enumerate(opened)]):
                if isinstance(taken, Skipped):
                    taken.tally.report(taken.error, taken.sample, "Skipped")
                elif isinstance(taken, Failure):
                    yield taken
                else:
                    chunk, slots = taken
                    rounds = Rounds(run.ledger.next_ticket(tag), position, own, table, slots, chunk.cursors)
                    run.ledger.add(tag, rounds)
                    position, table = position + len(chunk) * self.ranks, rounds.table_after(len(chunk))
                    yield chunk.with_cursors(tag, np.arange(rounds.ticket, rounds.end))

    def _rest(self, run: Run, seeds: SeedContext, row: Sequence[int]) -> Generator[Item, None, None]:
        """What follows a lane's last element."""
        again = bool(row[0])
        for item in run.stream(self.upstream, seeds, row[1:] if again else None):
            if again and isinstance(item, Chunk):
                item, again = item.take(slice(1, None)), False
            if not isinstance(item, Chunk) or len(item):
                yield item


def _in_turn(lanes: list[_Lane]) -> Iterator[tuple[Chunk, Indices] | Failure]:
    """Rows with the slots of their lanes. The next is from the first of the lanes that have given fewest."""
    width, most_bytes = 1, max(_LEAST_BYTES, len(lanes) * _BYTES_FOR_A_LANE)
    while lanes:
        fewest, ready = min(lane.count for lane in lanes), list[_Lane]()
        for lane in [lane for lane in lanes if lane.count == fewest][:width]:
            lane.top_up()
            if not ready:
                yield from lane.reader.fill(1)
            if lane.reader.available:
                ready.append(lane)
            elif not lane.reader.ended:  # a failure is next, and must wait for the rows before it
                break
        # The first rows do not wait for all lanes to open.
        lanes, width = (
            [lane for lane in lanes if lane.reader.available or not lane.reader.ended],
            min(2 * width, ENDLESS),
        )
        if ready:
            rounds = min(lane.reader.available for lane in ready) if len(ready) == len(lanes) else 1
            rounds = min(rounds, most_bytes // (len(ready) * ready[0].reader.row_bytes() + 1) + 1)
            chunk = join_chunks([part for lane in ready for part in lane.reader.read_parts(rounds)])
            for lane in ready:
                lane.count += rounds
            chunk = chunk.holding(consolidated(chunk.data))
            if rounds > 1 and len(ready) > 1:
                chunk = chunk.take(np.arange(len(chunk)).reshape(-1, rounds).T.ravel())
            yield chunk, np.array([lane.slot for lane in ready])


class ShardedJoin(Join):
    """Of one rank's lanes."""

    name = "shard"
    role = Role.SHARD
    num_shards: int | None = None
    index: int | None = None
    even: bool = True

    def bind(self, binding: Binding) -> Self:
        ranks, rank = (self.num_shards, self.index or 0) if self.num_shards else (binding.world, binding.rank)
        check_divides(ranks, self.above.lanes)
        bound = super().bind(dataclasses.replace(binding, is_sharded=ranks > 1))
        return dataclasses.replace(bound, ranks=ranks, rank=rank, num_shards=ranks, index=rank)

    def label(self) -> str:
        return f"shard(num_shards={self.num_shards}, index={self.index}, even={self.even})"

    def order_entry(self, inputs: list[Any]) -> dict[str, Any]:
        return {"op": self.name, "even": self.even}

    def derive_traits(self) -> Traits:
        traits = super().derive_traits().sharded(self.num_shards, self.index, self.even)
        return traits._replace(balance=Balance.UNKNOWN) if self.ranks > 1 else traits


def check_divides(ranks: int, lanes: int) -> None:
    if lanes % ranks:
        low = [count for count in range(1, math.isqrt(lanes) + 1) if not lanes % count]
        counts = ", ".join(map(str, sorted({*low, *(lanes // count for count in low)})))
        raise ValueError(
            f"{ranks} ranks cannot have equal shares of {lanes} lanes. Use one of {counts} ranks or, for a new run, a "
            f"multiple of {ranks} lanes, such as {-(-lanes // ranks) * ranks}"
        )


def joined(root: Node, prefetched: Node) -> dict[Node, Node]:
    """What takes the place of each of a pipeline's last nodes, when its lanes are joined without a `shard`.

    They are joined before a final batch, or else at the end; but functions after `prefetch` stay with the consumer.
    """
    last, node = list[Unary](), root
    while isinstance(node, Unary) and node.role is Role.ONE_TO_ONE:
        last, node = [node, *last], node.upstream
    if isinstance(node, Unary) and node.role is Role.BATCH:
        last = [node, *last]
    else:
        last = next((last[number:] for number, one in enumerate(last) if one.upstream is prefetched), [])
    node, replaced = Join(last[0].upstream if last else root), dict[Node, Node]()
    for one in last:
        node = replaced[one] = one.over(node)
    return replaced or {root: node}
