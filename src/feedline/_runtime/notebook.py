"""What a notebook shows of a dataset."""

from collections.abc import Callable
from html import escape
from typing import Any

from feedline._columns import specs


def as_html(stages: str, get_spec: Callable[[], Any], get_pictures: Callable[[], str]) -> str:
    try:
        leaves = specs.by_dotted_name(get_spec()).items()
        rows = [_row("td", name or "(element)", spec.shape, spec.dtype.name) for name, spec in leaves]
        fields = f"<table>{_row('th', 'field', 'shape', 'type')}{''.join(rows)}</table>"
    except Exception as error:  # the stages are still worth showing
        return _text(stages) + _text(f"element_spec raises {type(error).__name__}: {error}")
    try:
        pictures = get_pictures()
    except Exception as error:
        pictures = _text(f"showing its images raises {type(error).__name__}: {error}")
    return _text(stages) + fields + pictures


def _text(text: str) -> str:
    return f"<pre>{escape(text)}</pre>"


def _row(tag: str, *cells: object) -> str:
    # Notebooks look for formulas between dollar signs, but not within <code>.
    return f"<tr>{''.join(f'<{tag}><code>{escape(str(cell))}</code></{tag}>' for cell in cells)}</tr>"
