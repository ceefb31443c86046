import gc
import os
import re
import signal
import threading
import time
from pathlib import Path

import pytest
from support import (
    children,
    counting,
    descriptors,
    encoded,
    eventually,
    numbers,
    our_threads,
    photo,
    run,
    run_script,
    start_script,
)

import feedline as fl
from feedline._runtime.run import EpochRun
from feedline.image._job import Job

PATIENCE = 60  # seconds; only a fault waits that long


@pytest.fixture(autouse=True)
def _patient_closing(monkeypatch):
    """Closing gives up on a thread after two seconds, which a busy machine can take to run it."""
    monkeypatch.setattr("feedline._runtime.executor._JOIN_SECONDS", PATIENCE)


def leave_by_break(dataset):
    for _ in dataset:
        break


def leave_by_exception(dataset):
    def consume():
        for _ in dataset:
            raise KeyError

    with pytest.raises(KeyError):
        consume()


def leave_by_close(dataset):
    iterator = iter(dataset)
    next(iterator)
    dataset.close()
    assert list(iterator) == []
    return iterator


def leave_by_collection(dataset):
    cycle = [iter(dataset)]
    next(cycle[0])
    cycle.append(cycle)
    del cycle
    # Another thread may be the one that collects.
    assert eventually(lambda: gc.collect() is not None and not our_threads())


WAYS_TO_LEAVE = [leave_by_break, leave_by_exception, leave_by_close, leave_by_collection]


def resources():
    shared = {line for line in Path("/proc/self/maps").read_text().splitlines() if re.search("/dev/shm|memfd:", line)}
    runs = sum(type(one) is EpochRun for one in gc.get_objects())  # each holds its batches
    return our_threads(), children(), descriptors(), shared, runs


def check_leaving(dataset, leave):
    gc.disable()  # it would hide a cycle
    try:
        before, kept, after = resources(), leave(dataset), resources()
    finally:
        gc.enable()
    assert after[:2] == before[:2]
    assert after[2] <= before[2] + str(dataset).count("cache('")  # a cache keeps its file mapped
    assert after[3] <= before[3]
    assert after[4] <= before[4]
    del kept


@pytest.mark.parametrize("executor", ["threads", "processes"])
def test_leaving_any_chain_frees_everything_at_once(chain, executor):
    dataset = fl.concat(chain.build().keep("id"), fl.from_arrays({"id": [0]})).repeat().batch(3)
    check_leaving(dataset.prefetch(workers=1, executor=executor), WAYS_TO_LEAVE[chain.batch_size % 3])


@pytest.mark.parametrize("leave", WAYS_TO_LEAVE)
@pytest.mark.parametrize("source", [numbers, counting])
@pytest.mark.parametrize("executor", ["threads", "processes"])
def test_each_way_of_leaving_frees_everything_at_once(executor, source, leave):
    check_leaving(source(10**6).map(abs).batch(3).prefetch(workers=3, executor=executor), leave)


def test_the_last_batch_frees_the_threads_without_stop_iteration():
    iterator = iter(numbers(4).batch(2).prefetch())
    next(iterator), next(iterator)
    assert our_threads() == []


@pytest.mark.parametrize("prefetch", [False, True])
def test_an_abandoned_generator_is_closed(prefetch):
    closed = []

    def endless():
        try:
            while True:
                yield 1
        finally:
            closed.append(True)

    dataset = fl.from_generator(endless).map(abs).shuffle(5).batch(2)
    leave_by_break(dataset.prefetch() if prefetch else dataset)
    assert closed == [True]


def test_closing_stops_a_batch_half_way():
    calls, gate = [], threading.Event()

    def slow(number):
        calls.append(number)
        return gate.wait(0.01) if number >= 10**4 else False

    iterator = iter(numbers(10**6).map(slow).batch(10**4).prefetch(workers=2))
    next(iterator)
    assert eventually(lambda: len(calls) > 10**4)
    del iterator
    assert our_threads() == []
    assert len(calls) < 2 * 10**4


