"""How much of the work on `train` holds the GIL, and the rate to which that would limit a host with many cores."""

import argparse
import itertools
import time

import feedline as fl
from feedline import _native, image

released = []


class TimedWorker(_native.ImageWorker):
    def work(self):
        started = time.thread_time()
        try:
            return super().work()
        finally:
            released.append(time.thread_time() - started)


def measure(photos, workers, batch_size, batches):
    """All CPU time outside the native call counts as held, so this is an upper bound."""
    steps = image.random_resized_crop(224), image.random_flip(), image.normalize(0.5, 0.25)
    with fl.read_image_folder(photos).shuffle().repeat().map(*steps).batch(batch_size).prefetch(workers=workers) as ds:
        iterator = iter(ds)
        next(itertools.islice(iterator, 2 * workers, None))
        first, started = len(released), time.process_time()
        next(itertools.islice(iterator, batches - 1, None))
        total, free = time.process_time() - started, sum(released[first:])
    held = (total - free) / batches
    print(
        f"{workers:3} workers, batches of {batch_size}: {held * 1e3:.2f} ms of {total / batches * 1e3:.1f} ms "
        f"({1 - free / total:.2%}); at most {batch_size / held:,.0f} images per second"
    )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("photos")
    parser.add_argument("--workers", type=int, nargs="+", default=[2, 16, 64])
    parser.add_argument("--batch-sizes", type=int, nargs="+", default=[64, 256])
    options = parser.parse_args()
    _native.ImageWorker = TimedWorker
    for size, count in itertools.product(options.batch_sizes, options.workers):
        measure(options.photos, count, size, batches=16_000 // size)
