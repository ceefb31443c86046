"""Values where types meet, and where something is missing."""

import datetime
import decimal
import importlib
import json
import struct
import sys

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from chains import RECORDS
from support import run
from writers import saved

import feedline as fl

zstd = importlib.import_module("compression.zstd" if sys.version_info >= (3, 14) else "backports.zstd")
BIG = 2**53 + 1  # the first integer that float64 cannot hold
FAR, NEAR = datetime.datetime(9999, 12, 31), datetime.datetime(2020, 5, 17)


def parquet(path, column, **options):
    pq.write_table(pa.table({"x": column}), path, **options)
    return path


def json_lines(path, column):
    return saved(path, "".join(json.dumps({"x": value}) + "\n" for value in column))


def csv(path, column):
    return saved(path, "n,x\n" + "".join(f"1,{'' if value is None else value}\n" for value in column))


FORMATS = {"parquet": (parquet, fl.read_parquet), "jsonl": (json_lines, fl.read_jsonl), "csv": (csv, fl.read_csv)}


def table(kind, folder, *parts):
    write, read = FORMATS[kind]
    return read([write(folder / str(number), part) for number, part in enumerate(parts)]).keep("x")


@pytest.mark.parametrize("kind", FORMATS)
@pytest.mark.parametrize("parts", [[[-BIG, None, 7]], [[-BIG], [None, 7]], [[-BIG], [None], [7]]])
def test_large_integers_with_a_gap_keep_their_digits_as_text(tmp_path, kind, parts):
    assert table(kind, tmp_path, *parts).column("x") == [str(-BIG), None, "7"]


@pytest.mark.parametrize(
    ("kind", "large"), [(pa.uint64(), 2**64 - 1), (pa.decimal128(38, 0), 10**30), (pa.decimal128(18, 0), BIG)]
)
def test_so_do_parquets_other_integers(tmp_path, kind, large):
    def column(value):
        return pa.array([decimal.Decimal(value) if pa.types.is_decimal(kind) else value, None], kind)

    assert table("parquet", tmp_path, column(large)).column("x") == [str(large), None]
    np.testing.assert_equal(table("parquet", tmp_path, column(7)).column("x"), np.array([7, np.nan]))


@pytest.mark.parametrize("kind", ["parquet", "jsonl"])
def test_a_large_integer_in_a_column_of_floats_is_a_bad_record(tmp_path, kind):
    with pytest.raises(fl.DataError, match="column 'x'"):
        run(table(kind, tmp_path, [0.5], [BIG]))


@pytest.mark.parametrize(
    "make",
    [
        lambda: fl.from_arrays(pd.DataFrame({"id": [BIG], "score": [0.5]})),
        lambda: fl.from_arrays({"id": pd.Series([BIG, None], dtype="Int64")}),
        lambda: fl.from_arrays({"id": pa.chunked_array([[BIG, None]])}),
        lambda: fl.from_windows(pd.DataFrame({"id": [BIG], "score": [0.5]}), 1),
        lambda: fl.from_arrays([BIG, 0.5]).batch(2),
        lambda: fl.from_arrays([[BIG, 0.5]]).batch(2),
        lambda: fl.concat(fl.from_arrays([BIG]), fl.from_arrays([0.5])).batch(2),
        lambda: fl.from_sequence([np.array([BIG]), np.array([0.5, 1])]).padded_batch(2),
        lambda: fl.from_sequence([{"x": np.array([BIG])}, {"x": np.array([0.5])}]).pack(2, fields="x"),
    ],
    ids=range(9),
)
def test_integers_in_memory_are_never_rounded(make):
    with pytest.raises(ValueError, match="round"):
        run(make())


def test_frames_whose_values_survive_are_taken_as_before():
    frame = pd.DataFrame({"id": [BIG], "n": [1], "score": [1e300]})
    assert run(fl.from_arrays(dict(frame))) == [{"id": BIG, "n": 1, "score": 1e300}]
    assert run(fl.from_arrays(frame[["id", "n"]])) == [[BIG, 1]]
    assert run(fl.from_arrays(frame[["n", "score"]])) == [[1, 1e300]]


def test_a_far_date_is_not_wrapped_where_it_meets_nanoseconds(tmp_path):
    far, near = np.array([FAR, NEAR], "M8[us]"), np.array([NEAR], "M8[ns]")
    with pytest.raises(ValueError, match="wrap the far dates of record 0"):
        run(fl.concat(fl.from_arrays(far), fl.from_arrays(near)).batch(3))
    for ds in (fl.from_arrays([far[0], near[0]]), fl.from_sequence([[far[0], near[0]]])):
        with pytest.raises(ValueError, match="wrap the far dates"):
            run(ds.batch(2))
    ds = table("parquet", tmp_path, far, near)
    with pytest.raises(fl.DataError, match="0, row 0: the column 'x'"):
        run(ds)
    assert (ds.skip_errors().column("x") == near).all()


