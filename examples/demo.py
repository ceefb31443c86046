"""Photos to training batches: prints the speed, and writes a contact sheet of one augmented batch."""

import argparse
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
from PIL import Image
from rich.progress import track

import feedline as fl
from feedline import image

BATCH_SIZE, COLUMNS = 64, 8


def sample_photos(folder):
    """Photographs that scikit-image ships, saved as JPEG files."""
    from skimage import data

    for name in ("astronaut", "chelsea", "coffee", "hubble_deep_field", "immunohistochemistry", "rocket"):
        (folder / name).mkdir(parents=True)
        Image.fromarray(getattr(data, name)()).save(folder / name / "photo.jpg", quality=90)
    return folder


def contact_sheet(batch):
    pictures = batch.transpose(0, 2, 3, 1) * image.IMAGENET_STD + image.IMAGENET_MEAN
    rows = [np.hstack(pictures[start : start + COLUMNS]) for start in range(0, len(pictures), COLUMNS)]
    return Image.fromarray(np.rint(np.vstack(rows) * 255).astype(np.uint8))


def run(folder, steps, sheet):
    train = (
        fl.read_image_folder(folder)
        .shuffle(seed=1)
        .repeat()
        .map(image.random_resized_crop(224), image.random_flip())
        .map(image.normalize(image.IMAGENET_MEAN, image.IMAGENET_STD))
        .batch(BATCH_SIZE)
        .prefetch()
    )
    print(train)
    started = time.perf_counter()
    for batch in track(train.take(steps), total=steps, description="Loading"):
        pictures = batch["image"]
    print(f"{steps * BATCH_SIZE / (time.perf_counter() - started):,.0f} images per second")
    sheet.parent.mkdir(parents=True, exist_ok=True)
    contact_sheet(pictures).save(sheet)
    print(f"One augmented batch is in {sheet}")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("photos", nargs="?", help="a folder of images; by default, scikit-image's photographs")
    parser.add_argument("--steps", type=int, default=100)
    parser.add_argument("--sheet", type=Path, default=Path("build/contact-sheet.jpg"))
    options = parser.parse_args()
    if options.steps < 1:
        parser.error("--steps must be at least 1")
    with tempfile.TemporaryDirectory() as scratch:
        try:
            run(options.photos or sample_photos(Path(scratch)), options.steps, options.sheet)
        except (OSError, ValueError) as error:
            sys.exit(f"error: {error}")


if __name__ == "__main__":
    main()
