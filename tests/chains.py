"""Seeded random chains over every reader and operator, for the tests of the laws.

Between steps an element is {"id": a number, "draw": what the random stages have added, "image": 2x2 pixels}.
"""

import functools
import gzip
import json
import os
import random
import struct
from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass
from enum import IntEnum
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
from media_files import write_sound, write_video
from PIL import Image
from support import cbf, run
from writers import arrow, megatron, tar, tfrecord

import feedline as fl
from feedline import audio, image, video

RECORDS = 23


def pixels(number, side=4):
    """The id is in every pixel of the first channel; the others show where a crop or flip has been."""
    picture = np.arange(side * side * 3).astype(np.uint8).reshape(side, side, 3)
    picture[..., 0] = number
    return picture


def element(number):
    return {"id": int(number), "draw": 0, "image": pixels(number, 2)}


def from_label(record):
    assert record["image"][0, 0, 0] == record["label"]
    return element(record["label"])


def from_id(record):
    return element(int(record["id"]))


class OwnSource(fl.Source):
    def __len__(self):
        return RECORDS

    def read(self, indices):
        return {"id": indices, "draw": [0] * len(indices), "image": np.stack([pixels(i, 2) for i in indices])}


def write_inputs(folder):
    for number in range(RECORDS):
        (folder / "tree" / f"{number:02}").mkdir(parents=True)
        Image.fromarray(pixels(number)).save(folder / "tree" / f"{number:02}" / "a.png")
    (folder / "list.txt").write_text("".join(f"tree/{number:02}/a.png\t{number}\n" for number in range(RECORDS)))
    records = [bytes([0, number]) + pixels(number, 32).transpose(2, 0, 1).tobytes() for number in range(RECORDS)]
    (folder / "cifar.bin").write_bytes(b"".join(records))
    values = np.arange(RECORDS, dtype=np.uint8)
    (folder / "images.gz").write_bytes(gzip.compress(struct.pack(">4I", 0x803, RECORDS, 1, 1) + values.tobytes()))
    (folder / "labels").write_bytes(struct.pack(">2I", 0x801, RECORDS) + values.tobytes())
    (folder / "ids.ctf").write_text("".join(f"|id {number}\n" for number in range(RECORDS)))
    (folder / "ids.cbf").write_bytes(cbf([{"id": np.float32([[number]])} for number in range(RECORDS)], per_chunk=5))
    (folder / "ids.txt").write_text("".join(f"{number}\n" for number in range(RECORDS)))
    (folder / "ids.txt.gz").write_bytes(gzip.compress((folder / "ids.txt").read_bytes()))
    (folder / "ids.csv").write_text("id\n" + (folder / "ids.txt").read_text())
    (folder / "ids.jsonl").write_text("".join(f'{{"id": {number}}}\n' for number in range(RECORDS)))
    (folder / "ids.json").write_text(json.dumps({"rows": [{"id": number} for number in range(RECORDS)], "more": [0]}))
    (folder / "ids.tfrecord").write_bytes(tfrecord({"id": number} for number in range(RECORDS)))
    (folder / "ids.tar").write_bytes(tar({f"{number}.id": b"%d" % number for number in range(RECORDS)}))
    megatron(folder / "ids", [[[number], [0] * (number % 3)] for number in range(RECORDS)])
    pq.write_table(pa.table({"id": range(RECORDS)}), folder / "ids.parquet", row_group_size=5)
    twice = np.arange(2 * RECORDS)
    pq.write_table(pa.table({"id": twice // 2, "passes": twice % 2}), folder / "more.parquet", row_group_size=7)
    (folder / "ids.feather").write_bytes(arrow({"id": range(RECORDS)}, 5, "lz4"))
    (folder / "ids.arrow").write_bytes(arrow({"id": range(RECORDS)}, 5, stream=True))
    _write_detection_sets(folder)
    for number in range(RECORDS):
        (tree := folder / "media" / f"{number:02}").mkdir(parents=True)
        write_video(tree / "a.mp4", [np.full((16, 16, 3), 10 * number, np.uint8)] * 3, "lossless")
        write_sound(tree / "a.flac", np.full(80, number / 128), 8000)
    return folder


def _write_detection_sets(folder):
    """Picture n has n % 3 objects."""
    coco = {"images": [], "annotations": [], "categories": [{"id": 7, "name": "thing"}]}
    for kind in ("images", "labels"):
        (folder / "yolo" / kind / "train").mkdir(parents=True)
    for number in range(RECORDS):
        Image.fromarray(pixels(number)).save(folder / f"yolo/images/train/{number:02}.png")
        (folder / f"yolo/labels/train/{number:02}.txt").write_text("0 0.5 0.5 0.5 0.5\n" * (number % 3))
        coco["images"].append({"id": number, "file_name": f"{number:02}/a.png", "height": 4, "width": 4})
        thing = {"image_id": number, "category_id": 7, "bbox": [1, 1, 2, 2], "segmentation": [[1, 1, 3, 1, 3, 3, 1, 3]]}
        coco["annotations"] += [thing] * (number % 3)
    (folder / "coco.json").write_text(json.dumps(coco))
    (folder / "yolo/data.yaml").write_text("train: images/train\nnames: [thing]\n")


def from_objects(record):
    number = record["image_id"]
    assert (record["image"][0, 0, 0], record["boxes"].tolist()) == (number, [[1, 1, 3, 3]] * (number % 3))
    assert "masks" not in record or record["masks"].sum() == 4 * (number % 3)
    return element(number)


def from_clip(record):
    assert round(record["video"].mean() / 10) == record["label"]
    return element(record["label"])


def from_sound(record):
    assert record["audio"].mean() * 128 == record["label"]
    return element(record["label"])


def _pictures(dataset):
    return dataset.map(image.center_crop(2)).map(from_label)


SOURCES = {
    "from_arrays": lambda _: fl.from_arrays(OwnSource().read(np.arange(RECORDS))),
    "from_sequence": lambda _: fl.from_sequence([element(number) for number in range(RECORDS)]),
    "from_windows": lambda _: fl.from_windows(np.arange(RECORDS + 2), 3, stride=1).map(lambda rows: element(rows[0])),
    "from_generator": lambda _: fl.from_generator(lambda: map(element, range(RECORDS))),
    "Source": lambda _: fl.Dataset(OwnSource()),
    "read_image_folder": lambda folder: _pictures(fl.read_image_folder(folder / "tree")),
    "read_image_list": lambda folder: _pictures(fl.read_image_list(folder / "list.txt")),
    "read_video_folder": lambda folder: fl.read_video_folder(folder / "media").map(video.even_frames(2), from_clip),
    "read_audio_folder": lambda folder: fl.read_audio_folder(folder / "media").map(audio.decode(), from_sound),
    "read_coco": lambda folder: fl.read_coco(folder / "coco.json", folder / "tree", masks=True).map(from_objects),
    "read_yolo": lambda folder: fl.read_yolo(folder / "yolo/data.yaml").map(from_objects),
    "read_cifar": lambda folder: _pictures(fl.read_cifar(folder / "cifar.bin")),
    "read_idx": lambda folder: fl.read_idx(folder / "images.gz", folder / "labels").map(from_label),
    "read_ctf": lambda folder: fl.read_ctf(folder / "ids.ctf").map(lambda e: element(e["id"].item())),
    "read_cbf": lambda folder: fl.read_cbf(folder / "ids.cbf").map(lambda e: element(e["id"].item())),
    "read_text of gzip": lambda folder: fl.read_text(folder / "ids.txt.gz").map(lambda e: element(int(e["text"]))),
    "read_text": lambda folder: fl.read_text(folder / "ids.txt").map(lambda e: element(int(e["text"]))),
    "read_csv": lambda folder: fl.read_csv(folder / "ids.csv").map(from_id),
    "read_jsonl": lambda folder: fl.read_jsonl(folder / "ids.jsonl").map(from_id),
    "read_json": lambda folder: fl.read_json(folder / "ids.json", field="rows").map(from_id),
    "read_parquet": lambda folder: fl.read_parquet(folder / "ids.parquet").map(from_id),
    "filtered": lambda folder: fl.read_parquet(folder / "more.parquet", filters=[("passes", "=", 0)]).map(from_id),
    "read_arrow": lambda folder: fl.read_arrow(folder / "ids.arrow").map(from_id),
    "read_arrow of lz4": lambda folder: fl.read_arrow(folder / "ids.feather").map(from_id),
    "from_table": lambda _: fl.from_table(pa.concat_tables(pa.table({"id": [str(n)]}) for n in range(RECORDS))).map(
        from_id
    ),
    "read_tfrecord": lambda folder: fl.read_tfrecord(folder / "ids.tfrecord").map(from_id),
    "read_webdataset": lambda folder: fl.read_webdataset(folder / "ids.tar").map(from_id),
    "read_tokens": lambda folder: fl.read_tokens(folder / "ids").map(lambda e: element(e["input_ids"][0])),
    "read_files": lambda folder: (
        fl.read_files(folder / "tree").map(image.decode(), field="bytes").map(lambda e: element(e["bytes"][0, 0, 0]))
    ),
}


class Sample(NamedTuple):
    id: int
    draw: int
    image: tuple

    @classmethod
    def of(cls, record):
        picture = np.asarray(record["image"])
        assert (set(record), picture.shape) == ({"id", "draw", "image"}, (2, 2, 3))
        return cls(record["id"], record["draw"], tuple(picture.ravel().tolist()))

    @property
    def is_drawn(self):
        """Random stages add 40 bits to `draw`, and the others little."""
        return self.draw > 2**16


class Steady(IntEnum):
    """What all passes over a chain have in common. Each includes those before it."""

    NOTHING = 0
    LENGTH = 1
    MEMBERS = 2
    ORDER = 3
    SAMPLES = 4


class Pass(list):
    """The samples that enter a step."""

    def __init__(self, samples, epoch, steady):
        super().__init__(samples)
        self.epoch, self.steady = epoch, steady


@dataclass
class Step:
    """`holds(before, after)` says what the operator does to a `Pass`."""

    name: str
    apply: Callable
    holds: Callable
    needs_length: bool = False
    needs_fixed: bool = False  # refused after anything that varies by epoch
    steady: Steady = Steady.SAMPLES  # the most that it leaves
    cuts: bool = False  # chooses by position, so another order gives other members
    reseeds: bool = False  # the augmentations before it draw anew, so only ids can be compared
    streams: bool = False

    @property
    def varies(self):
        return self.steady < Steady.SAMPLES

    def steady_after(self, steady):
        if self.cuts and steady == Steady.MEMBERS:
            steady = Steady.LENGTH
        if self.streams and steady == Steady.LENGTH:
            steady = Steady.NOTHING
        return min(steady, self.steady)


def ids(samples):
    return [sample.id for sample in samples]


def same(before, after):
    return before == after


def permuted(before, after):
    return Counter(before) == Counter(after)


def shuffled(before, after):
    """A few samples may keep their order by chance."""
    return permuted(before, after) and (before != after or len(set(before)) < 20)


def within(before, after):
    return not Counter(after) - Counter(before)


def _repeated(before, after, count):
    """The first `count` samples of pass after pass, each augmented afresh."""
    if not before:
        return not after or before.steady == Steady.NOTHING
    first, later = after[: len(before)], after[len(before) :]
    if first != before[:count] or {one.draw for one in first if one.is_drawn} & {one.draw for one in later}:
        return False
    passes = [later[start : start + len(before)] for start in range(0, len(later), len(before))]
    known = {
        Steady.LENGTH: len(after) == count,
        Steady.MEMBERS: all(within(ids(before), ids(one)) for one in passes),
        Steady.ORDER: all(ids(one) == ids(before)[: len(one)] for one in passes),
        Steady.SAMPLES: all(one == before[: len(one)] for one in passes),
    }
    return all(holds for steady, holds in known.items() if steady <= before.steady)


def _weights(length):
    return np.arange(1, length + 1) % 3


def _sampled(before, after, count):
    possible = {sample for sample, weight in zip(before, _weights(len(before)), strict=True) if weight}
    spread = len(set(after)) > 1 or min(count, len(possible)) < 8
    return len(after) == count * bool(before) and set(after) <= possible and spread


def _added(amount):
    """`amount(place, sample)` is added to each draw."""
    return lambda b, a: a == [one._replace(draw=one.draw + amount(place, one)) for place, one in enumerate(b)]


def _drawn(before, after):
    """Each sample has had a draw of its own added."""
    if [one._replace(draw=0) for one in before] != [one._replace(draw=0) for one in after]:
        return False
    return len({new.draw - old.draw for old, new in zip(before, after, strict=True)} - {0}) == len(before)


def _augmented(before, after):
    return _without_images(before, after) and (before != after or len(before) < 4)


def _without_images(before, after):
    return [(one.id, one.draw) for one in before] == [(one.id, one.draw) for one in after]


def _was_split(before, after):
    """Into the first and the last of 50%, 20% and 30%."""
    return within(before, after) and abs(len(after) - 0.8 * len(before)) <= 1


def fail_on_fives(record):
    if record["id"] % 5 == 0:
        raise ValueError("a five")
    return record


def fail_on_one(record):
    if record["id"] == 1:
        raise ValueError("a one")
    return record


def add_draw(record, rng):
    return {**record, "draw": record["draw"] + int(rng.integers(2**40))}


def add_ids(batch):
    batch["draw"] += batch["id"]  # in place, which must not reach the source
    return batch


class AddSeed(fl.Transform):
    def apply(self, batch, seeds):
        batch["draw"] += (seeds >> np.uint64(24)).astype(np.int64)
        return batch


def others(count, stream):
    values = [element(100 + number) for number in range(count)]
    return fl.from_generator(lambda: iter(values)) if stream else fl.from_sequence(values)


def _mixed(stop, extra):
    def holds(before, after):
        before, after = [n % 200 for n in ids(before)], ids(after)
        ours, theirs = [n for n in after if n < 200], [n - 200 for n in after if n >= 200]
        in_order = ours == before[: len(ours)] and theirs == list(range(len(theirs)))
        ended = [ours == before, len(theirs) == extra]
        return in_order and (all(ended) if stop == "all" else any(ended))

    return holds


def _shifted(dataset, number):
    return dataset.map(lambda value: value + number, field="id")


def _padded(dataset, **options):
    with_tokens = dataset.map(lambda e: {**e, "tokens": [1] * (e["id"] % 4)})
    return with_tokens.padded_batch(**options, pad_value={"tokens": 0}).unbatch().keep("id", "draw", "image")


def _grouped(dataset, size, by_field):
    if not by_field:
        return dataset.grouped_batch(size, lambda e: e["id"] % 3).unbatch()
    with_key = dataset.map(lambda number: number % 3, field="id", into="key")
    return with_key.grouped_batch(size, "key").unbatch().keep("id", "draw", "image")


def _packed(dataset, length, split=True):
    """Each element is two tokens or, where it stays whole, one or two. The first brings it back."""

    def unpacked(row):
        return [
            {**element(n), "draw": int(draw)}
            for n, draw, first in zip(row["id"], row["draw"], row["first"], strict=True)
            if first
        ]

    def tokens(e):
        count = 2 if split else 1 + e["id"] % 2
        return {"id": [e["id"]] * count, "draw": [e["draw"]] * count, "first": [1, 0][:count]}

    return dataset.map(tokens).pack(length, fields=["id", "draw", "first"], split=split).flat_map(unpacked)


def _same_but_for_order_and_images(before, after):
    return Counter((one.id, one.draw) for one in before) == Counter((one.id, one.draw) for one in after)


MORE_TRANSFORMS = [
    image.letterbox((4, 3)),
    image.grayscale(3),
    image.color_jitter(0.4, 0.4, 0.4, 0.1),
    image.random_affine(20, (0.1, 0.1)),
    image.rand_augment(),
    image.random_erasing(1, value="random"),
]


def _viewed(dataset):
    view = image.random_resized_crop(2), image.random_apply(image.color_jitter(0.8, 0.8), image.gaussian_blur(3), p=0.9)
    viewed = dataset.map(image.views(one=view, several=[view] * 2))
    return viewed.map(lambda e: {"id": e["id"], "draw": e["draw"], "image": e["one"] ^ e["several"][1]})


def _annotated(dataset):
    """The mask and the one object's mask are the picture's second channel."""

    def marked(e):
        return {**e, "boxes": [[0, 0, 2, 2]], "mask": e["image"][..., 1], "masks": e["image"][None, ..., 1]}

    def checked(e):
        assert e["mask"].tolist() == e["masks"][0].tolist() == e["image"][..., 1].tolist()
        return {name: e[name] for name in ("id", "draw", "image")}

    geometry = image.scale_jitter(4, (1, 2), "nearest"), image.random_crop(2), image.random_rot90()
    return dataset.map(marked, image.together(*geometry, boxes="boxes", masks="mask", instance_masks="masks"), checked)


def steps(rng, scratch):
    """One of each operator, with random arguments."""
    seed, count, size = rng.randrange(100), rng.randrange(4, 30), rng.randrange(2, 9)
    stream, stop = rng.random() < 0.3, rng.choice(["first", "all"])
    file = scratch / f"{rng.getrandbits(64)}.cache"
    extra = MORE_TRANSFORMS[seed % len(MORE_TRANSFORMS)]
    beyond = RECORDS + size  # reaches into a second pass
    return [
        Step(
            "shuffle",
            lambda ds: ds.shuffle(seed=seed),
            shuffled,
            needs_length=True,
            steady=Steady.MEMBERS,
            reseeds=True,
        ),
        Step(
            "fixed shuffle",
            lambda ds: ds.shuffle(size, seed=seed, reshuffle_each_iteration=False),
            shuffled,
            reseeds=True,
        ),
        Step("windowed shuffle", lambda ds: ds.shuffle(size, seed=seed), shuffled, steady=Steady.MEMBERS, reseeds=True),
        Step("repeat", lambda ds: ds.repeat(2), lambda b, a: _repeated(b, a, 2 * len(b))),
        Step("endless", lambda ds: ds.repeat().take(beyond).map(dict), lambda b, a: _repeated(b, a, beyond), cuts=True),
        Step("take", lambda ds: ds.take(count).map(dict), lambda b, a: a == b[:count], cuts=True),
        Step("skip", lambda ds: ds.skip(size - 1), lambda b, a: a == b[size - 1 :], cuts=True),
        Step("map", lambda ds: ds.map(lambda draw: draw + 1, field="draw"), _added(lambda *_: 1)),
        Step("batched map", lambda ds: ds.map(add_ids, batched=True), _added(lambda _, sample: sample.id)),
        Step("random_map", lambda ds: ds.random_map(add_draw, seed=seed), _drawn, steady=Steady.ORDER),
        Step("Transform", lambda ds: ds.map(AddSeed()), _drawn, steady=Steady.ORDER),
        Step(
            "image",
            lambda ds: ds.map(image.random_resized_crop(3), image.trivial_augment(), extra, image.random_crop(2, 1)),
            _augmented,
            steady=Steady.ORDER,
        ),
        Step("views", _viewed, _augmented, steady=Steady.ORDER),
        Step("together", _annotated, _without_images, steady=Steady.ORDER),
        Step(
            "enumerate",
            lambda ds: ds.enumerate(5).map(lambda pair: {**pair[1], "draw": pair[1]["draw"] + pair[0]}),
            _added(lambda place, _: 5 + place),
        ),
        Step(
            "reshape",
            lambda ds: (
                ds.rename(id="n")
                .keep("image", "n", "draw")
                .as_tuple("n", "draw", "image")
                .map(lambda row: dict(zip(("id", "draw", "image"), row, strict=True)))
            ),
            same,
        ),
        Step(
            "select",
            lambda ds: ds.select([*range(len(ds))[::-2], 0][: len(ds)]),
            lambda b, a: a == [*b[::-2], *b[:1]][: len(b)],
            needs_length=True,
            cuts=True,
            reseeds=True,
        ),
        Step(
            "select by epoch",
            lambda ds: ds.select(functools.partial(np.roll, np.arange(len(ds)))),
            lambda b, a: a == [b[(place - b.epoch) % len(b)] for place in range(len(b))],
            needs_length=True,
            steady=Steady.MEMBERS,
        ),
        Step(
            "sample",
            lambda ds: ds.sample(_weights(len(ds)), count=count, seed=seed) if len(ds) else ds,
            lambda b, a: _sampled(b, a, count),
            needs_length=True,
            steady=Steady.LENGTH,
            reseeds=True,
        ),
        Step(
            "split",
            lambda ds: fl.concat(*ds.split([0.5, 0.2, 0.3], seed=seed)[::2]),
            _was_split,
            needs_length=True,
            needs_fixed=True,
        ),
        Step("shard", lambda ds: ds.shard(2, 1, even=False), lambda b, a: a == b[1::2], cuts=True),
        Step(
            "filter",
            lambda ds: ds.filter(lambda e: e["id"] % 3),
            lambda b, a: a == [one for one in b if one.id % 3],
            streams=True,
        ),
        Step(
            "batched filter",
            lambda ds: ds.filter(lambda batch: batch["id"] % 4 != 2, batched=True),
            lambda b, a: a == [one for one in b if one.id % 4 != 2],
            streams=True,
        ),
        Step(
            "flat_map",
            lambda ds: ds.flat_map(lambda e: [e] * int(e["id"] % 3)),
            lambda b, a: a == [one for one in b for _ in range(one.id % 3)],
            streams=True,
        ),
        Step("unbatch", lambda ds: ds.batch(size).unbatch(), same, streams=True),
        Step(
            "skip_errors",
            lambda ds: ds.map(fail_on_fives).skip_errors(1000),
            lambda b, a: a == [one for one in b if one.id % 5],
            streams=True,
        ),
        Step(
            "replace",
            lambda ds: ds.map(fail_on_one).skip_errors(1000, replace=True),
            lambda b, a: 1 not in ids(a) and all(old.id == 1 or old == new for old, new in zip(b, a, strict=True)),
            needs_length=True,
            steady=Steady.LENGTH,
        ),
        Step("cache", lambda ds: ds.cache(), same, needs_fixed=True),
        Step("cache file", lambda ds: ds.cache(file), same, needs_fixed=True),
        Step(
            "concat",
            lambda ds: fl.concat(ds, others(size, stream)),
            lambda b, a: a[: len(b)] == b and ids(a[len(b) :]) == list(range(100, 100 + size)),
            reseeds=True,
            streams=stream,
        ),
        Step(
            "zip",  # the id comes from the second input, so that a slip between the two shows
            lambda ds: (
                fl.zip(ds, ds.keep("id").rename(id="other"), merge=True)
                .keep("other", "draw", "image")
                .rename(other="id")
            ),
            same,
            reseeds=True,
        ),
        Step(
            "mix",
            lambda ds: fl.mix(
                [ds.map(lambda n: n % 200, field="id"), _shifted(others(size, stream), 100)],
                [3, 1],
                seed=seed,
                stop=stop,
            ),
            _mixed(stop, size),
            steady=Steady.NOTHING,
            streams=stream,
        ),
        Step("padded_batch", lambda ds: _padded(ds, batch_size=size), same, streams=True),
        Step(
            "token budget", lambda ds: _padded(ds, max_tokens=size + 2), permuted, steady=Steady.MEMBERS, streams=True
        ),
        Step("grouped_batch", lambda ds: _grouped(ds, size, by_field=seed % 2), permuted, streams=True),
        Step("pack", lambda ds: _packed(ds, size), _without_images, streams=True),
        Step(
            "best fit",
            lambda ds: _packed(ds, size, split=False),
            _same_but_for_order_and_images,
            steady=Steady.MEMBERS,
            streams=True,
        ),
        Step("prefetch", lambda ds: ds.prefetch(workers=2), same),
    ]


def check_steps(dataset, steps, epoch):
    """Holds each step to what it says, and gives the samples of the source."""

    def one_pass():
        dataset.set_epoch(epoch)
        return [Sample.of(record) for record in run(dataset)]

    def only_ids(samples):
        return [Sample(sample.id, 0, ()) for sample in samples]

    source = before = one_pass()
    steady, augmented = Steady.SAMPLES, False
    for step in steps:
        dataset = step.apply(dataset)
        after = one_pass()
        seen = only_ids if step.reseeds and augmented else list
        assert step.holds(Pass(seen(before), epoch, steady), seen(after)), (step.name, before, after)
        before, steady, augmented = after, step.steady_after(steady), augmented or step.steady == Steady.ORDER
    return source


STEP_NAMES = [step.name for step in steps(random.Random(0), Path())]
THOROUGH = bool(os.environ.get("THOROUGH"))
CHAINS = (8 if THOROUGH else 1) * len(STEP_NAMES)
_STREAMS = ("from_generator", "read_text of gzip")
_BATCHING = {"unbatch", "padded_batch", "token budget", "grouped_batch"}
_NO_SPLIT_AFTER = {"repeat", "endless", "shard"}


class Chain:
    """Chain number n starts with source n and holds operator n, counting round, so that all are covered."""

    def __init__(self, number, inputs, scratch):
        rng = random.Random(number)
        self.inputs, self.steps = inputs, []
        required = STEP_NAMES[number % len(STEP_NAMES)]
        self.source = list(SOURCES)[(number + number // len(STEP_NAMES)) % len(SOURCES)]
        if self.source in _STREAMS and not self._allows(self._named(required, rng, scratch)):
            self.source = "from_sequence"
        for _ in range(rng.randrange(3)):
            self._add_random(rng, scratch)
        step = self._named(required, rng, scratch)
        while not self._allows(step):
            self.steps.pop()
        self.steps.append(step)
        for _ in range(rng.randrange(3)):
            self._add_random(rng, scratch)
        self.batch_size = rng.randrange(2, 8)

    @staticmethod
    def _named(name, rng, scratch):
        return next(step for step in steps(rng, scratch) if step.name == name)

    def _add_random(self, rng, scratch):
        self.steps.append(rng.choice([step for step in steps(rng, scratch) if self._allows(step)]))

    @property
    def is_stream(self):
        return self.source in _STREAMS or any(step.streams for step in self.steps)

    @property
    def names(self):
        return {step.name for step in self.steps}

    def _allows(self, step):
        return not (
            (step.needs_length and self.is_stream)
            or (step.needs_fixed and any(earlier.varies for earlier in self.steps))
            or (step.name == "split" and self.names & _NO_SPLIT_AFTER)
            or (step.name == "zip" and self.names & {"skip_errors", "replace"})
            or (step.name == "cache file" and "shard" in self.names)
            or (step.name == "skip_errors" and self.names & _BATCHING)
        )

    def build(self, steps=None):
        dataset = SOURCES[self.source](self.inputs)
        for step in self.steps[:steps]:
            dataset = step.apply(dataset)
        return dataset

    def __repr__(self):
        return " > ".join([self.source, *(step.name for step in self.steps)])


def samples(batches):
    """The rows of batches that `run` has made plain."""
    return [dict(zip(batch, row, strict=True)) for batch in batches for row in zip(*batch.values(), strict=True)]
