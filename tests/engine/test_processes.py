import gc
import os
import signal
import threading

import numpy as np
import pytest
from support import (
    children,
    counting,
    descriptors,
    eventually,
    flat,
    is_running,
    notes,
    numbers,
    run,
    run_script,
    start_script,
)

import feedline as fl


def in_processes(dataset, workers=2):
    return dataset.prefetch(workers=workers, executor="processes")


@pytest.mark.parametrize("source", [numbers, counting])
def test_workers_start_once_and_end_with_the_dataset(source):
    dataset = in_processes(source(40).map(lambda _: os.getpid()).batch(2))
    pids = set(flat(run(dataset) + run(dataset) + run(dataset.take(3)) + run(dataset)))
    assert sorted(pids) == children()
    assert len(pids) == 2
    del dataset
    gc.collect()
    assert children() == []


def test_a_script_without_a_main_guard_whose_classes_come_back_as_themselves(tmp_path):
    source = """
        import collections
        print("once")
        SCALE = 3
        class Record(collections.namedtuple("Record", "n")):
            def scaled(self):
                return self.n * SCALE
        class Mine(Exception):
            pass
        def make(n):
            if n == 2:
                raise Mine()
            return Record(Record(n + 1).scaled())
        try:
            for record in fl.from_sequence(range(3)).map(make).prefetch(executor="processes"):
                SCALE = 10
                print(type(record) is Record, record.scaled())
        except Mine:
            print("mine")
    """
    assert run_script(tmp_path, source) == "once\nTrue 30\nTrue 60\nmine\n"


def test_keeping_20000_batches_uses_no_descriptors():
    with in_processes(numbers(20_000).batch(1)) as dataset:
        next(iterator := iter(dataset))
        before = descriptors()
        kept = [next(iterator) for _ in range(19_998)]
        assert descriptors() == before
    assert np.concatenate(kept).tolist() == list(range(1, 19_999))


def test_batches_do_not_use_the_shared_memory_mount():
    def used():
        status = os.statvfs("/dev/shm")
        return (status.f_blocks - status.f_bfree) * status.f_frsize

    before = used()
    for batch in in_processes(numbers(8).map(lambda n: np.full(1 << 21, n)).batch(2)):
        assert batch.nbytes == 1 << 25
        assert used() - before < 1 << 24


def test_shared_memory_that_runs_out_is_named(tmp_path):
    source = """
        import resource
        resource.setrlimit(resource.RLIMIT_FSIZE, (1 << 20, 1 << 20))
        try:
            list(fl.from_sequence([1 << 20]).map(np.zeros).prefetch(executor="processes"))
        except OSError as error:
            print(error)
    """
    assert "bytes of shared memory" in run_script(tmp_path, source)


@pytest.mark.parametrize(
    ("die", "problem"),
    [
        (lambda: os.kill(os.getpid(), signal.SIGKILL), "was killed by SIGKILL"),
        (lambda: os.kill(os.getpid(), signal.SIGTERM), "was killed by SIGTERM"),
        (lambda: os._exit(3), "exited with status 3"),
    ],
)
@pytest.mark.parametrize("source", [numbers, counting])
def test_a_worker_that_dies_is_reported_and_cannot_be_skipped(source, die, problem):
    with pytest.raises(RuntimeError, match=problem):
        run(in_processes(source(100).map(lambda n: die() if n == 50 else n).skip_errors()))
    assert children() == []


def test_workers_end_with_a_killed_parent(tmp_path):
    source = """
        def stuck(number):
            os.write(1, b"%d\\n" % os.getpid())
            time.sleep(1000)
        list(fl.from_sequence(range(9)).map(stuck).prefetch(workers=2, executor="processes"))
    """
    with start_script(tmp_path, source) as parent:
        workers = [int(parent.stdout.readline()) for _ in range(2)]
        parent.kill()
    assert eventually(lambda: not any(map(is_running, workers)))


def test_what_cannot_travel_is_explained():
    lock = threading.Lock()
    with pytest.raises(TypeError, match="lock") as caught:
        run(in_processes(numbers(3).map(lambda n: lock.locked())))
    assert "open them on first use" in notes(caught.value)
    with pytest.raises(TypeError, match="lock"):
        run(in_processes(numbers(3).map(lambda n: threading.Lock())))


def test_a_plan_that_cannot_be_loaded_is_reported():
    class Unloadable:
        def __reduce__(self):
            return int, ("not a number",)

        def __call__(self, value):
            return value

    with pytest.raises(ValueError, match="not a number"):
        run(in_processes(numbers(3).map(Unloadable())))


def test_workers_share_large_arrays_and_cannot_change_them():
    data = np.zeros((4, 1000))

    def scribble(number):
        data[number] = 1
        return data.flags.owndata

    assert run(in_processes(numbers(4).map(scribble))) == [False] * 4
    assert not data.any()
    assert run(in_processes(fl.from_arrays(data).map(np.sum))) == [0] * 4


def test_a_mapped_file_that_was_replaced_still_gives_the_mapped_data(tmp_path):
    np.save(tmp_path / "old.npy", [1, 2])
    np.save(tmp_path / "new.npy", [8, 9])
    mapped = np.load(tmp_path / "old.npy", mmap_mode="r")
    os.replace(tmp_path / "new.npy", tmp_path / "old.npy")
    assert run(in_processes(fl.from_arrays(mapped), 1)) == [1, 2]
