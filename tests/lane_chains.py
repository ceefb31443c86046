"""Seeded random chains with lanes, over every reader that has them and every operator that may run in one."""

import bz2
import gzip
import importlib
import random
import sys
import warnings
from collections import Counter

import pyarrow as pa
import pyarrow.parquet as pq
from chains import THOROUGH, Sample, element, from_id, steps
from support import run
from writers import arrow, tar, tfrecord

import feedline as fl

zstd = importlib.import_module("compression.zstd" if sys.version_info >= (3, 14) else "backports.zstd")

RECORDS = 61
_SIZES = (9, 0, 1, 14, 3, 8, 2, 11, 6, 7)  # of the files of a set, in records


def _lines(numbers):
    return "".join(f'{{"id": {number}}}\n' for number in numbers).encode()


def _parquet(numbers, rows):
    pq.write_table(pa.table({"id": pa.array(numbers, "int64")}), sink := pa.BufferOutputStream(), row_group_size=rows)
    return sink.getvalue().to_pybytes()


def _from_text(record):
    return element(int(record["text"]))


FORMATS = {
    "text": (fl.read_text, lambda numbers: "".join(f"{number}\n" for number in numbers).encode()),
    "text.gz": (fl.read_text, lambda numbers: gzip.compress(FORMATS["text"][1](numbers))),
    "jsonl": (fl.read_jsonl, _lines),
    "jsonl.zst": (fl.read_jsonl, lambda numbers: zstd.compress(_lines(numbers))),
    "json": (fl.read_jsonl, lambda numbers: b"[" + b",\n".join(_lines(numbers).splitlines()) + b"]"),
    "csv": (fl.read_csv, lambda numbers: b"id\n" + FORMATS["text"][1](numbers)),
    "csv.bz2": (fl.read_csv, lambda numbers: bz2.compress(FORMATS["csv"][1](numbers))),
    "parquet": (fl.read_parquet, lambda numbers: _parquet(numbers, 2)),
    "arrow": (fl.read_arrow, lambda numbers: arrow({"id": pa.array(numbers, pa.int64())}, 2)),
    "whole.parquet": (fl.read_parquet, lambda numbers: _parquet(numbers, 100)),
    "tfrecord": (fl.read_tfrecord, lambda numbers: tfrecord({"id": number} for number in numbers)),
    "tar": (fl.read_webdataset, lambda numbers: tar({f"{number}.id": b"%d" % number for number in numbers})),
}


def write_set(folder, format, sizes):
    """Files with that many records, whose ids count up from 0."""
    folder.mkdir(parents=True, exist_ok=True)
    for number, size in enumerate(sizes):
        first = sum(sizes[:number])
        (folder / f"{number:03}.{format}").write_bytes(FORMATS[format][1](list(range(first, first + size))))
    return folder


def read_set(folder, format, lanes):
    """Of so little data, the lanes' shares are mostly uneven."""
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "read_.*use fewer lanes")
        return FORMATS[format][0](folder, lanes=lanes).map(_from_text if format.startswith("text") else from_id)


def write_inputs(folder):
    for format in FORMATS:
        write_set(folder / "many" / format, format, _SIZES)
        write_set(folder / "few" / format, format, (RECORDS - 20, 20))
    return folder


SOURCES = [*((count, format) for count in ("many", "few") for format in FORMATS), ("lanes()", None)]
_IN_A_LANE = (
    *("fixed shuffle", "windowed shuffle", "repeat", "map", "batched map", "random_map", "Transform", "image"),
    *("reshape", "filter", "batched filter", "flat_map", "unbatch", "skip_errors", "padded_batch", "token budget"),
    *("pack", "prefetch", "concat", "mix", "best fit", "grouped_batch"),
)
LANE_CHAINS = (8 if THOROUGH else 1) * len(SOURCES)


class LaneChain:
    """Chain number n starts with source n and holds operator n, counting round. It ends with its lanes apart."""

    def __init__(self, number, inputs):
        rng = random.Random(number)
        self.inputs, self.source = inputs, SOURCES[number % len(SOURCES)]
        self.lanes, self.batch_size = rng.choice([4, 6, 6, 12]), rng.randrange(2, 8)
        names = [*rng.sample(_IN_A_LANE, rng.randrange(3)), _IN_A_LANE[number % len(_IN_A_LANE)]]
        names = sorted(rng.sample(names, len(names)), key=lambda name: name != "skip_errors")  # it follows no batch
        self.steps = [next(step for step in steps(rng, inputs) if step.name == name) for name in names]

    @property
    def names(self):
        return [step.name for step in self.steps]

    def _others(self):
        return fl.from_sequence([element(100 + number) for number in range(7)]).lanes(self.lanes)

    def build(self, steps=None):
        count, format = self.source
        if format is None:
            dataset = fl.from_sequence(list(map(element, range(RECORDS)))).lanes(self.lanes)
        else:
            dataset = read_set(self.inputs / count / format, format, self.lanes)
        for step in self.steps[:steps]:
            if step.name == "concat":
                dataset = fl.concat(dataset, self._others())
            elif step.name == "mix":
                dataset = fl.mix([dataset, self._others()], [3, 1], stop="all")
            elif step.name.endswith("shuffle"):  # a lane's window is a part of the whole
                dataset = dataset.shuffle(5 * self.lanes, reshuffle_each_iteration=step.name != "fixed shuffle")
            else:
                dataset = step.apply(dataset)
        return dataset

    def expected_ids(self):
        """Of one pass, in no order."""
        ids = list(range(RECORDS))
        for name in self.names:
            ids = {
                "repeat": ids * 2,
                "filter": [n for n in ids if n % 3],
                "batched filter": [n for n in ids if n % 4 != 2],
                "flat_map": [n for n in ids for _ in range(n % 3)],
                "skip_errors": [n for n in ids if n % 5],
                "concat": [*ids, *range(100, 107)],
                "mix": [*ids, *range(100, 107)],
            }.get(name, ids)
        return Counter(ids)

    def __repr__(self):
        return " > ".join([f"{self.source} in {self.lanes} lanes", *self.names])


def by_lane(dataset, lanes, epoch=0):
    shares = [dataset.shard(lanes, lane, even=False) for lane in range(lanes)]
    for share in shares:
        share.set_epoch(epoch)
    return [[Sample.of(record) for record in run(share)] for share in shares]


def in_turn(shares):
    """One of each, until all have ended."""
    return [share[place] for place in range(max(map(len, shares))) for share in shares if place < len(share)]
