"""Where the sequences of a CTF file are, and which streams they have. That is kept for large files."""

import codecs
import json
import os
import threading
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from feedline import _host, _native
from feedline._columns.keys import Indices
from feedline._memory import Bytes
from feedline._progress import progress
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
_SMALLEST_PART = 1 << 24  # that gets a thread of its own
_SMALLEST_KEPT = 1 << 20  # a smaller file is scanned in less time than its index is written

Field = tuple[bytes, int, bool]  # a stream's name in the file, its size, and whether it is sparse


def _start_of_text(path: str, local: File) -> int:
    with open_file(local, 1) as file:
        refuse_unless_text(start := file.read(START_BYTES), path)
    if start.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
        raise DataError(f"{path} is UTF-16; save it as UTF-8", path=path)
    return len(codecs.BOM_UTF8) * start.startswith(codecs.BOM_UTF8)


def _blocks(path: str, local: File, offset: int, end: int) -> Iterator[tuple[Bytes, int]]:
    """Runs of whole lines, each with its offset. Each is overwritten by the next."""
    buffer, held = bytearray(_BLOCK_BYTES), 0
    with open_file(local, 1) as file:
        file.seek(offset)
        while count := file.readinto(memoryview(buffer)[held : end - offset]):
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
    with progress("Indexing"):
        return index_of(local, json.dumps(["read_ctf", what, _as_json(fields)]), scan)


def _as_json(fields: Sequence[Field]) -> list[tuple[str, int, bool]]:
    return [(os.fsdecode(field), dim, sparse) for field, dim, sparse in fields]


def _with_fields_of(path: str, local: File, known: list[Field]) -> list[Field]:
    def scan(notes: Notes) -> Iterator[Indices]:
        found = known
        for block, _ in _blocks(path, local, _start_of_text(path, local), local.size):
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


class _Part(NamedTuple):
    offset: int  # of a sequence
    has_ids: bool | None = None
    first_id: int = 0


def _parts(path: str, local: File) -> list[_Part]:
    """One for each CPU, where a short look finds a place that is sure to start a sequence."""

    def look_at(offset: int, has_ids: bool | None) -> _native.CtfIndex:
        with open_file(local, 1) as file:
            file.seek(offset)
            text = file.read(_BLOCK_BYTES)
        begin, index = 0 if has_ids is None else text.find(b"\n") + 1, _native.CtfIndex([], has_ids)
        index.feed(np.frombuffer(text, np.uint8)[begin : text.rfind(b"\n") + 1], offset + begin)
        return index

    parts, count = [_Part(_start_of_text(path, local))], min(_host.usable_cpus(), local.size // _SMALLEST_PART)
    if count > 1 and (has_ids := look_at(parts[0].offset, None).has_ids) is not None:
        for number in range(1, count):
            offsets, _, keys, *_ = look_at(local.size * number // count, has_ids).finish()
            # The first may have started earlier, under an id that the second repeats.
            if len(offsets) > 2 and offsets[2] > parts[-1].offset:
                parts.append(_Part(int(offsets[2]), has_ids, int(keys[2])))
    return parts


def _index_parts(path: str, local: File, fields: Sequence[Field]) -> list[_native.CtfIndex]:
    """A pool of threads would refuse work once the main thread has ended, and hold up Ctrl-C."""
    parts, errors = _parts(path, local), list[BaseException]()
    indexes = [_native.CtfIndex(fields, part.has_ids, part.first_id) for part in parts]
    offsets = [*(part.offset for part in parts), local.size]

    def feed(number: int) -> None:
        try:
            for block, offset in _blocks(path, local, offsets[number], offsets[number + 1]):
                if errors:
                    return
                indexes[number].feed(block, offset)
        except BaseException as error:
            errors.append(error)

    threads = [threading.Thread(target=feed, args=[n], name="feedline-index") for n in range(1, len(parts))]
    try:
        for thread in threads:
            thread.start()
        feed(0)
        for thread in threads:
            thread.join()
    except BaseException as error:
        errors.insert(0, error)
    if errors:
        raise errors[0]
    return indexes


def sequences_in(path: str, local: File, fields: Sequence[Field]) -> list[Indices]:
    """Their offsets and the file's end, their lines and keys; and for each stream of each, its samples and pairs."""

    def scan(notes: Notes) -> Iterator[Indices]:
        indexes, lines_before, keys_before = _index_parts(path, local, fields), 0, 0
        offsets, lines, keys, samples, pairs = zip(*(index.finish() for index in indexes), strict=True)
        for index, own_lines, own_keys in zip(indexes, lines, keys, strict=True):
            own_lines[:] += lines_before
            lines_before += index.line_count
            if not index.has_ids:  # the keys count the lines with data
                own_keys[own_keys >= 0] += keys_before
                keys_before += int(np.count_nonzero(own_keys >= 0))
        notes["sequences"] = sum(map(len, offsets))
        yield from (*offsets, np.array([local.size]), *lines, *keys, *samples, *pairs)

    numbers, notes = _scanned(local, "sequences", fields, scan)
    count = notes["sequences"]
    return np.split(numbers, np.cumsum([count + 1, count, count, count * len(fields)]))
