"""What a newcomer's mistakes say, and the progress that a terminal shows."""

import os
import pty
import subprocess
import sys
import time

import numpy as np
import pytest
from support import numbers, run

import feedline as fl
from feedline._runtime import hints


@pytest.mark.parametrize(
    ("mistake", "message"),
    [
        (lambda: numbers(4).batch(2).to("cuda"), r"to\('torch', 'cuda'\)"),
        (lambda: numbers(4).enumerate().map(lambda place, number: number), "unpack the element inside it"),
        (lambda: fl.read_image_folder(fl.__path__[0], transform=abs), r"no argument 'transform'; .* \.map"),
        (lambda: numbers(4)["label"], r"column\('label'\)"),
        (lambda: numbers(4).split(0.8), r"split\(\[0.8, 0.2\]\)"),
        (lambda: fl.image.resize(32, 24), r"resize\(\(32, 24\)\)"),
        (lambda: fl.image.resize(8)(np.ones((9, 9))), "image.apply"),
        (lambda: fl.image.random_horizontal_flip, "write image.random_flip"),
        (lambda: fl.image.CenterCrop, "write image.center_crop"),
        (lambda: numbers(4)[:2], "use take, skip or select"),
        (lambda: fl.DataLoader, "from feedline.torch import DataLoader"),
        (lambda: run(fl.from_arrays({"x": [1]}).keep("y")), r"no field 'y': the element has the fields \['x'\]"),
        (lambda: numbers(4).map(fl.image.normalize(0, 1), fl.image.resize(8)), "put normalize last"),
        (lambda: numbers(4).map(fl.image.mixup()), "put it after batch"),
        (lambda: numbers(4).map(fl.audio.decode), r"audio.decode\(...\)"),
    ],
)
def test_a_mistake_is_told_what_to_write(mistake, message):
    with pytest.raises((TypeError, ValueError, KeyError, AttributeError), match=message):
        mistake()


@pytest.mark.parametrize(
    ("package", "code", "extra"),
    [
        ("av", "list(fl.from_sequence([b'data']).map(fl.video.even_frames(1)).skip_errors())", "video"),
        ("soundfile", "fl.from_sequence([b'fLaC']).map(fl.audio.decode())[0]", "audio"),
        ("pyarrow", "fl.read_csv('a.csv')", "pyarrow"),
        *[(name, f"import feedline.{name}", name) for name in ("torch", "keras", "lightning", "transformers", "onnx")],
    ],
)
def test_a_missing_package_names_its_extra(package, code, extra):
    program = f"import sys; sys.modules[{package!r}] = None; import feedline as fl; {code}"
    errors = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True).stderr
    assert "Skipped" not in errors
    assert f"needs {package}: pip install 'feedline[{extra}]'" in errors


def test_a_folder_of_splits_gets_a_hint(tmp_path, caplog):
    for split in ("train", "val"):
        (tmp_path / split).mkdir()
        (tmp_path / split / "a.jpg").touch()
    assert fl.read_image_folder(tmp_path).classes == ["train", "val"]
    assert f"{tmp_path}/train" in caplog.text


def test_tensors_without_a_batch_get_a_hint(caplog):
    numbers(4).batch(2).to("numpy"), numbers(4).map(np.ones).to("numpy"), fl.from_generator(list).to("numpy")
    assert not caplog.text
    numbers(4).to("numpy")
    assert ".batch(n)" in caplog.text


def test_a_loop_that_waits_without_prefetch_gets_one_hint(caplog, monkeypatch):
    monkeypatch.setattr(hints, "WAITED_SECONDS", 0)
    monkeypatch.setattr(hints, "usable_cpus", lambda: 2)
    slow = numbers(3).map(lambda number: time.sleep(0.01) or number)
    run(slow.prefetch())
    assert not caplog.text
    run(slow), run(slow)
    assert caplog.text.count("add .prefetch()") == 1


# Each goes on until it has been seen, so that no result depends on speed.
WAITS = """
import os, sys, time, feedline as fl
from feedline import _progress
from feedline._readers.records import opening
_progress.QUIET_SECONDS = 0
def wait(value):
    sys.stdin.readline()
    return value
scan, opening._scan = opening._scan, lambda *arguments: wait(scan(*arguments))
open("a.txt", "w").write("a")
assert len(list(fl.read_text("a.txt").map(wait).cache("cache"))) == 1
"""


def test_long_opens_and_cache_fills_show_progress_on_a_terminal(tmp_path):
    ours, theirs = pty.openpty()
    environment = os.environ | {"TERM": "xterm"}
    options = {"cwd": tmp_path, "env": environment, "stdin": subprocess.PIPE, "bufsize": 0}
    with subprocess.Popen([sys.executable, "-c", WAITS], stderr=theirs, **options) as process:
        os.close(theirs)
        for title in (b"Indexing", b"Filling the cache"):
            shown = b""
            while title not in shown:
                shown += os.read(ours, 4096)
            process.stdin.write(b"\n")
    os.close(ours)
    assert process.returncode == 0


def test_they_are_quiet_elsewhere(tmp_path):
    program = WAITS.replace("sys.stdin.readline()", "time.sleep(0.5)")
    done = subprocess.run([sys.executable, "-c", program], cwd=tmp_path, capture_output=True)
    assert (done.returncode, done.stdout, done.stderr) == (0, b"", b"")
