"""Races feedline against the installed peers in alternating rounds, and prints median ratios."""

import argparse
import importlib.util
import json
import os
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from photos import photos_for, sample_photos

FIRST_PASS = ["feedline:first_pass"]
JPEG = [*FIRST_PASS, "feedline:first_pass_with_avx2"]
ANY_FORMAT = ["dali", "opencv", "torch", "torchcodec"]
# For each workload: feedline's entries, then the peers. "module:function" names a function other than `batches`.
ENTRIES = {
    "train": ([*JPEG, "feedline:cached", "feedline:mapped"], ["mlx", "turboloader", *ANY_FORMAT]),
    "eval": (JPEG, ["mlx", *ANY_FORMAT]),
    "train-420": (JPEG, ["mlx", "turboloader", *ANY_FORMAT]),
    "eval-420": (JPEG, ["mlx", *ANY_FORMAT]),
    "train-progressive": (FIRST_PASS, ["mlx", *ANY_FORMAT]),
    "train-png": (FIRST_PASS, ["mlx", *ANY_FORMAT]),
    "train-webp": (FIRST_PASS, ANY_FORMAT),
    "large": (JPEG, ["turboloader", "dali"]),
    "index": (["feedline:later_with_index"], ["feedline:later_without_index"]),
    "large-index": (["feedline:later_with_index"], ["feedline:later_without_index"]),
    "recipe": (["feedline:recipe"], ["torch:recipe", "torch:recipe_on_bytes", "feedline:recipe_with_pillow"]),
    "cifar": (["feedline"], ["numpy"]),
    "arrays": (["feedline"], ["numpy"]),
    "overhead": (["feedline"], ["numpy"]),
    "dataloader": (["feedline"], ["torch"]),
}
PACKAGES = {"mlx": "mlx", "dali": "nvidia.dali", "opencv": "cv2", "torch": "torchvision"}


def is_installed(contestant):
    module = contestant.partition(":")[0]
    try:
        return importlib.util.find_spec(PACKAGES.get(module, module)) is not None
    except ModuleNotFoundError:
        return False


def measure(contestant, workload, photos, scratch, options):
    arguments = [contestant, workload, photos, options.workers, scratch, options.seconds]
    command = [sys.executable, Path(__file__).with_name("measure.py"), *map(str, arguments)]
    done = subprocess.run(command, capture_output=True, text=True, check=False)
    if done.returncode:
        sys.exit(f"{contestant} failed on {workload}:\n{done.stderr}")
    return json.loads(done.stdout.splitlines()[-1])


def race(workload, photos, scratch, options):
    ours, peers = ENTRIES[workload]
    if missing := [peer for peer in peers if not is_installed(peer)]:
        print(f"\n{workload}: not installed (see `make peers`): {', '.join(missing)}")
        if workload == "dataloader":
            return {}
    peers = [peer for peer in peers if peer not in missing]
    results = {contestant: [] for contestant in ours + peers}
    for number in range(options.rounds):
        for contestant in list(results)[:: -1 if number % 2 else 1]:
            results[contestant].append(measure(contestant, workload, photos, scratch, options))
    print(
        f"\n{workload:28} {'samples/s':>12} {'peak MB':>8}"
        + "".join(f"  {name.split(':')[-1] + ' / it':>22}" for name in ours)
    )
    for contestant, runs in results.items():
        line = f"{contestant:28} {statistics.median(run['rate'] for run in runs):12,.0f}"
        line += f" {max(run['megabytes'] for run in runs):8.0f}"
        for name in ours if contestant in peers else ():
            ratios = [mine["rate"] / theirs["rate"] for mine, theirs in zip(results[name], runs, strict=True)]
            line += f"  {f'{statistics.median(ratios):.2f}x ({min(ratios):.2f}-{max(ratios):.2f})':>22}"
        print(line, flush=True)
    return results


def seconds_to_run(program):
    def once():
        started = time.perf_counter()
        subprocess.run([sys.executable, "-c", program], check=True)
        return time.perf_counter() - started

    return statistics.median(once() for _ in range(7))


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("workloads", nargs="*", default=["train"], help=f"all, or some of: {', '.join(ENTRIES)}")
    parser.add_argument("--photos", type=Path, help="a folder of JPEG files; by default, scikit-image's photographs")
    parser.add_argument("--rounds", type=int, default=5)
    parser.add_argument("--seconds", type=float, default=4, help="of one timed run")
    parser.add_argument("--workers", type=int, default=len(os.sched_getaffinity(0)))
    parser.add_argument("--json", type=Path, help="a file for the results of each round")
    options = parser.parse_args()
    workloads = list(ENTRIES) if options.workloads == ["all"] else options.workloads
    if unknown := set(workloads) - set(ENTRIES):
        parser.error(f"there is no workload {unknown.pop()}")
    if options.photos and not options.photos.is_dir():
        parser.error(f"there is no folder {options.photos}")

    print(f"{options.workers} workers; medians of {options.rounds} alternating rounds, with the range of the ratios")
    for program in ("import feedline", "import numpy", "from feedline import read_image_folder, image"):
        print(f"python -c {program!r}: {seconds_to_run(program):.2f} s")
    with tempfile.TemporaryDirectory() as name:
        scratch = Path(name)
        photos = options.photos.resolve() if options.photos else sample_photos(scratch / "photos")
        results = {}
        for workload in workloads:
            results[workload] = race(workload, photos_for(workload, photos, scratch), scratch, options)
    if options.json:
        options.json.write_text(json.dumps(results))


if __name__ == "__main__":
    main()
