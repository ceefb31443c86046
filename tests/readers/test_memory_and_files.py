import threading

import numpy as np
import pytest
import scipy.sparse
from support import run

import feedline as fl
from feedline import image


def test_from_arrays_keeps_the_structure():
    data = {"x": np.arange(6).reshape(3, 2), "pair": ([1.5, 2, 3], ["a", "007", "c"]), "ragged": [[1], [], [2, 3]]}
    assert run(fl.from_arrays(data))[1] == {"x": [2, 3], "pair": (2.0, "007"), "ragged": []}
    assert run(fl.Dataset.from_tensor_slices(data).keep("pair").batch(2))[0] == {"pair": ([1.5, 2], ["a", "007"])}


@pytest.mark.parametrize(
    "array",
    [
        np.arange(60).reshape(5, 4, 3)[::-2],
        np.asfortranarray(np.arange(60.0).reshape(5, 4, 3)),
        np.arange(60).reshape(5, 12)[:, 2:9],
        np.arange(60).reshape(5, 12)[:, 2:3],
        np.arange(10, dtype=">i2").reshape(5, 2),
        np.broadcast_to(np.arange(3), (5, 3)),
        np.zeros((5, 0)),
        np.eye(5, dtype=bool),
        np.arange(10).astype("datetime64[D]").reshape(5, 2),
    ],
)
def test_rows_of_any_layout_and_dtype(array):
    assert np.array_equal(fl.from_arrays(array).select([2, 0, 1]).batch(3).peek(), array[[2, 0, 1]])


def test_a_huge_memory_map_stays_a_map_in_workers_too(tmp_path):
    rows = np.memmap(tmp_path / "rows", np.int32, "w+", shape=(2**33, 2), offset=16)
    rows[2**32 + 5] = 7, 8
    rows.flush()
    dataset = fl.from_arrays(rows[2**32 :]).skip(5).take(2).batch(2)
    assert run(dataset) == run(dataset.prefetch(workers=1, executor="processes")) == [[[7, 8], [0, 0]]]


def test_sparse_rows_stack_to_csr():
    matrix = scipy.sparse.random(5, 9, density=0.3, format="coo", random_state=0)
    for dataset in (fl.from_arrays(matrix), fl.from_arrays(matrix).map(lambda row: row)):
        batch = dataset.skip(1).batch(3).peek()
        assert batch.format == "csr"
        assert np.array_equal(batch.toarray(), matrix.toarray()[1:4])
        assert dataset.batch(3).output_shapes == (None, 9)


def test_from_sequence_reads_by_the_batch_where_it_can():
    class Squares:
        def __len__(self):
            return 5

        def __getitem__(self, index):
            raise AssertionError

        def __getitems__(self, indices):
            assert all(type(index) is int for index in indices)
            return [index**2 for index in indices]

    assert run(fl.from_sequence(Squares()).batch(3)) == [[0, 1, 4], [9, 16]]


def test_a_sequence_that_has_changed_its_length_is_refused():
    dataset = fl.from_sequence(items := [1, 2])
    items.append(3)
    with pytest.raises(RuntimeError, match="had 2 records"):
        run(dataset)


def test_a_source_that_returns_the_wrong_rows_is_refused():
    class Short(fl.Source):
        def __len__(self):
            return 4

        def read(self, indices):
            return indices[:1]

    with pytest.raises(ValueError, match=r"Short\(\) returned 1 rows for 2 indices"):
        run(fl.Dataset(Short()).batch(2))


def test_a_generator_may_reuse_its_buffer_and_need_not_travel():
    lock = threading.Lock()

    def reusing():
        record = {"x": np.zeros(1)}
        for number in range(4):
            with lock:
                record["x"][0] = number
            yield record

    dataset = fl.from_generator(reusing).map(dict).batch(4).prefetch(workers=1, executor="processes")
    assert run(dataset) == [{"x": [[0], [1], [2], [3]]}]


def test_a_generator_that_cannot_start_again_is_refused():
    once = iter(range(3))
    dataset = fl.from_generator(lambda: once)
    assert run(dataset) == [0, 1, 2]
    with pytest.raises(ValueError, match="the same iterator twice"):
        run(dataset)


def test_windows():
    assert run(fl.from_windows(np.arange(7), 3)) == [[0, 1, 2], [3, 4, 5]]
    series = {"x": np.arange(10).reshape(5, 2), "t": np.arange(5)}
    batch = fl.from_windows(series, 2, stride=3).batch(2).peek()
    assert run([batch]) == [{"x": [[[0, 1], [2, 3]], [[6, 7], [8, 9]]], "t": [[0, 1], [3, 4]]}]


def test_read_files(tmp_path, monkeypatch):
    for name in ("b.txt", "B.txt", "sub/[1].txt", ".hidden"):
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).write_text(name)
    monkeypatch.chdir(tmp_path)
    everything = [b"B.txt", b"b.txt", b"sub/[1].txt"]
    assert fl.read_files(".").column("bytes") == fl.read_files("**/*.txt").column("bytes") == everything
    assert run(fl.read_files(["sub/[1].txt", tmp_path / "b.txt"])) == [
        {"path": str(tmp_path / name), "bytes": name.encode()} for name in ("sub/[1].txt", "b.txt")
    ]
    with pytest.raises(fl.DataError, match="not an image") as caught:
        fl.read_files("b.txt").map(image.decode(), field="bytes").peek()
    assert caught.value.path == str(tmp_path / "b.txt")


@pytest.mark.parametrize(
    ("call", "problem"),
    [
        (lambda: fl.from_arrays((np.zeros(2), np.zeros(3))), "the same number of rows"),
        (lambda: fl.from_arrays(5), "one entry per row"),
        (lambda: fl.from_arrays({}), "there must be fields"),
        (lambda: fl.from_sequence(iter([])), "see from_generator"),
        (lambda: fl.from_generator(iter([])), r"pass make, not make\(\)"),
        (lambda: fl.from_windows(np.zeros(3), 4), "does not fit"),
        (lambda: fl.read_files([]), "empty"),
        (lambda: fl.Dataset([1]), "takes a Source"),
    ],
)
def test_mistakes_fail_at_the_call(call, problem):
    with pytest.raises((TypeError, ValueError), match=problem):
        call()
