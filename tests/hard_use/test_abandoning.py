import gc
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from chains import THOROUGH
from support import descriptors, encoded, our_threads, photo, run_script
from writers import saved

import feedline as fl
from feedline import image


def test_thousands_of_abandoned_iterators_leave_nothing(tmp_path):
    pictures = fl.from_sequence([encoded(photo(16, 16))] * 9).map(image.decode(), image.random_crop(8))
    arrays = fl.from_arrays(np.zeros((9, 1 << 14)))  # large enough for the pool
    lines = fl.read_text(saved(tmp_path / "a.txt", "a\n" * 9)).filter(bool)
    datasets = [source.batch(2).prefetch(workers=2) for source in (pictures, arrays, lines)]

    def abandon(count):
        for number in range(count):
            holder = [iter(datasets[number % 3])]
            for _ in range(number % 4):
                next(holder[0])
            holder += [holder] * (number % 5 == 0)  # only the collector frees these, at any moment and in any thread
        del holder
        gc.collect()
        return len(gc.get_objects()), descriptors()

    objects, open_files = abandon(60)
    later_objects, later_files = abandon(count := 10_000 if THOROUGH else 2000)
    assert (our_threads(), later_files) == ([], open_files)
    assert later_objects < objects + count / 10


@pytest.mark.parametrize("kind", ["indexed", "stream"])
@pytest.mark.parametrize("executor", ["none", "threads", "processes"])
def test_ctrl_c_at_any_moment_leaves_nothing_and_spoils_nothing(kind, executor):
    share = 0.02 if executor == "processes" and not THOROUGH else 1
    command = [sys.executable, Path(__file__).with_name("interrupt.py"), kind, executor, str(share)]
    done = subprocess.run(command, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr[-3000:]


def test_forks_in_the_midst_of_decoding_can_read_on(tmp_path):
    (tmp_path / "photos").mkdir()
    for seed in range(8):
        saved(tmp_path / f"photos/{seed}.jpg", encoded(photo(64, 64, seed)))
    source = """
        import signal, threading, warnings
        warnings.simplefilter("ignore", DeprecationWarning)  # of fork in a process with threads
        dataset = fl.read_image_folder(sys.argv[1]).map(fl.image.random_resized_crop(8))
        expected = dataset.batch(8).peek()["image"]
        threading.Thread(target=lambda: all(dataset.repeat().batch(512).prefetch(workers=3)), daemon=True).start()
        for _ in range(60):
            if os.fork() == 0:
                signal.alarm(300)
                os._exit(int((next(iter(dataset.batch(8).prefetch()))["image"] != expected).any()))
            print(os.wait()[1])
    """
    assert run_script(tmp_path, source, tmp_path / "photos") == "0\n" * 60


@pytest.mark.parametrize("busy_in", ["node.Traits, 'completed'", "permutation, 'shuffled_range'", "Padding, '_survey'"])
def test_a_fork_inherits_no_held_lock(tmp_path, busy_in):
    source = f"""
        import signal, threading, warnings
        from feedline._columns import permutation
        from feedline._columns.pad_lengths import Padding
        from feedline._ops import node
        warnings.simplefilter("ignore", DeprecationWarning)
        dataset = fl.from_sequence([[1], [2, 3]]).map(np.array).shuffle().padded_batch(2)
        real, entered = getattr({busy_in}), threading.Event()

        def stall(*_):
            setattr({busy_in}, real)
            entered.set()
            threading.Event().wait()

        setattr({busy_in}, stall)
        threading.Thread(target=lambda: list(dataset.take(1)), daemon=True).start()
        entered.wait()
        if os.fork() == 0:
            signal.alarm(60)
            os._exit(len(list(dataset.take(1))) - 1)
        print(os.wait()[1])
    """
    assert run_script(tmp_path, source) == "0\n"
