"""How files are cut and dealt, and what a rank reads."""

import contextlib
import gzip
import itertools
import json
import os
import random
import threading
import warnings
from collections import Counter

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from lane_chains import FORMATS, read_set, write_set, zstd
from support import flat, run

import feedline as fl
from feedline._readers.lanes import pieces, sharing
from feedline._storage import files

uneven = pytest.mark.filterwarnings("ignore:read_.*use fewer lanes")


def shares(dataset, lanes, epoch=0, field="id"):
    found = []
    for lane in range(lanes):
        share = dataset.shard(lanes, lane, even=False)
        share.set_epoch(epoch)
        found.append([record[field] for record in run(share)])
    return found


@pytest.fixture
def bytes_read(monkeypatch):
    """By the file's name."""
    counts, readinto, lock = Counter(), files._Reader.readinto, threading.Lock()

    def counting(reader, buffer):
        count = readinto(reader, buffer)
        with lock:
            counts[os.path.basename(reader._file.path)] += count
        return count

    monkeypatch.setattr(files._Reader, "readinto", counting)
    return counts


def documents(path, count, first=0, compress=lambda data: data):
    rng = random.Random(first)
    lines = (json.dumps({"id": first + number, "text": rng.randbytes(500).hex()}) + "\n" for number in range(count))
    path.write_bytes(compress("".join(lines).encode()))
    return path


@uneven
@pytest.mark.parametrize("ending", ["\n", "\r\n"])
@pytest.mark.parametrize("mark", ["", "\ufeff"])
@pytest.mark.parametrize("last", [False, True])
def test_a_line_belongs_to_the_range_in_which_it_starts_wherever_the_cuts_fall(tmp_path, ending, mark, last):
    lines = ["a", "", "", "é" * 9, "bb", "", "c" * 40, "d"]
    (tmp_path / "a.txt").write_bytes((mark + ending.join(lines) + ending * last).encode())
    objects = [json.dumps({"text": line}) if line else " " for line in lines]
    (tmp_path / "a.jsonl").write_bytes((mark + ending.join(objects) + ending * last).encode())
    for lanes in (1, 2, 3, 5, 8, 13, 90):
        assert flat(shares(fl.read_text(tmp_path / "a.txt", lanes=lanes), lanes, field="text")) == lines or lanes > 8
        assert Counter(fl.read_text(tmp_path / "a.txt", lanes=lanes).column("text")) == Counter(lines)
        assert Counter(fl.read_jsonl(tmp_path / "a.jsonl", lanes=lanes).column("text")) == Counter(filter(None, lines))


@uneven
@pytest.mark.parametrize("format", ["jsonl.zst", "json"])
def test_a_file_that_turns_out_not_to_be_lines_is_read_whole_and_once(tmp_path, format):
    write_set(tmp_path, "jsonl", [300, 0, 300, 300])
    (tmp_path / "001.jsonl").write_bytes(FORMATS[format][1](range(900, 1200)))
    assert sorted(flat(shares(fl.read_jsonl(tmp_path, lanes=32), 32))) == list(range(1200))


@uneven
def test_text_in_utf16(tmp_path):
    (tmp_path / "a.txt").write_text("".join(f"é{number}\n" for number in range(50)), "utf-16")
    found = shares(fl.read_text(tmp_path / "a.txt", encoding="utf-16", lanes=2), 2, field="text")
    assert found == [[f"é{number}" for number in range(lane, 50, 2)] for lane in range(2)]
    with pytest.raises(fl.DataError, match="pass encoding='utf-16'"):
        fl.read_text(tmp_path / "a.txt", lanes=2)


@pytest.mark.parametrize("format", FORMATS)
def test_fewer_records_than_lanes_and_empty_files(tmp_path, format):
    write_set(tmp_path, format, [0, 2, 0, 1, 0])
    (tmp_path / f"005.{format}").touch()
    dataset = read_set(tmp_path, format, 8)
    assert sorted(flat(shares(dataset, 8))) == [0, 1, 2]
    for endless in (dataset.repeat(), dataset.shuffle(8).repeat()):
        counts = Counter(record["id"] for record in run(endless.shard(4, 3).take(30)))
        assert set(counts) == {0, 1, 2}


@pytest.mark.parametrize("format", ["text", "jsonl.zst", "csv", "parquet", "tfrecord"])
def test_files_without_any_record(tmp_path, format):
    dataset = read_set(write_set(tmp_path, format, [0, 0]), format, 2)
    assert run(dataset) == []
    with pytest.raises(ValueError, match="has left lane 0 no element"):
        next(iter(dataset.repeat()))


