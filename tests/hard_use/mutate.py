"""Feeds each reader damaged copies of a valid file, and prints every outcome that is neither data nor a DataError.

Usage: mutate.py FOLDER COPIES [NAME...]. A copy that fails is kept in FOLDER.
"""

import base64
import bz2
import faulthandler
import gzip
import io
import json
import logging
import lzma
import os
import random
import re
import resource
import struct
import sys
import traceback
import warnings
import zipfile
import zlib
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import scipy.sparse
import tifffile
from PIL import Image

sys.path.insert(0, str(Path(__file__).parents[1]))
from media_files import pan, voice, write_sound, write_video
from support import cbf, encoded, photo
from writers import arrow, megatron, saved, tar, tfrecord

import feedline as fl
import feedline.cntk
from feedline import image

SECONDS_EACH, EXTRA_BYTES = 30, 2 << 30
LARGEST_PARQUET_PAGE = 2 << 30  # see docs/limits.md
INSERTS = [b"\0", b"\n", b"\r", b"\t", b'"', b",", b"|", b":", b"-", b"[" * 5000, b"9" * 30, b"1e999", b"\xff\xfe"]
EXTREMES = [struct.pack(form, n) for form in ("<I", ">I") for n in (0, 0xFFFF, 2**31 - 1, 2**31, 2**32 - 1)]


def mutated(data, rng):
    data = bytearray(data)
    if rng.random() < 0.15:
        return data[: rng.randrange(len(data))]
    for _ in range(rng.choice([1, 1, 2, 5])):
        near = min(int(rng.expovariate(1 / 60)), len(data) - 1)  # headers and footers say most
        at, size = rng.choice([near, len(data) - 1 - near, rng.randrange(len(data))]), rng.randrange(1, 40)
        old, new = rng.choice(
            [
                (1, bytes([data[at] ^ 1 << rng.randrange(8)])),
                (1, rng.randbytes(1)),
                (4, rng.choice(EXTREMES)),
                (0, rng.choice(INSERTS)),
                (size, b"\0"),
                (0, data[at : at + size]),
            ]
        )
        data[at : at + old] = new
    return data


def written(write):
    write(buffer := io.BytesIO())
    return buffer.getvalue()


def picture(path):
    whole = fl.read_files(path).map(image.decode(), field="bytes", into="image")
    return fl.concat(whole.map(image.random_resized_crop(8), image.trivial_augment()), whole)


def raw_picture(path):
    return fl.read_files(path).map(image.decode(mode="raw"), field="bytes")


def minibatches(deserializer):
    def read(path):
        steps = [feedline.cntk.transforms.scale(4, 4, 3)]
        streams = {"x": feedline.cntk.StreamDef("image", transforms=steps), "y": feedline.cntk.StreamDef("label", 3)}
        with feedline.cntk.MinibatchSource(deserializer(path, streams), max_sweeps=1) as source:
            yield from source

    return read


def pictures():
    pixels, exif = photo(40, 56), Image.Exif()
    exif[0x0112] = 6
    files = {name: encoded(pixels, name) for name in ("png", "gif", "bmp", "tiff", "webp", "ppm", "jpeg2000")}
    files["jpeg"] = encoded(pixels, exif=exif)
    files["jpeg without its end"] = encoded(pixels)[:-2]
    files["progressive jpeg"] = encoded(pixels, progressive=True)
    files["jpeg with restarts"] = encoded(pixels, restart_marker_blocks=2)
    files["cmyk jpeg"] = encoded(Image.fromarray(pixels).convert("CMYK"))
    files["npy image"] = written(lambda file: np.save(file, pixels))
    return {name: (data, picture) for name, data in files.items()}


def raw_pictures():
    bands = np.arange(20 * 18 * 5, dtype=np.uint16).reshape(20, 18, 5)

    def tiff(array, **options):
        return written(lambda file: tifffile.imwrite(file, array, photometric="minisblack", **options))

    files = {
        "tiff of bands": tiff(bands, planarconfig="contig", rowsperstrip=8),
        "tiled planar tiff": tiff(bands.T / 2, planarconfig="separate", tile=(16, 16), compression="zlib"),
        "bigtiff of rows": tiff(bands[:7], bigtiff=True),
        "npy of bands": written(lambda file: np.save(file, bands[:3, :4])),
    }
    return {name: (data, raw_picture) for name, data in files.items()}


