"""A text file that lists images with their labels."""

import csv
import functools
import io
import os
import re
from collections.abc import Callable, Iterator
from typing import Any, Never

import numpy as np

from feedline import _checks
from feedline._columns.keys import Indices
from feedline._columns.paths import PathList
from feedline._readers.listing import PathLike
from feedline._readers.pictures import PictureFiles
from feedline._storage.access import Access, StorageOptions
from feedline._storage.files import absolute, is_safe_in_data, is_url, open_path, resolved
from feedline._storage.signatures import START_BYTES, refuse_unless_text
from feedline.dataset import Dataset
from feedline.errors import DataError
from feedline.image._decode import decoding_of

_LABEL = re.compile(r"([+-]?[0-9]{1,18})(\.0*)?")


class _ListedPictures(PictureFiles):
    map_file: str
    lines: Indices

    def _name_record(self, record: int) -> str:
        return f"{self.paths[record]} (line {self.lines[record]} of {self.map_file})"


class PathFinder:
    """Looks for a relative path from the working directory, and then beside the list."""

    def __init__(self, map_file: str) -> None:
        self._map_file = map_file
        self._bases = (os.getcwd(), os.path.dirname(map_file))
        self._has_folder = functools.cache(os.path.isdir)  # saves a look at each of millions of files

    def find(self, path: str) -> str:
        if not is_safe_in_data(path):
            raise DataError(f"{self._map_file} lists {path[:200]}, which is not a URL of storage", path=self._map_file)
        if is_url(path):
            return absolute(path)
        if is_url(self._map_file) and not path.startswith("/"):
            return resolved(self._bases[1], path.replace("\\", "/").removeprefix(".../"))
        if "\\" in path and not any(os.path.exists(os.path.join(base, path)) for base in self._bases):
            path = path.replace("\\", "/")
        if path.startswith("/"):
            return path
        if path.startswith(".../"):
            return os.path.join(self._bases[1], path[4:])
        here, beside = (os.path.join(base, path) for base in self._bases)
        if here == beside or not self._has_folder(os.path.dirname(here)):
            return beside
        return here if not self._has_folder(os.path.dirname(beside)) or os.path.exists(here) else beside


def line_error(map_file: str, line: int, problem: str) -> DataError:
    return DataError(f"{map_file}, line {line}: {problem}", path=map_file, record=line - 1)


def rows_of(map_file: str, access: Access) -> Iterator[tuple[int, list[str]]]:
    """The number and the fields of each line that is not blank."""
    source = open_path(map_file, access)
    with io.TextIOWrapper(source, encoding="utf-8-sig", errors="surrogateescape", newline="") as file:
        refuse_unless_text(source.peek(START_BYTES), map_file)
        reader = csv.reader(file, delimiter="\t")
        try:
            for row in reader:
                fields = [field.strip() for field in row]
                while fields and not fields[-1]:
                    fields.pop()
                if any("\0" in field for field in fields):
                    raise line_error(map_file, reader.line_num, "it has NUL bytes, as UTF-16 does; save it as UTF-8")
                if fields:
                    yield reader.line_num, fields
        except csv.Error as error:
            raise line_error(map_file, reader.line_num, str(error)) from error


def label_in(map_file: str, line: int, text: str) -> int:
    if not (match := _LABEL.fullmatch(text)):
        hint = "; the file must have no header" if line == 1 and text.isidentifier() else ""
        raise line_error(map_file, line, f"the label {text[:80]!r} is not an integer{hint}")
    return int(match[1])


def read_image_list(
    map_file: PathLike,
    *,
    with_path: bool = False,
    storage_options: StorageOptions = None,
    mode: str = "rgb",
    exif: bool = True,
    exact: bool = False,
    **decode_options: Never,
) -> Dataset:
    r"""Reads the images that a list names: the fields `image` and `label`.

    Args:
        map_file: UTF-8 lines of `path<TAB>label`, with no header. A BOM, CRLF, blank lines, quotes and backslashes are
            fine. A relative path is looked for from the working directory and then beside the list, and one that starts
            with `.../` is beside the list.
        with_path: Adds the field `path`.
        storage_options: fsspec's options for URLs.
        mode: `"rgb"`, `"gray"` or `"raw"`, as for `image.decode`.
        exif: Turns each image upright.
        exact: Forbids decoding a JPEG at reduced scale when a resize follows.
        **decode_options: There are no others.

    Example:
        >>> _ = Path("train.txt").write_text("photos/dog/0.jpg\t1")
        >>> int(fl.read_image_list("train.txt")[0]["label"])
        1
    """
    return listed_pictures(
        map_file, None, with_path, storage_options, mode=mode, exif=exif, exact=exact, **decode_options
    )


def listed_pictures(
    map_file: PathLike,
    on_bad_line: Callable[[DataError], None] | None,
    with_path: bool,
    storage_options: StorageOptions = None,
    **decode_options: Any,
) -> Dataset:
    decoding, name = decoding_of(**decode_options), absolute(map_file)
    finder, paths, labels, lines = PathFinder(name), [], [], []
    for line, fields in rows_of(name, access := Access(storage_options, home=name)):
        try:
            if len(fields) != 2 or not fields[0]:
                raise line_error(name, line, f"expected a path, one tab and a label, not {chr(9).join(fields)[:200]!r}")
            label_number, path = label_in(name, line, fields[1]), finder.find(fields[0])
        except DataError as error:
            if on_bad_line is None:
                raise
            on_bad_line(error)
            continue
        labels.append(label_number)
        paths.append(os.fsencode(path))
        lines.append(line)
    if not paths:
        raise DataError(f"{name} lists no images", path=name)
    label = f"read_image_list({os.fspath(map_file)!r}, {len(paths)} images)"
    with_path = _checks.flag("with_path", with_path)
    source = _ListedPictures(label, PathList(paths, access), np.array(labels, np.int64), with_path, decoding)
    source.map_file, source.lines = name, np.array(lines)
    return Dataset(source)
