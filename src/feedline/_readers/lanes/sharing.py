"""A file that cannot be cut, whose records several lanes take in turn. A rank's lanes decode it once between them."""

import threading
from collections import deque
from collections.abc import Callable, Iterator, Sequence

import numpy as np

from feedline._readers.raw import Damage, Raw

_WAITING_BYTES = 1 << 23  # for one lane, unless its shuffle window is larger

Blocks = Iterator[Raw | Damage]


class _Queue:
    def __init__(self) -> None:
        self.blocks: deque[Raw | Damage] = deque()
        self.rows = self.bytes = 0
        self.gone = -1  # the last place that has been taken or dropped

    def add(self, block: Raw | Damage, window: int) -> None:
        while self.bytes > _WAITING_BYTES and self.rows > window:
            self.pop()
        self.blocks.append(block)
        self._count(block, 1)

    def pop(self) -> Raw | Damage:
        self._count(block := self.blocks.popleft(), -1)
        self.gone = int(block.places[-1]) if isinstance(block, Raw) else block.place
        return block

    def _count(self, block: Raw | Damage, sign: int) -> None:
        if isinstance(block, Raw):
            self.rows, self.bytes = self.rows + sign * len(block), self.bytes + sign * len(block) * block.row_bytes()


class SharedFile:
    """A lane that falls too far behind the others, or comes too late, decodes the file by itself."""

    def __init__(self, read: Callable[[], Blocks], own: Sequence[int], turns: int, window: int) -> None:
        """`own` has the turns of this rank's lanes."""
        self._read, self._turns, self._window = read, turns, window
        self._queues = {turn: _Queue() for turn in own}
        self._blocks, self._records, self._lock = read(), 0, threading.Lock()
        self._error: BaseException | None = None

    @property
    def is_awaited(self) -> bool:
        return bool(self._queues)

    def blocks(self, turn: int, first: int) -> Blocks:
        """Those with the records from the place `first` on, and maybe earlier ones."""
        try:
            while True:
                with self._lock:
                    if (queue := self._queues.get(turn)) is None or queue.gone >= first:
                        break
                    if not queue.blocks and not self._decode_more():
                        return
                    block = queue.pop() if queue.blocks else None
                    first = max(first, queue.gone + 1)
                if block is not None:
                    yield block
        finally:
            self._queues.pop(turn, None)
        for block in SharedFile(self._read, [turn], self._turns, 0).blocks(turn, 0):
            if isinstance(block, Damage):
                yield from [block] * (block.place >= first)
            elif block.places[-1] >= first:
                yield block.take(slice(int(np.searchsorted(block.places, first)), None))

    def _decode_more(self) -> bool:
        if self._error:  # the generator has ended with it, which must not pass for the end of the file
            raise self._error
        try:
            block = next(self._blocks, None)
        except BaseException as error:
            self._error = error
            raise
        if block is None:
            return False
        for turn, queue in list(self._queues.items()):
            if isinstance(block, Damage):
                queue.add(block, self._window)
            elif len(rows := np.arange((turn - self._records) % self._turns, len(block), self._turns)):
                queue.add(block.take(rows).compact(), self._window)
        self._records += len(block) if isinstance(block, Raw) else 0
        return True
