"""Interrupts an epoch in two ways, and checks what is left each time. Usage: interrupt.py KIND EXECUTOR SHARE."""

import gc
import random
import signal
import sys
import time
from pathlib import Path

import numpy as np

sys.path.insert(0, str(Path(__file__).parents[1]))
from support import children, descriptors, eventually, our_threads

import feedline as fl
from feedline import image

ENGINE = ("/feedline/_runtime/", "/feedline/_compile/")
kind, executor, share = sys.argv[1:]
rows = fl.from_arrays({"image": np.zeros((24, 128, 128, 3), np.uint8), "id": np.arange(24)}).shuffle()
rows = rows.filter(bool).shuffle(8) if kind == "stream" else rows
dataset = rows.map(image.random_flip(), image.normalize(0, 1)).batch(4)
dataset = dataset if executor == "none" else dataset.prefetch(workers=2, executor=executor)
rng = random.Random(0)


def one_epoch():
    dataset.set_epoch(0)
    next(iter(dataset))
    dataset.set_epoch(0)
    found = [number for batch in dataset for number in batch["id"].tolist()]
    dataset.close()
    return found


def place_of(frame, event):
    """Python looks for signals as a function starts, and as a built-in one returns."""
    if frame.f_code.co_name == "new_file":
        return None  # a descriptor is a bare number there for an instant, as in all Python
    if event in ("call", "c_return") and any(part in frame.f_code.co_filename for part in ENGINE):
        return frame.f_code.co_filename, frame.f_lineno, frame.f_lasti


def run_watched(watch):
    sys.setprofile(lambda frame, event, _: watch(place_of(frame, event)))
    try:
        assert one_epoch() == expected
    except KeyboardInterrupt:
        pass
    finally:
        sys.setprofile(None)


def at_each_place_in_the_engine():
    places, open_files = set(), descriptors()
    run_watched(places.add)
    assert len(places) > 50
    for chosen in (place for place in sorted(places - {None}) if rng.random() < float(share)):

        def interrupt(place, chosen=chosen):
            if place == chosen:
                raise KeyboardInterrupt

        def is_clean():
            gc.collect()
            return not our_threads() and not children() and descriptors() <= open_files

        run_watched(interrupt)
        dataset.close()
        assert eventually(is_clean), (chosen, our_threads(), children(), descriptors())


def by_real_signals():
    """These also land within Python's own locks, and can then strand a thread. So only the data is checked."""
    started, interrupted, count = time.perf_counter(), 0, max(int(200 * float(share)), 5)
    one_epoch()
    seconds = time.perf_counter() - started
    signal.signal(signal.SIGALRM, signal.default_int_handler)
    for _ in range(count):
        try:
            signal.setitimer(signal.ITIMER_REAL, 1e-6 + seconds * rng.random() ** 3)  # most is at stake at the start
            assert one_epoch() == expected
            signal.setitimer(signal.ITIMER_REAL, 0)
        except KeyboardInterrupt:
            interrupted += 1
        except RuntimeError as error:  # threading.Condition's, if it is interrupted as it lets go of its lock
            if not isinstance(error.__context__, KeyboardInterrupt):
                raise
    assert interrupted


expected = one_epoch()
assert sorted(expected) == list(range(24))
gc.freeze()
at_each_place_in_the_engine()
by_real_signals()
assert one_epoch() == expected
