"""The conventions by which Whisper, Kaldi and librosa compute log-mel features."""

import dataclasses
import functools
import math
from typing import Any, cast

import numpy as np
from numpy.typing import NDArray

from feedline import _native
from feedline._host import instruction_set

_LEAST, _KALDI_LEAST = 1e-10, float(np.finfo(np.float32).eps)
_PER_DECADE = {"whisper": 0.25, "librosa": 10.0}  # what a tenfold energy adds
_DECADES = 8  # below the largest energy, at which both cut off


@dataclasses.dataclass(frozen=True)
class Mel:
    """Sizes are in samples. Those that are None follow from the rate, or from `n_fft`."""

    preset: str
    n_mels: int
    n_fft: int | None = None
    win_length: int | None = None
    hop_length: int | None = None
    f_min: float = 0
    f_max: float | None = None
    rate: int | None = None  # the only one that it takes
    seconds: float | None = None  # to which a sound is padded or trimmed
    scale: float = 1  # of the samples

    def _sizes(self, rate: int) -> tuple[int, int, int]:
        """Of the transform, the window and the hop."""
        if self.preset != "kaldi":
            size = cast(int, self.n_fft)
            return size, self.win_length or size, cast(int, self.hop_length)
        window = self.win_length or max(int(rate * 0.025), 2)
        return self.n_fft or 1 << (window - 1).bit_length(), window, self.hop_length or max(int(rate * 0.01), 1)

    def _count(self, rate: int, length: int) -> int:
        _, window, hop = self._sizes(rate)
        return (
            max(1 + (length - window) // hop, 0)
            if self.preset == "kaldi"
            else length // hop + (self.preset != "whisper")
        )

    def shape(self, rate: int | None, length: int | None) -> tuple[int | None, ...]:
        rate = self.rate or rate
        length = max(round(self.seconds * rate), 1) if self.seconds and rate else None if self.seconds else length
        count = self._count(rate, length) if rate and length else None
        return (count, self.n_mels) if self.preset == "kaldi" else (self.n_mels, count)

    def of(self, samples: NDArray[Any], rate: int, length: int, out: NDArray[Any] | None) -> NDArray[Any]:
        """Silence follows the samples up to `length`, and its windows need no transform."""
        if rate != (self.rate or rate):
            raise ValueError(f"log_mel({self.preset!r}) takes {self.rate} Hz, not {rate}; use decode(rate={self.rate})")
        (size, _, hop), count, is_kaldi = self._sizes(rate), self._count(rate, length), self.preset == "kaldi"
        out = np.empty((count, self.n_mels) if is_kaldi else (self.n_mels, count), np.float32) if out is None else out
        lead, heard = size // 2 * (not is_kaldi), min(len(samples) + 2 * size + hop, length)
        padded = np.zeros(heard + 2 * lead, np.float32)
        padded[lead : lead + len(samples)] = samples
        if self.preset == "whisper":
            padded = np.pad(padded[lead : lead + heard], lead, "reflect") if heard <= lead else _reflected(padded, lead)
        by_filter = out.T if is_kaldi else out
        done = by_filter[:, : self._count(rate, heard)]
        _kernel(self, rate).run(padded, done, instruction_set())
        if done.size and not is_kaldi:
            np.maximum(done, done.max() - _DECADES * _PER_DECADE[self.preset], out=done)
        by_filter[:, done.shape[1] :] = done[:, -1:] if done.size else 0  # its last window is silent
        return out


def _reflected(padded: NDArray[Any], lead: int) -> NDArray[Any]:
    padded[:lead], padded[-lead:] = padded[2 * lead : lead : -1], padded[-2 * lead - 1 : -lead - 1][::-1]
    return padded


@functools.lru_cache(16)
def _kernel(mel: Mel, rate: int) -> _native.LogMel:
    (size, length, hop), top = mel._sizes(rate), mel.f_max or rate / 2
    if not mel.f_min < top <= rate / 2 or length > size:
        problem = f"f_min={mel.f_min} < f_max={top} <= {rate / 2}, and win_length={length} <= n_fft={size}"
        raise ValueError(f"at {rate} Hz, log_mel needs {problem}")
    hertz = np.arange(size // 2 + 1) * rate / size
    if mel.preset == "kaldi":
        window, scaling = np.hanning(length) ** 0.85, (0.97, _KALDI_LEAST, 1, 0)
        corners = np.linspace(math.log1p(mel.f_min / 700), math.log1p(top / 700), mel.n_mels + 2)
        filters = _triangles(corners, np.log1p(hertz / 700)) * (hertz < rate / 2)
    else:
        before = (size - length) // 2
        window = np.pad(np.hanning(length + 1)[:-1], (before, size - length - before))
        scaling = 0, _LEAST, _PER_DECADE[mel.preset] / math.log(10), mel.preset == "whisper"  # type: ignore[assignment]
        corners = _from_slaney(np.linspace(_to_slaney(mel.f_min), _to_slaney(top), mel.n_mels + 2))
        filters = _triangles(corners, hertz) * 2 / (corners[2:] - corners[:-2])[:, None]
    return _native.LogMel(
        (window * mel.scale).astype(np.float32), size, hop, filters.astype(np.float32), *map(float, scaling)
    )


def _triangles(corners: NDArray[Any], places: NDArray[Any]) -> NDArray[Any]:
    return np.array([np.interp(places, corners[n : n + 3], [0, 1, 0]) for n in range(len(corners) - 2)])


# Slaney's scale is linear up to 1 kHz, which is 15 mels, and from there grows 6.4 times in 27.
def _to_slaney(hertz: float) -> float:
    return hertz * 0.015 if hertz < 1000 else 15 + 27 * math.log(hertz / 1000, 6.4)


def _from_slaney(mels: NDArray[Any]) -> NDArray[Any]:
    return np.asarray(np.where(mels < 15, mels / 0.015, 1000 * 6.4 ** ((mels - 15) / 27)))


PRESETS = {
    "whisper": Mel("whisper", 80, n_fft=400, hop_length=160, rate=16_000, seconds=30),
    "kaldi": Mel("kaldi", 23, f_min=20),
    "librosa": Mel("librosa", 128, n_fft=2048, hop_length=512),
}
