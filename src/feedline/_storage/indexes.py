"""The offsets of a file's records, kept until the file changes. docs/formats.md describes the format."""

import contextlib
import json
import os
import shutil
import struct
import zlib
from collections.abc import Callable, Iterator
from typing import IO, Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from feedline import _native
from feedline._storage.files import File, check_unchanged
from feedline._storage.folder import cache_folder, entry_name, naming_cache_folder, publishing, scratch_file

VERSION = 2
_MAGIC = b"feedline index\n\0"
_HEADER = struct.Struct("<16sIIQ")  # the magic, the version, the CRC-32 of the rest, the number of offsets
_LARGEST_LOADED = 1 << 19  # larger ones are mapped, of which a process may have only some 65,000
_BYTES_AT_ONCE = 1 << 20

Notes = dict[str, Any]


class Index(NamedTuple):
    offsets: NDArray[np.int64]
    notes: Notes


Scan = Callable[[Notes], Iterator[NDArray[np.int64]]]


def index_of(file: File, kind: str, scan: Scan, holds_still: Callable[[Index], bool] = lambda _: False) -> Index:
    """`scan` yields the offsets and fills in notes, of which those without an underscore are kept as JSON.

    `kind` tells the format and its options. An index of version 1 is used if it `holds_still`.
    """
    path = cache_folder() / "indexes" / f"{entry_name(file.path, kind)}.v{VERSION}"
    for number in (VERSION, 1) if file.version else ():
        index = None
        with (
            contextlib.suppress(OSError, ValueError, struct.error),
            open(path.with_suffix(f".v{number}"), "rb") as kept,
        ):
            index = _read(kept, file.version, number)
        if index and (number == VERSION or holds_still(index)):
            return index
    with naming_cache_folder(), scratch_file() as built:
        _write(built, file.version, scan)
        check_unchanged([file])
        if file.version:
            with contextlib.suppress(OSError), publishing(path) as target:  # without it, the next start is slower
                built.seek(0)
                shutil.copyfileobj(built, target)
        return _read(built, file.version)


def _write(target: IO[bytes], version: str | None, scan: Scan) -> None:
    notes: Notes = {}
    checksum = count = 0
    target.seek(_HEADER.size)
    for offsets in scan(notes):
        target.write(data := np.ascontiguousarray(offsets, "<i8").data)
        checksum, count = zlib.crc32(data, checksum), count + len(offsets)
    notes = {name: note for name, note in notes.items() if not name.startswith("_")}
    target.write(about := json.dumps({"file": version, "notes": notes}).encode())
    target.seek(0)
    target.write(_HEADER.pack(_MAGIC, VERSION, zlib.crc32(about, checksum), count))
    target.flush()


def _read(source: IO[bytes], version: str | None, expected: int = VERSION) -> Index:
    source.seek(0)
    magic, number, checksum, count = _HEADER.unpack(source.read(_HEADER.size))
    found = 0
    while piece := source.read(_BYTES_AT_ONCE):
        found = zlib.crc32(piece, found)
    if (magic, number, checksum) != (_MAGIC, expected, found) or 8 * count > os.fstat(source.fileno()).st_size:
        raise ValueError("the index is damaged")
    source.seek(_HEADER.size + 8 * count)
    about = json.load(source)
    if about["file"] != version:
        raise ValueError("the file has changed")
    if count > _LARGEST_LOADED:
        mapped = _native.map_file(source.fileno(), _HEADER.size + 8 * count)
        return Index(mapped[_HEADER.size :].view("<i8"), about["notes"])
    source.seek(_HEADER.size)
    return Index(np.frombuffer(source.read(8 * count), "<i8"), about["notes"])
