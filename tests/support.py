"""Helpers that many tests share."""

import io
import os
import re
import struct
import subprocess
import sys
import textwrap
import threading
import time
from pathlib import Path

import numpy as np
from PIL import Image

import feedline as fl


def numbers(count):
    return fl.from_arrays(np.arange(count))


def counting(count):
    return fl.from_generator(lambda: iter(range(count)))


def plain(value):
    """An element as nested Python values, which compare with ==."""
    if isinstance(value, dict):
        return {name: plain(item) for name, item in value.items()}
    if isinstance(value, tuple | list):
        return type(value)(map(plain, value)) if type(value) in (tuple, list) else tuple(map(plain, value))
    if hasattr(value, "toarray"):
        return value.toarray().tolist()
    return value.tolist() if hasattr(value, "tolist") else value


def run(dataset):
    return [plain(element) for element in dataset]


def flat(batches):
    return [item for batch in batches for item in batch]


def notes(error):
    return "\n".join([str(error), *getattr(error, "__notes__", ())])


def photo(height, width, seed=0):
    """Smooth colour, sharp edges and grain, like a photograph."""
    rng = np.random.default_rng(seed)
    coarse = Image.fromarray(rng.integers(0, 256, (5, 7, 3), np.uint8))
    pixels = np.asarray(coarse.resize((width, height), Image.BICUBIC)).astype(np.float32)
    for _ in range(12):
        top, left = rng.integers(height), rng.integers(width)
        pixels[top : top + height // 4 + 1, left : left + width // 5 + 1] += rng.integers(-90, 90, 3)
    return np.clip(pixels + rng.normal(0, 9, pixels.shape), 0, 255).astype(np.uint8)


def encoded(picture, format="JPEG", **options):
    buffer = io.BytesIO()
    (picture if isinstance(picture, Image.Image) else Image.fromarray(picture)).save(buffer, format, **options)
    return buffer.getvalue()


def cbf(sequences, per_chunk):
    """CNTK's binary format, from a dict of (steps, dim) arrays or CSR matrices for each sequence."""
    magic, chunks = b"nib_ktnc", []
    data = magic + struct.pack("<I", 1)
    for start in range(0, len(sequences), per_chunk):
        chunk = sequences[start : start + per_chunk]
        longest = [max(stream.shape[0] for stream in sequence.values()) for sequence in chunk]
        chunks.append(struct.pack("<qII", len(data), len(chunk), sum(longest)))
        data += np.uint32(longest).tobytes()
        for one in (sequence[name] for name in chunk[0] for sequence in chunk):
            parts = [np.int32(one.nnz), one.data, one.indices, np.diff(one.indptr)] if hasattr(one, "nnz") else [one]
            data += b"".join(part.tobytes() for part in [np.uint32(one.shape[0]), *parts])
    streams = [
        struct.pack(
            f"<BI{len(name)}sBI", hasattr(one, "nnz"), len(name), name.encode(), one.dtype == "f8", one.shape[1]
        )
        for name, one in sequences[0].items()
    ]
    return b"".join(
        [data, magic, struct.pack("<II", len(chunks), len(streams)), *streams, *chunks, struct.pack("<q", len(data))]
    )


def through(values, *transforms):
    return list(fl.from_sequence(values).map(*transforms))


def worst(first, second):
    assert first.shape == second.shape
    return np.abs(first.astype(np.float64) - second).max()


def our_threads():
    return [thread for thread in threading.enumerate() if thread.name.startswith("feedline")]


def children():
    tasks = Path(f"/proc/{os.getpid()}/task").glob("*/children")
    found = []
    for task in tasks:
        try:
            found += map(int, task.read_text().split())
        except OSError:  # the thread has ended since it was listed
            continue
    return sorted(found)


def descriptors():
    return len(os.listdir("/proc/self/fd"))


def is_running(pid):
    try:
        return Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()[0] != "Z"
    except OSError:
        return False


def eventually(condition, seconds=120):
    deadline = time.monotonic() + seconds
    while not condition() and time.monotonic() < deadline:
        time.sleep(0.01)
    return condition()


def run_pages(pages, folder):
    """Runs every code block of these pages of the manual."""
    script = Path(__file__).parent / "release/run_docs.py"
    output = subprocess.check_output([sys.executable, script, *pages], cwd=folder, text=True)
    assert int(output.split()[-1]) == sum(len(re.findall("```(python|sh)", page.read_text())) for page in pages) > 0


def start_script(folder, source, *arguments, **options):
    path = Path(folder) / f"script_{len(os.listdir(folder))}.py"
    path.write_text("import os, sys, time\nimport numpy as np\nimport feedline as fl\n" + textwrap.dedent(source))
    command = [sys.executable, "-u", path, *map(str, arguments)]
    return subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True, **options)


def run_script(folder, source, *arguments, **options):
    with start_script(folder, source, *arguments, **options) as process:
        output, errors = process.communicate()
    assert (process.returncode, errors) == (0, "")
    return output
