"""The jobs that every contestant does, and their inputs."""

import itertools
from dataclasses import dataclass
from pathlib import Path

import numpy as np

MEAN = np.array([0.485, 0.456, 0.406], np.float32)
STD = np.array([0.229, 0.224, 0.225], np.float32)
_SUFFIXES = ".jpg", ".jpeg", ".png", ".webp"
_LEAST_FILES = 3000  # so that no loader is measured mostly on its turn from one epoch to the next


@dataclass
class Job:
    workload: str
    photos: Path
    workers: int
    scratch: Path

    @property
    def batch_size(self):
        return 256 if self.workload in ("cifar", "arrays", "overhead") else 64

    @property
    def is_eval(self):
        return self.workload.startswith("eval")

    def distinct_files(self):
        return sorted(str(path) for path in self.photos.rglob("*") if path.suffix.lower() in _SUFFIXES)

    def files(self):
        distinct = self.distinct_files()
        return distinct * -(-_LEAST_FILES // len(distinct))

    def arrays(self):
        rng = np.random.default_rng(0)
        if self.workload == "cifar":
            return rng.integers(0, 256, (50_000, 32, 32, 3), np.uint8), np.arange(50_000)
        return rng.random((1_000_000, 64), np.float32), np.arange(1_000_000)

    def numbers(self):
        return list(range(200_000))

    def shuffled_batches(self, length):
        """Full batches of indices, without end."""
        rng = np.random.default_rng(0)
        for _ in itertools.count():
            yield from rng.permutation(length)[: length - length % self.batch_size].reshape(-1, self.batch_size)


def plus_one(value):
    return value + 1


def without_end(loader):
    while True:
        yield from loader
