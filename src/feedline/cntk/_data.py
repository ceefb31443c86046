"""One stream's part of a minibatch."""

from __future__ import annotations

from typing import Any

import numpy as np
from numpy.typing import NDArray

from feedline import _tree
from feedline._columns.joining import starts_of
from feedline._columns.keys import Indices
from feedline._columns.sequences import Sequences
from feedline._memory import Pool
from feedline.tensor import Tensor


class MinibatchData:
    """One stream of a minibatch.

    Its `data` is a padded `Tensor` of `shape` or, for a sparse stream, a CSR matrix with a row for each real sample.

    Args:
        value: An array or sparse matrix with a row for each sample, or a list of those, one for each sequence.
        num_sequences: How many sequences it has.
        num_samples: How many samples those have in all.
        sweep_end: Whether it ends a sweep.

    Example:
        >>> import feedline.cntk as io
        >>> io.MinibatchData([np.ones((3, 2)), np.ones((1, 2))], 2, 4, False).mask.tolist()
        [[2, 1, 1], [2, 0, 0]]
    """

    def __init__(self, value: Any, num_sequences: int, num_samples: int, sweep_end: bool) -> None:
        self._lengths: Indices | None = None
        self._continued: NDArray[np.bool_] | None = None
        if isinstance(value, list):
            sequences = Sequences.of_list([item if _tree.is_sparse(item) else np.asarray(item) for item in value])
            self._fill(sequences.flat(pool := Pool()), sequences.lengths, None, pool)
        else:
            self.data: Any = value.tocsr() if _tree.is_sparse(value) else Tensor.from_array(value)
            self.shape: tuple[int, ...] = self.data.shape
        self.num_sequences, self.num_samples, self.sweep_end = num_sequences, num_samples, bool(sweep_end)

    @classmethod
    def _of_flat(
        cls,
        flat: Any,
        lengths: Indices,
        sweep_end: bool,
        pool: Pool,
        steps: int | None = None,
        continued: NDArray[np.bool_] | None = None,
    ) -> MinibatchData:
        """Takes over `flat`, the aligned samples of all sequences end to end."""
        self = cls.__new__(cls)
        self._fill(flat, lengths, steps, pool)
        self._continued = continued if continued is not None and continued.any() else None
        self.num_sequences, self.num_samples, self.sweep_end = len(lengths), flat.shape[0], sweep_end
        return self

    def _fill(self, flat: Any, lengths: Indices, steps: int | None, pool: Pool) -> None:
        self._lengths = lengths
        self.shape = (len(lengths), steps or int(lengths.max(initial=0)), *flat.shape[1:])
        self.data = Tensor._over(self._padded(flat, pool)) if isinstance(flat, np.ndarray) else flat

    def _real(self) -> NDArray[np.bool_]:
        assert self._lengths is not None
        return np.arange(self.shape[1]) < self._lengths[:, None]

    def _padded(self, flat: NDArray[Any], pool: Pool) -> NDArray[Any]:
        if self._lengths is None or len(flat) == self.shape[0] * self.shape[1]:
            return flat.reshape(self.shape)
        padded, real = pool.empty(self.shape, flat.dtype), self._real()
        padded[real], padded[~real] = flat, 0
        return padded

    @property
    def end_of_sweep(self) -> bool:
        """Whether it ends a sweep."""
        return self.sweep_end

    @property
    def is_sparse(self) -> bool:
        """Whether `data` is a CSR matrix."""
        return not isinstance(self.data, Tensor)

    @property
    def mask(self) -> NDArray[np.int8]:
        """2 for a sequence's first step, 1 for a later one and 0 for padding. As in CNTK, a trivial one is absent."""
        if self._lengths is None or ((real := self._real()).all() and self._continued is None):
            raise AttributeError("there is no mask, because all sequences start here and are equally long")
        mask = real.astype(np.int8)
        mask[:, 0] *= 2 if self._continued is None else np.where(self._continued, 1, 2).astype(np.int8)
        return mask

    def __len__(self) -> int:
        return self.num_sequences

    def asarray(self) -> NDArray[Any]:
        """Gives the padded array of `shape`: a view of dense data, and a dense copy of sparse data.

        Example:
            >>> import feedline.cntk as io
            >>> io.MinibatchData([np.ones((3, 2)), np.ones((1, 2))], 2, 4, False).asarray().shape
            (2, 3, 2)
        """
        return self._padded(self.data.toarray(), Pool()) if self.is_sparse else np.asarray(self.data)

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> NDArray[Any]:
        return np.array(self.asarray(), dtype, copy=copy)

    def as_sequences(self, variable: Any = None) -> list[Any]:
        """Gives each sequence without its padding: an array, or a CSR matrix.

        Args:
            variable: Is not needed.

        Example:
            >>> import feedline.cntk as io
            >>> [len(one) for one in io.MinibatchData([np.ones((3, 2)), np.ones((1, 2))], 2, 4, False).as_sequences()]
            [3, 1]
        """
        if self._lengths is None:
            return [self.data[row] for row in range(self.shape[0])]
        if not self.is_sparse:
            return [self.data[row, :length] for row, length in enumerate(self._lengths.tolist())]
        spans = zip(starts_of(self._lengths).tolist(), self._lengths.tolist(), strict=True)
        return [self.data[start : start + length] for start, length in spans]

    def __repr__(self) -> str:
        return f"MinibatchData(shape={self.shape}, num_samples={self.num_samples}, end_of_sweep={self.sweep_end})"
