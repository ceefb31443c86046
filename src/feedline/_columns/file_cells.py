"""Cells that stand for a file: its path, its URL, its bytes, or Hugging Face's pair of bytes and path."""

import os
from collections.abc import Mapping
from typing import Any

from feedline._columns.context import TaskContext
from feedline._columns.keys import Indices
from feedline._storage.files import is_safe_in_data, is_url, resolved
from feedline.errors import DataError


def bad_sample(problem: str, origin: Indices, context: TaskContext) -> DataError:
    return DataError(problem, path=context.path_of_sample(origin), record=int(origin[1]))


def is_pair(value: Any) -> bool:
    return isinstance(value, Mapping) and bool(value) and value.keys() <= {"bytes", "path"}


def has_only_path(pair: Mapping[str, Any]) -> bool:
    return (data := pair.get("bytes")) is None or (isinstance(data, bytes) and not data and bool(pair.get("path")))


def whole_path(value: Any, root: str, origin: Indices, context: TaskContext) -> str:
    name = os.fsdecode(value or "").removeprefix("file://")
    if not name or "\0" in name or not is_safe_in_data(name):
        problem = f"{context.name_sample(origin)} has {name[:200]!r}, which is neither a path nor a URL of storage"
        raise bad_sample(problem, origin, context)
    if is_url(name) or name.startswith("/"):
        return name
    if is_url(root):
        return resolved(root, name.replace("\\", "/"))
    path = f"{root}/{name}"
    return path.replace("\\", "/") if "\\" in name and not os.path.exists(path) else path
