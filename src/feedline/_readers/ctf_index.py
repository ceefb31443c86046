"""Where the sequences of a CTF file are, and which streams they have. That is kept for large files."""

import codecs
import json
import os
from collections.abc import Iterator, Sequence

import numpy as np

from feedline import _native
from feedline._columns.keys import Indices
from feedline._memory import Bytes
from feedline._readers.sequence_files import Stream
from feedline._storage.access import Access
from feedline._storage.files import File, open_file
from feedline._storage.folder import local_file
from feedline._storage.indexes import Index, Notes, Scan, index_of
from feedline._storage.signatures import START_BYTES, refuse_unless_text
from feedline.errors import DataError

MAX_LINE_BYTES = 1 << 28
MAX_INFERRED_STREAMS = 256
_BLOCK_BYTES = 1 << 20
_SMALLEST_KEPT = 1 << 20  # a smaller file is scanned in less time than its index is written

Field = tuple[bytes, int, bool]  # a stream's name in the file, its size, and whether it is sparse


def _blocks(path: str, local: File) -> Iterator[tuple[Bytes, int]]:
    """Runs of whole lines, each with its offset. Each is overwritten by the next."""
    buffer, held = bytearray(_BLOCK_BYTES), 0
    with open_file(local, 1) as file:
        refuse_unless_text(start := file.read(START_BYTES), path)
        if start.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
            raise DataError(f"{path} is UTF-16; save it as UTF-8", path=path)
        offset = file.seek(len(codecs.BOM_UTF8) * start.startswith(codecs.BOM_UTF8))
        while count := file.readinto(memoryview(buffer)[held:]):
            held += count
            if whole := buffer.rfind(b"\n", 0, held) + 1:
                yield np.frombuffer(buffer, np.uint8, whole), offset
                buffer[: held - whole] = buffer[whole:held]
                held, offset = held - whole, offset + whole
            elif held >= MAX_LINE_BYTES:
                raise DataError(
                    f"{path} has a line at byte {offset} over the limit of {MAX_LINE_BYTES} bytes", path=path
                )
            elif held == len(buffer):
                buffer = buffer + bytes(held)
        yield np.frombuffer(buffer, np.uint8, held), offset


def _scanned(local: File, what: str, fields: Sequence[Field], scan: Scan) -> Index:
    if local.size < _SMALLEST_KEPT:
        notes: Notes = {}
        return Index(np.concatenate(list(scan(notes))), notes)
    return index_of(local, json.dumps(["read_ctf", what, _as_json(fields)]), scan)


def _as_json(fields: Sequence[Field]) -> list[tuple[str, int, bool]]:
    return [(os.fsdecode(field), dim, sparse) for field, dim, sparse in fields]


def _with_fields_of(path: str, local: File, known: list[Field]) -> list[Field]:
    def scan(notes: Notes) -> Iterator[Indices]:
        found = known
        for block, _ in _blocks(path, local):
            found = _native.ctf_infer(block, found, MAX_INFERRED_STREAMS + 1)
        notes["streams"] = _as_json(found)
        yield np.empty(0, np.int64)

    streams = _scanned(local, "streams", known, scan).notes["streams"]
    return [(os.fsencode(field), dim, sparse) for field, dim, sparse in streams]


def infer_streams(paths: Sequence[str], access: Access) -> list[Stream]:
    found: list[Field] = []
    for path in paths:
        found = _with_fields_of(path, local_file(path, access), found)
        if not 0 < len(found) <= MAX_INFERRED_STREAMS:
            problem = (
                f"more than {MAX_INFERRED_STREAMS} fields; pass streams=" if found else "no fields such as '|x 1 2'"
            )
            raise DataError(f"{path} has {problem}", path=path)
    return [Stream(field, field, max(dim, 1), sparse) for field, dim, sparse in _as_json(found)]


def sequences_in(path: str, local: File, fields: Sequence[Field]) -> list[Indices]:
    """Their offsets and the file's end, their lines and keys; and for each stream of each, its samples and pairs."""

    def scan(notes: Notes) -> Iterator[Indices]:
        index, end = _native.CtfIndex(fields), 0
        for block, offset in _blocks(path, local):
            index.feed(block, offset)
            end = offset + len(block)
        offsets, *others = index.finish()
        notes["sequences"] = len(offsets)
        yield from (offsets, np.array([end]), *others)

    numbers, notes = _scanned(local, "sequences", fields, scan)
    count = notes["sequences"]
    return np.split(numbers, np.cumsum([count + 1, count, count, count * len(fields)]))
