"""Races tables against tuned peers, by the CPU time of all threads for each cell, in alternating rounds."""

import argparse
import os
import sys
import tempfile
from functools import partial
from pathlib import Path

os.environ |= {"HF_HUB_OFFLINE": "1", "HF_HUB_DISABLE_TELEMETRY": "1", "POLARS_MAX_THREADS": "1"}
sys.path.append(str(Path(__file__).parents[1]))
import contestants
import inputs
import numpy as np
from rounds import in_alternating_rounds, ratio

WORKLOADS = {
    "in_order": ["in_order_with_pyarrow"],
    "shuffled": ["shuffled_with_polars"],
    "windowed": ["in_order"],
    "windowed_in_lanes": ["in_order"],
    "clicks": ["clicks_with_polars", "clicks_with_datasets"],
    "frame": ["frame_with_numpy"],
    "csv": ["csv_with_pyarrow"],
    "wide": ["in_order"],
}


def bytes_read():
    return int(Path("/proc/self/io").read_text().split()[1])


def race(workload, folder, rounds):
    passes = {name: partial(getattr(contestants, name), folder) for name in [workload, *WORKLOADS[workload]]}
    cells = {name: sum(one.size for batch in run() for one in batch.values()) for name, run in passes.items()}
    times = {name: np.divide(own, cells[name]) for name, own in in_alternating_rounds(passes, rounds).items()}
    for name, own in times.items():
        before = bytes_read()
        next(iter(passes[name]()))
        first = f"{(bytes_read() - before) / 1e6:4.0f} MB read for the first batch"
        print(f"{name:22} {1e9 * np.median(own):6.2f} ns a cell, {first}; {ratio(own, times[workload])}", flush=True)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--workloads", nargs="+", default=list(WORKLOADS), choices=WORKLOADS)
    parser.add_argument("--rounds", type=int, default=5)
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        os.environ |= {"FEEDLINE_CACHE_DIR": scratch, "HF_DATASETS_CACHE": scratch}
        inputs.write(Path(scratch))
        for workload in options.workloads:
            race(workload, Path(scratch), options.rounds)


if __name__ == "__main__":
    main()
