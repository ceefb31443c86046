import json
import os
import struct
import types
import zlib

import numpy as np
import pytest
import scipy.sparse
from support import counting, encoded, flat, numbers, photo, plain, run, run_script, start_script

import feedline as fl
from feedline import image


@pytest.fixture
def path(tmp_path):
    return tmp_path / "new folder" / "data.cache"


def logged(log):
    def record(number):
        with open(log, "a") as file:
            file.write(f"{number}\n")
        return number

    return record


@pytest.mark.parametrize("executor", ["threads", "processes"])
@pytest.mark.parametrize("in_file", [False, True])
@pytest.mark.parametrize("source", [numbers, counting])
def test_upstream_runs_once_for_each_record(source, in_file, executor, path, tmp_path):
    cached = source(40).map(logged(tmp_path / "log")).cache(path if in_file else None)
    with cached.shuffle(40).map(int).batch(7).prefetch(executor=executor) as dataset:
        for _ in range(3):
            assert sorted(flat(run(dataset))) == list(range(40))
    assert sorted(map(int, (tmp_path / "log").read_text().split())) == list(range(40))


def test_every_kind_of_element_comes_back_from_the_file(path):
    elements = [
        {"a": np.arange(6, dtype=">i2").reshape(2, 3).T, "b": (1, 2.5, True, None), 3: np.float16(1)},
        {"a": np.zeros((0, 2)), "text": "é\udcff\0", "raw": b"\0\xff", "day": np.datetime64("2020-02-29")},
        [[1, 2], [], [0.5], ["x", 1], [{"y": np.ones(1)}] * 2, np.array(["ab"])],
        scipy.sparse.eye(3, format="csr"),
        -(2**63),
    ]
    list(fl.from_sequence(elements).cache(path))
    again = list(fl.from_sequence(elements).cache(path))
    assert repr(again) == repr(elements)
    assert plain(again) == plain(elements)


def test_the_file_is_as_documented(path):
    run(fl.from_arrays({"x": np.uint8([[1, 2, 3], [4, 5, 6]])}).cache(path))
    data = path.read_bytes()
    table_at, about_at, checksum = struct.unpack("<3Q", data[-24:])
    about = json.loads(data[about_at:-24])
    assert data[:20] == b"feedline cache\n\0\1\0\0\0"
    assert data[64:table_at] == struct.pack("<q8sq8s", 3, b"\1\2\3", 3, b"\4\5\6")
    assert np.frombuffer(data[table_at:about_at], "<i8").reshape(2, 5)[:, [0, 1, 3, 4]].tolist() == [
        [64, 0, 0, 0],
        [80, 0, 0, 1],
    ]
    assert about | {"identity": ""} == {
        "identity": "",
        "rows": 2,
        "columns": 5,
        "layouts": [["dict", [["x", ["array", "|u1", 1]]]]],
        "stride": 16,
    }
    assert checksum == zlib.crc32(data[table_at:-24])
    assert os.listdir(path.parent) == [path.name]


def test_a_changed_source_version_or_transform_rebuilds_the_file(path, tmp_path):
    def cached(data, factor, version=None):
        return run(fl.from_arrays(data).map(lambda n: n * factor).cache(path, version=version))

    assert cached([1, 2], 1) == cached([1, 2], 10) == [1, 2]
    assert cached([1, 2], 10, version=2) == [10, 20]
    assert cached([1, 3], 10, version=2) == [10, 30]

    def pictures(size):
        return run(fl.read_image_folder(tmp_path).map(image.resize(size)).cache(path))[0]["image"]

    for level in (5, 6):
        (tmp_path / "1.bmp").write_bytes(encoded(np.full((4, 4), level, np.uint8), "BMP"))
        os.utime(tmp_path / "1.bmp", ns=(0, level))
        assert pictures(1) == [[[level] * 3]]
    assert len(pictures(2)) == 2


def test_cached_pictures_are_augmented_as_uncached_ones_are(path):
    decoded = fl.from_sequence([encoded(photo(40, 50, seed)) for seed in range(5)]).map(image.decode())

    def augmented(dataset):
        return run(dataset.shuffle(seed=4).repeat(2).map(image.random_resized_crop(30), image.random_flip()).batch(3))

    assert augmented(decoded) == augmented(decoded.cache()) == augmented(decoded.cache(path))


WRITER = """
    def slow(number):
        print(number, file=sys.stderr if number != 150 else sys.stdout)
        time.sleep(float(sys.argv[2]) * (number == 150))
        return np.full(100, number)
    sys.stderr = open(os.devnull, "w")
    rows = list(fl.from_sequence(range(200)).map(slow).cache(sys.argv[1]))
    print("sum", np.sum(rows))
"""


def test_a_killed_writer_leaves_nothing_that_passes_for_complete(path, tmp_path):
    with start_script(tmp_path, WRITER, path, 1000) as writer:
        writer.stdout.readline()
        writer.kill()
    assert {name.rpartition(".")[2] for name in os.listdir(path.parent)} == {"partial"}
    assert run_script(tmp_path, WRITER, path, 0) == "150\nsum 1990000\n"
    assert os.listdir(path.parent) == [path.name]


