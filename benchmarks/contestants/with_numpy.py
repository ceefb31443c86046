"""No loader: a bare loop, or vectorised NumPy on a pool of threads."""

import itertools
from collections import deque
from concurrent.futures import ThreadPoolExecutor

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from workloads import MEAN, STD, plus_one

PICTURES_IN_CACHE = 32


def batches(job):
    return {"cifar": cifar, "arrays": arrays, "overhead": overhead}[job.workload](job)


def arrays(job):
    rows, labels = job.arrays()
    for indices in job.shuffled_batches(len(rows)):
        yield (np.take(rows, indices, axis=0), np.take(labels, indices))[0]


def overhead(job):
    numbers, size = job.numbers(), job.batch_size
    for start in itertools.cycle(range(0, len(numbers) - size + 1, size)):
        yield np.array([plus_one(numbers[index]) for index in range(start, start + size)])


def cifar(job):
    pictures, labels = job.arrays()
    scale, shift = (1 / (255 * STD))[:, None, None], (-MEAN / STD)[:, None, None]

    def augment(indices):
        rng, count = np.random.default_rng(indices[0]), len(indices)
        framed = np.zeros((count, 3, 40, 40), np.uint8)
        framed[:, :, 4:-4, 4:-4] = np.moveaxis(np.take(pictures, indices, axis=0), 3, 1)
        tops, lefts = rng.integers(0, 9, (2, count))
        crops = sliding_window_view(framed, (32, 32), axis=(2, 3))[np.arange(count), :, tops, lefts]
        mirrored = rng.random(count) < 0.5
        crops[mirrored] = crops[mirrored][..., ::-1]
        out = np.empty(crops.shape, np.float32)
        for start in range(0, count, PICTURES_IN_CACHE):
            part = out[start : start + PICTURES_IN_CACHE]
            part[...] = crops[start : start + PICTURES_IN_CACHE]
            part *= scale
            part += shift
        return out, np.take(labels, indices)

    pool, running = ThreadPoolExecutor(job.workers), deque()
    for indices in job.shuffled_batches(len(pictures)):
        running.append(pool.submit(augment, indices))
        if len(running) > job.workers + 1:
            yield running.popleft().result()[0]
