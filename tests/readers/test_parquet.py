import datetime
import decimal
import random

import datasets
import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from support import run
from writers import saved

import feedline as fl
from feedline._readers.arrow import row_store
from feedline._readers.parquet import source
from feedline._readers.parquet import table as parquet_table
from feedline._readers.parquet.footer import read_footer
from feedline._storage.files import look_up

COLUMNS = {
    "n": pa.array([1, 2, 3], pa.int16()),
    "x": pa.array([0.5, 1, 2], pa.float32()),
    "ok": [True, False, True],
    "text": ["007", None, "é"],
    "category": pa.array(["a", "b", "a"]).dictionary_encode(),
    "blob": [b"\0\xff", b"", None],
    "tokens": pa.array([[1, 2], [], None], pa.large_list(pa.int32())),
    "vector": pa.array([[1, 2], [3, 4], [5, 6]], pa.list_(pa.float32(), 2)),
    "words": [["a", None], [], ["b"]],
    "boxes": [[[1, 2], [3]], [], [[]]],
    "image": [{"bytes": b"a", "path": None}, {"bytes": b"b", "path": "b"}, {"bytes": None, "path": "c"}],
    "chat": [[{"role": "user", "turn": 1}], [], [{"role": "a", "turn": 2}, {"role": "b", "turn": 3}]],
    "day": [datetime.date(2024, 2, day) for day in (1, 2, 29)],
    "nothing": [None] * 3,
}


def written(path, columns, **options):
    pq.write_table(pa.table(columns), path, **options)
    return path


@pytest.mark.parametrize("order", [[0, 1, 2], [2, 0, 1, 2]])
@pytest.mark.parametrize("name", COLUMNS)
def test_each_type_comes_back(tmp_path, name, order):
    ds = fl.read_parquet(written(tmp_path / "a.parquet", COLUMNS, row_group_size=2), columns=[name])
    expected = pa.table(COLUMNS).select([name]).take(order).to_pylist()
    assert run(ds.select(order)) == expected
    assert run(ds.select(order).batch(4, collate=list)) == [expected]


def test_batches_keep_the_stored_types(tmp_path):
    ds = fl.read_parquet(
        written(tmp_path / "a.parquet", COLUMNS), columns=["n", "vector", "text"], dtypes={"n": "float32"}
    )
    batch = ds.batch(3).peek()
    assert (batch["n"].dtype, batch["vector"].dtype, batch["vector"].shape) == (np.float32, np.float32, (3, 2))
    assert batch["text"] == COLUMNS["text"]


def test_missing_numbers_are_nan_and_never_zero(tmp_path):
    columns = {"n": [1, None], "price": [decimal.Decimal("1.5"), None], "big": [2**60 + 1, None], "v": [[1], [None]]}
    paths = [written(tmp_path / "a.parquet", columns), written(tmp_path / "b.parquet", pa.table(columns).slice(0, 1))]
    np.testing.assert_equal(
        fl.read_parquet(paths, columns=["n", "price"]).batch(3).peek(),
        {"n": [1, np.nan, 1], "price": [1.5, np.nan, 1.5]},
    )
    for name, options, row in [
        ("big", {"dtypes": {"big": float}}, 0),
        ("v", {"dtypes": {"v": int}}, 1),
        ("n", {"dtypes": {"n": "int64"}}, 1),
    ]:
        with pytest.raises(fl.DataError, match=f"a.parquet, row {row}: the column '{name}'"):
            run(fl.read_parquet(paths, columns=[name], **options))
    assert fl.read_parquet(paths[0], dtypes={"big": str}).keep("big")[0] == {"big": str(2**60 + 1)}


@pytest.mark.parametrize("kept_in_memory", [5000, 1 << 20])
@pytest.mark.parametrize("shuffled", [False, True])
def test_a_pass_decodes_each_row_group_once(tmp_path, monkeypatch, kept_in_memory, shuffled):
    monkeypatch.setattr(row_store, "kept_in_memory", lambda _: kept_in_memory)
    monkeypatch.setattr(parquet_table, "_BATCH_ROWS", 64)
    decoded, decode = [], source._Decoder.__call__
    monkeypatch.setattr(source._Decoder, "__call__", lambda self, owner: decoded.append(owner) or decode(self, owner))
    columns = {"n": range(3000), "text": [str(n) * (n % 5) for n in range(3000)]}
    ds = fl.read_parquet(written(tmp_path / "a.parquet", columns, row_group_size=150))
    rows = run((ds.shuffle().batch(16).prefetch(workers=3) if shuffled else ds.batch(16)).unbatch().as_tuple())
    assert sorted(rows) == list(zip(*columns.values(), strict=True))
    assert sorted(decoded) == list(range(20))