def test_two_hosts_whose_locks_are_their_own_each_get_the_right_rows(path, monkeypatch):
    monkeypatch.setattr("fcntl.flock", lambda *_: None)
    others = []

    def row(number):
        if number == 150 and not others:  # the second writer starts and finishes in the midst of the first
            others.append(None)
            others[0] = run(fl.from_sequence(range(200)).map(row).cache(path))
        return np.full(2000, number + 1)

    expected = [[number + 1] * 2000 for number in range(200)]
    assert [run(fl.from_sequence(range(200)).map(row).cache(path)), *others] == [expected, expected]
    assert os.listdir(path.parent) == [path.name]


@pytest.mark.parametrize("executor", ["threads", "processes"])
def test_a_file_that_is_cut_is_rebuilt_between_epochs_and_an_error_within_one(path, tmp_path, executor):
    source = """
        cached = fl.from_arrays(np.ones((200, 1024))).cache(sys.argv[1])
        batches = cached.batch(10).prefetch(workers=1, executor=sys.argv[2])
        for _ in range(2):
            print(np.sum(list(batches)))
            os.truncate(sys.argv[1], 0)
        next(rows := iter(cached))
        os.truncate(sys.argv[1], 100)
        try:
            list(rows)
        except RuntimeError as error:
            print(error)
    """
    lines = run_script(tmp_path, source, path, executor).splitlines()
    assert lines == ["204800.0", "204800.0", f"the cache {path} was cut or written over while it was in use"]


def test_of_two_processes_one_fills_the_file_and_both_read_it(path, tmp_path):
    with start_script(tmp_path, WRITER, path, 1.5) as first:
        assert first.stdout.readline() == "150\n"
        assert run_script(tmp_path, WRITER, path, 0) == first.communicate()[0] == "sum 1990000\n"


def test_a_disk_that_takes_no_more_gives_a_clear_error(path, tmp_path):
    source = """
        import resource
        resource.setrlimit(resource.RLIMIT_FSIZE, (100_000, 100_000))
        try:
            list(fl.from_arrays(np.zeros((500, 100))).cache(sys.argv[1]))
        except OSError as error:
            print(error)
    """
    assert f"cannot write the cache {path}: File too large; free some space" in run_script(tmp_path, source, path)
    assert os.listdir(path.parent) == []


@pytest.mark.parametrize("kept", [0, 10, 64, 200, -1])
def test_a_cut_off_file_is_rebuilt(kept, path):
    run(numbers(50).cache(path))
    whole = path.read_bytes()
    path.write_bytes(whole[:kept])
    assert run(numbers(50).cache(path)) == list(range(50))
    assert path.read_bytes() == whole


@pytest.mark.parametrize(
    ("content", "problem"), [(b"my thesis", "not a feedline cache"), (b"feedline cache\n\0\2" + bytes(99), "version 2")]
)
def test_another_file_is_never_overwritten(content, problem, tmp_path):
    (tmp_path / "file").write_bytes(content)
    with pytest.raises(fl.DataError, match=problem):
        run(numbers(3).cache(tmp_path / "file"))
    assert (tmp_path / "file").read_bytes() == content


def test_objects_are_refused_and_not_pickled(path):
    with pytest.raises(TypeError, match="cannot take element 1: a object"):
        run(fl.from_sequence([1, object()]).cache(path))
    assert os.listdir(path.parent) == []


@pytest.mark.parametrize("source", [numbers, counting])
def test_an_unfinished_or_failed_pass_publishes_nothing(source, path):
    received = []
    with pytest.raises(ZeroDivisionError):
        received.extend(source(9).map(lambda n: 1 // (5 - int(n))).cache(path))
    assert len(received) == 5
    assert run(counting(9).cache(path).take(3)) == [0, 1, 2]
    assert os.listdir(path.parent) == []


def test_bad_records_stay_out_of_the_file_and_are_still_reported(path, caplog):
    for _ in range(2):
        assert run(numbers(4).map(lambda n: 6 // int(n)).cache(path).skip_errors()) == [6, 3, 2]
    assert path.exists()
    assert len(caplog.messages) == 2
    with pytest.raises(ZeroDivisionError):
        run(numbers(4).map(lambda n: 6 // int(n)).cache(path))


def test_a_cache_in_memory_follows_the_rank(monkeypatch):
    dataset = numbers(4).shard().cache()
    monkeypatch.setenv("WORLD_SIZE", "2")
    for rank in (0, 1):
        monkeypatch.setenv("RANK", str(rank))
        assert run(dataset) == [rank, rank + 2]


def test_changed_objects_and_moved_paths_rebuild_the_file(path, tmp_path):
    for value in (1, 2):
        assert run(fl.from_sequence([types.SimpleNamespace(v=value)]).map(lambda item: item.v).cache(path)) == [value]
    (tmp_path / "a").mkdir()
    (tmp_path / "a/x").touch()
    run(fl.read_files(tmp_path / "a").cache(path))
    (tmp_path / "a").rename(tmp_path / "b")
    assert run(fl.read_files(tmp_path / "b").cache(path))[0]["path"] == str(tmp_path / "b/x")
