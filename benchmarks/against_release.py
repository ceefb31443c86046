"""Races this checkout against another Python's feedline, on the workloads of race.py and records/race.py."""

import argparse
import json
import os
import statistics
import subprocess
import sys
import tempfile
from pathlib import Path

from photos import photos_for
from race import ENTRIES
from records import inputs

HERE = Path(__file__).parent
RECORDS = ["tfrecord-small", "tfrecord-photos", "webdataset", "jsonl", "parquet"]


def last_line(command, **options):
    with tempfile.TemporaryDirectory() as cache:
        environment = os.environ | {"FEEDLINE_CACHE_DIR": cache}
        output = subprocess.check_output(list(map(str, command)), env=environment, text=True, **options)
    return json.loads(output.splitlines()[-1])


def jobs(workload, options, scratch):
    """By its name, a function from a Python to one or more rates."""
    if workload in RECORDS:
        inputs.write(workload, folder := scratch / workload, options.photos)
        call = f"import race; race.two_epochs('feedline', {workload!r}, {str(folder)!r})"
        return {f"{workload} (first, later)": lambda python: last_line([python, "-c", call], cwd=HERE / "records")}
    rest = [workload, photos_for(workload, options.photos, scratch), options.workers, scratch, options.seconds]
    return {
        f"{workload} {entry}": lambda python, entry=entry: [
            last_line([python, HERE / "measure.py", entry, *rest])["rate"]
        ]
        for entry in ENTRIES[workload][0]
    }


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("python", help="one that imports the release")
    parser.add_argument("photos", type=lambda path: Path(path).absolute())
    parser.add_argument("--workloads", nargs="+", default=[name for name in ENTRIES if "index" not in name] + RECORDS)
    parser.add_argument("--workers", type=int, default=len(os.sched_getaffinity(0)))
    parser.add_argument("--rounds", type=int, default=5)
    parser.add_argument("--seconds", type=float, default=2)
    options = parser.parse_args()
    for workload in options.workloads:
        with tempfile.TemporaryDirectory() as scratch:
            for name, job in jobs(workload, options, Path(scratch)).items():
                rates = {sys.executable: [], options.python: []}
                for number in range(options.rounds):
                    for python in list(rates)[:: -1 if number % 2 else 1]:
                        rates[python].append(job(python))
                by_round = [[a / b for a, b in zip(*pair, strict=True)] for pair in zip(*rates.values(), strict=True)]
                shown = (
                    f"{statistics.median(r):.2f}x ({min(r):.2f}-{max(r):.2f})" for r in zip(*by_round, strict=True)
                )
                print(f"{name:32}", *shown, flush=True)


if __name__ == "__main__":
    main()
