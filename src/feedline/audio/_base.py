"""What the transforms of sound share."""

from __future__ import annotations

from collections.abc import Hashable
from typing import Any

import numpy as np

from feedline import _checks
from feedline._columns.columns import Choice, Column, Fields, Objects
from feedline._columns.context import TaskContext
from feedline._columns.keys import Indices, Keys
from feedline._columns.paths import Paths
from feedline._media.files import media_files
from feedline._storage.access import Access
from feedline._storage.files import absolute
from feedline.audio._sounds import Sounds
from feedline.audio._source import MAX_RATE
from feedline.transform import ColumnTransform

_MOST_CHANNELS = 64  # of an array with fewer samples than channels


class SoundTransform(ColumnTransform):
    """It sees the whole element, for the field `rate`."""

    is_random, _defers = False, True
    _rate_of_files: int | None = None  # to which it decodes them
    _rate_of_arrays: int | None = None  # that come without one

    def __init__(self, name: str, arguments: str) -> None:
        self._name, self._arguments, self._root = name, arguments, absolute(".")
        self._access = Access(None, home=self._root)

    def __repr__(self) -> str:
        return f"{self._name}({self._arguments})"

    def _change(
        self, column: Column, rates: Column | None, keys: Keys, origins: Indices, context: TaskContext
    ) -> Column:
        raise NotImplementedError

    def _field_in(self, fields: Fields) -> Hashable:
        if fields.layout.kind is dict and "audio" not in fields.columns:
            raise KeyError(f"{self._name} acts on the field 'audio', but the element has {fields.layout}; rename one")
        return "audio" if fields.layout.kind is dict else 0

    def _apply(self, column: Column, keys: Keys, origins: Indices, context: TaskContext) -> Column:
        if not isinstance(column, Fields) or column.columns.keys() <= {"bytes", "path"}:
            return self._change(column, None, keys, origins, context)
        given, rates = column.field(self._field_in(column)), column.columns.get("rate")
        rates = column.columns.get("sampling_rate") if rates is None else rates
        result = self._change(given, rates, keys, origins, context)
        if column.layout.kind is not dict:
            return column.with_field(0, result)
        if isinstance(result, Sounds) and not isinstance(given, Sounds):
            column = column.with_field("rate", _Rates(result))
        return column.with_field("audio", result)

    def _sounds(self, column: Column, rates: Column | None, origins: Indices, context: TaskContext) -> Sounds:
        if isinstance(column, Sounds):
            if column.mel:
                raise ValueError(f"{self._name} takes samples, so it cannot follow log_mel")
            return column
        values = column.values(context)
        if not any(isinstance(value, np.ndarray | list) or _is_decoded_pair(value) for value in values):
            cells = column if isinstance(column, Paths) else Objects(values)
            files = media_files(cells, origins, context, self._root, self._access)
            return Sounds(Objects(files), self._rate_of_files, mono=True)
        own = [self._rate_of_arrays] * len(values) if rates is None else rates.values(context)
        pairs = [self._pair(*row, context) for row in zip(values, own, origins, strict=True)]
        if len({array.ndim for array, _ in pairs}) > 1:
            raise TypeError(f"{self._name} takes sounds that all have an axis of channels, or none")
        inputs = [(array.astype(np.float32, copy=False).reshape(len(array), -1), rate) for array, rate in pairs]
        return Sounds(Objects(inputs), None, mono=pairs[0][0].ndim == 1)

    def _pair(self, value: Any, rate: Any, origin: Indices, context: TaskContext) -> tuple[Any, int]:
        value, rate = (value["array"], value["sampling_rate"]) if _is_decoded_pair(value) else (value, rate)
        if rate is None:
            problem = f"{self._name} needs the field 'rate' beside samples that it has not decoded itself"
            way = "or pass log_mel(rate=...)" if self._name == "log_mel" else "and name the sound's field 'audio'"
            raise KeyError(f"{problem}; add it, pass no field=, {way}")
        array = np.asarray(value)
        has_channels_first = array.ndim == 2 and array.shape[1] > max(len(array), _MOST_CHANNELS)
        if array.dtype.kind != "f" or array.ndim not in (1, 2) or not array.size or has_channels_first:
            problem = f"{self._name} takes floats of shape (samples,) or (samples, channels)"
            raise TypeError(f"{problem}, but {context.name_sample(origin)} has {array.dtype} of shape {array.shape}")
        return array, _checks.integer("rate", rate, least=1, most=MAX_RATE)


def _is_decoded_pair(value: Any) -> bool:
    """As Hugging Face's `datasets` gives it."""
    return isinstance(value, dict) and {"array", "sampling_rate"} <= value.keys()


class _Rates(Column):
    def __init__(self, sounds: Sounds) -> None:
        self._sounds = sounds

    def __len__(self) -> int:
        return len(self._sounds)

    def take(self, rows: Choice) -> _Rates:
        return _Rates(self._sounds.take(rows))

    def values(self, context: TaskContext) -> list[Any]:
        return list(self._sounds.rates(context))
