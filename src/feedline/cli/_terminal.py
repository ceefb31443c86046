"""All that the command prints. Text from files never reaches the terminal as markup or as control codes."""

import functools
import json
import math
import re
import sys
from collections.abc import Iterable, Sequence
from typing import Any

import typer
from rich.cells import cell_len, set_cell_size

from feedline import _progress
from feedline._secrets import without_secrets

# Control codes, what breaks or reverses a line, and the stand-ins for bytes of a file name that are not UTF-8.
_UNSAFE = re.compile("[\x00-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff]")
_WIDEST_CELL = 60


class UsageError(typer.TyperException):
    pass


def visible(text: object) -> str:
    """Escapes as JSON does, so that JSON stays valid and means the same."""
    return _UNSAFE.sub(lambda found: f"\\u{ord(found[0]):04x}", str(text))


def say(text: object) -> None:
    print(visible(text), flush=True)


def note(text: object) -> None:
    print(without_secrets(visible(text)), file=sys.stderr, flush=True)


def say_json(value: Any) -> None:
    say(json.dumps(_finite(value), ensure_ascii=False))


def _finite(value: Any) -> Any:
    if isinstance(value, dict):
        return {name: _finite(item) for name, item in value.items()}
    if isinstance(value, list | tuple):
        return list(map(_finite, value))
    if isinstance(value, float) and not math.isfinite(value):
        return None if math.isnan(value) else str(value)
    return value


def say_table(rows: Iterable[Sequence[object]]) -> None:
    """A Rich table would cut or fold names to fit the terminal, also in a pipe."""
    cells = [list(map(visible, row)) for row in rows]
    widths = [min(max(map(cell_len, column)), _WIDEST_CELL) for column in zip(*cells, strict=True)]
    for row in cells:
        padded = (set_cell_size(cell, max(width, cell_len(cell))) for cell, width in zip(row, widths, strict=True))
        say("  ".join(padded).rstrip())


def describe_error(error: BaseException) -> str:
    return "; ".join([str(error), *getattr(error, "__notes__", ())])


progress = functools.partial(_progress.progress, at_once=True)
