"""Writes a list of images with their labels."""

import os
from typing import IO, Any

from feedline.cli._data import PICTURE_SETS, Data, in_batches
from feedline.cli._terminal import UsageError
from feedline.errors import DataError


def write(data: Data, file: IO[bytes], folder: str) -> int:
    """Images under `folder`, where the list will be, are named from there, so that both can move together."""
    if data.format not in PICTURE_SETS:
        raise UsageError(f"a map file lists image files, so it is made from a folder or list, and not {data.format}")
    dataset = data.open()
    if "label" not in dataset.element_spec:
        raise DataError(f"a map file needs labels, but {data.paths[0]} has no subfolder for each class")

    def line_of(record: dict[str, Any]) -> bytes:
        path = record["path"]
        if path != path.strip() or any(character in path for character in "\t\r\n"):
            raise DataError(f"a map file cannot hold the name {path!r}; rename that file")
        if path.startswith(f"{folder}/") and "\\" not in path:  # after the dots, a backslash would divide folders
            path = f"...{path[len(folder) :]}"
        return os.fsencode(f"{path}\t{record['label']}\n")

    for lines in in_batches(dataset.keep("path", "label").map(line_of), 4096, b"".join, "Converting"):
        file.write(lines)
    return len(dataset)
