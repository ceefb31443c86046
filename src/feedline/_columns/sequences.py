"""Sequences of samples, dense or sparse, kept end to end in flat arrays."""

from __future__ import annotations

import functools
import itertools
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from feedline import _memory, _native, _tree
from feedline._columns import specs
from feedline._columns.collate import BatchField
from feedline._columns.columns import Choice, Column
from feedline._columns.context import TaskContext
from feedline._columns.joining import starts_of
from feedline._columns.keys import Indices
from feedline._memory import Pool


class Samples(NamedTuple):
    """Dense: `values` has a row per sample. Sparse: `values` and `indices` are pairs, `row_sizes` of them a sample."""

    values: NDArray[Any]
    indices: NDArray[np.int32] | None = None
    row_sizes: NDArray[np.int32] | None = None
    dim: int = 0


@functools.lru_cache(32)
def _empty_csr(rows: int, dim: int) -> Any:
    import scipy.sparse

    matrix = scipy.sparse.csr_matrix((rows, dim))
    matrix.indptr = None
    return matrix


def _csr(values: NDArray[Any], indices: NDArray[Any], pointers: NDArray[Any], dim: int, ascending: bool) -> Any:
    """Copying an empty one is faster than SciPy's constructor, which checks what is known here."""
    empty = _empty_csr(len(pointers) - 1, dim)
    matrix = object.__new__(type(empty))
    vars(matrix).update(vars(empty), data=values, indices=indices, indptr=pointers)
    if not ascending:
        matrix.sum_duplicates()
    return matrix


class Sequences(Column):
    """`spans` has a column per sequence: its first sample, its samples, its first pair and its pairs.

    `steps` is the length of all sequences of the source, if they have one.
    """

    def __init__(self, samples: Samples, spans: Indices, steps: int | None = None) -> None:
        self.samples, self.spans, self.steps = samples, spans, steps

    @classmethod
    def of_flat(cls, flat: Any, lengths: Indices, steps: int | None = None) -> Sequences:
        """From an array or a sparse matrix that has the samples of all sequences as its rows."""
        starts = starts_of(lengths)
        if not _tree.is_sparse(flat):
            return cls.of_runs(flat, starts, lengths, steps)
        flat = flat.tocsr()
        samples = Samples(
            flat.data, flat.indices.astype(np.int32), np.diff(flat.indptr).astype(np.int32), flat.shape[1]
        )
        first = flat.indptr[starts].astype(np.int64)
        return cls(samples, np.stack([starts, lengths, first, flat.indptr[starts + lengths] - first]), steps)

    @classmethod
    def of_runs(cls, flat: NDArray[Any], starts: Indices, lengths: Indices, steps: int | None = None) -> Sequences:
        return cls(Samples(np.ascontiguousarray(flat)), np.stack([starts, lengths, starts * 0, starts * 0]), steps)

    @classmethod
    def of_list(cls, sequences: Sequence[Any], steps: int | None = None) -> Sequences:
        lengths = np.array([sequence.shape[0] for sequence in sequences], np.int64)
        if not _tree.is_sparse(sequences[0]):
            return cls.of_flat(np.concatenate(sequences), lengths, steps)
        import scipy.sparse

        return cls.of_flat(scipy.sparse.vstack(sequences, "csr"), lengths, steps)

    def __len__(self) -> int:
        return int(self.spans.shape[1])

    @property
    def is_sparse(self) -> bool:
        return self.samples.indices is not None

    @property
    def lengths(self) -> Indices:
        lengths: Indices = self.spans[1]
        return lengths

    def take(self, rows: Choice) -> Sequences:
        return Sequences(
            self.samples, self.spans[:, rows] if isinstance(rows, slice) else self.spans.take(rows, 1), self.steps
        )

    def view(self) -> NDArray[Any] | None:
        """All samples, to be read and not handed on, if they are dense and lie end to end already."""
        starts, lengths = self.spans[:2]
        if self.is_sparse or not len(self) or (starts[1:] != (starts + lengths)[:-1]).any():
            return None
        return self.samples.values[starts[0] : starts[-1] + lengths[-1]]

    def flat(self, pool: Pool) -> Any:
        """All samples as the rows of a new array or CSR matrix."""
        if self.is_sparse:
            return self.flat_parts([0, len(self)], pool)[0]
        values, (starts, lengths) = self.samples.values, self.spans[:2]
        out = pool.empty((int(lengths.sum()), *values.shape[1:]), values.dtype)
        if out.size:
            _native.gather_runs(_memory.bytes_of(values), values[:1].nbytes, starts, lengths, _memory.bytes_of(out))
        return out

    def flat_parts(self, bounds: list[int], pool: Pool) -> list[Any]:
        """The same for the sequences between each two bounds. One gather for all is worth releasing the GIL."""
        (values, indices, row_sizes, dim), (starts, lengths, first_pairs, pairs) = self.samples, self.spans
        parts = list(itertools.starmap(slice, itertools.pairwise(bounds)))
        rows = [int(lengths[part].sum()) for part in parts]
        if indices is None or row_sizes is None:
            arrays = [pool.empty((count, *values.shape[1:]), values.dtype) for count in rows]
            if row_bytes := values[:1].nbytes:
                outputs = list(map(_memory.bytes_of, arrays))
                _native.gather_parts(_memory.bytes_of(values), row_bytes, starts, lengths, bounds, outputs)
            return arrays
        counts = [int(pairs[part].sum()) for part in parts]
        made = [
            (np.empty(count * values.itemsize, np.uint8), np.empty(count, np.int32), np.empty(height + 1, np.int32))
            for count, height in zip(counts, rows, strict=True)
        ]
        sources = values.view(np.uint8), values.itemsize, indices, row_sizes, starts, lengths, first_pairs, pairs
        return [
            _csr(data.view(values.dtype), columns, pointers, dim, ascending)
            for (data, columns, pointers), ascending in zip(
                made, _native.gather_sparse(*sources, bounds, made), strict=True
            )
        ]

    def values(self, context: TaskContext) -> list[Any]:
        flat = self.flat(context.pool)
        spans = zip(starts_of(self.lengths).tolist(), self.lengths.tolist(), strict=True)
        return [flat[start : start + length] for start, length in spans]

    def stack(self, context: TaskContext, place: BatchField) -> Any:
        if self.is_sparse:
            if (self.lengths != 1).any():
                row = int(np.argmax(self.lengths != 1))
                raise ValueError(
                    f"cannot batch {place}: {place.name_row(row)} is a sparse sequence of {self.lengths[row]} steps, "
                    "and one matrix would not show where it ends; pass collate= to batch"
                )
            return self.flat(context.pool)
        if (self.lengths != self.lengths[0]).any():
            return super().stack(context, place)
        flat = self.flat(context.pool)
        return flat.reshape(len(self), self.lengths[0], *flat.shape[1:])

    def materialize(self, context: TaskContext) -> Sequences:
        return self

    def compact(self) -> Sequences:
        return Sequences.of_flat(self.flat(Pool()), self.lengths.copy(), self.steps)

    def spec(self, context: TaskContext) -> Any:
        spec = specs.spec_of(self.take(slice(1)).flat(context.pool))
        return type(spec)((self.steps, *spec.shape[1:]), spec.dtype)

    def row_bytes(self) -> int:
        if not len(self):
            return 0
        return int(8 * self.spans[3, 0] if self.is_sparse else self.samples.values[:1].nbytes * self.spans[1, 0])

    def __reduce__(self) -> tuple[Any, ...]:
        return Sequences.of_flat, (self.flat(Pool()), self.lengths.copy(), self.steps)
