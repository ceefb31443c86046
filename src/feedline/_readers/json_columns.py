"""Parses JSON Lines without the GIL, where the fields are text, numbers and lists of numbers."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from feedline import _native
from feedline._columns.columns import ArrayRows, Column, Objects
from feedline._columns.joining import starts_of
from feedline._columns.sequences import Sequences
from feedline._readers.records.format import Records
from feedline._readers.tables import TEXT

Kind = tuple[np.dtype[Any] | None, bool]  # the type, if the values have one, and whether they are lists of it

_INTEGER, _FLOAT = np.dtype(np.int64), np.dtype(np.float64)
_IN_ORDER = [
    (TEXT, False),
    (_INTEGER, False),
    (_FLOAT, False),
    (np.dtype(bool), False),
    (_INTEGER, True),
    (_FLOAT, True),
]
_NUMBERS: dict[Kind, int] = {kind: number for number, kind in enumerate(_IN_ORDER)}  # as in native/records/json.h


def flat_columns(records: Records, kinds: Mapping[str, Kind], other_keys_allowed: bool) -> dict[str, Column] | None:
    """None for other fields, and if a line is unusual or bad."""
    if not kinds or not _NUMBERS.keys() >= set(kinds.values()):
        return None
    fields = [(name.encode("utf-8", "surrogatepass"), _NUMBERS[kind]) for name, kind in kinds.items()]
    found = _native.json_columns(records.data, records.starts, records.ends, fields, other_keys_allowed)
    if found is None:
        return None
    columns: dict[str, Column] = {}
    for (name, (dtype, listed)), (values, lengths) in zip(kinds.items(), found, strict=True):
        assert dtype is not None
        if dtype == TEXT:
            starts = starts_of(sizes := np.maximum(lengths, 0))
            texts: list[Any] = _native.decode_slices(values, starts, starts + sizes, "utf-8")
            for row in np.flatnonzero(lengths < 0).tolist():
                texts[row] = None
            columns[name] = Objects(texts)
        elif listed:
            columns[name] = Sequences.of_flat(values.view(dtype), lengths)
        else:
            columns[name] = ArrayRows(values.view(dtype), materialized=True)
    return columns
