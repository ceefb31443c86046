"""Whatever way the rows take, through recent stretches, the store, its file or its mapping, they are the table's."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq
import pytest
from support import descriptors, run
from writers import saved

import feedline as fl
from feedline._readers.arrow import decoded, row_store
from feedline._readers.parquet import source, table

N = np.arange(6000)
NUMBERS = {"n": N, "half": np.float32(N / 2), "small": np.int16(N), "odd": N % 2 == 1}
MIXED = NUMBERS | {
    "few": [None if n % 9 == 0 else f"kind {n % 5}" for n in N],
    "many": [str(n) * (n % 4) for n in N],
    "list": [[n] * (n % 3) for n in N.tolist()],
}
ORDERS = {
    "in order": lambda ds: ds,
    "sharded": lambda ds: ds.shard(3, 1, even=False),
    "shuffled": lambda ds: ds.shuffle(),
    "windowed": lambda ds: ds.shuffle(1500),
    "twice": lambda ds: ds.skip(4000).repeat(2),
    "a stream's window": lambda ds: ds.lanes(2).shuffle(700),
}


@pytest.fixture(autouse=True)
def _small_pieces(monkeypatch):
    monkeypatch.setattr(table, "_BATCH_ROWS", 256)
    monkeypatch.setattr(decoded, "STRETCH_BYTES", 5000)
    monkeypatch.setattr(decoded, "_RECENT_BYTES", 5000)


@pytest.mark.parametrize("kept_in_memory", [50_000, 1 << 24])
@pytest.mark.parametrize("columns", [NUMBERS, MIXED], ids=["numbers", "mixed"])
@pytest.mark.parametrize("order", ORDERS)
def test_the_rows_are_those_of_the_table(order, columns, kept_in_memory, tmp_path, monkeypatch):
    monkeypatch.setattr(row_store, "kept_in_memory", lambda _: kept_in_memory)
    pq.write_table(whole := pa.table(columns), tmp_path / "a.parquet", row_group_size=2500)
    expected = whole.take(list(ORDERS[order](fl.from_arrays(N)))).to_pylist()
    for workers in (1, 3):
        batches = ORDERS[order](fl.read_parquet(tmp_path / "a.parquet")).batch(301, collate=list)
        assert [row for batch in run(batches.prefetch(workers=workers)) for row in batch] == expected
    flat = [name for name in columns if name != "list"]
    stacked = ORDERS[order](fl.read_parquet(tmp_path / "a.parquet")).keep(*flat).batch(100).unbatch()
    assert run(stacked) == [{name: row[name] for name in flat} for row in expected]


def test_a_large_group_is_decoded_once_and_holds_no_descriptor_meanwhile(tmp_path, monkeypatch):
    calls, decode = [], source._Decoder.__call__
    monkeypatch.setattr(source._Decoder, "__call__", lambda self, group: calls.append(group) or decode(self, group))
    pq.write_table(pa.table(NUMBERS), tmp_path / "a.parquet")
    before = descriptors()
    assert {descriptors() == before for _ in fl.read_parquet(tmp_path / "a.parquet").batch(50)} == {True}
    assert calls == [0]
    ds, rows = fl.read_parquet(tmp_path / "a.parquet"), np.random.default_rng(0).integers(0, 6000, 300).tolist()
    assert [ds[row]["n"] for row in rows] == rows
    assert len(calls) < 8


def test_damage_in_a_large_group_costs_the_same_rows_in_any_order(tmp_path):
    options = {"write_page_checksum": True, "use_dictionary": False, "data_page_size": 1000, "write_batch_size": 100}
    pq.write_table(pa.table({"n": N}), path := tmp_path / "a.parquet", compression="none", **options)
    saved(path, path.read_bytes().replace(np.int64([4050, 4051]).tobytes(), bytes(16)))
    in_order = fl.read_parquet(path).skip_errors(6000).column("n").tolist()
    assert in_order == list(range(3072))  # four stretches of three pieces
    assert sorted(fl.read_parquet(path).shuffle().skip_errors(6000).column("n")) == in_order


FILTERS = [
    [("n", ">=", 2400), ("n", "<", 2600)],
    [[("few", "=", "kind 1"), ("odd", "=", True)], [("small", "in", [0, 5999])]],
    [("few", "not in", ["kind 1"])],
    [("n", ">", 10**6)],
    ("many", ">=", "9"),
    pc.field("few").is_null() & (pc.field("half") * 2 < 99),
]


@pytest.mark.parametrize("lanes", [None, 2])
@pytest.mark.parametrize("filters", FILTERS, ids=str)
def test_filters_keep_pyarrows_rows(filters, lanes, tmp_path):
    pq.write_table(pa.table(MIXED), path := tmp_path / "a.parquet", row_group_size=500)
    expected = pq.read_table(path, filters=[filters] if isinstance(filters, tuple) else filters)["n"].to_pylist()
    ds = fl.read_parquet(path, columns=["n"], filters=filters, lanes=lanes)
    assert sorted(row["n"] for row in ds.shuffle(99)) == expected
    assert lanes or (len(ds), [row["n"] for row in ds]) == (len(expected), expected)


@pytest.mark.parametrize(
    "values",
    [pa.array(N), pa.array(N, pa.uint32()), pa.array(N, pa.timestamp("ms", "UTC")), pa.array([f"{n:04}" for n in N])],
    ids=lambda values: str(values.type),
)
def test_statistics_and_folders_spare_it_the_reading(values, tmp_path, monkeypatch):
    for year in (2023, 2024, 2025):
        (tmp_path / f"year={year}").mkdir()
        pq.write_table(pa.table({"x": values}), tmp_path / f"year={year}/a.parquet", row_group_size=1000)
    saved(tmp_path / "year=2025/a.parquet", "never opened")
    read, batches = [], table.OpenFile.batches
    monkeypatch.setattr(
        table.OpenFile, "batches", lambda self, group, *a: read.append(group) or batches(self, group, *a)
    )
    ds = fl.read_parquet(tmp_path, filters=[("year", "=", 2024), ("x", ">=", values[4500]), ("x", "<", values[4510])])
    assert (len(ds), read, set(ds.column("year"))) == (10, [4, 4], {2024})  # to filter, and for `column`


@pytest.mark.parametrize("lanes", [None, 1])
def test_filters_take_views_and_shards_without_values(lanes, tmp_path):
    pq.write_table(pa.table({"k": pa.array(["a", "b"], pa.string_view())}), tmp_path / "a.parquet")
    pq.write_table(pa.table({"k": [None]}), tmp_path / "b.parquet")
    assert run(fl.read_parquet(tmp_path, filters=[("k", "in", ["a"])], lanes=lanes)) == [{"k": "a"}]


def test_a_checkpoint_of_lanes_knows_its_filter(tmp_path):
    def batches(left_out):
        return fl.read_parquet(tmp_path, filters=[("n", "in", set(range(99)) - {left_out})], lanes=1).batch(9)

    pq.write_table(pa.table({"n": N}), tmp_path / "a.parquet")
    next(iter(first := batches(50)))
    batches(50).load_state_dict(first.state_dict())
    with pytest.raises(fl.StateError):
        batches(51).load_state_dict(first.state_dict())


def test_statistics_do_not_lose_nan(tmp_path):
    pq.write_table(pa.table({"x": [5, np.nan], "n": [0, 1]}), tmp_path / "a.parquet")
    assert fl.read_parquet(tmp_path, filters=[("x", "!=", 5)]).column("n").tolist() == [1]


def test_a_filtered_row_keeps_its_number_in_the_file(tmp_path):
    pq.write_table(pa.table({"n": range(6), "x": [1, 1, 1, 1, 1, None]}), tmp_path / "a.parquet", row_group_size=3)
    with pytest.raises(fl.DataError, match="row 5: the column 'x'"):
        list(fl.read_parquet(tmp_path, dtypes={"x": int}, filters=[("n", "in", [1, 5])]))


@pytest.mark.parametrize("filters", [[("m", "=", 1)], [("n", "~", 1)], [("n", "=", "one")], "n > 1", [], [("n", 1)]])
def test_a_bad_filter_names_the_columns(filters, tmp_path):
    pq.write_table(pa.table({"n": [1], "text": ["a"]}), tmp_path / "a.parquet")
    with pytest.raises(ValueError, match=r"the columns are n \(int64\), text \(string\)"):
        fl.read_parquet(tmp_path, filters=filters)
