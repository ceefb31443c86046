"""Finds the type of each column from the kinds of all its cells, which native/records/csv_kinds.h describes."""

from collections import Counter
from collections.abc import Iterable
from typing import Any

import numpy as np
import pyarrow.compute as pc

from feedline._readers.records.format import MalformedError
from feedline._readers.tables import TEXT

MISSING = ["", "NA", "N/A", "n/a", "#N/A", "NaN", "nan", "null", "NULL", "None"]  # in a column of text, only the first
TRUE, FALSE = ["true", "True", "TRUE"], ["false", "False", "FALSE"]


def ids_among(cells: Any, dtype: np.dtype[Any]) -> Any:
    """The cells that a number of that type would change."""
    long = r"|-?\d{16,}" if dtype.kind == "f" else ""
    return cells.filter(pc.match_substring_regex(cells, rf"^ *(\+\d+|-?0\d+{long}) *$"))


def has_words(counts: Counter[str]) -> bool:
    return counts["cells"] > _numbers(counts, ".,") + counts["id"] + counts["missing"] + counts["bool"]


def decimal_mark(delimiter: str, columns: Iterable[tuple[str, Counter[str]]]) -> str:
    numeric = [(name, counts) for name, counts in columns if 2 * _numbers(counts, ".,") >= _filled(counts)]
    total = sum((counts for _, counts in numeric), Counter[str]())
    if delimiter == "," or total["."] or total[","]:
        return "," if delimiter != "," and total[","] > total["."] else "."
    for name, counts in numeric:
        if counts[",?"] or (counts[".?"] and delimiter == ";"):
            example = "1,234" if counts[",?"] else "1.234"
            raise MalformedError(
                f"the column {name!r} has numbers such as {example}, which may be fractions or thousands; pass "
                f"decimal={example[1]!r} for fractions, or dtypes={{{name!r}: str}}"
            )
    return "."


def _numbers(counts: Counter[str], marks: str) -> int:
    return counts["int"] + counts["long"] + counts["float"] + sum(counts[m] + counts[m + "?"] for m in marks)


def _filled(counts: Counter[str]) -> int:
    return counts["cells"] - counts["missing"]


def with_mark(counts: Counter[str], mark: str) -> Counter[str]:
    """Counts the fractions that are written with `mark` as floats, and leaves the others to be text."""
    kept = Counter({kind: count for kind, count in counts.items() if kind[0] not in ".,"})
    kept["float"] += counts[mark] + counts[mark + "?"]
    return kept


def dtype_of(counts: Counter[str]) -> np.dtype[Any]:
    """A column of mostly numbers is one of numbers, so that a stray word is reported and changes no type."""
    numbers, inexact = _numbers(counts, ""), counts["float"] or counts["missing"]
    if counts["bool"] and counts["bool"] == _filled(counts):
        return np.dtype("float64" if counts["missing"] else "bool")
    if counts["id"] or (counts["long"] and inexact) or not numbers or 2 * numbers < _filled(counts):
        return TEXT
    return np.dtype("float64" if inexact else "int64")
