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
from feedline.transform import ColumnTransform


class SoundTransform(ColumnTransform):
    """It sees the whole element, for the field `rate`."""

    is_random, _defers = False, True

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
        given = column.field(self._field_in(column))
        result = self._change(given, column.columns.get("rate"), keys, origins, context)
        if column.layout.kind is not dict:
            return column.with_field(0, result)
        if isinstance(result, Sounds) and not isinstance(given, Sounds) and result.is_of_files:
            column = column.with_field("rate", _Rates(result))
        return column.with_field("audio", result)

    def _sounds(
        self, column: Column, rates: Column | None, usual_rate: int | None, origins: Indices, context: TaskContext
    ) -> Sounds:
        """Files are decoded at `usual_rate`, which is also that of samples that come without one."""
        if isinstance(column, Sounds):
            if column.mel:
                raise ValueError(f"{self._name} takes samples, so it cannot follow log_mel")
            return column
        values = column.values(context)
        if not any(isinstance(value, np.ndarray | list) for value in values):
            files = media_files(
                column if isinstance(column, Paths) else Objects(values), origins, context, self._root, self._access
            )
            return Sounds(Objects(files), usual_rate, mono=True)
        if rates is None and usual_rate is None:
            raise KeyError(f"{self._name} needs the field 'rate' beside samples that it has not decoded itself")
        own = (
            [usual_rate] * len(values)
            if rates is None
            else [_checks.count("rate", one, 1) for one in rates.values(context)]
        )
        arrays = list(map(np.asarray, values))
        for array, origin in zip(arrays, origins, strict=True):
            if array.dtype.kind != "f" or array.ndim not in (1, 2) or array.ndim != arrays[0].ndim or not array.size:
                problem = f"{self._name} takes floats of shape (samples,) or (samples, channels)"
                raise TypeError(
                    f"{problem}, but {context.name_sample(origin)} has {array.dtype} of shape {array.shape}"
                )
        pairs = [
            (array.astype(np.float32, copy=False).reshape(len(array), -1), rate)
            for array, rate in zip(arrays, own, strict=True)
        ]
        return Sounds(Objects(pairs), None, mono=arrays[0].ndim == 1)


class _Rates(Column):
    def __init__(self, sounds: Sounds) -> None:
        self._sounds = sounds

    def __len__(self) -> int:
        return len(self._sounds)

    def take(self, rows: Choice) -> _Rates:
        return _Rates(self._sounds.take(rows))

    def values(self, context: TaskContext) -> list[Any]:
        return list(self._sounds.rates(context))
