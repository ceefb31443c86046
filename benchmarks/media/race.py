"""Races media against tuned peers by CPU time, in alternating rounds, and measures workers and long files."""

import argparse
import contextlib
import ctypes
import os
import statistics
import sys
import tempfile
import threading
import time
import tracemalloc
from collections import deque
from functools import partial
from pathlib import Path

os.environ |= {"HF_HUB_OFFLINE": "1", "HF_HUB_DISABLE_TELEMETRY": "1"}
os.environ |= dict.fromkeys(["OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "OPENCV_FOR_THREADS_NUM"], "1")
sys.path.append(str(Path(__file__).parents[1]))
import inputs
import numpy as np
import peers
import soundfile
from rounds import in_alternating_rounds, ratio

import feedline as fl
from feedline import audio, image, video
from feedline._media import packets

VIDEO_PEERS, SOUND_PEERS = ["opencv", "pyav", "torchcodec"], ["torch_stft", "transformers"]
PASSES = {"video-train": 8, "video-sparse": 1, "speech": 8, "speech-mp3": 4}  # over the files, in one round


def ours(workload, folder, keyframes=False):
    if workload.startswith("speech"):
        return fl.read_audio_folder(folder).repeat(PASSES[workload]).map(audio.log_mel())
    steps = [video.random_clip(16, stride=4, keyframes=keyframes), image.random_resized_crop(224), image.random_flip()]
    if workload == "video-sparse":
        steps = [video.even_frames(8, keyframes=keyframes), image.resize((224, 224))]
    return fl.read_video_folder(folder).repeat(PASSES[workload]).map(*steps, image.normalize(peers.MEAN, peers.STD))


def with_no_index(dataset):
    """As in a first epoch."""
    for sample in dataset.batch(1):
        packets._kept.clear()
        yield sample


def race(workload, folder, rounds, only):
    paths, rng = sorted(map(str, folder.iterdir())) * PASSES[workload], np.random.default_rng(0)
    passes = {"feedline": ours(workload, folder).batch(8).__iter__}
    if is_video := workload.startswith("video"):
        passes["feedline, first epoch"] = partial(with_no_index, ours(workload, folder))
        passes["keyframes=True"] = ours(workload, folder, keyframes=True).batch(8).__iter__
    names = [name for name in (VIDEO_PEERS if is_video else SOUND_PEERS) if name in only]
    for name in names:
        load = (
            partial(getattr(peers, name), is_sparse=workload == "video-sparse", rng=rng)
            if is_video
            else getattr(peers, name)
        )
        passes[name] = partial(map, load, paths)
    in_alternating_rounds(passes, 1)
    times = in_alternating_rounds(passes, rounds)
    fastest = min(names, key=lambda name: statistics.median(times[name]))
    print(f"{workload}: ms a sample, feedline's speed over it, and its speed over {fastest}")
    for name, own in times.items():
        each = 1000 * statistics.median(own) / len(paths)
        print(f"  {name:22} {each:8.2f}  {ratio(own, times['feedline'])}  {ratio(times[fastest], own)}", flush=True)


@contextlib.contextmanager
def busy_thread():
    """It holds the GIL for as long as it may, which is the worst that a training loop can do."""

    def spin():
        while not done:
            sum(range(1000))

    done = False
    (thread := threading.Thread(target=spin)).start()
    try:
        yield
    finally:
        done = True
        thread.join()


def seconds_for_each(batches, seconds):
    started, count = time.perf_counter(), 0
    while (elapsed := time.perf_counter() - started) < seconds:
        next(batches)
        count += 1
    return elapsed / count


def scaling(workload, folder, rounds):
    """By the clock, with workers that have started."""
    plans = [(1, "threads", False), (2, "threads", False), (1, "processes", False), (2, "processes", False)]
    plans += [(1, "threads", True), (1, "processes", True)]
    seconds = {plan: [] for plan in plans}
    dataset = ours(workload, folder).repeat().batch(2 if workload.startswith("video") else 16)
    for number in range(rounds):
        for workers, executor, is_busy in plans[:: -1 if number % 2 else 1]:
            with dataset.prefetch(workers=workers, executor=executor) as prefetched:
                next(batches := iter(prefetched))
                seconds_for_each(batches, 0.7)
                with busy_thread() if is_busy else contextlib.nullcontext():
                    seconds[workers, executor, is_busy].append(seconds_for_each(batches, 2.5))
    print(f"{workload}: speed over one thread")
    for (workers, executor, is_busy), own in seconds.items():
        print(
            f"  {workers} {executor:9} {'beside a busy thread' * is_busy:20} {ratio(seconds[plans[0]], own)}",
            flush=True,
        )


def long_files(folder, scratch, rounds):
    inputs.looped(folder / "video-train/0.mp4", scratch / "hour.mp4", 360)
    sound = soundfile.read(folder / "speech/23.flac", dtype="int16")[0]
    for name, times in {"short": 1, "hour": 180}.items():
        for ending in ("flac", "mp3"):
            with soundfile.SoundFile(scratch / f"{name}.{ending}", "w", 16_000, 1) as file:
                deque(map(file.write, [sound] * times), maxlen=0)
    time.sleep(0.1)
    print("A sample of an hour-long file: the first, its CPU time over a short file's, and NumPy's and Python's memory")
    for field, short in [
        ("video", folder / "video-train/0.mp4"),
        *(("audio", scratch / f"short.{one}") for one in ("flac", "mp3")),
    ]:
        steps = [video.random_clip(16, stride=4)] if field == "video" else [audio.decode(), audio.random_window(5)]
        files = {"short": short, "hour": scratch / f"hour{short.suffix}"}
        sets = {name: fl.from_sequence([{field: path}] * 64).map(*steps) for name, path in files.items()}
        started = time.perf_counter()
        sets["hour"][0]
        first, peaks = time.perf_counter() - started, {}
        times = in_alternating_rounds({name: one.__iter__ for name, one in sets.items()}, rounds)
        for name, one in sets.items():
            tracemalloc.start()
            one[1]
            peaks[name] = f"{tracemalloc.get_traced_memory()[1] / 1e6:.1f} MB"
            tracemalloc.stop()
        print(f"  {short.suffix:5} {first:6.2f} s  {ratio(times['hour'], times['short'])}  {peaks}", flush=True)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--photos", type=Path, help="a folder of JPEG files to make the videos from")
    parser.add_argument("--data", type=Path, required=True, help="has the inputs; it is made if it does not exist")
    parser.add_argument("--workloads", nargs="*", default=list(PASSES), choices=PASSES)
    parser.add_argument("--peers", nargs="+", default=VIDEO_PEERS + SOUND_PEERS)
    parser.add_argument("--also", nargs="*", default=["workers", "long-files"], choices=["workers", "long-files"])
    parser.add_argument("--rounds", type=int, default=5)
    options = parser.parse_args()
    for setting, size in {-1: 1 << 30, -3: 1 << 25}.items():  # glibc keeps freed memory, so no peer pays for new pages
        ctypes.CDLL(None).mallopt(setting, size)
    if not options.data.exists():
        inputs.write(options.data, sorted(map(str, options.photos.rglob("*.[jJ][pP]*[gG]"))))
    with tempfile.TemporaryDirectory() as scratch:
        os.environ["FEEDLINE_CACHE_DIR"] = scratch
        for workload in options.workloads:
            race(workload, options.data / workload, options.rounds, options.peers)
        for workload in ("video-train", "speech") * ("workers" in options.also):
            scaling(workload, options.data / workload, options.rounds)
        if "long-files" in options.also:
            long_files(options.data, Path(scratch), options.rounds)


if __name__ == "__main__":
    main()
