"""Short fingerprints of data."""

import hashlib
import os
from collections.abc import Iterable
from typing import Any

import numpy as np

from feedline import _memory, _tree
from feedline._storage.access import Access
from feedline._storage.files import is_url, remote_stamp

_BYTES_AT_ONCE = 1 << 24


def digest(value: Any) -> str:
    """Of an element, or of a list of them. Other objects count by their type and their attributes."""
    state = hashlib.sha256()
    _feed(state, value)
    return state.hexdigest()[:32]


def _feed(state: Any, value: Any, objects_left: int = 3) -> None:
    if value is None or isinstance(value, str | bytes | int | float | range | os.PathLike):
        state.update(f"{value!a},".encode())
    elif isinstance(value, list):
        state.update(f"[{len(value)}".encode())
        for item in value:
            _feed(state, item, objects_left)
    elif layout := _tree.layout_of(value):
        _feed(state, [[repr(name), value[name]] for name in layout.names], objects_left)
    elif _tree.is_sparse(value):
        matrix = value.tocsr()
        _feed(state, [list(matrix.shape), matrix.indptr, matrix.indices, matrix.data])
    elif (array := np.asarray(value)).dtype.hasobject and array.ndim:
        _feed(state, array.tolist(), objects_left)
    elif array.dtype.hasobject:
        names = [*getattr(value, "__dict__", ()), *getattr(value, "__slots__", ())] if objects_left else []
        attributes = {name: getattr(value, name, None) for name in names if not name.startswith("_")}
        _feed(state, [type(value).__name__, attributes], objects_left - 1)
    else:
        state.update(f"{array.dtype.str}{array.shape}".encode())
        array = np.atleast_1d(array)
        step = max(1, _BYTES_AT_ONCE // max(1, array[:1].nbytes))
        for start in range(0, len(array), step):
            state.update(_memory.bytes_of(np.ascontiguousarray(array[start : start + step])))


def digest_files(paths: Iterable[str], access: Access) -> str:
    """Of the files' names, sizes and times of change."""
    state = hashlib.sha256()
    urls = []
    for path in paths:
        if is_url(path):
            urls.append(path)
            continue
        try:
            status = os.stat(path)
            _feed(state, [os.path.basename(path), status.st_size, status.st_mtime_ns])
        except OSError:
            _feed(state, None)
    if urls:
        from feedline._storage import remote

        for url, about in zip(urls, remote.describe(urls, access), strict=True):
            _feed(state, [os.path.basename(url), isinstance(about, dict) and remote_stamp(about)])
    return state.hexdigest()[:32]
