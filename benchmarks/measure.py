"""Measures one contestant on one workload, in a process of its own, and prints a line of JSON. Linux only."""

import contextlib
import importlib
import json
import os
import signal
import sys
import time
from pathlib import Path

from workloads import Job


def family(pid):
    yield pid
    for children in Path(f"/proc/{pid}/task").glob("*/children"):
        with contextlib.suppress(OSError):
            for child in children.read_text().split():
                yield from family(int(child))


def proportional_megabytes():
    """Of this process and its descendants, with shared pages counted once."""
    kilobytes = 0
    for pid in family(os.getpid()):
        with contextlib.suppress(OSError):
            lines = Path(f"/proc/{pid}/smaps_rollup").read_text().splitlines()
            kilobytes += sum(int(line.split()[1]) for line in lines if line.startswith("Pss:"))
    return kilobytes * 1024 / 1e6


def rate(batches, job, seconds):
    """Takes a batch per worker at a time, since loaders that give each worker a batch deliver them in bursts."""
    started, samples = time.perf_counter(), 0
    while (elapsed := time.perf_counter() - started) < seconds:
        for _ in range(job.workers):
            batch = next(batches)
            samples += len(batch)
    return samples / elapsed


def peak_megabytes(batches):
    """With a slow consumer that holds one batch while it takes the next, so that every queue fills."""
    peak = 0
    for pause in (0, 0, 0, 0.5, 0.5):
        batch = next(batches)
        time.sleep(pause)
        peak = max(peak, proportional_megabytes())
    del batch
    return peak


def main(contestant, workload, photos, workers, scratch, seconds):
    module, _, variant = contestant.partition(":")
    job = Job(workload, Path(photos), int(workers), Path(scratch))
    batches = iter(getattr(importlib.import_module(f"contestants.with_{module}"), variant or "batches")(job))
    rate(batches, job, 1)
    print(json.dumps({"rate": rate(batches, job, float(seconds)), "megabytes": peak_megabytes(batches)}), flush=True)
    # Some endless pipelines never finish shutting down.
    for pid in list(family(os.getpid()))[1:]:
        with contextlib.suppress(ProcessLookupError):
            os.kill(pid, signal.SIGKILL)
    os._exit(0)


if __name__ == "__main__":
    main(*sys.argv[1:])