def test_a_damaged_row_group_names_its_rows_and_can_be_skipped(tmp_path):
    path = written(
        tmp_path / "a.parquet", {"n": range(6)}, row_group_size=2, write_page_checksum=True, use_dictionary=False
    )
    chunk = pq.read_metadata(path).row_group(1).column(0)
    data = bytearray(path.read_bytes())
    data[chunk.data_page_offset + chunk.total_compressed_size - 1] ^= 1
    ds = fl.read_parquet(saved(path, data))
    with pytest.raises(fl.DataError, match=r"a\.parquet, row 2: cannot read its row group 1"):
        run(ds.batch(6))
    assert ds.skip_errors().column("n").tolist() == [0, 1, 4, 5]
    with pytest.raises(fl.DataError, match="as Parquet"):
        fl.read_parquet(saved(path, data[:-5]))


def test_a_folder_of_parts_with_types_that_differ(tmp_path):
    written(tmp_path / "part-0", {"a": pa.array([1], pa.int8()), "b": [None], "__index_level_0__": [9]})
    written(tmp_path / "part-1", {"b": ["x"], "a": [1000]})
    written(tmp_path / "part-2", pa.table({"b": ["x"], "a": [1000]}).slice(0, 0))
    saved(tmp_path / "_SUCCESS", "")
    assert run(fl.read_parquet(tmp_path)) == [{"a": 1, "b": None}, {"a": 1000, "b": "x"}]


@pytest.mark.parametrize(
    ("first", "second"),
    [
        (pa.array(["a"]), pa.array(["b"], pa.large_string())),
        (pa.array(["a"]).dictionary_encode(), pa.array(["b"])),
        (pa.array(["a"], pa.string_view()), pa.array(["b"], pa.large_string())),
        (pa.array([[1]], pa.list_(pa.int32())), pa.array([[2]], pa.large_list(pa.int64()))),
        (pa.array([[1, 2]], pa.list_(pa.int8(), 2)), pa.array([[3]])),
        (pa.array([[]]), pa.array([["a"]])),
        (pa.array([[]]), pa.array([[{"a": 1}]])),
        (pa.array([2**24 + 1], pa.int32()), pa.array([0.5], pa.float32())),
        (pa.array([{"a": 1, "b": "x"}]), pa.array([{"b": "y", "a": 2}])),
        (pa.array([{"a": 1, "b": None}]), pa.array([{"a": 2, "b": ["y"]}])),
        (pa.array([None]), pa.array([{"a": "x"}])),
    ],
    ids=range(11),
)
def test_parts_whose_types_differ_only_in_how_they_are_stored(tmp_path, first, second):
    paths = [written(tmp_path / name, {"x": column}) for name, column in [("a", first), ("b", second)]]
    expected = [{"x": value} for value in first.to_pylist() + second.to_pylist()]
    assert run(fl.read_parquet(paths)) == run(fl.read_parquet(paths[::-1]))[::-1] == expected


@pytest.mark.parametrize("name", ["0", "2"])
@pytest.mark.parametrize(
    "empty",
    [
        {},
        {"text": []},
        {"other": np.arange(0)},
        {"text": np.arange(0), "n": []},
        {"text": pd.Series([], dtype=str), "n": np.zeros(0)},
    ],
)
def test_an_empty_part_has_no_say(tmp_path, name, empty):
    pd.DataFrame({"text": ["one"], "n": [1]}).to_parquet(tmp_path / "1")
    pd.DataFrame(empty).to_parquet(tmp_path / name)
    (row,) = fl.read_parquet(tmp_path)
    assert (row, row["n"].dtype) == ({"text": "one", "n": 1}, np.int64)


def test_what_a_part_lacks_is_missing_in_a_struct_and_in_a_column_that_is_named(tmp_path):
    written(tmp_path / "a", {"id": [1], "meta": [{"a": 1}]})
    written(tmp_path / "b", {"id": [2], "meta": [{"a": 2, "b": 3}], "n": [4], "t": ["x"], "day": COLUMNS["day"][:1]})
    with pytest.raises(fl.DataError, match=r"has the column 'day'.*columns="):
        fl.read_parquet(tmp_path)
    batch = fl.read_parquet(tmp_path, columns=["meta", "n", "t", "day"]).batch(2).peek()
    days = np.array(["NaT", "2024-02-01"], "M8[D]")
    expected = {"meta": {"a": [1, 2], "b": [np.nan, 3]}, "n": [np.nan, 4], "t": [None, "x"], "day": days}
    np.testing.assert_equal(batch, expected)
    np.testing.assert_equal(fl.read_parquet(tmp_path, columns=["n"]).column("n"), [np.nan, 4])


