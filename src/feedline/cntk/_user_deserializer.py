"""A user's own deserializer, as an indexable source."""

import threading
from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np
import scipy.sparse

from feedline import _checks, _tree
from feedline._columns.columns import Column, Fields
from feedline._columns.joining import scatter
from feedline._columns.keys import Indices
from feedline._columns.permutation import groups
from feedline._columns.sequences import Sequences
from feedline.cntk._deserializers import Deserializer
from feedline.cntk._streams import SetupError, StreamInformation
from feedline.dataset import Dataset
from feedline.errors import DataError
from feedline.source import BuiltInSource

KEPT_BYTES = 1 << 30


class UserDeserializer:
    """The base of your own deserializer. Override its three methods. For a join, its keys count up from 0.

    Example:
        >>> import feedline.cntk as io
        >>> class Ones(io.UserDeserializer):
        ...     def stream_infos(self):
        ...         return [io.StreamInformation("x", 0, "dense", np.float32, (2,))]
        ...
        ...     def num_chunks(self):
        ...         return 3
        ...
        ...     def get_chunk(self, chunk_id):
        ...         return {"x": np.ones((5, 2), np.float32)}
        >>> io.MinibatchSource(Ones(), max_sweeps=1).next_minibatch(99)["x"].num_samples
        15
    """

    def stream_infos(self) -> Iterable[StreamInformation]:
        """Gives a `StreamInformation` for each stream."""
        raise NotImplementedError("override stream_infos to return a StreamInformation for each stream")

    def num_chunks(self) -> int:
        """Gives the number of chunks."""
        raise NotImplementedError("override num_chunks to return how many chunks there are")

    def get_chunk(self, chunk_id: int) -> Mapping[str, Any]:
        """For each stream: an array or CSR matrix with one sample per row, or a list of them, one per sequence.

        It must give the same each time, and is called from one thread at a time.

        Args:
            chunk_id: The chunk's number, from 0.
        """
        raise NotImplementedError("override get_chunk to return the data of a chunk")


def _sequences(data: Any, info: StreamInformation) -> Sequences:
    sparse, shape = info.storage_format == "sparse", info.sample_shape

    def samples(value: Any, is_one_sequence: bool = True) -> Any:
        if sparse:
            value = scipy.sparse.csr_matrix(value, dtype=info.dtype, copy=True)
        else:
            value = np.array(value.toarray() if _tree.is_sparse(value) else value, info.dtype)
            if is_one_sequence and value.shape == shape:
                value = value[None]
            elif value.ndim == 1 and (shape == (1,) or not value.size):
                value = value.reshape(len(value), *shape)
        if value.shape[1:] != shape:
            raise ValueError(f"expected samples of shape {shape}, found {value.shape[1:]}")
        return value

    if isinstance(data, list) and data:
        return Sequences.of_list(list(map(samples, data)))
    flat = samples(np.empty((0, *shape)) if isinstance(data, list) else data, False)
    return Sequences.of_flat(flat, np.ones(flat.shape[0], np.int64))


class _Chunks(BuiltInSource):
    """Keeps the latest chunks: as many as fit `KEPT_BYTES`, and at least those of two shuffling windows."""

    def __init__(self, user: UserDeserializer, window: int) -> None:
        self._user, self._least_kept = user, 2 * max(window, 1)
        self._kept: dict[int, tuple[Fields, int]] = {}
        self._kept_bytes = 0
        self._lock = threading.Lock()
        self.infos = list(user.stream_infos())
        if not self.infos:
            raise SetupError(f"{self._label()} has no streams")
        self.lengths: list[list[Indices]] = []  # sizes in samples and checkpoints need them all in advance
        for chunk in range(_checks.integer("num_chunks()", user.num_chunks(), least=1)):
            self.lengths.append(self._lengths_in(self._chunk(chunk)))
        self.starts = np.cumsum([0, *(len(lengths[0]) for lengths in self.lengths)])

    def __len__(self) -> int:
        return int(self.starts[-1])

    def _label(self) -> str:
        return type(self._user).__name__

    def _name_record(self, record: int) -> str:
        return f"sequence {record} of {self._label()}"

    @staticmethod
    def _lengths_in(fields: Fields) -> list[Indices]:
        return [column.lengths.copy() for column in fields.columns.values() if isinstance(column, Sequences)]

    def _load(self, chunk: int) -> tuple[Fields, int]:
        data, columns = self._user.get_chunk(chunk), {}
        where = f"chunk {chunk} of {self._label()}"
        for info in self.infos:
            try:
                columns[info.name] = _sequences(data[info.name], info)
            except (KeyError, ValueError, TypeError) as error:
                problem = "it is missing" if isinstance(error, KeyError) else error
                raise DataError(f"{where}, stream {info.name!r}: {problem}") from error
        counts = {name: len(column) for name, column in columns.items()}
        if len(set(counts.values())) > 1:
            raise DataError(f"{where}: expected the same number of sequences in each stream, found {counts}")
        fields = Fields(dict, columns, max(counts.values()))
        if chunk < len(self.lengths) and not np.array_equal(self._lengths_in(fields), self.lengths[chunk]):
            raise RuntimeError(f"{where} has other sequences than the first time that it was read")
        return fields, sum(column.samples.values.nbytes + column.spans.nbytes for column in columns.values())

    def _chunk(self, chunk: int) -> Fields:
        with self._lock:
            if (entry := self._kept.pop(chunk, None)) is None:
                entry = self._load(chunk)
                self._kept_bytes += entry[1]
            self._kept[chunk] = entry
            while self._kept_bytes > KEPT_BYTES and len(self._kept) > self._least_kept:
                self._kept_bytes -= self._kept.pop(next(iter(self._kept)))[1]
            return entry[0]

    def _columns(self, indices: Indices, origins: Indices) -> Column:
        rows, owners = np.arange(len(indices)), np.searchsorted(self.starts, indices, "right") - 1
        return scatter([(self._chunk(n).take(indices[at] - self.starts[n]), rows[at]) for n, at in groups(owners)])


def opened(user: UserDeserializer, window: int) -> Deserializer:
    source = _Chunks(user, window)
    lengths = [np.concatenate(parts) for parts in zip(*source.lengths, strict=True)]
    chunks = np.repeat(np.arange(len(source.lengths)), np.diff(source.starts))
    return Deserializer(source._label(), Dataset(source)._node, source.infos, np.arange(len(source)), lengths, chunks)
