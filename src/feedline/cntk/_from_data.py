"""Minibatch sources without deserializers: a user's own, and one over data in memory."""

from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np

from feedline import _checks, _tree
from feedline._columns.sequences import Sequences
from feedline._memory import Pool
from feedline.cntk._arguments import check_device, whole_number
from feedline.cntk._data import MinibatchData
from feedline.cntk._streams import (
    FULL_DATA_SWEEP,
    INFINITELY_REPEAT,
    HasStreams,
    Minibatch,
    SetupError,
    StreamInformation,
)
from feedline.errors import StateError


class UserMinibatchSource(HasStreams):
    """The base of your own source: override `stream_infos` and `next_minibatch` and, to resume, those for checkpoints.

    Example:
        >>> import feedline.cntk as io
        >>> class Ones(io.UserMinibatchSource):
        ...     def stream_infos(self):
        ...         return [io.StreamInformation("x", 0, "dense", np.float32, (2,))]
        ...
        ...     def next_minibatch(self, num_samples, number_of_workers, worker_rank, device=None):
        ...         rows = np.ones((num_samples, 2))
        ...         return {self.streams.x: io.MinibatchData(rows, num_samples, num_samples, False)}
        >>> [one.num_samples for one in Ones().next_minibatch(4, 1, 0).values()]
        [4]
    """

    def next_minibatch(
        self, num_samples: int, number_of_workers: int, worker_rank: int, device: Any = None
    ) -> Mapping[StreamInformation, MinibatchData]:
        """Gives a `MinibatchData` for each stream.

        Args:
            num_samples: The most samples, over all workers.
            number_of_workers: The number of ranks.
            worker_rank: This rank.
            device: Where the data should be.
        """
        raise NotImplementedError("override next_minibatch to return MinibatchData by StreamInformation")

    def get_checkpoint_state(self) -> dict[str, Any]:
        """Gives what it takes to resume; by default nothing."""
        return {}

    def restore_from_checkpoint(self, state: Mapping[str, Any]) -> None:
        """Goes on from a checkpoint.

        Args:
            state: What `get_checkpoint_state` gave.
        """
        if state:
            raise NotImplementedError("override restore_from_checkpoint to take what get_checkpoint_state returns")

    def is_infinite(self) -> bool:
        """Tells whether it never ends."""
        return False


def _stream(given: Any) -> Any:
    """CNTK's (data, type) needs no type here: a list of arrays is a list of sequences."""
    data = given[0] if isinstance(given, tuple) else given
    if isinstance(data, list) and data and all(hasattr(item, "shape") and item.shape for item in data):
        return Sequences.of_list(data)
    return data.tocsr() if _tree.is_sparse(data) else np.asarray(data)


class MinibatchSourceFromData(UserMinibatchSource):
    """Slices data in memory, in order. A minibatch stops at the end of the data. Its methods are those of its base.

    Args:
        data_streams: For each name an array, a CSR matrix, or a list of sequences.
        max_samples: Ends after so many samples.

    Example:
        >>> import feedline.cntk as io
        >>> source = io.MinibatchSourceFromData({"x": np.ones((4, 2), np.float32)})
        >>> [source.next_minibatch(3)[source.streams.x].num_samples for _ in range(3)]
        [3, 1, 3]
    """

    def __init__(self, data_streams: Mapping[str, Any], max_samples: int = INFINITELY_REPEAT) -> None:
        self._data = {name: _stream(data_streams[name]) for name in data_streams}
        counts = {
            name: len(data) if isinstance(data, Sequences) else data.shape[0] for name, data in self._data.items()
        }
        if len(set(counts.values())) != 1 or 0 in counts.values():
            raise SetupError(f"there must be streams, all with the same number of rows above 0, but they have {counts}")
        self._count = max(counts.values())
        lengths = [
            d.lengths if isinstance(d, Sequences) else np.ones(self._count, np.int64) for d in self._data.values()
        ]
        self._ends = np.cumsum(np.pad(lengths, ((0, 0), (1, 0))), axis=1)
        self._limit = whole_number("max_samples", max_samples, least=0)
        self._cursor = self._total = 0
        self._infos = []
        for number, (name, data) in enumerate(self._data.items()):
            rows = data.take(slice(1)).flat(Pool()) if isinstance(data, Sequences) else data
            storage = "sparse" if _tree.is_sparse(rows) else "dense"
            self._infos.append(StreamInformation(name, number, storage, rows.dtype, rows.shape[1:]))

    def stream_infos(self) -> Iterable[StreamInformation]:
        return list(self._infos)

    def is_infinite(self) -> bool:
        return self._limit == INFINITELY_REPEAT

    def next_minibatch(
        self, num_samples: int, number_of_workers: int = 1, worker_rank: int = 0, device: Any = None
    ) -> dict[StreamInformation, MinibatchData]:
        size = whole_number("num_samples", num_samples, least=1)
        workers = whole_number("number_of_workers", number_of_workers, least=1)
        rank, begin = _checks.integer("worker_rank", worker_rank, least=0, most=workers - 1), self._cursor
        check_device(device)
        if self._total >= self._limit or (self._limit == FULL_DATA_SWEEP and self._total and not begin):
            return {}
        room = min(size, self._limit - self._total, int(self._ends.max()))
        end = max(begin + 1, min(int(ends.searchsorted(ends[begin] + room, "right")) - 1 for ends in self._ends))
        self._total += int((self._ends[:, end] - self._ends[:, begin]).max())
        self._cursor = end % self._count
        rows, last = np.arange(begin + rank, end, workers), end == self._count or self._total >= self._limit
        minibatch = Minibatch()
        for info, data in zip(self._infos, self._data.values(), strict=True):
            if isinstance(data, Sequences):
                part, pool = data.take(rows), Pool()
                minibatch[info] = MinibatchData._of_flat(part.flat(pool), part.lengths, last, pool)
            else:
                minibatch[info] = MinibatchData(data[rows], len(rows), len(rows), last)
        return minibatch

    def get_checkpoint_state(self) -> dict[str, Any]:
        return {"cursor": self._cursor, "total_num_samples": self._total, "version": 1}

    def restore_from_checkpoint(self, checkpoint: Mapping[str, Any]) -> None:
        cursor, total = checkpoint.get("cursor", -1), checkpoint.get("total_num_samples", -1)
        if checkpoint.get("version", 1) != 1 or not 0 <= cursor < self._count or total < 0:
            raise StateError(
                f"the checkpoint {dict(checkpoint)} is not of version 1, or not of these {self._count} rows"
            )
        self._cursor, self._total = cursor, total
