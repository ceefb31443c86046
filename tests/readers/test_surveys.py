"""The native counts from which the types of CSV and JSON Lines are found, against plain definitions of them."""

import csv
import io
import json
import random
import re
from collections import Counter

import numpy as np
import pytest

from feedline import _native
from feedline._readers import jsonl
from feedline._readers.csv import types

FRACTION, GROUPED = r"[+-]?(\d+{0}\d*|{0}\d+)([eE][+-]?\d+)?", r"[+-]?[1-9]\d{{0,2}}{0}\d\d\d"
KINDS = {  # a cell counts as the first that it matches
    "int": r"-?(0|[1-9]\d{0,14})",
    "long": r"-?[1-9]\d{15,17}",
    "id": r"\+\d+|-?\d+",
    ".?": GROUPED.format(r"\."),
    ".": FRACTION.format(r"\."),
    "missing": "|".join(types.MISSING),
    ",?": GROUPED.format(","),
    ",": FRACTION.format(","),
    "float": r"[+-]?(\d+[eE][+-]?\d+|[iI]nf(inity)?)",
    "bool": "|".join(types.TRUE + types.FALSE),
}
PARTS = [*'0179.,+-eE \t"x\n', "00", "123", "12345678", "inf", "Infinity", *types.MISSING, *types.TRUE, *types.FALSE]


def spans(lines):
    ends = np.cumsum([len(line.encode()) for line in lines])
    return np.frombuffer("".join(lines).encode(), np.uint8), np.append(0, ends[:-1]), ends


@pytest.mark.parametrize("quoting", [csv.QUOTE_MINIMAL, csv.QUOTE_ALL])
def test_each_cell_has_the_kind_of_its_pattern(quoting):
    rng, seen = random.Random(quoting), set()
    cells = ["".join(rng.choices(PARTS[: rng.choice([6, 19, 99])], k=rng.randrange(6))) for _ in range(20_000)]
    cells += [sign + "1" * count for sign in ("", "-", "+") for count in range(13, 21)]
    csv.writer(line := io.StringIO(), quoting=quoting).writerow(cells)
    found = _native.csv_kinds(*spans([line.getvalue()]), ord(","), 1, len(cells), len(cells))
    for cell, counts in zip(cells, found, strict=True):
        kinds = [kind for kind, pattern in KINDS.items() if re.fullmatch(pattern, cell.strip(" \t"))][:1]
        assert +Counter(counts) == Counter(["cells", *kinds, *["empty"] * (not cell)]), cell
        seen.update(kinds)
    assert seen == KINDS.keys()


def random_value(rng, depth=0):
    plain = [None, True, False, 0, -7, 2**53 - 1, -(2**53), 10**30, 0.5, -1e300, "", 'é"\n😀']
    if depth > 2 or rng.random() < 0.7:
        return rng.choice(plain)
    items = [random_value(rng, depth + 1) for _ in range(rng.randrange(3))]
    return items if rng.random() < 0.7 else dict(enumerate(items))


def test_json_is_surveyed_as_pythons_parser_sees_it():
    rng = random.Random(0)
    for _ in range(1500):
        rows = [{name: random_value(rng) for name in rng.sample("abcé\0", rng.randrange(5))} for _ in range(3)]
        lines = [json.dumps(row, ensure_ascii=rng.random() < 0.5) + "\r\n" for row in rows]
        found, expected = _native.json_survey(*spans(lines)), jsonl._kinds_by_field(list(map(json.loads, lines)))
        assert [(name, +Counter(one)) for name, one in found.items()] == [
            (name, +Counter(one)) for name, one in expected.items()
        ]


@pytest.mark.parametrize(
    "line", ['{"a": 1, "a": "x"}', '{"a": NaN}', '{"a": "\\ud800"}', '{"a": 01}', '{"a": 1} x', "[1]"]
)
def test_an_unusual_line_is_left_to_python(line):
    assert _native.json_survey(*spans(['{"a": 1}\n', line])) is None
