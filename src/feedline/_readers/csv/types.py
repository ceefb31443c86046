"""Finds the type of each column from all of its cells."""

from collections import Counter
from collections.abc import Iterable
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from feedline._readers.records.format import MalformedError
from feedline._readers.tables import TEXT

MISSING = ["", "NA", "N/A", "n/a", "#N/A", "NaN", "nan", "null", "NULL", "None"]  # in a column of text, only the first
TRUE, FALSE = ["true", "True", "TRUE"], ["false", "False", "FALSE"]
_FRACTION = r"[+-]?(\d+{0}\d*|{0}\d+)([eE][+-]?\d+)?"
_GROUPED = r"[+-]?[1-9]\d{{0,2}}{0}\d\d\d"  # 1,234 may be a fraction or a thousand
# A cell counts as the first that it matches.
_KINDS = {
    "int": r"-?(0|[1-9]\d{0,14})",
    "long": r"-?[1-9]\d{15,17}",  # a float would round it
    "id": r"\+\d+|-?\d+",  # with leading zeros, a plus or more digits than fit
    ".?": _GROUPED.format(r"\."),
    ".": _FRACTION.format(r"\."),
    "missing": "|".join(MISSING),
    ",?": _GROUPED.format(","),
    ",": _FRACTION.format(","),
    "float": r"[+-]?(\d+[eE][+-]?\d+|[iI]nf(inity)?)",
    "bool": "|".join(TRUE + FALSE),
}
_ANY_KIND = rf"^[ \t]*({'|'.join(_KINDS.values())})[ \t]*$"


def count_kinds(cells: Any) -> Counter[str]:
    """`cells` are bytes."""
    counts = Counter({"cells": len(cells), "empty": pc.sum(pc.equal(pc.binary_length(cells), 0)).as_py() or 0})
    cells = cells.filter(pc.match_substring_regex(cells, _ANY_KIND))
    cells = pc.utf8_trim(cells.cast(pa.string()), " \t")
    for kind, pattern in _KINDS.items():
        if not len(cells):
            break
        rest = cells.filter(pc.invert(pc.match_substring_regex(cells, f"^({pattern})$")))
        counts[kind], cells = len(cells) - len(rest), rest
    return counts


def ids_among(cells: Any, dtype: np.dtype[Any]) -> Any:
    """The cells that a number of that type would change."""
    long = r"|-?\d{16,}" if dtype.kind == "f" else ""
    return cells.filter(pc.match_substring_regex(cells, rf"^ *(\+\d+|-?0\d+{long}) *$"))


def has_words(counts: Counter[str]) -> bool:
    return counts["cells"] > sum(counts[kind] for kind in _KINDS)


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
