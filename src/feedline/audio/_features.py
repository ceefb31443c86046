"""The transforms that give spectrograms."""

import dataclasses
from typing import Any

import numpy as np

from feedline import _checks
from feedline._columns.columns import Column, Objects
from feedline._columns.context import TaskContext
from feedline._columns.keys import Indices, Keys, fold
from feedline.audio._base import SoundTransform
from feedline.audio._mel import PRESETS, Mel
from feedline.audio._sounds import Sounds
from feedline.audio._source import MAX_RATE
from feedline.transform import Transform

_MOST = {"n_mels": 4096, "n_fft": 1 << 16, "win_length": 1 << 16, "hop_length": 1 << 16, "rate": MAX_RATE}
_NUMBERS = {"f_min": 0, "f_max": 1e-6, "seconds": 1e-6, "scale": 1e-30}  # with the least of each
_OPTIONAL = ("win_length", "f_max", "rate", "seconds")


class _LogMel(SoundTransform):
    def __init__(self, mel: Mel, told_rate: int | None, arguments: str) -> None:
        super().__init__("log_mel", arguments)
        self._mel, self._rate_of_files, self._rate_of_arrays = mel, mel.rate, told_rate

    def _change(
        self, column: Column, rates: Column | None, keys: Keys, origins: Indices, context: TaskContext
    ) -> Column:
        if not (sounds := self._sounds(column, rates, origins, context)).mono:
            raise TypeError("log_mel takes one channel, of shape (samples,); use decode(mono=True)")
        return sounds.with_mel(self._mel)


def log_mel(preset: str = "whisper", **overrides: Any) -> Transform:
    """Makes the field `audio` a log-mel spectrogram, with the values and the layout of a library.

    Args:
        preset: `"whisper"` gives (80, 3000) of sound at 16 kHz, which it pads or trims to 30 s. `"kaldi"` gives
            (frames, 23), as its `fbank` without dither. `"librosa"` gives (128, frames), as `power_to_db` of
            `melspectrogram`.
        **overrides: `n_mels`; `n_fft`, `win_length` and `hop_length`, in samples; `f_min` and `f_max`, in Hz;
            `rate`, the only one that it takes, and that of samples which come without the field `rate`; `seconds`, to
            pad or trim to, or None; and `scale`, by which the samples are multiplied, such as 32768 for Kaldi's own
            programs.

    Example:
        >>> rows = fl.from_sequence([{"audio": "cat.flac"}]).map(fl.audio.decode(rate=16000))
        >>> rows.map(fl.audio.log_mel())[0]["audio"].shape
        (80, 3000)
        >>> rows.map(fl.audio.log_mel("kaldi", n_mels=80))[0]["audio"].shape
        (298, 80)
    """
    mel = PRESETS[_checks.choice("preset", preset, list(PRESETS))]
    for name, value in overrides.items():
        if name not in _MOST | _NUMBERS:
            raise TypeError(f"log_mel has no setting {name!r}, but {', '.join(_MOST | _NUMBERS)}")
        if name in _MOST and not (value is None and name in _OPTIONAL):
            value = _checks.integer(name, value, least=1, most=_MOST[name])
        elif value is not None or name not in _OPTIONAL:
            value = _checks.number(name, value, least=_NUMBERS[name])
        mel = dataclasses.replace(mel, **{name: value})
    if (mel.n_fft or 0) % 2:
        raise ValueError(f"n_fft must be even, not {mel.n_fft}")
    shown = ", ".join([repr(preset), *(f"{name}={getattr(mel, name)}" for name in sorted(overrides))])
    return _LogMel(mel, mel.rate if "rate" in overrides else None, shown)


class _SpecAugment(SoundTransform):
    is_random, _defers = True, False

    def __init__(self, masks: list[tuple[int, int]], time_axis: int, arguments: str) -> None:
        """`masks` has the axis and the largest width of each."""
        super().__init__("spec_augment", arguments)
        self._masks, self._time_axis = masks, time_axis

    def _change(
        self, column: Column, rates: Column | None, keys: Keys, origins: Indices, context: TaskContext
    ) -> Column:
        features = column.values(context)
        if not isinstance(column, Sounds):  # whose arrays are new
            features = [one.copy() if isinstance(one, np.ndarray) else one for one in features]
        elif column.mel and self._time_axis != (axis := int(column.mel.preset != "kaldi")):
            raise ValueError(f"after log_mel({column.mel.preset!r}), write spec_augment(time_axis={-axis})")
        for one, key, origin in zip(features, keys.tolist(), origins, strict=True):
            if not isinstance(one, np.ndarray) or one.ndim != 2:
                found = f"the shape {one.shape}" if isinstance(one, np.ndarray) else type(one).__name__
                raise TypeError(f"spec_augment follows log_mel, but {context.name_sample(origin)} has {found}")
            for number, (axis, widest) in enumerate(self._masks):
                width = fold(key, number, 0) * (min(widest, size := one.shape[axis]) + 1) >> 64
                start = fold(key, number, 1) * (size - width + 1) >> 64
                one.swapaxes(0, axis)[start : start + width] = 0
        return Objects(features)


def spec_augment(
    *, time_masks: int = 2, time_width: int = 100, freq_masks: int = 2, freq_width: int = 27, time_axis: int = -1
) -> Transform:
    """SpecAugment: sets random bands of the spectrogram in the field `audio` to zero.

    Args:
        time_masks: How many stretches of time.
        time_width: The most frames in each; its width is drawn evenly from 0 to that.
        freq_masks: How many bands of frequencies.
        freq_width: The most mel bins in each.
        time_axis: -1 for Whisper's and librosa's layout, and 0 for Kaldi's.

    Example:
        >>> rows = fl.from_sequence([{"audio": np.ones((80, 300), np.float32)}])
        >>> np.unique(rows.map(fl.audio.spec_augment())[0]["audio"]).tolist()
        [0.0, 1.0]
    """
    given = {"time_masks": time_masks, "time_width": time_width, "freq_masks": freq_masks, "freq_width": freq_width}
    times, frames, bands, bins = (_checks.integer(name, one, least=0, most=1 << 20) for name, one in given.items())
    axis = _checks.integer("time_axis", time_axis, least=-2, most=1) % 2
    shown = ", ".join(f"{name}={value}" for name, value in (given | {"time_axis": time_axis}).items())
    return _SpecAugment([(axis, frames)] * times + [(1 - axis, bins)] * bands, axis, shown)
