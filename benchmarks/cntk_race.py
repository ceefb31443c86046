"""Races feedline.cntk against real CNTK on shuffled sweeps, in alternating rounds, and prints median ratios."""

import argparse
import json
import os
import statistics
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
from photos import sample_photos
from workloads import Job

FILE_BYTES, PICTURES = 150_000_000, 640
DIMS = {"dense": 784, "float": 128, "sparse": 100_000, "images": 0}


def line(kind, rng):
    label = rng.integers(10)
    if kind == "sparse":
        pairs = (f"{index}:{rng.random():.4f}" for index in np.unique(rng.integers(DIMS[kind], size=50)))
        return f"|y {label}:1 |x {' '.join(pairs)}\n"
    if kind == "dense":  # as in MNIST, about a fifth of the pixels are not black
        values = map(str, rng.integers(1, 256, DIMS[kind]) * (rng.random(DIMS[kind]) < 0.19))
    else:
        values = (f"{value:.6f}" for value in rng.normal(size=DIMS[kind]))
    return f"|y {' '.join(str(int(n == label)) for n in range(10))} |x {' '.join(values)}\n"


def write(kind, path, photos):
    if kind == "images":
        path.write_text("".join(f"{name}\t1\n" for name in Job("train", photos, 0, path).files()[:PICTURES]))
    else:
        rng = np.random.default_rng(0)
        block = "".join(line(kind, rng) for _ in range(2000))
        path.write_text(block * round(FILE_BYTES / len(block)))


def measure(python, module, kind, path):
    command = [python, Path(__file__).with_name("cntk_measure.py"), module, kind, path, str(DIMS[kind])]
    with tempfile.TemporaryDirectory() as cache:  # so that no round finds the index of another
        done = subprocess.run(command, capture_output=True, check=True, env=os.environ | {"FEEDLINE_CACHE_DIR": cache})
    return json.loads(done.stdout.splitlines()[-1])


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("python", help="a Python that has CNTK 2.7")
    parser.add_argument("--module", default="cntk.io", help="feedline.cntk races the release that the Python has")
    parser.add_argument("--photos", type=Path, help="a folder of JPEG files; by default, scikit-image's photographs")
    parser.add_argument("--rounds", type=int, default=5)
    options = parser.parse_args()
    entries = [(sys.executable, "feedline.cntk"), (options.python, options.module)]
    with tempfile.TemporaryDirectory() as scratch:
        photos = options.photos.resolve() if options.photos else sample_photos(Path(scratch, "photos"))
        for kind in DIMS:
            write(kind, path := Path(scratch, "data.txt"), photos)
            runs = {entry: [] for entry in entries}
            for number in range(options.rounds):
                for entry in entries[:: -1 if number % 2 else 1]:
                    runs[entry].append(measure(*entry, kind, path))
            for sweep in ("first", "later"):
                ours, theirs = ([run[sweep] for run in runs[entry]] for entry in entries)
                ratios = np.divide(theirs, ours)
                times = f"feedline {statistics.median(ours):.2f} s, the other {statistics.median(theirs):.2f} s"
                spread = f"{np.median(ratios):.2f}x ({ratios.min():.2f}-{ratios.max():.2f})"
                print(f"{kind:7} {sweep} sweep: {times}, {spread}", flush=True)


if __name__ == "__main__":
    main()