def tables():
    rows = [{"id": n, "x": n / 3, "text": f'é "{n}",\nb', "list": [n] * n, "in": {"a": [str(n)]}} for n in range(9)]
    table, lines = pa.Table.from_pylist(rows), "".join(json.dumps(row) + "\n" for row in rows).encode()
    dated = pa.table({"at": np.array(["9999-12-31", "NaT"], "M8[us]"), "in": [None, {"v": [1, None]}]})
    csv = "id,x,text,flag\r\n" + "".join(f'{n},{n / 3},"é ""{n}"",\nb",true\r\n' for n in range(9))
    examples = tfrecord({"id": n, "x": np.float32([n, 1]), "files": [b"ab"] * n} for n in range(9))
    shard = tar({f"{'long' * 9 * n}{n}.{kind}": b"content" * n for n in range(5) for kind in ("cls", "txt")})
    return {
        "text": (lines, fl.read_text),
        "utf-16 text": (csv.encode("utf-16"), lambda path: fl.read_text(path, encoding="utf-16")),
        "gzip": (gzip.compress(lines, mtime=0), fl.read_jsonl),
        "bz2": (bz2.compress(csv.encode()), fl.read_csv),
        "xz": (lzma.compress(examples), fl.read_tfrecord),
        "zstd": (pa.compress(shard, "zstd", asbytes=True), fl.read_webdataset),
        "zlib": (zlib.compress(examples), fl.read_tfrecord),
        "jsonl": (lines, fl.read_jsonl),
        "json array": (json.dumps(rows, indent=1).encode(), fl.read_jsonl),
        "spark parquet": (
            written(lambda file: pq.write_table(dated, file, use_deprecated_int96_timestamps=True, compression="none")),
            fl.read_parquet,
        ),
        "csv": (csv.encode(), fl.read_csv),
        "parquet": (written(lambda file: pq.write_table(table, file, 4)), fl.read_parquet),
        "arrow": (arrow(table, 4, stream=True), fl.read_arrow),
        "feather": (arrow(table, 4, "lz4"), fl.read_arrow),
        "plain parquet": (
            written(lambda file: pq.write_table(table, file, compression="none", store_schema=False)),
            fl.read_parquet,
        ),
        "tfrecord": (examples, fl.read_tfrecord),
        "webdataset": (shard, fl.read_webdataset),
    }


def others(folder):
    jpeg = saved(folder / "a.jpg", encoded(photo(9, 9))).read_bytes()
    idx = struct.pack(">4I", 0x803, 3, 4, 5) + bytes(60)
    sequences = [{"x": np.ones((n, 2), "f4"), "y": scipy.sparse.eye(n, 5, 0, "f4", "csr")} for n in (1, 2, 3)]

    def archive(file):
        with zipfile.ZipFile(file, "w", zipfile.ZIP_DEFLATED) as opened:
            opened.writestr(zipfile.ZipInfo("a.jpg"), jpeg, zipfile.ZIP_DEFLATED)

    def in_archive(path):
        return minibatches(feedline.cntk.ImageDeserializer)(saved(folder / "zip.map", f"{path}@/a.jpg\t1\n"))

    tokens = megatron(folder / "pair", [[[1, 2], [3]], [[4, 5, 6]], [[7]]])

    def as_index(path):
        return fl.read_tokens(saved(tokens.with_suffix(".idx"), Path(path).read_bytes()))

    return {
        "megatron index": (tokens.with_suffix(".idx").read_bytes(), as_index),
        "npy tokens": (
            written(lambda file: np.save(file, np.arange(99) % 7)),
            lambda path: fl.read_tokens(path, eos=0),
        ),
        "image list": (b"a.jpg\t1\n.../a.jpg\t2\n" * 2, fl.read_image_list),
        "cifar": (bytes(2 * 3073), fl.read_cifar),
        "idx": (idx, fl.read_idx),
        "gzipped idx": (gzip.compress(idx, mtime=0), fl.read_idx),
        "ctf": (b"0 |x 1 2.5 |y 3:1 |# note\n0 |x 1e3 -2\n1 |y 0:2 4:1 |x 0 0\n", fl.read_ctf),
        "cbf": (cbf(sequences, per_chunk=2), fl.read_cbf),
        "map file": (b"1\ta.jpg\t1\n2\t.../a.jpg\t2\n", minibatches(feedline.cntk.ImageDeserializer)),
        "base64": (b"1\t2\t%s\n" % base64.b64encode(jpeg), minibatches(feedline.cntk.Base64ImageDeserializer)),
        "zip": (written(archive), in_archive),
        "mean file": (
            (Path(__file__).parents[1] / "cntk/cases/img/mean.xml").read_bytes(),
            lambda path: [feedline.cntk.transforms.mean(path)],
        ),
        "npy": (written(lambda file: np.save(file, np.ones((3, 4)))), lambda path: [fl.Tensor.load(path)]),
    }


