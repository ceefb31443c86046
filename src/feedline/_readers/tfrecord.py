"""TFRecord files of `tf.train.Example` and `SequenceExample`."""

import itertools
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from feedline import _native
from feedline._columns.columns import ArrayRows, Column, Fields, Objects
from feedline._columns.keys import Indices
from feedline._columns.sequences import Sequences
from feedline._memory import Bytes
from feedline._readers.listing import PathsLike
from feedline._readers.records.format import MAX_FIELDS, Block, Format, MalformedError, Records, Split
from feedline._readers.records.opening import read_records
from feedline._storage.access import StorageOptions
from feedline._storage.compression import may_be_zlib
from feedline._storage.indexes import Index, Notes
from feedline.dataset import Dataset

_KINDS = {1: "bytes", 2: "float", 3: "int64"}  # by their numbers in tf.train.Feature
_LIST = 3  # is added for a feature list, as in native/records/tfrecord.h
_KINDS |= {kind + _LIST: f"a list of {name}" for kind, name in _KINDS.items()}
_SEE_ALL = "decompress the files, and read them without lanes=, so that all are looked at"


class _Feature(NamedTuple):
    kind: int
    length: int | None  # if all records have the same; of a feature list, all steps


class _TfRecords(Format):
    name = "read_tfrecord"

    def __init__(self) -> None:
        self._features: dict[str, _Feature] = {}

    def schema(self) -> Any:
        return self._features

    def compression_of(self, start: bytes) -> str | None:
        if _native.starts_as_tfrecord(np.frombuffer(start, np.uint8)):
            return None
        return super().compression_of(start) or ("zlib" if may_be_zlib(start) else None)

    def holds_still(self, index: Index, start: bytes) -> bool:
        return "problem" not in index.notes

    def split(self, data: Bytes, first: bool, last: bool, notes: Notes) -> Split:
        starts, used = _native.tfrecord_starts(data, last, self.max_record_bytes)
        if first and len(data) and len(starts) < 2 and not _native.starts_as_tfrecord(data):
            raise MalformedError("it does not start as a TFRecord file, plain or compressed")
        return Split(starts, used)

    def survey(self, block: Block, notes: Notes) -> None:
        features, problems = _native.parse_examples(block.data, block.starts, block.ends, self.max_record_bytes, False)
        notes["rows"] = notes.get("rows", 0) + len(block.starts) - len(problems)
        if problems:
            notes.setdefault("problem", problems[0][1])
        known = notes.setdefault("features", {})
        for name, kind, _, counts, _ in features:
            _add(known, f"{kind}{_text(name)}", [len(counts), int(counts.min()), int(counts.max())])
        if len(known) > MAX_FIELDS:
            raise MalformedError(f"it has more than the limit of {MAX_FIELDS:,} different features")

    def find_schema(self, notes: Sequence[tuple[str, Notes]]) -> None:
        known: dict[str, list[int]] = {}
        for _, one in notes:
            for key, seen in one.get("features", {}).items():
                _add(known, key, seen)
        rows = sum(one.get("rows", 0) for _, one in notes)
        for key in sorted(known, key=lambda key: (key[1:], known[key][0])):  # the most frequent kind comes last
            kind, name, (_, least, most) = int(key[0]), key[1:], known[key]
            present = sum(known.get(f"{other}{name}", [0])[0] for other in _KINDS)
            self._features[name] = _Feature(kind, most if least == most and (present == rows or kind > _LIST) else None)

    def parse(self, records: Records) -> Column:
        data, starts, ends = records[:3]
        features, problems = _native.parse_examples(data, starts, ends, self.max_record_bytes, True)
        found = {}
        for raw_name, kind, rows, counts, values in features:
            if (feature := self._features.get(name := _text(raw_name))) is None:
                problems.append((int(rows[0]), f"the feature {name!r} is not in the first records; {_SEE_ALL}"))
            elif kind != feature.kind:
                problems.append((int(rows[0]), f"the feature {name!r} is {_KINDS[kind]}, not {_KINDS[feature.kind]}"))
            else:
                found[name] = rows, counts, values
        if problems:
            raise records.error(*min(problems))
        nothing = np.empty(0, np.int64), np.empty(0, np.int64), np.empty(0, np.uint8)
        columns = {name: self._column(name, *found.get(name, nothing), records) for name in self._features}
        return Fields(dict, columns, len(starts))

    def _column(self, name: str, rows: Indices, counts: Indices, raw: Bytes, records: Records) -> Column:
        """`rows` and `counts` have an entry for each record with the feature or, of a feature list, for each step."""
        (kind, length), size = self._features[name], len(records.starts)
        if kind <= _LIST:
            rows, counts = np.arange(size), np.bincount(rows, counts, size).astype(np.int64)
        fixed = length if length == 1 or kind > _LIST else None
        if fixed is not None and (counts != fixed).any():
            odd = int((counts != fixed).argmax())
            problem = f"the feature {name!r} has {counts[odd]} values, and {fixed} in the first records"
            raise records.error(int(rows[odd]), f"{problem}; {_SEE_ALL}")
        values: Any = raw.view(np.float32 if _KINDS[kind].endswith("float") else np.int64)
        if _KINDS[kind].endswith("bytes"):
            items: list[Any] = _native.slices(records.data, values[0::2], values[1::2])
            items = items if length == 1 else _grouped(items, counts)
        elif kind <= _LIST:
            return ArrayRows(values, materialized=True) if length == 1 else Sequences.of_flat(values, counts, length)
        elif length is not None:
            steps = values if length == 1 else values.reshape(len(counts), length)
            return Sequences.of_flat(steps, np.bincount(rows, minlength=size))
        else:
            items = [step.copy() for step in _grouped(values, counts)]
        return Objects(items if kind <= _LIST else _grouped(items, np.bincount(rows, minlength=size)))


def _grouped(items: Any, counts: Indices) -> list[Any]:
    return [items[start:end] for start, end in itertools.pairwise(itertools.accumulate(counts.tolist(), initial=0))]


def _text(name: bytes) -> str:
    return name.decode("utf-8", "backslashreplace")


def _add(known: dict[str, list[int]], key: str, seen: list[int]) -> None:
    """Each entry has the number of records with the feature, and its least and greatest length in them."""
    before = known.get(key, [0, *seen[1:]])
    known[key] = [before[0] + seen[0], min(before[1], seen[1]), max(before[2], seen[2])]


def read_tfrecord(paths: PathsLike, *, storage_options: StorageOptions = None, lanes: int | None = None) -> Dataset:
    """Reads TFRecord files, plain or compressed, without TensorFlow: a field for each feature. Checksums are verified.

    A field has the feature's value if every record has exactly one, and otherwise an array or a list. A feature list of
    a `SequenceExample` has one of those for each step, as one array if all steps are as long.

    Args:
        paths: A file, a folder, a glob or a URL, or a list of those.
        storage_options: fsspec's options for URLs.
        lanes: Makes it a stream in that many lanes, of which each rank reads only its own. No index is built.

    Example:
        >>> records = fl.read_tfrecord("train.tfrecord").rename(**{"image/encoded": "image"})
        >>> records.map(fl.image.decode())[0]["image"].shape
        (32, 40, 3)
    """
    return read_records(paths, _TfRecords(), storage_options, lanes)
