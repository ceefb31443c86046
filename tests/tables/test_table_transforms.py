import struct

import numpy as np
import pyarrow as pa
import pytest
from support import run, through

import feedline as fl
from feedline import table
from feedline._columns.texts import Texts

VALUES = ["", "a", "abc", "abcd", "68fd1e64", "nine long", "é" * 20, b"\0\xff", 0, -7, 2**63 - 1, 0.25, None]
# Trained models depend on these. Never change them.
GOLDEN = [883310, 426128, 877190, 27034, 228817, 702230, 610054, 506133, 79499, 616277, 58707, 832251, 26708]


def as_the_manual_says(key, buckets):
    state = len(key) * 0x9E3779B97F4A7C15 % 2**64
    for at in range(0, max(len(key), 1), 8):
        state = ((state ^ int.from_bytes(key[at : at + 8], "little")) + 0x9E3779B97F4A7C15) % 2**64
        state = (state ^ state >> 30) * 0xBF58476D1CE4E5B9 % 2**64
        state = (state ^ state >> 27) * 0x94D049BB133111EB % 2**64
        state ^= state >> 31
    return state * buckets >> 64


def ids(array, transform):
    return fl.from_table(pa.table({"x": array})).map(transform, field="x").batch(len(array)).peek()["x"].tolist()


def test_the_hash_never_changes():
    keys = [one.encode() for one in VALUES[:7]] + [b"\0\xff", b"0", b"-7", b"%d" % (2**63 - 1)]
    keys += [b"\xff" + struct.pack("<d", 0.25), b"\xfe"]
    assert through(VALUES, table.hash(10**6)) == [as_the_manual_says(key, 10**6) for key in keys] == GOLDEN
    assert [ids([value], table.hash(10**6))[0] for value in VALUES] == GOLDEN


@pytest.mark.parametrize("transform", [table.hash(10**9), table.lookup([5, "7", None])], ids=repr)
def test_a_value_has_one_id_in_any_type_and_process(transform):
    expected = through([7, None, 7, 7], transform)
    texts = pa.array(["7", None, "7", "7"])
    for array in (texts, texts.dictionary_encode(), texts.cast("binary"), texts.cast("int8"), texts.cast("float32")):
        assert ids(array, transform) == expected
    assert ids(pa.chunked_array([texts[:1], texts[1:]]), transform) == expected
    assert ids(pa.array([7], pa.uint64()), transform) == expected[:1]
    with fl.from_sequence([np.float32(7), np.nan]).map(transform).prefetch(workers=1, executor="processes") as ds:
        assert run(ds) == expected[:2]


def test_lookup():
    assert ids(["b", "?", "a", None], table.lookup(["a", "b"])) == [2, 0, 1, 0]
    assert ids([10, 20, 30], table.lookup({10: 0, 30: 5}, unknown=-1)) == [0, -1, 5]
    assert ids(list(map(str, range(5000))), table.lookup(np.arange(1, 4000))) == [*range(4000), *[0] * 1000]
    assert repr(table.lookup(["a", "b"])) != repr(table.lookup(["b", "a"]))


def test_each_item_of_a_list_gets_an_id():
    ds = fl.from_table(pa.table({"words": [["b", "a"], None, ["c"]], "numbers": [[1], [2, 9], None]}))
    ds = ds.map(table.lookup(["a", "b"]), field="words").map(table.lookup([2, 1]), field="numbers")
    batch = ds.padded_batch(3, pad_value=-1).peek()
    assert (ds[1]["words"].shape, ds[2]["numbers"].shape) == ((0,), (0,))
    assert batch["words"].tolist() == [[2, 1], [-1, -1], [0, -1]]
    assert batch["numbers"].tolist() == [[2, -1], [1, 0], [-1, -1]]


def test_buckets_fill_evenly():
    counts = np.bincount(ids(np.arange(100_000) * 1024, table.hash(100)))
    assert (len(counts), counts.min() > 880, counts.max() < 1120) == (100, True, True)


def test_text_that_is_hashed_or_dropped_never_becomes_objects(monkeypatch):
    monkeypatch.setattr(Texts, "values", None)
    ds = fl.from_table(pa.table({"a": list("abc") * 99, "b": list("xyz") * 99})).lanes(2).shuffle(50)
    assert len(set(ds.map(table.hash(99), field="a").keep("a").batch(297).peek()["a"])) == 3


@pytest.mark.parametrize("after_batch", [False, True])
def test_stack(after_batch):
    ds = fl.from_arrays({"n": np.arange(9000), "pair": np.ones((9000, 2)), "flag": np.arange(9000) % 2 == 0})
    stack = table.stack("flag", "pair", "n")
    ds = ds.batch(9000).map(stack, into="x") if after_batch else ds.map(stack, into="x").batch(9000)
    assert ds.peek()["x"].dtype == np.float32
    assert ds.peek()["x"].tolist() == [[n % 2 == 0, 1, 1, n] for n in range(9000)]


@pytest.mark.parametrize(
    ("call", "message"),
    [
        ("table.stack('x', 'y')", "no field 'y': the element has .*'x'"),
        ("table.stack('text')", "'text' has str; for text, see table.lookup"),
        ("table.stack('x', dtype='int64')", "int64 cannot hold nan, which row 1 has in the field 'x'"),
        ("table.stack('x', dtype='float16')", "float16 cannot hold 1000000"),
        ("table.stack(['x'])", "one by one"),
        ("table.hash(5)", "pass field="),
        ("table.hash(0)", "buckets"),
        ("table.lookup(['7', 7])", "'7' twice"),
        ("table.lookup({'a', 'b'})", "sort a set"),
        ("table.lookup({'a': 0.5})", "each id"),
        ("table.hash", r"call it to make the transform: table.hash\("),
    ],
)
def test_mistakes_are_named(call, message):
    with pytest.raises((TypeError, ValueError, KeyError), match=message):
        list(fl.from_table(pa.table({"x": [1e6, None], "text": ["a", "b"]})).map(eval(call)))


@pytest.mark.parametrize("shuffle", [True, False])
def test_a_split_keeps_groups_together(shuffle):
    patients = [f"p{n}" for n in np.random.default_rng(0).integers(0, 200, 2000)]
    ds = fl.from_arrays({"n": np.arange(2000), "patient": patients})
    parts = ds.split([0.7, 0.2, 0.1], groups="patient", shuffle=shuffle)
    assert sorted(n for part in parts for n in part.column("n")) == list(range(2000))
    assert sum(len(set(part.column("patient"))) for part in parts) == len(set(patients))
    assert np.abs(np.subtract(list(map(len, parts)), [1400, 400, 200])).max() <= max(map(patients.count, patients))
    other = ds.split([0.7, 0.2, 0.1], groups=patients, shuffle=shuffle, seed=1)
    assert (run(other[2]) != run(parts[2])) == shuffle


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"groups": [1, 1, 1]}, "leave part . empty"),
        ({"groups": ["a", None, "b"]}, "element 1 has no group"),
        ({"groups": [1, 2]}, "one value for each of 3"),
        ({"groups": [1, 2, 3], "stratify": [0, 0, 1]}, "either"),
    ],
)
def test_bad_groups_are_refused(options, message):
    with pytest.raises(ValueError, match=message):
        fl.from_arrays(np.arange(3)).split([0.5, 0.5], **options)
