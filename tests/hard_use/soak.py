"""Runs all kinds of pipeline in turn, and fails if memory, threads, descriptors or processes grow."""

import argparse
import itertools
import logging
import os
import re
import statistics
import sys
import tempfile
import time
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parents[1]))
from chains import SOURCES, write_inputs
from media_files import pan, voice, write_sound, write_video
from support import children, descriptors, encoded, photo
from writers import saved

import feedline as fl
from feedline import image
from feedline.torch import DataLoader

ALLOWED_MEGABYTES = 10


def pipelines(folder):
    (folder / "photos").mkdir()
    for seed in range(64):
        saved(folder / f"photos/{seed}.{'jpg' if seed % 8 else 'png'}", encoded(photo(200 + seed, 300, seed)))
    saved(folder / "photos/bad.jpg", b"\xff\xd8\xff")
    steps = image.random_resized_crop(128), image.trivial_augment(), image.normalize(0.5, 0.25), image.random_erasing()
    photos = fl.read_image_folder(folder / "photos").shuffle().map(*steps)
    inputs = write_inputs(folder)
    records = fl.concat(*(build(inputs).keep("id") for build in SOURCES.values())).shuffle(50)
    tokens = records.map(lambda record: {"tokens": [1] * (record["id"] + 1)})
    write_video(folder / "a.mp4", pan(30), sound=voice(3, 48_000))
    write_sound(folder / "a.flac", voice(3, 22_050), 22_050)
    media = fl.from_sequence([{"video": folder / "a.mp4"}] * 4).map(fl.audio.decode(), fl.audio.random_window(1))
    clips = media.map(fl.video.random_clip(4), image.random_resized_crop(32), image.normalize(0.5, 0.25)).batch(2)
    speech = fl.from_sequence([{"audio": folder / "a.flac"}] * 4).map(fl.audio.log_mel(), fl.audio.spec_augment())
    joint = image.together(
        image.scale_jitter(16), boxes="boxes", box_fields=("labels", "iscrowd"), instance_masks="masks"
    )
    rows = fl.read_parquet(inputs / "ids.parquet").shuffle().map(fl.table.hash(9), field="id")
    in_lanes = fl.read_jsonl(inputs / "ids.jsonl", lanes=2).shuffle(8).repeat().shard().batch(4)
    return [
        photos.skip_errors(replace=True).batch(16).to("torch").prefetch(),
        photos.skip_errors().repeat().batch(16).take(3).prefetch(),
        photos.skip_errors(replace=True).batch(16).prefetch(executor="processes"),
        tokens.pack(64, fields="tokens").batch(4).prefetch(),
        tokens.padded_batch(max_tokens=100).prefetch(),
        tokens.pack(64, fields="tokens", split=False).batch(4).prefetch(),
        clips.prefetch(),
        clips.prefetch(executor="processes"),
        speech.batch(2).prefetch(),
        fl.read_coco(inputs / "coco.json", inputs / "tree", masks=True).map(joint).padded_batch(4).prefetch(),
        rows.grouped_batch(4, "id").prefetch(),
        in_lanes.take(9).prefetch(),
        DataLoader(range(64), 8, shuffle=True, num_workers=2),
    ]


def usage():
    def status(name, pid="self"):
        return int(re.search(rf"{name}:\s*(\d+)", Path(f"/proc/{pid}/status").read_text())[1])

    megabytes = sum(status("VmRSS", pid) for pid in ["self", *children()]) * 1024 / 1e6
    return {"MB": megabytes, "threads": status("Threads"), "descriptors": descriptors(), "workers": len(children())}


def soak(folder, seconds):
    kept = pipelines(folder)
    endless = iter(fl.read_image_folder(folder / "tree").shuffle().repeat().batch(64).prefetch())  # one long epoch
    samples, batches, started = [], 0, time.monotonic()
    while time.monotonic() - started < seconds:
        for dataset in kept:
            batches += sum(1 for _ in dataset)
            dataset.load_state_dict(dataset.state_dict())
        batches += sum(1 for _ in itertools.islice(endless, 3))
        next(iter(kept[0]))
        SOURCES[list(SOURCES)[len(samples) % len(SOURCES)]](folder).peek()
        samples.append(usage())
    print(f"{len(samples):,} rounds, {batches:,} batches. Medians of each fifth:")
    fifths = [samples[len(samples) * n // 5 : len(samples) * (n + 1) // 5] for n in range(5)]
    grown = []
    for name in samples[0]:
        medians = [statistics.median(sample[name] for sample in fifth) for fifth in fifths]
        print(f"{name:12}", *(f"{median:7.0f}" for median in medians))
        if medians[-1] > medians[1] + ALLOWED_MEGABYTES * (name == "MB"):  # the first fifth warms up
            grown.append(name)
    return f"These have grown: {grown}" if grown else None


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--minutes", type=float, default=20)
    logging.disable(logging.WARNING)
    with tempfile.TemporaryDirectory() as scratch:
        os.environ["FEEDLINE_CACHE_DIR"] = scratch
        sys.exit(soak(Path(scratch), 60 * parser.parse_args().minutes))
