"""A batched filter and map over a million rows, against the same NumPy by hand, in alternating rounds."""

import argparse
import statistics
import time

import numpy as np

import feedline as fl

ROWS, BATCH_SIZE = 1_000_000, 4096


def is_wanted(rows):
    return rows["x"][:, 0] > 0.5


def scaled(rows):
    return {"x": np.log1p(rows["x"]) * 2 - 1, "y": rows["y"]}


def chosen(rows):
    wanted = is_wanted(rows)
    return scaled({name: column[wanted] for name, column in rows.items()})


def slices(rows):
    starts = range(0, len(rows["y"]), BATCH_SIZE)
    return ({name: column[start : start + BATCH_SIZE] for name, column in rows.items()} for start in starts)


def pipeline(rows):
    return fl.from_arrays(rows).filter(is_wanted, batched=True).map(scaled, batched=True).batch(BATCH_SIZE)


CONTESTANTS = {
    "feedline": pipeline,
    "feedline, prefetch()": lambda rows: pipeline(rows).prefetch(),
    "NumPy, all at once": lambda rows: slices(chosen(rows)),
    "NumPy, slice by slice": lambda rows: map(chosen, slices(rows)),  # its batches are of uneven sizes
}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=15)
    parser.add_argument("--columns", type=int, nargs="+", default=[1, 16, 64])
    options = parser.parse_args()
    for columns in options.columns:
        rows = {"x": np.random.default_rng(0).random((ROWS, columns), np.float32), "y": np.arange(ROWS)}
        seconds, counts = {name: [] for name in CONTESTANTS}, set()
        for number in range(options.rounds):
            for name in list(CONTESTANTS)[:: -1 if number % 2 else 1]:
                started = time.perf_counter()
                counts.add(sum(len(batch["y"]) for batch in CONTESTANTS[name](rows)))
                seconds[name].append(time.perf_counter() - started)
        assert len(counts) == 1
        for name, times in seconds.items():
            ratio = statistics.median(ours / theirs for ours, theirs in zip(seconds["feedline"], times, strict=True))
            print(
                f"{columns:3} columns  {name:22} {statistics.median(times) * 1e3:7.1f} ms  feedline takes {ratio:.2f}x"
            )


if __name__ == "__main__":
    main()
