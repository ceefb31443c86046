"""The transforms that give samples."""

import os
from collections.abc import Hashable

from feedline import _checks
from feedline._columns.columns import Column, Fields
from feedline._columns.context import TaskContext
from feedline._columns.keys import Indices, Keys
from feedline._secrets import without_secrets
from feedline._storage.access import Access, StorageOptions
from feedline._storage.files import absolute
from feedline.audio._base import SoundTransform
from feedline.audio._sounds import Cut, Sounds
from feedline.audio._source import MAX_RATE
from feedline.transform import Transform


class _Decode(SoundTransform):
    def __init__(self, root: str, rate: int | None, mono: bool, access: Access) -> None:
        super().__init__("decode", f"root={without_secrets(root)!r}, rate={rate}, mono={mono}")
        self._root, self._rate, self._mono, self._access = root, rate, mono, access

    def _field_in(self, fields: Fields) -> Hashable:
        return "video" if "audio" not in fields.columns and "video" in fields.columns else super()._field_in(fields)

    def _change(
        self, column: Column, rates: Column | None, keys: Keys, origins: Indices, context: TaskContext
    ) -> Column:
        if isinstance(column, Sounds):
            raise TypeError("these sounds are decoded already; put decode first")
        return self._sounds(column, rates, origins, context).decoded_to(self._rate, self._mono)


def decode(
    *,
    root: str | os.PathLike[str] | None = None,
    rate: int | None = None,
    mono: bool = True,
    storage_options: StorageOptions = None,
) -> Transform:
    """Makes the field `audio` float32 samples from -1 to 1, and adds their `rate`.

    It takes a path, a URL, bytes, or Hugging Face's `{"bytes": ..., "path": ...}`; and to resample them, samples with a
    field `rate`, or Hugging Face's `{"array": ..., "sampling_rate": ...}`. Where there is only a field `video`, it adds
    that file's sound as `audio`, so put it before the transforms of video.

    Args:
        root: Where relative paths start; by default, the working directory at this call.
        rate: Resamples to so many samples a second.
        mono: Gives (samples,), the mean of the channels. Otherwise it gives (samples, channels), in the format's order.
        storage_options: fsspec's options for URLs.

    Example:
        >>> sample = fl.from_sequence([{"audio": "cat.flac"}]).map(fl.audio.decode(rate=8000))[0]
        >>> sample["audio"].shape, int(sample["rate"])
        ((24000,), 8000)
    """
    rate, folder = (
        None if rate is None else _checks.integer("rate", rate, least=1, most=MAX_RATE),
        absolute(root or "."),
    )
    return _Decode(folder, rate, _checks.flag("mono", mono), Access(storage_options, home=folder))


class _Cutting(SoundTransform):
    def __init__(self, name: str, seconds: float, is_random: bool) -> None:
        super().__init__(name, repr(seconds := _checks.number("seconds", seconds, least=1e-6, most=1e6)))
        self._seconds, self.is_random = seconds, is_random

    def _change(
        self, column: Column, rates: Column | None, keys: Keys, origins: Indices, context: TaskContext
    ) -> Column:
        sounds = self._sounds(column, rates, origins, context)
        return sounds.with_cut(Cut(self._seconds, keys if self.is_random else None))


def random_window(seconds: float) -> Transform:
    """Takes a stretch from anywhere in the field `audio`. Little more than that is decoded.

    Args:
        seconds: Its length. A shorter sound is followed by silence.

    Example:
        >>> rows = fl.from_sequence([{"audio": "cat.flac"}])
        >>> rows.map(fl.audio.decode(rate=16000), fl.audio.random_window(0.5))[0]["audio"].shape
        (8000,)
    """
    return _Cutting("random_window", seconds, is_random=True)


def pad_or_trim(seconds: float) -> Transform:
    """Takes the start of the field `audio`, or adds silence after its end, so that all sounds are as long.

    Args:
        seconds: The length.

    Example:
        >>> rows = fl.from_sequence([{"audio": np.float32([0.5, 0.25]), "rate": 4}])
        >>> rows.map(fl.audio.pad_or_trim(1))[0]["audio"].tolist()
        [0.5, 0.25, 0.0, 0.0]
    """
    return _Cutting("pad_or_trim", seconds, is_random=False)
