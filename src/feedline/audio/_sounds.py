"""The column of sounds whose work is put off, so that only the samples that are needed get decoded."""

from __future__ import annotations

import contextlib
import math
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from feedline._budget import budget
from feedline._columns.collate import BatchField
from feedline._columns.columns import Choice, Column, Objects
from feedline._columns.context import TaskContext
from feedline._columns.keys import Indices, Keys
from feedline._columns.sharing import for_each_row
from feedline._extras import require
from feedline._media.files import DamageError, MediaFile
from feedline.audio._mel import Mel
from feedline.audio._opening import opened
from feedline.audio._source import Samples, Source, check_size
from feedline.spec import TensorSpec

_RESAMPLER_REACH = 0.1  # seconds around a sample on which it depends, with room to spare
_AT_ONCE = 16
_FLOAT = np.dtype(np.float32)


class Cut(NamedTuple):
    seconds: float
    keys: Keys | None  # from the start, without them


class _InMemory:
    def __init__(self, samples: Samples, rate: int) -> None:
        self._samples, self.rate, self.channels = samples, rate, samples.shape[1]

    def __len__(self) -> int:
        return len(self._samples)

    def read(self, start: int, count: int | None) -> Samples:
        return self._samples[start:][:count]


class Sounds(Column):
    """`inputs` has files, or pairs of samples and their rate."""

    def __init__(
        self, inputs: Objects, rate: int | None, mono: bool, cuts: tuple[Cut, ...] = (), mel: Mel | None = None
    ) -> None:
        self._inputs, self.rate, self.mono, self._cuts, self.mel = inputs, rate, mono, cuts, mel

    def __len__(self) -> int:
        return len(self._inputs)

    def take(self, rows: Choice) -> Sounds:
        cuts = tuple(Cut(seconds, None if keys is None else keys[rows]) for seconds, keys in self._cuts)
        return Sounds(self._inputs.take(rows), self.rate, self.mono, cuts, self.mel)

    def decoded_to(self, rate: int | None, mono: bool) -> Sounds:
        return Sounds(self._inputs, rate, mono)

    def with_cut(self, cut: Cut) -> Sounds:
        return Sounds(self._inputs, self.rate, self.mono, (*self._cuts, cut))

    def with_mel(self, mel: Mel) -> Sounds:
        return Sounds(self._inputs, self.rate, self.mono, self._cuts, mel)

    def _of_source(self, source: Source, row: int) -> tuple[NDArray[Any], int, int | None]:
        """The samples that the cuts leave, their rate, and their length with the silence that follows them."""
        rate, start = self.rate or source.rate, 0
        length: int | None = None  # of the window so far
        heard: int | None = None  # of which so many are not padding, unless the sound ends before
        last = [Cut(self.mel.seconds, None)] if self.mel and self.mel.seconds else []
        for seconds, keys in (*self._cuts, *last):
            count, offset = max(round(seconds * rate), 1), 0
            if keys is not None:
                whole = (2 * len(source) * rate + source.rate) // (2 * source.rate) if length is None else length
                offset = int(keys[row]) * (max(whole - count, 0) + 1) >> 64
            start, length, heard = start + offset, count, count if heard is None else max(min(heard - offset, count), 0)
        check_size((length or 0) * (1 if self.mono else source.channels))
        samples = self._resampled(source, rate, start, heard)
        if not len(samples) and not start:
            raise DamageError("it has no samples")
        return samples, rate, length

    def _resampled(self, source: Source, rate: int, start: int, count: int | None) -> NDArray[Any]:
        """A stretch starts where a sample of the one rate meets one of the other, so it is a part of the whole."""
        common = math.gcd(rate, source.rate)
        theirs, ours = source.rate // common, rate // common
        reach = math.ceil(_RESAMPLER_REACH * rate) * (rate != source.rate)
        step = max(start - reach, 0) // ours
        wanted = None if count is None else -(-(start - step * ours + count + reach) * theirs // ours)
        samples = source.read(step * theirs, wanted)
        if self.mono:
            shares = np.full(source.channels, 1 / source.channels, _FLOAT)
            samples = samples[:, 0] if source.channels == 1 else samples @ shares
        if rate != source.rate and len(samples):
            check_size(samples.size * ours // theirs)
            samples = require("soxr", "Resampling sound").resample(samples, source.rate, rate)
        return samples[start - step * ours :][:count]

    def _opened(self, row: int) -> contextlib.AbstractContextManager[Source]:
        given = self._inputs.items[row]
        return opened(given) if isinstance(given, MediaFile) else contextlib.nullcontext(_InMemory(*given))

    def _made(self, row: int, out: NDArray[Any] | None) -> NDArray[Any]:
        with self._opened(row) as source:
            samples, rate, length = self._of_source(source, row)
        if self.mel:
            return self.mel.of(samples, rate, length or len(samples), out)
        out = np.empty((length or len(samples), *samples.shape[1:]), _FLOAT) if out is None else out
        out[: len(samples)], out[len(samples) :] = samples, 0
        return out

    def _known_shape(self) -> tuple[int | None, ...]:
        length = max(round(self._cuts[-1].seconds * self.rate), 1) if self._cuts and self.rate else None
        if self.mel:
            return self.mel.shape(self.rate, length)
        return (length,) if self.mono else (length, None)

    def _each(self, outs: Any, context: TaskContext) -> list[NDArray[Any]]:
        name = "audio: decode + log_mel" if self.mel else "audio: decode"
        return context.timed(name, for_each_row, lambda row: self._made(row, outs[row]), len(self), context)

    def values(self, context: TaskContext) -> list[Any]:
        values = list[Any]()
        for start in range(0, len(self), _AT_ONCE):  # their sizes show only as they are decoded
            values += self.take(slice(start, start + _AT_ONCE))._each([None] * _AT_ONCE, context)
            budget.spend(sum(one.nbytes for one in values[start:]))
        return values

    def stack(self, context: TaskContext, place: BatchField) -> Any:
        if None in (shape := self._known_shape()):
            return super().stack(context, place)
        self._each(out := context.pool.empty((len(self), *shape), _FLOAT), context)  # type: ignore[arg-type]
        return out

    def spec(self, context: TaskContext) -> TensorSpec:
        return TensorSpec(self._known_shape(), _FLOAT)

    def rates(self, context: TaskContext) -> Indices:
        def rate_of(row: int) -> int:
            with self._opened(row) as source:
                return source.rate

        return np.array([self.rate] * len(self) if self.rate else for_each_row(rate_of, len(self), context), np.int64)
