"""Races the vision recipes against tuned peers, by the CPU time of all threads and workers, in alternating rounds."""

import argparse
import importlib
import os
import statistics
import sys
import tempfile
from pathlib import Path

import inputs
import torch

sys.path.append(str(Path(__file__).parents[1]))
from photos import jpegs_in, sample_photos
from rounds import in_alternating_rounds, ratio

BOTH = ["torchvision", "albumentations"]
ALL = [*BOTH, "torchvision:with_pillow"]
PEERS = {
    "image_folder": ["torchvision"],
    "dinov2": ALL,
    "simclr": ALL,
    "timm": ["torchvision"],
    "segmentation": ALL,
    "detection": BOTH,
    "instances": BOTH,
    "buckets": ["torchvision:with_webdataset"],
}


def contestant(name, recipe, folder):
    module, _, variant = name.partition(":")
    return getattr(importlib.import_module(f"with_{module}"), f"{recipe}_{variant}".rstrip("_"))(folder).__iter__


def race(recipe, folder, count, options):
    passes = {name: contestant(name, recipe, folder) for name in ["feedline", *PEERS[recipe] * (not options.alone)]}
    count *= 4 if recipe == "image_folder" else 1
    in_alternating_rounds(passes, 1)  # to warm each up
    seconds = in_alternating_rounds(passes, options.rounds)
    for name, own in seconds.items():
        each = f"{1e3 * statistics.median(own) / count:6.2f} ms a sample"
        print(f"{recipe:13} {name:28} {each}; feedline is {ratio(own, seconds['feedline'])}", flush=True)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--recipes", nargs="+", default=list(PEERS), choices=PEERS)
    parser.add_argument("--photos", type=Path, help="a folder of JPEG files; by default, scikit-image's photographs")
    parser.add_argument("--rounds", type=int, default=5)
    parser.add_argument("--alone", action="store_true", help="without the peers, as for a profile")
    options = parser.parse_args()
    torch.set_num_threads(1)
    os.environ["FEEDLINE_SEEK_INDEX_MB"] = "0"  # so that every pass costs what a first one does
    with tempfile.TemporaryDirectory() as scratch:
        os.environ["FEEDLINE_CACHE_DIR"] = scratch
        photos = jpegs_in(options.photos or sample_photos(Path(scratch) / "photos"))[:200]
        writers = inputs.write_classes, inputs.write_segmentation, inputs.write_coco, inputs.write_shards
        for write, name in zip(writers, ("classes", "segmentation", "coco", "shards"), strict=True):
            write(photos, Path(scratch) / name)
        for recipe in options.recipes:
            race(recipe, Path(scratch), len(photos), options)


if __name__ == "__main__":
    main()
