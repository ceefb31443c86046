"""`read_csv`."""

from collections.abc import Mapping, Sequence
from typing import Any

from feedline import _checks
from feedline._extras import require
from feedline._readers.listing import PathsLike
from feedline._readers.records.opening import read_records
from feedline._readers.tables import Wanted
from feedline._storage.access import StorageOptions
from feedline.dataset import Dataset


def read_csv(
    paths: PathsLike,
    *,
    columns: Sequence[str] | None = None,
    dtypes: Mapping[str, Any] | None = None,
    encoding: str = "utf-8",
    delimiter: str | None = None,
    decimal: str | None = None,
    header: int | Sequence[str] | None = None,
    quoting: bool | None = None,
    skip_empty_rows: bool | None = None,
    storage_options: StorageOptions = None,
    lanes: int | None = None,
) -> Dataset:
    r"""Reads CSV or TSV files, plain or compressed: a field for each column. It needs pyarrow.

    A missing number is NaN, and missing text None. The dialect is found from the files. Where it is ambiguous, an error
    or a warning names the argument to pass.

    Args:
        paths: A file, a folder, a glob or a URL, or a list of those.
        columns: The columns to read; by default all.
        dtypes: Types in place of those that are found, by column, such as `{"id": str, "x": "float32"}`.
        encoding: It is never guessed. Excel's plain CSV is often `"cp1252"`.
        delimiter: The character between cells.
        decimal: The character before a number's fraction.
        header: The number of its line, from 1; or the names, for a file that has none.
        quoting: False makes quotes plain text. Quotes that are escaped by a backslash are refused.
        skip_empty_rows: A row of empty cells may be a spreadsheet's blank, or a record of missing values. By default it
            is left out with a warning. True does so quietly, and False keeps it.
        storage_options: fsspec's options for URLs.
        lanes: Makes it a stream in that many lanes, of which each rank reads only its own. No index is built.

    Example:
        >>> _ = Path("prices.csv").write_text("item;price\ntea;2,50\nmilk;\n")
        >>> fl.read_csv("prices.csv").column("price").tolist()
        [2.5, nan]
    """
    require("pyarrow", "read_csv")
    from feedline._readers.csv.format import Csv

    if delimiter is not None and (len(delimiter) != 1 or not delimiter.isascii() or delimiter in '"\r\n\0'):
        raise ValueError(f"delimiter must be one ASCII character, not {delimiter!r}")
    quoting = None if quoting is None else _checks.flag("quoting", quoting)
    if decimal is not None:
        _checks.choice("decimal", decimal, (".", ","))
    if isinstance(header, list | tuple):
        if not all(isinstance(name, str) for name in header) or not 0 < len(header) == len(set(header)):
            raise TypeError(f"header must be a line's number, or a list of different names, not {header!r}")
    elif header is not None:
        header = _checks.integer("header, the number of a line from 1,", header, least=1)
    skips = None if skip_empty_rows is None else _checks.flag("skip_empty_rows", skip_empty_rows)
    format = Csv(Wanted(columns, dtypes), encoding, delimiter, decimal, header, quoting, skips)
    return read_records(paths, format, storage_options, lanes)
