"""What users store, and the pipelines that it belongs to. Neither may change once released.

Run once for a release that changes a format: it writes stored/<version>.
"""

import contextlib
import gzip
import itertools
import json
import os
import shutil
import sys
import unittest.mock
from pathlib import Path

import fsspec
import numpy as np
import scipy.sparse
from fsspec.implementations.local import LocalFileSystem

sys.path.insert(0, str(Path(__file__).parents[1]))
from media_files import pan, write_sound, write_video
from support import plain
from writers import arrow, tar, tfrecord

import feedline as fl
import feedline.cntk
from feedline import image
from feedline._media import packets
from feedline._media.files import MediaFile
from feedline._storage.files import look_up
from feedline.audio._opening import opened
from feedline.torch import DataLoader
from feedline.video._index import index_for

STORED = Path(__file__).with_name("stored")
READERS = {
    "a.txt": fl.read_text,
    "a.csv": fl.read_csv,
    "a.jsonl": fl.read_jsonl,
    "a.jsonl.gz": fl.read_jsonl,
    "a.tfrecord": fl.read_tfrecord,
    "a.tar": fl.read_webdataset,
    "a.arrow": fl.read_arrow,
    "a.avi": lambda url: frame_times(MediaFile(look_up([url])[0], url, url, 0)),
    "a.webm": lambda url: frame_times(MediaFile(look_up([url])[0], url, url, 0)),
    "a.mka": lambda url: window(MediaFile(look_up([url])[0], url, url, 0)),
}


@contextlib.contextmanager
def as_if_large(file):
    """Only a large file's index is stored."""
    packets._kept.clear()
    with unittest.mock.patch.object(packets, "FETCHED_WHOLE", 0):
        yield file


def frame_times(file):
    with as_if_large(file):
        index = index_for(file)
    return [index.times.round(3), index.order, index.key_frames]


def window(file):
    with as_if_large(file), opened(file) as source:
        return [len(source), source.read(12_000, 9)]


class Bucket(fsspec.AbstractFileSystem):
    """An index belongs to a file's path and version. Here, as in object storage, a checkout changes neither."""

    protocol, cachable, folder = "stored", False, None

    def info(self, path):
        return {"name": path, "type": "file", "size": (self.folder / path).stat().st_size, "etag": "1"}

    def cat_file(self, path, start, end):
        return LocalFileSystem().cat_file(str(self.folder / path), start, end)


fsspec.register_implementation("stored", Bucket, clobber=True)


def numbers(count=30):
    return fl.from_arrays(np.arange(count))


def generated():
    return fl.from_generator(lambda: iter(range(30)))


def sentences():
    return fl.from_sequence([{"tokens": [n + 1] * (n % 5 + 1)} for n in range(30)]).shuffle()


def pictures():
    steps = image.random_resized_crop(3), image.random_flip(), image.rand_augment(), image.random_erasing()
    return fl.from_arrays(np.arange(10 * 36, dtype=np.uint8).reshape(10, 6, 6)).shuffle().map(*steps)


def videos():
    return fl.from_sequence([{"video": Bucket.folder / "a.webm"}] * 6).shuffle()


def sounds():
    return fl.from_sequence([{"audio": np.arange(30, dtype=np.float32), "rate": 3}] * 6).shuffle()


