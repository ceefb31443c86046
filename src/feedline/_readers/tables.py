"""The `columns` and `dtypes` that a caller asks of a table."""

import difflib
import logging
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from feedline._secrets import without_secrets
from feedline.errors import DataError

TEXT = np.dtype(str)
_log = logging.getLogger("feedline")


class Wanted:
    def __init__(self, columns: Sequence[str] | None, dtypes: Mapping[str, Any] | None) -> None:
        self.columns = None if columns is None else list(columns)
        if self.columns is not None and (
            isinstance(columns, str) or not 0 < len(self.columns) == len(set(columns or ()))
        ):
            raise TypeError(f"columns must be a list of different names, not {columns!r}")
        if not isinstance(dtypes, Mapping | None):
            raise TypeError(f"dtypes must map names of columns to types, as in {{'id': str}}, not {dtypes!r}")
        self.dtypes = {name: _dtype(name, given) for name, given in (dtypes or {}).items()}

    def names(self, present: Sequence[str], path: str) -> list[str]:
        for name in [*(self.columns or ()), *self.dtypes]:
            if name not in present:
                close = "".join(f"; is it {one!r}?" for one in difflib.get_close_matches(str(name), present, 1))
                raise DataError(f"{path} has no column {name!r}, but {list(present)[:50]}{close}", path=path)
        return self.columns or list(present)

    def common_names(self, files: Sequence[tuple[str, Sequence[str]]]) -> list[str]:
        """Of files that must each have them all, unless they are named: a file's lack of one is then meant."""
        if self.columns is not None:
            return self.names(list(dict.fromkeys(name for _, present in files for name in present)), files[0][0])
        names = self.names(files[0][1], files[0][0])
        for path, present in files[1:]:
            if different := set(names) ^ set(present):
                problem = f"only one of {path} and {files[0][0]} has the column {min(different)!r}"
                raise DataError(f"{problem}; name the columns in columns=, and it is missing in the other", path=path)
        return names


def _dtype(name: str, given: Any) -> np.dtype[Any]:
    dtype = np.dtype(str if given == "string" else given)
    if dtype.kind not in "biufU":
        raise TypeError(f"the type of the column {name!r} must be str, bool or one of numbers, not {given!r}")
    return TEXT if dtype.kind == "U" else dtype.newbyteorder("=")


def warn_of(paths: Sequence[str], doubt: str) -> None:
    """Once for a reader, of the files that can be read in two ways."""
    if paths:
        others = f" (like {len(paths) - 1} more files)" * (len(paths) > 1)
        _log.warning("%s", without_secrets(f"{paths[0]}{others} {doubt}"))


def advice(name: str, dtype: np.dtype[Any], missing: bool) -> str:
    if missing:
        return f"the column {name!r} has no value, and {dtype} has no NaN; pass dtypes={{{name!r}: 'float64'}}"
    wanted = "text" if dtype.kind == "U" else dtype
    return f"in the column {name!r} is not {wanted}; mend it, or pass another type, such as dtypes={{{name!r}: str}}"
