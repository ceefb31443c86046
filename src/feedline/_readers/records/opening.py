"""From paths to a dataset: finds or builds each file's index, and settles the fields."""

import functools
import itertools
import json
from collections.abc import Callable, Iterator

import numpy as np

from feedline._columns.keys import Indices
from feedline._compile.pipeline import Pipeline
from feedline._ops.lanes import lane_count
from feedline._progress import progress
from feedline._readers.lanes.files import FileList
from feedline._readers.lanes.stream import read_in_lanes
from feedline._readers.listing import Listing, PathsLike, for_each_file
from feedline._readers.raw import Parse
from feedline._readers.records.format import Format, MalformedError
from feedline._readers.records.in_lanes import RecordPieces
from feedline._readers.records.indexed import IndexedRecords, RecordFile
from feedline._readers.records.raw import RawRecords
from feedline._readers.records.streamed import RecordStream
from feedline._readers.records.transcoding import compression_in, readable
from feedline._storage.access import Access, StorageOptions
from feedline._storage.compression import decompressed
from feedline._storage.files import File
from feedline._storage.indexes import Index, Notes, index_of
from feedline.dataset import Dataset
from feedline.errors import DataError

# To find their fields, compressed files are read up to these sizes, unpacked: the first few; and, much further, as
# many of the first as have `SMALL_SET_BYTES` between them.
SURVEYED_BYTES, SURVEYED_FILES = 1 << 25, 4
SMALL_SET_SURVEYED_BYTES, SMALL_SET_BYTES = 1 << 28, 1 << 25
MAX_DAMAGED_RECORDS = 100_000
_RECHECKED_BYTES = 1 << 16


def read_records(
    paths: PathsLike, format: Format, storage_options: StorageOptions, lanes: int | None = None
) -> Dataset:
    access, lanes = Access(storage_options), None if lanes is None else lane_count(lanes)
    listing = Listing(paths, access, documents=format.documents, keeps_empty=format.takes_empty_files)
    if lanes:
        listed = FileList(listing.paths, listing.described, access)
        return read_in_lanes(listed, RecordPieces(format, listed), lanes, callers=2)
    found = listing.files()
    depths = [
        SMALL_SET_SURVEYED_BYTES if total <= SMALL_SET_BYTES else SURVEYED_BYTES * (number < SURVEYED_FILES)
        for number, total in enumerate(itertools.accumulate(file.size for file in found))
    ]
    with progress("Indexing", sum(file.size for file in found)) as advance:
        files = for_each_file(lambda number: _opened(found[number], format, depths[number], advance), found)
    try:
        format.find_schema([(one.original.path, one.known.notes) for one in files])
    except MalformedError as error:
        raise DataError(f"{found[0].path}: {error}", path=found[0].path) from None
    if any(one.known.notes["compression"] for one in files):
        parse = functools.partial(RawRecords.parsed, format=format)
        return Dataset._of(Pipeline(Parse(RecordStream(format, tuple(files)), parse)))
    return Dataset(IndexedRecords(format, files))


def _opened(original: File, format: Format, depth: int, advance: Callable[[int], None]) -> RecordFile:
    file, reached = readable(original, format), 0

    def scan(notes: Notes) -> Iterator[Indices]:
        nonlocal reached
        for starts in _scan(file, original.path, format, depth, notes):
            before, reached = reached, min(int(starts[-1]) if len(starts) else reached, original.size)
            advance(reached - before)
            yield starts

    holds_still = functools.partial(_holds_still, file, original.path, format)
    kind = json.dumps([format.name, *format.options()])
    index = index_of(file, kind, scan, holds_still)
    if index.notes["compression"] and not depth:
        index = index._replace(notes={"compression": index.notes["compression"]})
    elif index.notes["compression"] and not _is_surveyed_to(depth, index.notes):  # it had another place in a list
        index = index_of(file, f"{kind} surveyed" + f" to {depth}" * (depth != SURVEYED_BYTES), scan, holds_still)
    advance(original.size - reached)
    return RecordFile(original, file, index)


def _is_surveyed_to(depth: int, notes: Notes) -> bool:
    """Exactly that far, so that types do not depend on what else a machine has read."""
    if notes.get("partial"):
        return bool(notes.get("depth", SURVEYED_BYTES) == depth)
    return not notes.get("unseen") and notes.get("depth", 0) <= depth


def _holds_still(file: File, path: str, format: Format, index: Index) -> bool:
    if (compression := compression_in(file, format)) != index.notes["compression"]:
        return False
    if index.notes.get("unseen"):
        return True
    with decompressed(file, compression, buffer_bytes=_RECHECKED_BYTES) as source:
        start = source.read(_RECHECKED_BYTES)
    format.check_start(start, path)
    return format.holds_still(index, start)


def _scan(file: File, path: str, format: Format, depth: int, notes: Notes) -> Iterator[Indices]:
    compression = compression_in(file, format)
    notes |= {"compression": compression, "lines": [], "damaged": []}
    if compression and not depth:
        notes["unseen"] = True
        return
    count = 0
    with decompressed(file, compression) as source:
        for block in format.blocks(source, path, notes):
            try:
                format.survey(block, notes)
            except MalformedError as error:
                raise DataError(f"{path}: {error}", path=path) from None
            if compression:
                notes["depth"] = min(block.offset, depth)
                if block.offset > depth:
                    notes["partial"] = True
                    return
                continue
            notes["lines"] += [[block.offset, block.line]] if block.line else []
            for start, problem in block.damaged.items():
                notes["damaged"].append([count + int(np.searchsorted(block.starts, start)), problem])
            if len(notes["damaged"]) > MAX_DAMAGED_RECORDS:
                raise DataError(f"{path} has over {MAX_DAMAGED_RECORDS:,} damaged records: {problem}", path=path)
            count += len(block.starts)
            yield block.starts + block.offset
    yield np.array([notes.get("_end", file.size)])
