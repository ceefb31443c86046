"""Folders of photos for the benchmarks."""

import random
import runpy
from pathlib import Path

from PIL import Image

# By the end of a workload's name: the suffix, and Pillow's options.
FORMATS = {
    "420": (".jpg", {"quality": 85, "subsampling": "4:2:0"}),
    "progressive": (".jpg", {"quality": 90, "subsampling": "4:4:4", "progressive": True}),
    "png": (".png", {}),
    "webp": (".webp", {"quality": 85}),
}


def photos_for(workload, source, scratch):
    if (name := workload.rpartition("-")[2]) in FORMATS:
        return converted_photos(source, scratch / name, *FORMATS[name])
    return large_photos(source, scratch / "large") if "large" in workload else source


def jpegs_in(folder):
    return sorted(path for path in folder.rglob("*") if path.suffix.lower() in (".jpg", ".jpeg"))


def converted_photos(source, folder, suffix, options, count=500):
    if not folder.exists():
        folder.mkdir()
        for number, path in enumerate(jpegs_in(source)[:count]):
            Image.open(path).convert("RGB").save(folder / f"{number}{suffix}", icc_profile=None, **options)
    return folder


def sample_photos(folder):
    return runpy.run_path(str(Path(__file__).parents[1] / "examples" / "demo.py"))["sample_photos"](folder)


def large_photos(source, folder, count=64):
    """Twelve-megapixel mosaics, which have the detail of real photographs all over."""
    if folder.exists():
        return folder
    folder.mkdir()
    tiles = [Image.open(path).convert("RGB").resize((500, 375)) for path in jpegs_in(source)[:500]]
    rng = random.Random(0)
    for number in range(count):
        mosaic = Image.new("RGB", (4000, 3000))
        for place in range(64):
            mosaic.paste(rng.choice(tiles), (place % 8 * 500, place // 8 * 375))
        mosaic.save(folder / f"{number}.jpg", quality=90, subsampling="4:2:0")
    return folder
