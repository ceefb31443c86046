"""Tokens end to end: bare, as `.npy`, or after the header that llm.c writes."""

import io
from collections.abc import Iterator
from typing import Any

import numpy as np
from numpy.lib import format as npy
from numpy.typing import NDArray

from feedline._columns.keys import Indices
from feedline._memory import Bytes
from feedline._readers.tokens.documents import Documents
from feedline._storage.files import File
from feedline._storage.indexes import Notes, index_of
from feedline.errors import DataError

_LLM_C_DTYPES, _LLM_C_HEADER_BYTES = {(20240520, 1): "<u2", (20240801, 7): "<u4"}, 1024  # by magic and version
_MOST_NPY_HEADER_BYTES = 1 << 16
_TOKENS_AT_ONCE = 1 << 20


def _layout(data: Bytes, dtype: np.dtype[Any] | None) -> tuple[int, tuple[int, ...], np.dtype[Any]]:
    """Where the tokens start, their shape and their type. OLMo's bare files are named .npy, so the name is no guide."""
    if data[:6].tobytes() == npy.MAGIC_PREFIX:
        header = io.BytesIO(data[:_MOST_NPY_HEADER_BYTES].tobytes())
        read = npy.read_array_header_1_0 if npy.read_magic(header) == (1, 0) else npy.read_array_header_2_0
        shape, by_column, own = read(header)
        if own.kind not in "iu" or len(shape) not in (1, 2) or (by_column and len(shape) == 2):
            raise ValueError(f"it has {own} of shape {shape}, and not integers in one run or row after row")
        return header.tell(), shape, own
    words = data[:12].view("<i4").tolist() if len(data) >= 12 else []
    if name := _LLM_C_DTYPES.get(tuple(words[:2])):
        return _LLM_C_HEADER_BYTES, (words[2],), np.dtype(name)
    if dtype is None:
        raise ValueError("it has no .idx beside it. If it is a flat file, pass its dtype, such as 'uint16', and eos")
    return 0, (-(-len(data) // dtype.itemsize),), dtype


def _tokens_in(data: Bytes, dtype: np.dtype[Any] | None, path: str) -> NDArray[Any]:
    try:
        start, shape, dtype = _layout(data, dtype)
    except Exception as error:  # NumPy parses its header as Python, and passes on whatever that raises
        raise DataError(f"cannot read {path}: {error}", path=path) from error
    if min(shape) < 0 or len(data) != (size := start + int(np.prod(shape, dtype=object)) * dtype.itemsize):
        problem = f"its {len(data):,} bytes are not whole tokens of {dtype}" + f" of shape {shape}" * bool(start)
        raise DataError(f"cannot read {path}: {problem}; is it cut off?", path=path)
    return data[start:size].view(dtype).reshape(shape)


class FlatDocuments(Documents):
    def __init__(self, data: Bytes, file: File, path: str, dtype: np.dtype[Any] | None, eos: int | None) -> None:
        array = _tokens_in(data, dtype, path)
        self.tokens, self._eos = array.reshape(-1), eos
        if eos is not None and not np.iinfo(array.dtype).min <= eos <= np.iinfo(array.dtype).max:
            raise DataError(f"the tokens of {path} are read as {array.dtype}, which cannot hold eos={eos}", path=path)
        if eos is not None:
            self._borders = index_of(file, f"tokens {array.dtype.str} {eos}", self._scan).offsets
            if len(self._borders) == 2 and self.tokens[-1] != eos and len(self.tokens) > _TOKENS_AT_ONCE:
                problem = f"none of the {len(self.tokens):,} tokens of {path} is {eos}"
                raise DataError(f"{problem}; are eos and the type {array.dtype} right?", path=path)
        elif array.ndim == 2:
            self._borders = np.arange(len(array) + 1) * array.shape[1]
        else:
            raise ValueError(
                f"{path} does not say where its documents end, so pass eos. For runs of a fixed length, give the "
                "mapped array to from_windows"
            )

    def _scan(self, notes: Notes) -> Iterator[Indices]:
        yield np.zeros(1, np.int64)
        for start in range(0, len(self.tokens), _TOKENS_AT_ONCE):
            yield np.flatnonzero(self.tokens[start : start + _TOKENS_AT_ONCE] == self._eos) + start + 1
        if len(self.tokens) and self.tokens[-1] != self._eos:
            yield np.array([len(self.tokens)])

    def __len__(self) -> int:
        return len(self._borders) - 1

    def runs(self, documents: Indices) -> tuple[Indices, Indices, Indices]:
        starts = self._borders[documents]
        counts = self._borders[documents + 1] - starts
        return starts, counts, counts