def test_a_pass_is_moved_on_by_one_lane_and_a_shuffled_one_is_dealt_afresh(tmp_path):
    for number in range(24):
        (tmp_path / f"{number:02}.txt.gz").write_bytes(gzip.compress(b"%02d\n" % number))
    dataset = fl.read_text(tmp_path, lanes=4).map(lambda record: {"id": int(record["text"])})
    first = shares(dataset, 4)
    assert first == [list(range(lane, 24, 4)) for lane in range(4)]
    assert shares(dataset, 4, epoch=1) == [first[3], *first[:3]]
    assert shares(dataset.repeat(2), 4) == [first[lane] + first[lane - 1] for lane in range(4)]
    for shuffled in (dataset.shuffle(1).repeat(3), dataset.repeat(3).shuffle(1)):
        passes = [
            [tuple(share[at : at + 6]) for share in shares(shuffled, 4, epoch)] for epoch in (0, 1) for at in (0, 6, 12)
        ]
        assert all(sorted(flat(one)) == list(range(24)) for one in passes)
        assert len({frozenset(share) for one in passes for share in one}) == 24
    assert shares(dataset.shuffle(1, seed=1), 4) != shares(dataset.shuffle(1), 4)
    fixed = dataset.shuffle(1, reshuffle_each_iteration=False)
    assert shares(fixed, 4, epoch=1)[1:] == shares(fixed, 4)[:3] != first[:3]


@pytest.mark.parametrize("can_cut", [False, True])
def test_shares_of_log_normal_files_are_even_in_every_pass(can_cut):
    sizes = np.random.default_rng(0).lognormal(15, 1, 1000).astype(np.int64)
    cut = pieces.Pieces(sizes, 192 if can_cut else 32, can_cut)
    for key in (None, 1, 2):
        deal = cut.deal(key)
        assert sorted(deal.pieces) == list(range(len(cut)))
        loads = [sum(cut[n].end - cut[n].start for n in deal.share(lane)) for lane in range(len(deal.borders) - 1)]
        assert sum(loads) == sizes.sum()
        assert max(loads) <= 1.06 * np.mean(loads)


def test_uneven_shares_get_one_warning(tmp_path):
    def warned(read, paths, lanes):
        with warnings.catch_warnings(record=True) as caught:
            warnings.simplefilter("always")
            run(read(paths, lanes=lanes).shard(2, 0, even=False))
        assert {warning.filename for warning in caught} <= {__file__}
        return "|".join(str(warning.message) for warning in caught)

    paths = [documents(tmp_path / f"{n}.zst", count, 100 * n, zstd.compress) for n, count in enumerate([50, 50, 90])]
    assert warned(fl.read_jsonl, paths[:2], 2) == ""
    assert warned(fl.read_jsonl, paths[1:], 2).count("the fullest of 2 lanes gets 29% more bytes") == 1
    assert warned(fl.read_jsonl, paths, 4).count("cannot be cut are too few (3) for 4 lanes") == 1
    assert "|" not in warned(fl.read_jsonl, paths, 4)
    pq.write_table(pa.table({"id": range(3000)}), tmp_path / "a.parquet", row_group_size=1000)
    assert "row groups of" in warned(fl.read_parquet, tmp_path / "a.parquet", 8)


@pytest.mark.parametrize("format", ["zst", "jsonl", "parquet"])
def test_a_rank_reads_little_more_than_its_share_and_builds_no_index(tmp_path, monkeypatch, bytes_read, format):
    monkeypatch.setenv("FEEDLINE_CACHE_DIR", str(tmp_path / "cache"))
    (folder := tmp_path / "data").mkdir()
    if format == "zst":
        [documents(folder / f"{number:02}.zst", 100, 100 * number, zstd.compress) for number in range(64)]
    else:
        documents(path := folder / "one", 12800)
        if format == "parquet":
            pq.write_table(
                pa.Table.from_pylist(list(map(json.loads, path.read_text().splitlines()))),
                path,
                100,
                write_statistics=False,
            )
    dataset = (fl.read_parquet if format == "parquet" else fl.read_jsonl)(folder, lanes=16)
    total, looked_at = sum(path.stat().st_size for path in folder.iterdir()), bytes_read.total()
    assert looked_at < total / 10
    count = len(run(dataset.shuffle(100).shard(8, 3, even=False).prefetch()))
    assert total / 8 * 0.9 < bytes_read.total() - looked_at < total / 8 * 1.15
    assert count == pytest.approx((6400 if format == "zst" else 12800) / 8, rel=0.07)
    assert not (tmp_path / "cache").exists()


