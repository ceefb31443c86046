"""The last part of a batch's way: functions after `prefetch`, the move to a device, and functions after that."""

from collections.abc import Generator, Iterator, Sequence
from typing import Any

from feedline._columns.chunk import Chunk
from feedline._columns.columns import Fields, Objects
from feedline._columns.context import TaskContext
from feedline._compile.program import Program
from feedline._devices.target import Target
from feedline._ops.stage import Stage
from feedline._ops.stream import Cursor
from feedline._runtime.run import EpochRun


def deliveries(
    program: Program, run: EpochRun, cursor: Cursor, count: int | None, to: Target | None
) -> Iterator[Chunk]:
    """Chunks of `Objects`. With a target they hold what it has sent, for `received`."""
    source = run.chunks(cursor, count)
    if to and to.copies and run.has_threads and not program.in_consumer:
        return run.read_by_consumer(_sent(source, to, run.context), sent_ahead=True)
    chunks = run.read_by_consumer(source, sent_ahead=False)
    if stages := program.in_consumer:
        rows = (chunk.take(slice(row, row + 1)) for chunk in chunks for row in range(len(chunk)))
        chunks = (_applied(row, stages, run.context) for row in rows)
    return _sent(chunks, to, run.context) if to else chunks


def received(sent: Any, row: Chunk, program: Program, to: Target, context: TaskContext) -> Any:
    """In the consumer's own thread. `row` tells where the element comes from."""
    chunk = row.holding(Objects([to.receive(sent)]))
    return _applied(chunk, program.on_device, context).data.values(context)[0]


def _applied(chunk: Chunk, stages: Sequence[Stage], context: TaskContext) -> Chunk:
    for stage in stages:
        chunk = stage.apply(chunk, context)
    return chunk.holding(Objects(chunk.data.values(context)))


def _sent(chunks: Iterator[Chunk], to: Target, context: TaskContext) -> Generator[Chunk, None, None]:
    """An element that fails comes after those before it. A device gets one at a time, as its memory is scarce."""
    for chunk in chunks:
        items, sent, first = chunk.data.values(context)[::-1], [], 0
        chunk = chunk.holding(Fields(dict, {}, len(chunk)))
        while items:
            try:
                sent.append(to.send(items.pop()))
            except Exception as error:
                name = context.name_sample(chunk.origins[first + len(sent)])
                error.add_note(f"in to(), on the element that starts with {name}")
                yield from [chunk.take(slice(first, first + len(sent))).holding(Objects(sent))] if sent else []
                raise
            if to.copies or not items:
                yield chunk.take(slice(first, first + len(sent))).holding(Objects(sent))
                sent, first = [], first + len(sent)
