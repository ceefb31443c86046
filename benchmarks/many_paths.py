"""Prints the summed memory of a process and 8 workers over two epochs of 5 million paths. Linux only."""

import tempfile
from pathlib import Path

from measure import proportional_megabytes

import feedline as fl

PATHS, BATCH_SIZE, READINGS = 5_000_000, 1000, 4

with tempfile.TemporaryDirectory() as scratch:
    listing = Path(scratch, "list.txt")
    with listing.open("w") as file:
        file.writelines(f"/data/train/class{n % 1000:04}/picture_{n:09}.jpg\t{n % 1000}\n" for n in range(PATHS))
    paths = fl.read_image_list(listing, with_path=True).keep("path", "label")

with paths.shuffle().map(len, field="path").batch(BATCH_SIZE).prefetch(workers=8, executor="processes") as dataset:
    every = len(dataset) // READINGS
    for epoch in range(2):
        readings = [proportional_megabytes() for step, _ in enumerate(dataset, 1) if step % every == 0]
        print(f"epoch {epoch}:", ", ".join(f"{megabytes:.0f} MB" for megabytes in readings), flush=True)
