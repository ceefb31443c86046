"""Each example at a tiny size."""

import csv
import gzip
import re
import struct
import subprocess
import sys
from pathlib import Path

import numpy as np
import onnx
import onnx.parser
import onnxruntime
import pytest
import torch
from PIL import Image
from support import photo, worst
from writers import saved

from feedline import image

EXAMPLES = Path(__file__).parents[2] / "examples"
NOTHING_TO_SEE = {"decode", "load", "channels_first", "from_torchvision"}


def command(name, *arguments):
    return [sys.executable, EXAMPLES / f"{name}.py", *map(str, arguments)]


def output_of(name, *arguments):
    return subprocess.check_output(command(name, *arguments), text=True)


def bars(labels, side):
    """Pictures with a bright bar at a height that tells the label."""
    pixels = np.random.default_rng(0).integers(0, 90, (len(labels), side, side), np.uint8)
    pixels[np.arange(side) // 9 == labels[:, None]] += 150
    return pixels


@pytest.fixture(scope="module")
def trained(tmp_path_factory):
    folder, labels = tmp_path_factory.mktemp("classify"), np.arange(200, dtype=np.uint8) % 3
    for part in ("train", "t10k"):
        images = struct.pack(">4I", 0x803, 200, 28, 28) + bars(labels, 28).tobytes()
        saved(folder / f"{part}-images-idx3-ubyte.gz", gzip.compress(images))
        saved(folder / f"{part}-labels-idx1-ubyte.gz", gzip.compress(struct.pack(">2I", 0x801, 200) + labels.tobytes()))
    arguments = [folder, "--batch-size", 5, "--out"]
    return folder, arguments, output_of("classify", *arguments, folder / "whole")


def test_the_classifier_learns_is_served_alike_and_resumes_to_the_same_bits(trained):
    folder, arguments, output = trained
    in_torch, in_onnx = map(float, re.findall(r"([\d.]+)%", output))
    assert in_torch == in_onnx > 90
    with subprocess.Popen(command("classify", *arguments, folder / "killed"), stdout=subprocess.PIPE) as killed:
        killed.stdout.readline()
        killed.kill()
    assert "step 50:" not in output_of("classify", *arguments, folder / "killed")
    whole, resumed = (torch.load(folder / name / "weights.pt") for name in ("whole", "killed"))
    assert all(torch.equal(whole[name], resumed[name]) for name in whole)


def test_the_classifier_takes_cifar(tmp_path):
    labels = np.arange(120, dtype=np.uint8) % 3
    for name in ("data_batch_1.bin", "test_batch.bin"):
        saved(tmp_path / name, np.column_stack([labels, np.tile(bars(labels, 32).reshape(120, -1), 3)]).tobytes())
    assert output_of("classify", tmp_path, "--batch-size", 8, "--out", tmp_path).count("100.00%") == 2


def test_evaluating_a_ctf_file(tmp_path):
    text = '<ir_version: 8, opset_import: ["" : 13]> m (float[N, 2] x) => (float[N, 2] y) { y = Neg(x) }'
    onnx.save(onnx.parser.parse_model(text), tmp_path / "model.onnx")
    saved(tmp_path / "test.ctf", "|features 0 5 |labels 1 0\n|features 5 0 |labels 0 1\n|features 9 1 |labels 1 0\n")
    assert output_of("evaluate_ctf", tmp_path / "model.onnx", tmp_path / "test.ctf").splitlines() == [
        "predicted 0, expected 0",
        "predicted 1, expected 1",
        "predicted 1, expected 0",
        "1 of 3 misclassified",
    ]


def test_the_detector_is_retrained_and_saved(tmp_path):
    first, last = map(float, re.findall(r"[\d.]+", output_of("detect", "--folder", tmp_path, "--steps", 40)))
    assert last < first / 2
    (grid,) = onnxruntime.InferenceSession(tmp_path / "retrained.onnx").run(None, {"image": photo(99, 150)[None]})
    assert grid.shape == (1, 35, 13, 13)
    assert np.median(grid[0, 4::7]) < -1  # it has learnt that most cells are empty


def test_fine_tuning_on_imbalanced_labels(trained, tmp_path):
    labels = np.array([0] * 40 + [2] * 10)
    for number, pixels in enumerate(bars(labels, 28)):
        Image.fromarray(pixels).resize((50, 40)).save(tmp_path / f"{number}.png")
    saved(tmp_path / "table.csv", "file,label\n" + "".join(f"{n}.png,0{label}\n" for n, label in enumerate(labels)))
    output_of(
        "finetune", tmp_path / "table.csv", trained[0] / "whole/weights.pt", "--predictions", tmp_path / "out.csv"
    )
    rows = list(csv.DictReader((tmp_path / "out.csv").read_text().splitlines()))
    assert sorted(row["predicted"] for row in rows) == ["00"] * 8 + ["02"] * 2
    assert all(row["predicted"] == row["label"] == f"0{labels[int(row['file'][:-4])]}" for row in rows)


def test_the_click_model_learns():
    *_, right, guessing = map(float, re.findall(r"([\d.]+)%", output_of("clicks", "--rows", 30_000, "--epochs", 3)))
    assert right > guessing + 5


def test_the_gallery_is_current_and_has_every_transform(tmp_path):
    output_of("gallery", tmp_path / "gallery.png")
    with Image.open(tmp_path / "gallery.png") as new, Image.open(EXAMPLES.parent / "docs/gallery.png") as kept:
        assert worst(np.asarray(new.reduce(20)), np.asarray(kept.reduce(20))) < 25  # fonts differ a little
    transforms = {name for name in image.__all__ if name.islower()} - NOTHING_TO_SEE
    assert transforms <= set(re.findall(r"image\.(\w+)", (EXAMPLES / "gallery.py").read_text()))
