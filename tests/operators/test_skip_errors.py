"""What `skip_errors` counts, and what it never skips."""

import errno
import gzip
import os
import shutil

import pytest
from chains import RECORDS, SOURCES
from support import counting, numbers, run, run_script
from writers import saved

import feedline as fl

FILES = {"text": "txt", "csv": "csv", "jsonl": "jsonl", "tfrecord": "tfrecord", "webdataset": "tar", "ctf": "ctf"}
FILES |= {"cbf": "cbf", "parquet": "parquet"}


def fail(_):
    raise ValueError("the same words")


@pytest.mark.parametrize("replace", [False, True])
@pytest.mark.parametrize("mishap", [os.unlink, lambda path: os.truncate(path, 10)])
@pytest.mark.parametrize("reader", FILES)
def test_each_record_of_a_shard_that_is_lost_counts(tmp_path, inputs, reader, mishap, replace):
    paths = [shutil.copy(inputs / f"ids.{FILES[reader]}", tmp_path / name) for name in "ab"]
    ds = getattr(fl, f"read_{reader}")(paths).skip_errors(RECORDS - 1, replace=replace)
    mishap(paths[1])
    with pytest.raises((RuntimeError, OSError), match=f"{tmp_path}/b"):
        run(ds)


@pytest.mark.parametrize(
    "six",
    [
        lambda: numbers(6).shuffle(),
        lambda: counting(6),
        lambda: numbers(6).cache().shuffle(),
        lambda: numbers(2).flat_map(lambda _: range(3)).shuffle(4),
        lambda: numbers(1).flat_map(lambda _: range(2)).flat_map(lambda _: range(3)),
        lambda: numbers(2).flat_map(lambda _: range(3)).cache(),
        lambda: fl.concat(numbers(3), numbers(3)),
        lambda: fl.from_sequence([{"x": [1] * 12}]).pack(2, fields="x"),
    ],
    ids=range(8),
)
def test_samples_count_by_themselves_and_once_however_often_they_come(six):
    assert run(six().repeat(3).map(fail).skip_errors(6)) == []
    with pytest.raises(fl.DataError, match="limit of 5"):
        run(six().map(fail).skip_errors(5))


def test_a_bad_record_with_other_partners_in_each_pass_counts_once(tmp_path):
    lines = fl.read_jsonl(saved(tmp_path / "a", '{"a": 1}\n' * 8 + "bad\n"))
    assert len(run(fl.zip(numbers(9).shuffle(seed=1), lines.shuffle()).repeat(20).skip_errors(1))) == 160


@pytest.mark.parametrize("replace", [False, True])
@pytest.mark.parametrize(
    "fault", [MemoryError(), OSError(errno.EIO, "I/O"), OSError(errno.ETIMEDOUT, "timed out", "/mount/a")]
)
def test_a_fault_of_the_machine_is_never_skipped_even_behind_another_error(fault, replace):
    def load(number):
        if number == 5:
            raise ValueError("cannot load") from fault
        return number

    with pytest.raises(ValueError, match="cannot load"):
        run(numbers(9).map(load).skip_errors(replace=replace))


def test_a_dead_link_that_a_function_follows_is_a_bad_sample():
    def download(number):
        raise OSError(errno.ETIMEDOUT if number else errno.ECONNREFUSED, "no answer")

    assert run(numbers(2).map(download).skip_errors()) == []


def test_no_reader_loses_samples_when_descriptors_run_out(tmp_path, inputs):
    source = """
        import logging, pathlib, resource
        sys.path.insert(0, sys.argv[2])
        from chains import SOURCES
        import feedline.cntk as io

        folder = pathlib.Path(sys.argv[1])
        streams = {"x": io.StreamDef("image", transforms=[io.transforms.scale(2, 2, 3)]), "y": io.StreamDef("label", 0)}
        makers = {name: lambda make=make: make(folder).skip_errors() for name, make in SOURCES.items()}
        makers["cntk"] = lambda: io.MinibatchSource(
            io.ImageDeserializer(folder / "list.txt", streams), max_sweeps=1, max_errors=99, minibatch_size=1
        )
        resource.setrlimit(resource.RLIMIT_NOFILE, (64, 64))
        for name, make in makers.items():
            list(make())  # so that all is imported
            dataset, held = make(), []
            try:
                while True:
                    held.append(os.open(os.devnull, os.O_RDONLY))
            except OSError:
                try:
                    print(name, sum(1 for _ in dataset))
                except (OSError, fl.DataError) as error:
                    print(name, "Too many open files" in str(error) and "raised")
            list(map(os.close, held))
    """
    outcomes = run_script(tmp_path, source, inputs, os.path.dirname(os.path.dirname(__file__))).splitlines()
    assert len(outcomes) == len(SOURCES) + 1
    assert {outcome.split()[-1] for outcome in outcomes} == {str(RECORDS), "raised"}


@pytest.mark.parametrize("members", [2, 5])
@pytest.mark.parametrize("reader", ["text", "csv", "jsonl"])
def test_a_compressed_file_that_changes_during_its_pass_is_an_error(tmp_path, reader, members):
    member = gzip.compress(b"".join(b'{"a": "%b"}\n' % os.urandom(500).hex().encode() for _ in range(2000)), 0)
    options = {"header": ["line"]} if reader == "csv" else {}
    path = saved(tmp_path / "a.gz", member * 3)
    next(samples := iter(getattr(fl, f"read_{reader}")(path, **options).skip_errors()))
    saved(path, member * members)
    with pytest.raises(RuntimeError, match=r"a\.gz has changed"):
        list(samples)
