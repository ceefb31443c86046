"""Tells a file's format from its name."""

import enum
import os
import re

from feedline._media.files import AUDIO_EXTENSIONS, VIDEO_EXTENSIONS
from feedline._storage.access import Access
from feedline._storage.files import look_up, open_file
from feedline.image._pillow import EXTENSIONS


class Format(enum.StrEnum):
    """Each has a reader of its name."""

    IMAGE_FOLDER = "image-folder"
    IMAGE_LIST = "image-list"
    COCO = "coco"
    YOLO = "yolo"
    CIFAR = "cifar"
    IDX = "idx"
    CTF = "ctf"
    CBF = "cbf"
    TEXT = "text"
    CSV = "csv"
    JSONL = "jsonl"
    PARQUET = "parquet"
    ARROW = "arrow"
    TFRECORD = "tfrecord"
    WEBDATASET = "webdataset"
    VIDEO_FOLDER = "video-folder"
    AUDIO_FOLDER = "audio-folder"
    FILES = "files"


_PICTURE, _VIDEO, _SOUND = (
    "|".join(sorted(one.decode()[1:] for one in own)) for own in (EXTENSIONS, VIDEO_EXTENSIONS, AUDIO_EXTENSIONS)
)
_PACKED_OR_NUMBERED = re.compile(r"(-\d+-of-\d+)?(\.(gz|bz2|xz|zst|zstd))?$")
_NAMES = {
    Format.IMAGE_FOLDER: rf"\.({_PICTURE})$",
    Format.IMAGE_LIST: r"\.map$",
    Format.CIFAR: r"\.bin$",
    Format.IDX: r"idx[1-4][-.]ubyte$|\.idx$",
    Format.CTF: r"\.ctf$",
    Format.CBF: r"\.cbf$",
    Format.TEXT: r"\.(txt|text)$",
    Format.CSV: r"\.(csv|tsv)$",
    Format.JSONL: r"\.(jsonl|ndjson|json)$",
    Format.PARQUET: r"\.(parquet|pq)$",
    Format.ARROW: r"\.(arrows?|feather|ipc)$",
    Format.TFRECORD: r"\.(tfrecords?|tfrec|records?)$",
    Format.WEBDATASET: r"\.(tar|tgz)$",
    Format.VIDEO_FOLDER: rf"\.({_VIDEO})$",
    Format.AUDIO_FOLDER: rf"\.({_SOUND})$",
}
# CNTK's users call both of these .txt.
_FIRST_LINES = {
    Format.CTF: r"(\d+\s+)?\|(#|\S+\s+[-+.\d])",
    Format.IMAGE_LIST: rf"[^\t]+\.({_PICTURE})\"?\s*\t\s*\"?\d",
}
_LOOKED_AT_BYTES = 4096


def format_by_name(path: str) -> Format | None:
    name = os.path.basename(path.partition("?")[0] if path.startswith("http") else path).lower()
    name = _PACKED_OR_NUMBERED.sub("", name)
    return next((format for format, pattern in _NAMES.items() if re.search(pattern, name)), None)


def kind_of_text(path: str, access: Access) -> Format:
    (file,) = look_up([path], access)
    with open_file(file, _LOOKED_AT_BYTES) as source:
        start = source.read(_LOOKED_AT_BYTES).decode("utf-8-sig", "replace").lstrip().lower()
    return next((format for format, pattern in _FIRST_LINES.items() if re.match(pattern, start)), Format.TEXT)
