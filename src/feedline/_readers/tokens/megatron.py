"""Megatron's `.bin` and `.idx`, as `megatron/core/datasets/indexed_dataset.py` writes them.

After its header, the index has each sequence's length and byte offset; then the first sequence of each document, and
the end of the last; then, for multimodal data, a byte for each sequence.
"""

import struct

import numpy as np

from feedline._columns.joining import count_within, starts_of
from feedline._columns.keys import Indices
from feedline._memory import Bytes
from feedline._readers.tokens.documents import Documents
from feedline.errors import DataError

_MAGIC = b"MMIDIDX\0\0"
_HEADER = struct.Struct("<9sQBQQ")  # the magic, the version, the type, the sequences, the documents plus one
_DTYPES = {1: "u1", 2: "i1", 3: "<i2", 4: "<i4", 5: "<i8", 6: "<f8", 7: "<f4", 8: "<u2"}


class MegatronDocuments(Documents):
    def __init__(self, data: Bytes, index: Bytes, path: str, index_path: str) -> None:
        self._path, self._index_path = path, index_path
        if len(index) < _HEADER.size or index[: len(_MAGIC)].tobytes() != _MAGIC:
            raise self._damaged("it does not start as Megatron's does")
        _, version, code, sequences, borders = _HEADER.unpack(index[: _HEADER.size].tobytes())
        if version != 1 or code not in _DTYPES:
            raise self._damaged(f"it has the version {version} and the type {code}; known are 1, and 1 to 8")
        offsets_at = _HEADER.size + 4 * sequences
        size = offsets_at + 8 * sequences + 8 * borders
        if len(index) not in (size, size + sequences) or not borders:
            raise self._damaged(f"it has {len(index):,} bytes, but its header asks for {size:,}; is it cut off?")
        self._lengths = index[_HEADER.size : offsets_at].view("<i4")
        self._offsets = index[offsets_at : offsets_at + 8 * sequences].view("<i8")
        self._borders = index[offsets_at + 8 * sequences : size].view("<i8")
        if self._borders[0] or not 0 <= self._borders[-1] <= sequences:
            raise self._damaged("its documents do not fit its sequences")
        dtype = np.dtype(_DTYPES[code])
        # The writer puts the last sequence last, so a good index is never read whole.
        ends = (self._offsets[at] + self._lengths[at] * np.int64(dtype.itemsize) for at in (slice(-1, None), ...))
        if not any((wanted := int(one.max(initial=0))) == len(data) for one in ends) or len(data) % dtype.itemsize:
            problem = f"{path} has {len(data):,} bytes, but {index_path} describes {wanted:,}"
            raise DataError(f"{problem}; it is cut off, or the two do not belong together", path=path)
        self.tokens = data.view(dtype)

    def _damaged(self, problem: str, record: int | None = None) -> DataError:
        return DataError(f"cannot read the index {self._index_path}: {problem}", path=self._index_path, record=record)

    def __len__(self) -> int:
        """A sequence after the last document's end, as where `end_document` was never called, is one by itself."""
        return len(self._borders) - 1 + len(self._lengths) - int(self._borders[-1])

    def _first_sequences(self, documents: Indices) -> Indices:
        listed = np.minimum(documents, len(self._borders) - 1)
        return np.asarray(self._borders[listed] + (documents - listed))

    def runs(self, documents: Indices) -> tuple[Indices, Indices, Indices]:
        firsts, ends = self._first_sequences(documents), self._first_sequences(documents + 1)
        self._refuse(documents[(firsts < 0) | (ends < firsts) | (ends > len(self._lengths))])
        sizes = ends - firsts
        sequences = firsts.repeat(sizes) + count_within(sizes)
        starts, odd = np.divmod(self._offsets[sequences], self.tokens.itemsize)
        counts = self._lengths[sequences].astype(np.int64)
        self._refuse(
            documents.repeat(sizes)[(odd > 0) | (starts < 0) | (counts < 0) | (starts > len(self.tokens) - counts)]
        )
        sums = np.concatenate([[0], np.cumsum(counts)])
        return starts, counts, sums[np.cumsum(sizes)] - sums[starts_of(sizes)]

    def _refuse(self, documents: Indices) -> None:
        if len(documents):
            raise self._damaged(f"it puts document {documents[0]} outside of {self._path}", int(documents[0]))
