"""public_api_*.txt are the releases' own lists. A signature in them may since have gained optional keywords alone."""

import re
from pathlib import Path

import pytest

FOLDER = Path(__file__).parent


def without_keywords(line, names):
    for name in names:
        line = re.sub(rf"(\*.*), {name}=[^,)]+", r"\1", line)
    return line.replace(", *)", ")")


@pytest.mark.parametrize("release", sorted(FOLDER.glob("public_api_*.txt")), ids=lambda path: path.stem)
def test_every_released_call_is_still_valid(release):
    current = (FOLDER / "public_api.txt").read_text().splitlines()
    by_name = {line.partition("(")[0]: line for line in current}
    for line in set(release.read_text().splitlines()) - set(current):
        now = by_name[line.partition("(")[0]]
        assert without_keywords(now, set(re.findall(r"(\w+)=", now)) - set(re.findall(r"\w+", line))) == line