RESUMED = {
    "ranks": lambda: numbers().shuffle(seed=1).shard(2, 1).batch(4),
    "huge": lambda: fl.from_sequence(range(10**10)).shuffle().batch(2).take(6),
    "windows": lambda: numbers().shuffle(8).repeat(2).skip(3).enumerate().batch(7, True),
    "choices": lambda: numbers().split([0.8, 0.2], stratify=np.arange(30) % 2)[0].select(range(20)).batch(3),
    "sample": lambda: numbers().sample(np.arange(30), count=20).batch(3),
    "mix": lambda: fl.mix([numbers(), fl.concat(numbers(5), numbers(9))], [2, 1], stop="all").batch(6),
    "pictures": lambda: pictures().batch(2),
    "stream": lambda: generated().filter(bool).flat_map(lambda n: [n, -n]).shuffle(7).shard(2, 0).batch(5),
    "mixed streams": lambda: fl.mix([generated(), numbers().batch(4).unbatch()], [1, 1]).batch(8),
    "zip": lambda: fl.zip(generated(), numbers()).skip_errors().repeat(2).batch(9),
    "pack": lambda: sentences().pack(8, fields="tokens", eos=99).batch(2),
    "token budget": lambda: sentences().padded_batch(max_tokens=12),
    "compressed": lambda: fl.read_jsonl("stored://a.jsonl.gz").shuffle(4).padded_batch(2),
    "lanes": lambda: fl.read_jsonl("stored://a.jsonl", lanes=2).shuffle(4).keep("id").shard(1, 0).batch(2),
    "best fit": lambda: sentences().pack(6, fields="tokens", split=False).batch(2),
    "grouped": lambda: numbers().shuffle().grouped_batch(4, lambda n: n % 3),
    "groups": lambda: numbers().split([0.6, 0.4], groups=np.arange(30) // 4)[0].shuffle().batch(3),
    "schedule": lambda: fl.mix([numbers(), numbers(5)], {0: [1, 1], 6: [0, 1]}, stop="never").batch(4).take(5),
    "clips": lambda: videos().map(fl.video.random_clip(3, stride=2)).keep("timestamps").batch(2),
    "windows of sound": lambda: sounds().map(fl.audio.random_window(1)).batch(2),
    "DataLoader": lambda: DataLoader(range(30), 4, shuffle=True),
    "DataLoader with a sampler": lambda: DataLoader(range(30), 4, sampler=range(29, 0, -1)),
}
CACHED = {
    "arrays": lambda: fl.from_arrays({"x": np.arange(24, dtype=np.float32).reshape(4, 2, 3), "y": np.arange(4)}),
    "objects": lambda: fl.from_sequence(
        [{"text": "é" * n, "more": (n, n / 2, None, True, [b"a"] * n), "row": np.arange(n)} for n in range(4)]
    ),
    "sparse": lambda: fl.from_arrays(scipy.sparse.eye(4, format="csr")),
    "stream": lambda: generated().filter(lambda n: n % 7 == 0),
    "records": lambda: fl.read_csv("stored://a.csv"),
}


def minibatch_source(**options):
    streams = {"x": feedline.cntk.StreamDef("x", 1)}
    deserializer = feedline.cntk.CTFDeserializer("stored://a.ctf", streams)
    return feedline.cntk.MinibatchSource(deserializer, max_sweeps=2, **options)


MINIBATCHES = {
    "shuffled": minibatch_source,
    "truncated": lambda: minibatch_source(truncation_length=2),
    "from data": lambda: feedline.cntk.MinibatchSourceFromData({"x": np.float32(range(20))[:, None]}, max_samples=40),
}


def as_json(values):
    return json.loads(json.dumps(plain(list(values)), default=repr))


def until_epoch_3(dataset):
    return as_json(batch for _ in range(dataset.epoch, 3) for batch in dataset)


def minibatches(source):
    return as_json(
        np.asarray(*[one.data for one in batch.values()]) for batch in iter(lambda: source.next_minibatch(4), {})
    )


def write_inputs(folder):
    lines = "".join(json.dumps({"id": n, "list": [n] * n, "text": "é"}) + "\n" for n in range(9)).encode()
    files = {"a.txt": b"a\r\n\nb", "a.csv": b"Title\n\nid;x\n007;1,5\n008;\n", "a.jsonl": lines}
    files |= {"a.jsonl.gz": gzip.compress(lines, mtime=0), "a.tfrecord": tfrecord({"id": n} for n in range(3))}
    files |= {"a.tar": tar({"0.txt": b"a", "1.txt": b"b"})[:3072]}
    files |= {"a.ctf": "".join(f"{n} |x {n}\n" * (n % 3 + 1) for n in range(12)).encode()}
    files |= {"a.arrow": arrow({"id": [1, None, 3]}, 2, "lz4")}
    write_video(folder / "a.avi", pan(15, 16, 16), "mpeg4")
    write_video(folder / "a.webm", pan(15, 16, 16), "vp9", times=np.arange(15) ** 2 * 10)
    write_sound(folder / "a.mka", np.float32(np.arange(16_000)[:, None] % 64 / 128), codec="flac")
    for name, content in files.items():
        (folder / name).write_bytes(content)


def store(folder):
    (folder / "caches").mkdir(parents=True)
    (folder / "inputs").mkdir()
    write_inputs(folder / "inputs")
    Bucket.folder, os.environ["FEEDLINE_CACHE_DIR"], expected = folder / "inputs", str(folder), {}
    for name, read in READERS.items():
        expected[f"index {name}"] = as_json(read(f"stored://{name}"))
    for name, build in CACHED.items():
        expected[f"cache {name}"] = as_json(build().cache(folder / "caches" / name))
    for name, build in RESUMED.items():
        (dataset := build()).set_epoch(1)
        list(itertools.islice(batches := iter(dataset), 2))
        expected[f"state {name}"] = [dataset.state_dict(), as_json(batches) + until_epoch_3(dataset)]
    for name, build in MINIBATCHES.items():
        (source := build()).next_minibatch(4), source.next_minibatch(4)
        expected[f"cntk {name}"] = [source.get_checkpoint_state(), minibatches(source)]
    entries = ",\n".join(f"{json.dumps(name)}: {json.dumps(value)}" for name, value in expected.items())
    (folder / "expected.json").write_text(f"{{\n{entries}\n}}\n")
    shutil.rmtree(folder / "copies")


if __name__ == "__main__":
    store(STORED / fl.__version__)
