"""Installs feedline in every way, outside the checkout, and runs the main job. Usage: check_installs.py PYTHON..."""

import json
import os
import subprocess
import sys
import tempfile
from pathlib import Path

ROOT = Path(__file__).parents[2]
MAIN_JOB = """
import hashlib, json, pathlib, sys, warnings
import numpy as np, feedline as fl
from feedline import image
from PIL import Image

for number in range(8):
    pathlib.Path(f"photos/{number % 2}").mkdir(parents=True, exist_ok=True)
    pixels = np.random.default_rng(number).integers(0, 256, (60, 80, 3), np.uint8)
    Image.fromarray(pixels).save(f"photos/{number % 2}/{number}.jpg")
for name in ("a.png", "b.webp"):
    Image.fromarray(pixels).save(name)
steps = image.random_resized_crop(32), image.random_flip(), image.normalize(image.IMAGENET_MEAN, image.IMAGENET_STD)
train = fl.read_image_folder("photos").shuffle(seed=1).shard().map(*steps).batch(2)
with warnings.catch_warnings(record=True) as caught:
    warnings.simplefilter("always")
    runs = [[b["image"].tobytes() for b in train.prefetch(executor=name)] for name in ("threads", "processes")]
with warnings.catch_warnings(record=True) as of_others:
    warnings.simplefilter("always")
    for name in ("a.png", "b.webp"):
        assert np.array_equal(next(iter(fl.from_sequence([name]).map(image.load()))), Image.open(name))
assert runs[0] == runs[1] and len(runs[0]) == 4
assert fl.__file__.startswith(sys.prefix) and pathlib.Path(fl.__file__).with_name("py.typed").exists()
jpegs = {line.split()[-1] for line in open("/proc/self/maps") if "libjpeg" in line and "pillow" not in line}
found = "bundled" if any("feedline.libs" in path for path in jpegs) else "system" if jpegs else "none"
for library in ("libdeflate", "libwebp"):
    assert (f"feedline.libs/{library}" in open("/proc/self/maps").read()) == (found == "bundled")
    assert sum(f"{library}-dev" in str(one.message) for one in of_others) == (found == "none")
print(json.dumps([hashlib.sha256(b"".join(runs[0])).hexdigest(), found, [str(one.message) for one in caught]]))
"""


def output_of(*command, folder, **environment):
    return subprocess.check_output(list(map(str, command)), cwd=folder, env=os.environ | environment, text=True)


def check(python, requirement, jpeg, **environment):
    with tempfile.TemporaryDirectory() as folder:
        output_of(python, "-m", "venv", "venv", folder=folder)
        output_of("venv/bin/pip", "install", "-q", "--no-cache-dir", requirement, folder=folder, **environment)
        digest, found, warnings = json.loads(output_of("venv/bin/python", "-c", MAIN_JOB, folder=folder))
        about = json.loads(output_of("venv/bin/feedline", "info", "photos", "--json", folder=folder))
    assert (found, about["records"]) == (jpeg, 8), (found, about)
    assert ["libjpeg62-turbo-dev" in text for text in warnings] == [True] * (jpeg == "none"), warnings
    print(f"{python}, {requirement}: libjpeg {jpeg}, batches {digest[:12]}", flush=True)
    return digest


def main(pythons):
    digests = set()
    for python in pythons:
        subprocess.run(["make", "wheel", f"PYTHON={python}"], cwd=ROOT, check=True, stdout=subprocess.DEVNULL)
        wheel, sdist = (max(ROOT.glob(name), key=os.path.getmtime) for name in ("dist/*.whl", "dist/*.tar.gz"))
        digests.add(check(python, wheel, "bundled"))
        digests |= {check(python, source, "system") for source in (sdist, f"git+{ROOT.as_uri()}")}
    # As a machine without the headers is to CMake.
    without = "-DCMAKE_DISABLE_FIND_PACKAGE_JPEG=ON -DDEFLATE_HEADERS=OFF -DWEBP_HEADERS=OFF"
    digests.add(check(pythons[-1], sdist, "none", CMAKE_ARGS=without))
    assert len(digests) == 1, "the builds give different batches"


if __name__ == "__main__":
    main(sys.argv[1:])