@pytest.mark.parametrize("source", [numbers, counting])
def test_close_from_another_thread_releases_a_waiting_consumer(source):
    started = threading.Event()
    dataset = source(5).repeat().filter(lambda _: started.set()).prefetch()
    closer = threading.Thread(target=lambda: started.wait() and dataset.close())
    closer.start()
    assert run(dataset) == []
    closer.join()


@pytest.mark.parametrize("buffer_size", [0, 3, 40])
def test_the_buffer_size_bounds_the_work_ahead(buffer_size):
    made = []
    iterator = iter(numbers(10**6).map(made.append).prefetch(buffer_size, workers=2))
    for received in range(1, 300):
        next(iterator)
        # What the consumer is working through counts as one more task.
        assert len(made) <= received + buffer_size + 2 + buffer_size // 2
    assert eventually(lambda: len(made) > received + buffer_size // 2)


def test_the_default_depth_bounds_the_work_ahead_of_a_stream():
    made = []
    iterator = iter(fl.from_generator(lambda: iter(lambda: made.append(0) or 1, None)).batch(10).prefetch(workers=2))
    next(iterator)
    assert eventually(lambda: len(made) >= 30)
    time.sleep(0.2)
    del iterator  # or a failure's traceback would keep its threads
    assert len(made) <= 50


@pytest.mark.parametrize("executor", ["threads", "processes"])
def test_ctrl_c_reaches_a_waiting_consumer_and_ends_the_workers(executor, tmp_path):
    source = """
        import signal, threading
        signal.signal(signal.SIGINT, signal.default_int_handler)  # a shell's background jobs ignore it
        from feedline._runtime import executor
        executor._JOIN_SECONDS = int(sys.argv[2])
        def slow(number):
            time.sleep(0.05 * bool(number))
            return os.getpid()
        try:
            for pid in fl.from_sequence(range(10**6)).map(slow).prefetch(workers=2, executor=sys.argv[1]):
                print(pid)
        except KeyboardInterrupt:
            print()  # the interrupt may have come in the midst of a line
            print("threads", threading.active_count(), "alive", pid != os.getpid() and os.path.exists(f"/proc/{pid}"))
    """
    with start_script(tmp_path, source, executor, PATIENCE, start_new_session=True) as process:
        process.stdout.readline(), process.stdout.readline()
        os.killpg(process.pid, signal.SIGINT)
        output, errors = process.communicate()
    assert (output.splitlines()[-1], errors) == ("threads 1 alive False", "")


@pytest.mark.parametrize("executor", ["threads", "processes"])
def test_the_interpreter_exits_with_work_in_flight_and_after_a_fork(executor, tmp_path):
    source = """
        import warnings
        warnings.simplefilter("ignore", DeprecationWarning)  # of fork in a process with threads
        pictures = fl.from_arrays(np.zeros((8, 500, 500, 3), np.uint8)).repeat().map(fl.image.resize((400, 400)))
        dataset = pictures.batch(32).prefetch(executor=sys.argv[1])
        iterator = iter(dataset)
        next(iterator)
        if os.fork() == 0:
            sys.exit(len(list(dataset.take(2))))
        print(os.waitstatus_to_exitcode(os.wait()[1]), len([next(iterator) for _ in range(6)]))
    """
    assert run_script(tmp_path, source, executor) == "2 6\n"


@pytest.mark.parametrize("executor", ["threads", "processes"])
def test_leaving_lanes_frees_everything_at_once(lane_chain, executor):
    dataset = lane_chain.build().keep("id").repeat().batch(3)
    check_leaving(dataset.prefetch(workers=2, executor=executor), WAYS_TO_LEAVE[lane_chain.batch_size % 3])


@pytest.mark.parametrize("replace", [False, True])
@pytest.mark.parametrize("workers", [0, 2])
def test_skipped_samples_leave_no_batch_to_the_garbage_collector(replace, workers):
    good = encoded(photo(32, 32))
    images = fl.from_sequence([good, b"bad", b"worse", good] * 4).map(fl.image.decode(), fl.image.resize((8, 8)))
    batches = images.skip_errors(replace=replace).batch(8)
    gc.collect()
    gc.disable()
    try:
        assert len(list(batches.prefetch(workers=workers) if workers else batches)) == 1 + replace
        assert not [one for one in gc.get_objects() if type(one) is Job]
    finally:
        gc.enable()