def media(folder):
    def clip(path):
        return fl.from_sequence([{"video": path}]).map(fl.video.even_frames(6), image.resize((8, 8)))

    def sound(path):
        decoded = fl.from_sequence([{"audio": path}]).map(fl.audio.decode())
        return fl.concat(decoded, decoded.map(fl.audio.random_window(0.1)))

    videos = {"mp4": "open h264", "mkv": "open hevc", "webm": "vp9", "mov": "mjpeg", "avi": "mpeg4", "ts": "h264"}
    sounds = dict.fromkeys(["wav", "flac", "ogg", "mp3"]) | {"m4a": "aac", "opus": "libopus"}
    files = {name: (write_video(folder / f"a.{name}", pan(15, 32, 32), one), clip) for name, one in videos.items()}
    files |= {name: (write_sound(folder / f"a.{name}", voice(1), codec=one), sound) for name, one in sounds.items()}
    return {name: (path.read_bytes(), read) for name, (path, read) in files.items()}


def detection_sets(folder):
    for kind in ("images", "labels"):
        (folder / "yolo" / kind / "train").mkdir(parents=True, exist_ok=True)
    (exif := Image.Exif())[0x0112] = 6
    files = {
        "images/train/a.jpg": encoded(photo(9, 9), exif=exif),
        "labels/train/a.txt": b"0 0.5 0.5 0.25 0.25\n1 0.1 0.1 0.9 0.2 0.5 0.8\n",
        "data.yaml": b"path: .\ntrain: [images/train]\nnc: 2\nnames:\n  0: cat\n  1: dog\n",
    }
    saved(folder / "coco.jpg", files["images/train/a.jpg"])
    thing = {"id": 1, "image_id": 3, "category_id": 5, "bbox": [1, 2.5, 3, 4], "iscrowd": 0, "keypoints": [1, 2, 2]}
    shapes = [[[1, 1, 8.5, 2, 4, 12]], {"size": [9, 9], "counts": [30, 5, 46]}, {"size": [9, 9], "counts": "n05^1"}]
    coco = {
        "images": [{"id": 3, "file_name": "coco.jpg", "height": 9, "width": 9}],
        "annotations": [thing | {"segmentation": shape} for shape in shapes],
        "categories": [{"id": 5, "name": "cat", "keypoints": ["nose"]}],
    }

    def yolo_with(damaged):
        def read(path):
            for name, data in (files | {damaged: Path(path).read_bytes()}).items():
                saved(folder / "yolo" / name, data)
            try:
                return fl.read_yolo(folder / "yolo")
            except FileNotFoundError as error:  # data.yaml may now name a folder that is not there
                raise fl.DataError(str(error)) from error

        return files[damaged], read

    return {
        "coco": (json.dumps(coco).encode(), lambda path: fl.read_coco(path, folder, masks=True, keypoints=True)),
        "yolo image": yolo_with("images/train/a.jpg"),
        "yolo labels": yolo_with("labels/train/a.txt"),
        "yolo yaml": yolo_with("data.yaml"),
    }


def outcome_of(read, path):
    faulthandler.dump_traceback_later(SECONDS_EACH, exit=True)
    try:
        for _ in read(path):
            pass
    except fl.DataError as error:
        trace = "".join(traceback.format_exception(error))
        asked = re.search(r"ArrowMemoryError: \w+ of size (\d+)", trace)
        within_limit = asked and int(asked[1]) <= LARGEST_PARQUET_PAGE
        return trace if "MemoryError" in trace and not within_limit else "refused"
    except Exception:
        return traceback.format_exc(-3)
    return "read"


def limit_memory():
    """Anew for each format, since pyarrow keeps the addresses that a damaged buffer has claimed."""
    if "libasan" not in os.environ.get("LD_PRELOAD", ""):  # which reserves terabytes, and has a limit of its own
        used = int(re.search(r"VmData:\s*(\d+)", Path("/proc/self/status").read_text())[1]) * 1024
        resource.setrlimit(resource.RLIMIT_DATA, (used + EXTRA_BYTES, resource.getrlimit(resource.RLIMIT_DATA)[1]))


def main(folder, copies, *names):
    faulthandler.enable()
    warnings.simplefilter("ignore")  # Pillow's, of damaged metadata
    logging.getLogger("tifffile").disabled = True
    (folder := Path(folder)).mkdir(parents=True, exist_ok=True)
    os.environ["FEEDLINE_CACHE_DIR"] = str(folder / "cache")
    cases = pictures() | raw_pictures() | tables() | others(folder) | detection_sets(folder) | media(folder)
    faults = 0
    for name, (data, read) in cases.items():
        assert outcome_of(read, saved(folder / "copy", data)) == "read", name
    for name in names or cases:
        limit_memory()
        (data, read), refused = cases[name], 0
        for number in range(int(copies)):
            outcome = outcome_of(read, saved(folder / "copy", mutated(data, random.Random(f"{name} {number}"))))
            refused += outcome == "refused"
            if outcome not in ("read", "refused"):
                faults += 1
                print(f"FAULT {(folder / 'copy').rename(folder / f'{name} {number}')}\n{outcome}")
        print(f"{name}: {refused} of {copies} refused", flush=True)
        assert refused, "no damage has been noticed"
    faulthandler.cancel_dump_traceback_later()
    return faults > 0


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