def test_times_in_different_zones_are_one_column(tmp_path):
    parts = [pa.array([NEAR], pa.timestamp("us", zone)) for zone in ("UTC", "Asia/Tokyo")]
    assert table("parquet", tmp_path, *parts).column("x").tolist() == [NEAR] * 2
    with pytest.raises(fl.DataError, match="pass dtypes="):
        table("parquet", tmp_path, parts[0], [NEAR])


@pytest.mark.parametrize("nest", [lambda day: day, lambda day: [day], lambda day: {"at": day}])
def test_sparks_timestamps_are_nanoseconds_unless_a_date_is_too_far(tmp_path, nest):
    options = {"use_deprecated_int96_timestamps": True, "store_schema": False}
    days = [NEAR, FAR, datetime.datetime(1600, 1, 1)]
    paths = [parquet(tmp_path / str(number), [nest(day)], **options) for number, day in enumerate(days)]
    assert run(fl.read_parquet(paths)) == [{"x": nest(day)} for day in days]
    assert "[ns]" in repr(fl.read_parquet(paths[0]).element_spec)
    with pytest.raises(fl.DataError, match="no type holds both"):
        fl.read_parquet([*paths, parquet(tmp_path / "fine", np.array([1], "M8[ns]"), **options)])


NAN = np.nan
GAPS = [
    ([[1, None], [2, 3]], [[1, NAN], [2, 3]]),
    ([[True, None], [False, True]], [[1, NAN], [0, 1]]),
    ([{"likes": 4}, {"likes": None}], {"likes": [4, NAN]}),
    ([{"likes": 4, "by": "a"}, None], {"likes": [4, NAN], "by": ["a", None]}),
    ([{"a": {"b": 1}}, {"a": None}, {}], {"a": {"b": [1, NAN, NAN]}}),
    ([{"v": [1, None]}, {"v": [2, 3]}], {"v": [[1, NAN], [2, 3]]}),
    ([{"id": BIG}, {"id": None}], {"id": [str(BIG), None]}),
    ([[{"turn": 1}, {"turn": None}, None], None], [[{"turn": 1}, {"turn": None}, None], None]),
]


@pytest.mark.parametrize("kind", ["parquet", "jsonl"])
@pytest.mark.parametrize(("column", "expected"), GAPS)
@pytest.mark.parametrize("route", ["batch(9)", "filter(bool).shuffle(1).batch(9)", "prefetch(workers=1).batch(9)"])
def test_gaps_in_nested_values_are_batched_as_those_of_a_column(tmp_path, kind, column, expected, route):
    (batch,) = eval(f"ds.{route}", {"ds": table(kind, tmp_path, column)})
    np.testing.assert_equal(batch["x"], expected)


@pytest.mark.parametrize("kind", ["parquet", "jsonl"])
def test_a_missing_object_is_none_in_its_element_and_can_be_padded(tmp_path, kind):
    authors = [{"name": "first"}, None, {"name": None}]
    ds = table(kind, tmp_path, authors)
    assert [row["x"] for row in ds] == authors
    (batch,) = ds.map(lambda _: [1], into="tokens").padded_batch(3)
    assert batch["x"] == {"name": ["first", None, None]}
    assert list(ds.element_spec["x"]) == ["name"]


def test_an_empty_list_does_not_make_the_others_floats(tmp_path):
    assert [row["x"].dtype for row in table("parquet", tmp_path, [[1], []])] == [np.int64] * 2


@pytest.mark.parametrize("reader", ["text", "csv", "jsonl", "tfrecord", "webdataset"])
def test_zstd_with_skippable_frames_or_a_long_window(tmp_path, inputs, reader):
    data = (inputs / f"ids.{ {'text': 'txt', 'webdataset': 'tar'}.get(reader, reader) }").read_bytes()
    frames = [zstd.compress(part) for part in (data[:30], data[30:])]
    skipping = b"".join(struct.pack("<III", 0x184D2A50, 4, len(frame)) + frame for frame in frames)
    stream = zstd.ZstdCompressor(options={zstd.CompressionParameter.window_log: 28})
    for packed in (skipping, stream.compress(data) + stream.flush()):
        assert len(run(getattr(fl, f"read_{reader}")(saved(tmp_path / "a", packed)))) == RECORDS
        with pytest.raises(fl.DataError, match="not a whole zstd file"):
            run(getattr(fl, f"read_{reader}")(saved(tmp_path / "b", packed[:-3])))
