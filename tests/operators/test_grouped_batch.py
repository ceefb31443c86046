import itertools
import json
import pickle
import weakref

import numpy as np
import pytest
from support import counting, encoded, flat, notes, numbers, photo, plain, run

import feedline as fl
from feedline import image
from feedline._columns.context import TaskContext
from feedline._ops import grouped_batch
from feedline.image._job import Job


@pytest.fixture
def short_windows(monkeypatch):
    """Of four batches."""
    monkeypatch.setattr(grouped_batch, "_MOST_BATCHES_PER_WINDOW", 4)


def keyed(count, keys=3):
    return fl.from_arrays({"n": np.arange(count), "key": np.random.default_rng(0).integers(0, keys, count)})


def ids(dataset):
    return [batch["n"].tolist() for batch in dataset]


def first(dataset, count):
    return list(map(plain, itertools.islice(dataset, count)))


def test_full_batches_come_as_they_fill_and_the_rest_at_the_end():
    ds = fl.from_arrays({"n": np.arange(9), "key": list("abbcbaadb")})
    assert ids(ds.grouped_batch(2, "key")) == [[1, 2], [0, 5], [4, 8], [3], [6], [7]]
    assert ids(ds.grouped_batch(2, "key", drop_remainder=True)) == [[1, 2], [0, 5], [4, 8]]
    assert run(ds.as_tuple().grouped_batch(2, -1))[0] == ([1, 2], ["b", "b"])
    assert run(numbers(0).grouped_batch(2, int)) == []


@pytest.mark.parametrize(
    "keys",
    [
        [np.array([1, 2]), np.array([2, 1]), np.array([1, 2])],
        [[1, "a"], None, (1, "a")],
        [float("nan"), 0.0, np.float32("nan")],
        [np.int8(1), "1", 1],
    ],
)
def test_keys_are_compared_by_value(keys):
    assert run(numbers(3).grouped_batch(2, keys.__getitem__)) == [[0, 2], [1]]


def test_few_batches_are_short():
    batches = run(keyed(20_000, keys=20).grouped_batch(16, "key"))
    assert all(len(set(batch["key"])) == 1 for batch in batches)
    assert sorted(flat(batch["n"] for batch in batches)) == list(range(20_000))
    assert sum(len(batch["n"]) < 16 for batch in batches) < 0.05 * len(batches)


@pytest.mark.usefixtures("short_windows")
@pytest.mark.parametrize("key", ["key", lambda e: e["key"]], ids=["field", "function"])
def test_batches_depend_on_neither_chunks_nor_executor(key):
    expected = run(keyed(200).grouped_batch(5, key))
    one_by_one = fl.from_generator(lambda: iter(keyed(200)))
    for source, executor in (keyed(200), "threads"), (one_by_one, "threads"), (keyed(200), "processes"):
        with source.grouped_batch(5, key).prefetch(workers=2, executor=executor) as ds:
            assert run(ds) == expected


CHAINS = {
    "plain": lambda ds: ds.grouped_batch(3, "key"),
    "dropping": lambda ds: ds.grouped_batch(5, "key", drop_remainder=True),
    "dealt": lambda ds: ds.grouped_batch(3, "key").shard(3, 1),
    "dealt and dropping": lambda ds: ds.grouped_batch(3, "key", drop_remainder=True).shard(4, 3),
    "in lanes": lambda ds: ds.lanes(2).grouped_batch(3, "key"),
}


@pytest.mark.usefixtures("short_windows")
@pytest.mark.parametrize("name", CHAINS)
def test_resuming_at_every_step_gives_the_rest(name):
    def build():
        return CHAINS[name](keyed(62).shuffle())

    ds, whole = build().prefetch(workers=2), run(build())
    for step, _ in enumerate(ds, 1):
        (resumed := build()).load_state_dict(json.loads(json.dumps(ds.state_dict())))
        assert resumed.epoch == 1 if step == len(whole) else run(resumed) == whole[step:]


@pytest.mark.usefixtures("short_windows")
def test_a_resume_reads_one_window_again_and_refuses_another_key():
    seen = []
    ds = keyed(500).map(lambda e: seen.append(e["n"]) or e).grouped_batch(4, "key")
    *_, last = first(ds, 100)
    seen.clear()
    ds.load_state_dict(state := ds.state_dict())
    first(ds, 1)
    assert min(seen) == last["n"][0] // 16 * 16
    with pytest.raises(fl.StateError, match="key"):
        keyed(500).grouped_batch(4, "n").load_state_dict(state)


