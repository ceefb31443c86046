"""Every route to a table gives what `read_parquet` gives."""

import datetime
import decimal
import os
import pickle

import datasets
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq
import pytest
from support import run, run_script
from writers import arrow, saved

import feedline as fl

ZONED = datetime.datetime(2024, 3, 31, 2, 30, tzinfo=datetime.UTC)
TABLE = pa.table(
    {
        "small": pa.array([1, 2, 3, 4], pa.int8()),
        "gaps": pa.array([1, None, 3, 4], pa.int32()),
        "large with gaps": [2**60 + 1, 5, 6, None],
        "x": pa.array([0.5, None, 2, 3], pa.float32()),
        "ok": [True, False, True, True],
        "maybe": [True, None, False, True],
        "text": ["007", None, "é", ""],
        "category": pa.array(["a", None, "b", "a"]).dictionary_encode(),
        "blob": [b"\0\xff", b"", None, b"a"],
        "tokens": [[1, 2], [], None, [3]],
        "holes": [[1, None], [2], [3], [4]],
        "vector": pa.array([[1, 2], [3, 4], [5, 6], [7, 8]], pa.list_(pa.float32(), 2)),
        "words": [["a", None], [], ["b"], ["c"]],
        "point": [{"x": 1, "name": "a"}, None, {"x": 2, "name": None}, {"x": 3, "name": "c"}],
        "chat": [[{"role": "user", "turn": 1}], [], [{"role": "a", "turn": 2}], []],
        "day": [datetime.date(2024, 2, 29), None, datetime.date(1, 1, 1), datetime.date(2024, 1, 1)],
        "when": pa.array([ZONED] * 4, pa.timestamp("us", "Europe/Oslo")),
        "lasting": pa.array([1, 2, None, 4], pa.duration("ms")),
        "price": [decimal.Decimal("1.25")] * 4,
        "nothing": [None] * 4,
    }
)
IN_PIECES = pa.concat_tables([TABLE[:1], TABLE[1:1], TABLE[1:]])


def from_file(**options):
    return lambda folder: fl.read_arrow(saved(folder / "a.arrow", arrow(TABLE, 3, **options)))


ROUTES = {
    "arrow": lambda _: fl.from_table(TABLE),
    "pieces": lambda _: fl.from_table(IN_PIECES),
    "a record batch": lambda _: fl.from_table(TABLE.to_batches()[0]),
    "pickled": lambda _: pickle.loads(pickle.dumps(fl.from_table(IN_PIECES))),
    "polars": lambda _: fl.from_table(pl.from_arrow(TABLE)),
    "pandas": lambda _: fl.from_table(TABLE.to_pandas(types_mapper=pd.ArrowDtype)),
    "polars' file": lambda folder: (
        pl.from_arrow(TABLE).write_ipc(folder / "a.arrow") or fl.read_arrow(folder / "a.arrow")
    ),
    "file": from_file(),
    "stream": from_file(stream=True),
    "compressed file": from_file(compression="lz4"),
    "compressed stream": from_file(compression="zstd", stream=True),
}


def as_parquet(table, folder):
    pq.write_table(table, folder / "a.parquet", row_group_size=3)
    return fl.read_parquet(folder / "a.parquet")


@pytest.mark.parametrize("order", [[0, 1, 2, 3], [0, 3], [3, 0, 1, 3]], ids=str)
@pytest.mark.parametrize("route", ROUTES)
def test_values_and_types_are_those_of_parquet(route, order, tmp_path):
    ours, expected = (one.select(order) for one in (ROUTES[route](tmp_path), as_parquet(TABLE, tmp_path)))
    assert repr(list(ours)) == repr(list(expected))
    flat = [name for name in TABLE.column_names if name not in ("tokens", "holes", "words")]
    assert repr(ours.keep(*flat).batch(4).peek()) == repr(expected.keep(*flat).batch(4).peek())


def test_pandas_own_types(tmp_path):
    frame = pd.DataFrame(
        {
            "count": pd.array([1, None, 3], "Int64"),
            "flag": pd.array([True, None, False], "boolean"),
            "city": pd.Categorical(["Oslo", None, "Oslo"]),
            "grade": pd.Categorical([3, 1, 3]),
            "name": ["a", None, "c"],
            "when": pd.to_datetime(["2024-01-01 12:00", None, "2024-07-01 12:00"]).tz_localize("Asia/Tokyo"),
            "vector": [np.ones(2), np.zeros(2), np.ones(2)],
        }
    )
    for chosen in (frame, frame.iloc[[2, 0, 1]], frame.set_index("name")):
        chosen.to_parquet(tmp_path / "a.parquet")
        assert repr(list(fl.from_table(chosen))) == repr(list(fl.read_parquet(tmp_path / "a.parquet")))
    assert fl.from_table(frame)[0]["when"] == np.datetime64("2024-01-01T03:00")