@pytest.mark.parametrize("format", ["zst", "jsonl"])
def test_resuming_rereads_only_the_current_pieces(tmp_path, bytes_read, format):
    compress = zstd.compress if format == "zst" else bytes
    [documents(tmp_path / f"{number:02}.{format}", 100, 100 * number, compress) for number in range(40)]
    dataset = fl.read_jsonl(tmp_path, lanes=4).shuffle(100).batch(10)
    batches = iter(dataset)
    list(itertools.islice(batches, 370))
    state, rest = dataset.state_dict(), run(batches)
    dataset.load_state_dict(state)
    bytes_read.clear()
    assert run(dataset) == rest
    assert len(bytes_read) == 4


@uneven
@pytest.mark.parametrize("workers", [None, 1, 4])
def test_lanes_that_share_a_file_take_every_kth_record_and_a_rank_decodes_it_once(tmp_path, bytes_read, workers):
    path = documents(tmp_path / "a.zst", 6000, compress=zstd.compress)
    dataset = fl.read_jsonl(path, lanes=6).keep("id")
    assert shares(dataset, 6) == [list(range(lane, 6000, 6)) for lane in range(6)]
    dataset = dataset.shuffle(3000).repeat(2).shard(2, 1, even=False).batch(100)
    dataset = dataset.prefetch(workers=workers) if workers else dataset
    bytes_read.clear()
    batches = iter(dataset)
    list(itertools.islice(batches, 50))
    state, rest = dataset.state_dict(), run(batches)
    assert bytes_read.total() == 2 * path.stat().st_size
    dataset.load_state_dict(state)
    bytes_read.clear()
    assert run(dataset) == rest
    assert bytes_read.total() == path.stat().st_size


@uneven
def test_a_lane_that_falls_far_behind_in_a_shared_file_loses_nothing(tmp_path, monkeypatch, bytes_read):
    monkeypatch.setattr(sharing, "_WAITING_BYTES", 1000)
    path = documents(tmp_path / "a.zst", 6000, compress=zstd.compress)
    dataset = fl.read_jsonl(path, lanes=2).keep("id").filter(lambda record: record["id"] % 2 or record["id"] > 5900)
    bytes_read.clear()
    assert sorted(dataset.column("id")) == [number for number in range(6000) if number % 2 or number > 5900]
    assert bytes_read.total() == 2 * path.stat().st_size


@uneven
def test_parquet_gives_what_it_does_without_lanes(tmp_path):
    def table(first):
        numbers = range(first, first + 9)
        return pa.table({
            "id": numbers,
            "gaps": [None if n % 4 == 0 else n for n in numbers],
            "text": pa.array([None if n % 5 == 0 else "é" * n for n in numbers]).dictionary_encode(),
            "tokens": [list(range(n % 3)) for n in numbers],
            "inner": [{"a": n, "b": [b"x"] * (n % 2)} for n in numbers],
            "flag": [n % 2 == 0 for n in numbers],
        })  # fmt: skip

    for year in range(5):
        (tmp_path / f"year={year}").mkdir()
        pq.write_table(table(9 * year), tmp_path / f"year={year}" / "a.parquet", row_group_size=4)
    for options in ({}, {"columns": ["year", "id", "tokens"], "dtypes": {"id": "int16"}}):
        with fl.read_parquet(tmp_path, lanes=3, **options).prefetch(workers=1, executor="processes") as dataset:
            found = sorted(run(dataset), key=lambda record: record["id"])
        assert repr(found) == repr(run(fl.read_parquet(tmp_path, **options)))
        assert dataset.element_spec == fl.read_parquet(tmp_path, **options).element_spec


@uneven
@pytest.mark.parametrize(
    ("odd", "problem"),
    [
        ({"id": [1], "more": [2]}, "has the column 'more'"),
        ({"id": ["1"]}, "'id' is int64 in .*, and string in .*1.parquet"),
        ({"id": [1.0]}, "'id' is int64 in .*, and double in .*1.parquet"),
        ({"id": pa.array([None], "int64")}, r"1.parquet, row 0: the column 'id' has a missing value"),
        ({"id": pa.array([1], "int8")}, None),
    ],
)
def test_a_parquet_file_that_was_not_looked_at_must_fit_the_types(tmp_path, odd, problem):
    for number in range(6):
        pq.write_table(pa.table(odd if number == 1 else {"id": range(500)}), tmp_path / f"{number}.parquet")
    with pytest.raises(fl.DataError, match=problem) if problem else contextlib.nullcontext():
        assert len(fl.read_parquet(tmp_path, lanes=2).column("id")) == 2501