@pytest.mark.usefixtures("short_windows")
@pytest.mark.parametrize("ranks", [2, 5])
@pytest.mark.parametrize("count", [11, 32, 33, 39, 53])
def test_finished_batches_shard_evenly(ranks, count):
    shares = [ids(keyed(count).grouped_batch(4, "key").shard(ranks, rank)) for rank in range(ranks)]
    assert len(set(map(len, shares))) == 1
    assert sorted(flat(flat(shares))) == list(range(count))
    dropping = keyed(count).grouped_batch(4, "key", drop_remainder=True)
    whole = ids(dropping)
    for rank in range(ranks):
        assert ids(dropping.shard(ranks, rank)) == whole[: len(whole) // ranks * ranks][rank::ranks]


def test_after_shard_it_needs_a_chain_without_end():
    with pytest.raises(ValueError, match="with grouped_batch after shard"):
        run(keyed(20).shard(2, 0).grouped_batch(4, "key"))
    assert len(run(keyed(20).repeat().shard(2, 0).grouped_batch(4, "key").take(9))) == 9


@pytest.mark.usefixtures("short_windows")
def test_a_rare_key_waits_for_one_window_and_holds_no_other_elements():
    class Element(dict):
        pass

    alive = weakref.WeakValueDictionary()

    def element(n):
        alive[int(n)] = made = Element(n=n, key=n % 1000 == 0)
        return made

    batches = iter(counting(10**9).map(element).grouped_batch(50, "key"))
    assert [len(next(batches)["n"]) for _ in range(3)] == [50] * 3
    assert not set(range(1, 100)) & set(alive)
    assert next(batches)["n"].tolist() == [0]


@pytest.mark.usefixtures("short_windows")
def test_an_endless_chain_that_never_fills_a_batch_is_an_error():
    with pytest.raises(ValueError, match="drops everything"):
        numbers(100).repeat().grouped_batch(2, int, drop_remainder=True).peek()


def test_a_sample_that_fails_is_named_after_the_batches_before_it():
    batches = iter(numbers(9).grouped_batch(2, lambda n: 1 // (5 - int(n)) * 0).prefetch(workers=2))
    assert [next(batches).tolist() for _ in range(2)] == [[0, 1], [2, 3]]
    with pytest.raises(ZeroDivisionError) as caught:
        next(batches)
    assert "record 5" in notes(caught.value)
    for rows, error in [
        ([{"key": 0}, {"other": 0}], KeyError),
        ([{"key": 0}, {"key": {}}], TypeError),
        ([{"key": 0, "x": [1]}, {"key": 0, "x": [1, 2]}], ValueError),
    ]:
        with pytest.raises(error) as caught:
            run(fl.from_sequence(rows).grouped_batch(2, "key"))
        assert "record 1" in notes(caught.value)


def test_arguments_and_spec():
    with pytest.raises(TypeError, match="key must be"):
        keyed(3).grouped_batch(2, ["key"])
    with pytest.raises(ValueError, match="batch_size"):
        keyed(3).grouped_batch(0, "key")
    with pytest.raises(TypeError, match="grouped_batch makes a stream"):
        len(keyed(3).grouped_batch(2, "key"))
    assert keyed(9).grouped_batch(2, "key").element_spec["n"] == fl.TensorSpec((None,), "int64")
    assert keyed(9).grouped_batch(2, "key", drop_remainder=True).element_spec["n"].shape == (2,)


@pytest.fixture
def folder(tmp_path):
    """A size for each class."""
    for number in range(12):
        (tmp_path / str(number % 2)).mkdir(exist_ok=True)
        (tmp_path / str(number % 2) / f"{number:02}.png").write_bytes(encoded(photo(8, 9 + number % 2, number), "PNG"))
    return tmp_path


@pytest.mark.parametrize("source", ["folder", "stream"])
def test_pictures_are_decoded_once_and_only_for_their_batch(source, folder, monkeypatch):
    rows = [{"image": path.read_bytes(), "label": int(path.parent.name)} for path in sorted(folder.glob("*/*"))]
    pictures = fl.read_image_folder(folder)
    if source == "stream":
        pictures = fl.from_generator(lambda: iter(rows)).shuffle(12).map(image.decode())
    pictures = pictures.map(image.random_flip())
    ds, decoded, job = pictures.grouped_batch(3, "label"), [], Job.run
    expected = run(pictures.grouped_batch(3, lambda e: e["image"].shape))
    monkeypatch.setattr(Job, "run", lambda self, shape: decoded.extend(self._origins) or job(self, shape))
    assert (first(ds, 1), len(decoded)) == (expected[:1], 3)
    ds.set_epoch(0)
    with ds.prefetch(workers=2, executor="processes") as on_workers:
        assert (run(on_workers), len(decoded)) == (expected, 3)


def test_a_picture_that_cannot_be_decoded_is_named_at_its_batch(folder):
    (folder / "1" / "03.png").write_bytes(b"no image")
    batches = iter(fl.read_image_folder(folder).grouped_batch(3, "label").prefetch(workers=2))
    assert [next(batches)["image"].shape for _ in range(2)] == [(3, 8, 9, 3)] * 2
    with pytest.raises(fl.DataError, match=r"03\.png"):
        next(batches)


def test_paths_travel_to_a_worker_without_their_list(folder):
    paths = fl.read_files(folder)._node.source._columns(np.array([7]), None).columns["path"]
    sent = pickle.loads(pickle.dumps(paths))
    assert (len(sent.paths), sent.values(TaskContext())) == (1, [str(folder / "1" / "03.png")])