def test_rarer_types(tmp_path):
    frame = pd.DataFrame({"id": [10, 20, 30], "bin": pd.cut([1, 5, 1], [0, 2, 9])}).set_index("id")
    assert run(fl.from_table(frame).select([1, 0]))[0] == {"bin": {"left": 2, "right": 9}, "id": 20}
    runs = pa.table({"x": pc.run_end_encode(pa.array([1, 1, 2])), "l": [[None, "a"], ["b", "c"], [None]]})
    for ds in (fl.from_table(runs), fl.read_arrow(saved(tmp_path / "a.arrow", arrow(runs, 2)))):
        assert run(ds.select([2, 0]).batch(2)) == [{"x": [2, 1], "l": [[None], [None, "a"]]}]
    with pytest.raises(TypeError, match="'x' is of the type month_day_nano_interval"):
        fl.from_table(pa.table({"x": [pa.MonthDayNano([1, 2, 3])]}))
    huge = as_parquet(pa.table({"x": pa.array([1, 2, 3, 10**20], pa.decimal128(38))}), tmp_path)
    for ds in (huge, huge.shuffle()):
        assert sorted(ds.skip_errors().column("x")) == [1, 2, 3]
    with pytest.raises(fl.DataError, match="row 3: the column 'x'"):
        list(huge)


def test_numbers_are_not_copied_and_a_batch_is_not_the_table():
    values = np.arange(1000)
    ds = fl.from_table(pa.table({"x": values}))
    ds.batch(500).peek()["x"][:] = -1
    values[0] = 7
    assert ds.batch(2).peek()["x"].tolist() == [7, 1]


def test_the_selection_of_a_datasets_object_holds(tmp_path):
    whole = datasets.Dataset.from_dict({"n": range(3000), "text": list(map(str, range(3000))), "other": [0.5] * 3000})
    whole.save_to_disk(tmp_path / "saved", num_shards=2)
    loaded = datasets.load_from_disk(tmp_path / "saved")
    for chosen in (whole.select(range(5, 9)), loaded.shuffle(seed=1).filter(lambda row: row["n"] % 7 == 0)):
        assert run(fl.from_table(chosen)) == chosen.to_list()
    assert list(fl.from_table(loaded.with_format("numpy", columns=["text"]))[0]) == ["text"]
    assert list((tmp_path / "saved").glob("cache-*.arrow"))
    assert run(fl.read_arrow(tmp_path / "saved")) == whole.to_list()
    with fl.from_table(loaded).shuffle().batch(999).prefetch(workers=2, executor="processes") as batches:
        assert sorted((n, text) for one in batches for n, text in zip(one["n"], one["text"], strict=True)) == [
            (n, str(n)) for n in range(3000)
        ]
    datasets.DatasetDict(train=whole, test=whole).save_to_disk(tmp_path / "splits")
    with pytest.raises(ValueError, match="several splits"):
        fl.read_arrow(tmp_path / "splits")


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: {"x": [1]}, "see from_arrays"),
        (lambda: pd.Series([1]), "not a Series"),
        (lambda: pd.DataFrame({"mixed": [1, "a"]}), "column mixed"),
        (lambda: pl.LazyFrame({"x": [1]}), r"collect\(\)"),
        (lambda: pl.DataFrame({"x": [object()]}), "'x' holds Python objects"),
        (lambda: pa.table([[1], [2]], ["x", "x"]), "different names"),
        (lambda: datasets.DatasetDict(train=datasets.Dataset.from_dict({"x": [1]})), "one split"),
        (lambda: datasets.Dataset.from_dict({"x": [1]}).with_transform(dict), "would not run its transform"),
        (lambda: datasets.Dataset.from_dict({"x": [1]}).to_iterable_dataset(), "from_generator"),
    ],
)
def test_what_is_no_table_is_refused(make, message):
    with pytest.raises((TypeError, ValueError), match=message):
        fl.from_table(make())


@pytest.mark.parametrize("stream", [False, True])
def test_a_cut_file_is_refused_wherever_it_ends(stream, tmp_path):
    whole = arrow({"x": range(9)}, 3, stream=stream)
    for size in range(0, len(whole), 8):
        with pytest.raises(fl.DataError, match="as Arrow"):
            fl.read_arrow(saved(tmp_path / "a.arrow", whole[:size]))


def test_gaps_in_one_file_settle_the_type_in_all_and_unknown_columns_are_named(tmp_path):
    saved(tmp_path / "a.arrow", arrow({"id": [2**60], "n": [1]}))
    saved(tmp_path / "b.arrow", arrow({"n": [None, 2], "id": [None, 5]}, compression="lz4"))
    assert repr(fl.read_arrow(tmp_path).batch(3).peek()) == repr(
        {"id": [str(2**60), None, "5"], "n": np.array([1, np.nan, 2])}
    )
    with pytest.raises(fl.DataError, match=r"no column 'ids', but \['id', 'n'\]"):
        fl.read_arrow(tmp_path, columns=["ids"])


def test_a_cache_file_tells_two_tables_apart(tmp_path):
    list(fl.from_table(pa.table({"x": ["a", "b"]})).cache(tmp_path / "cache"))
    assert fl.from_table(pa.table({"x": ["a", "c"]})).cache(tmp_path / "cache").column("x") == ["a", "c"]


@pytest.mark.skipif("libasan" in os.environ.get("LD_PRELOAD", ""), reason="the sanitizer needs all addresses")
def test_a_buffer_that_claims_more_than_its_file_can_hold_is_damage_where_memory_is_short(tmp_path):
    before, size, after = arrow({"x": np.arange(1000)}, compression="lz4").rpartition((8000).to_bytes(8, "little"))
    assert size
    source = """
        import resource
        resource.setrlimit(resource.RLIMIT_DATA, (3 << 30,) * 2)
        try:
            list(fl.read_arrow(sys.argv[1]))
        except fl.DataError as error:
            print(error)
    """
    path = saved(tmp_path / "a.arrow", before + (2**32 - 2**16).to_bytes(8, "little") + after)
    assert "a buffer claims 4,294,901,760 bytes" in run_script(tmp_path, source, path)
