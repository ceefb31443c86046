"""The time and memory that a file of COCO's size takes, beside pycocotools. Each runs in a process of its own."""

import contextlib
import json
import multiprocessing
import random
import re
import tempfile
import time
from pathlib import Path

from inputs import outline
from PIL import Image

PICTURES, OBJECTS = 118_000, 860_000


def write(folder):
    rng = random.Random(0)
    Image.new("RGB", (640, 480)).save(folder / "a.jpg")
    shapes = [outline(rng, 640, 480).ravel().tolist() for _ in range(999)]
    images = [{"id": number, "file_name": "a.jpg", "width": 640, "height": 480} for number in range(PICTURES)]
    box = {"category_id": 1, "iscrowd": 0, "area": 702.1057, "bbox": [473.07, 395.93, 38.65, 28.67]}
    objects = [
        {"id": number, "image_id": rng.randrange(PICTURES), "segmentation": [rng.choice(shapes)], **box}
        for number in range(OBJECTS)
    ]
    coco = {"images": images, "annotations": objects, "categories": [{"id": 1, "name": "thing"}]}
    (folder / "coco.json").write_text(json.dumps(coco, separators=(",", ":")))


def megabytes(name, file="status", process="self"):
    return int(re.search(rf"^{name}:\s*(\d+)", Path(f"/proc/{process}/{file}").read_text(), re.M)[1]) // 1000


def report(name, started):
    print(f"{name}: {time.perf_counter() - started:.1f} s, {megabytes('VmRSS')} MB after, {megabytes('VmHWM')} at most")


def with_feedline(folder, masks):
    import feedline as fl

    started = time.perf_counter()
    coco = fl.read_coco(folder / "coco.json", folder, masks=masks)
    report(f"read_coco(masks={masks})", started)
    with coco.shuffle().take(32).map(len).batch(2).prefetch(workers=4, executor="processes") as batches:
        list(batches)
        workers = " ".join(path.read_text() for path in Path("/proc/self/task").glob("*/children")).split()
        total = sum(megabytes("Pss", "smaps_rollup", one) for one in ["self", *workers])
        print(f"  with {len(workers)} worker processes: {total} MB")


def with_pycocotools(folder):
    from pycocotools.coco import COCO

    started = time.perf_counter()
    with contextlib.redirect_stdout(None):
        _coco = COCO(folder / "coco.json")
    report("pycocotools", started)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        for function, *arguments in (write,), (with_feedline, False), (with_feedline, True), (with_pycocotools,):
            process = multiprocessing.get_context("spawn").Process(target=function, args=(Path(scratch), *arguments))
            process.start(), process.join()
        print(f"the file has {(Path(scratch) / 'coco.json').stat().st_size // 10**6} MB")