def test_a_footer_without_a_total_is_read_by_its_row_groups(tmp_path):
    data = written(tmp_path / "a", {"id": range(7)}, row_group_size=4).read_bytes()
    total = data.index(b"\x16\x0e\x19", len(data) - 8 - int.from_bytes(data[-8:-4], "little")) + 1
    path = saved(tmp_path / "b", data[:total] + b"\0" + data[total + 1 :])
    assert (pq.read_metadata(path).num_rows, fl.read_parquet(path).column("id").tolist()) == (0, list(range(7)))


def test_a_hugging_face_dataset_is_read_by_the_batch(tmp_path, monkeypatch):
    theirs = datasets.Dataset.from_dict({"n": list(range(40)), "tokens": [[n] * (n % 3) for n in range(40)]})
    theirs.to_parquet(tmp_path / "a.parquet")
    asked, read = [], datasets.Dataset.__getitems__
    monkeypatch.setattr(
        datasets.Dataset, "__getitems__", lambda self, keys: asked.append(len(keys)) or read(self, keys)
    )
    assert run(fl.from_sequence(theirs).shuffle().keep("n").batch(8)) == run(
        fl.read_parquet(tmp_path).shuffle().keep("n").batch(8)
    )
    assert min(asked) == 8
    assert run(fl.from_sequence(theirs).padded_batch(8)) == run(fl.read_parquet(tmp_path).padded_batch(8))


def test_columns_that_are_in_the_names_of_folders(tmp_path):
    rows = [{"x": 1, "year": 2023, "zip": "007"}, {"x": 2, "year": 2024, "zip": "a b"}]
    pq.write_to_dataset(pa.Table.from_pylist(rows), root := tmp_path / "lr=3", partition_cols=["year", "zip"])
    assert run(fl.read_parquet(root)) == rows
    assert run(fl.read_parquet(root, columns=["year"])) == [{"year": 2023}, {"year": 2024}]


def test_whole_decimals_tensors_and_parts_with_only_nulls(tmp_path):
    tensors = np.arange(6).reshape(1, 2, 3)
    columns = {"id": [decimal.Decimal(2**53 + 1)], "t": pa.FixedShapeTensorArray.from_numpy_ndarray(tensors)}
    written(tmp_path / "a", columns | {"v": [[1]]})
    written(tmp_path / "b", columns | {"v": [None]})
    assert run(fl.read_parquet(tmp_path)) == [{"id": 2**53 + 1, "t": tensors[0].tolist(), "v": v} for v in ([1], None)]


@pytest.mark.parametrize("seed", range(8))
def test_the_columns_with_nulls_are_those_that_pyarrow_reports(tmp_path, seed):
    rng = random.Random(seed)
    numbers = {f"n{n}": [None if rng.random() < 0.1 else 1, 2, None if n == 19 else 3] for n in range(20)}
    table = pa.concat_tables([pa.table(COLUMNS | numbers)] * rng.choice([1, 50]))
    options = {"write_page_index": seed % 2 == 1, "sorting_columns": [pq.SortingColumn(0)] if seed > 3 else None}
    pq.write_table(table, tmp_path / "a", rng.choice([1, 2, 1000]), **options)
    metadata = pq.read_metadata(tmp_path / "a")
    chunks = [chunk for group in metadata.to_dict()["row_groups"] for chunk in group["columns"]]
    expected = {chunk["path_in_schema"] for chunk in chunks if (chunk["statistics"] or {}).get("null_count")}
    assert "n19" in expected
    assert read_footer(*look_up([str(tmp_path / "a")])).with_nulls == expected


@pytest.mark.parametrize("options", [{}, {"lanes": 1}, {"filters": [("text", "<", "c")]}])
def test_no_damaged_byte_of_a_footer_ends_the_process(tmp_path, options):
    pq.write_table(pa.table({"n": [1, None], "text": ["a", "b"]}), tmp_path / "a", store_schema=False)
    whole, refused = (tmp_path / "a").read_bytes(), 0
    for at in range(len(whole) - 8 - int.from_bytes(whole[-8:-4], "little"), len(whole) - 8):
        path = saved(tmp_path / "b", whole[:at] + bytes([whole[at] ^ 8]) + whole[at + 1 :])
        try:
            count = len(list(fl.read_parquet(path, **options)))
        except ValueError as error:
            refused += isinstance(error, fl.DataError)
            assert isinstance(error, fl.DataError) or "cannot use filters" in str(error)  # noqa: PT017
        else:
            assert count == 2 or "filters" in options  # which trust the statistics
    assert refused
