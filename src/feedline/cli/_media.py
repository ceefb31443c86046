"""Finds the videos and sounds among a dataset's fields, and checks, describes or draws them."""

import os
import re
from collections.abc import Callable
from typing import Any

import numpy as np
from PIL import Image

from feedline import image
from feedline._columns.columns import Column, Objects
from feedline._columns.context import TaskContext
from feedline._columns.file_cells import bad_sample, has_only_path, is_pair
from feedline._columns.keys import Indices, Keys
from feedline._media.files import DamageError, MediaFile, media_files
from feedline._storage.files import absolute
from feedline.audio._mel import Mel
from feedline.audio._opening import opened
from feedline.cli._data import MEDIA_FOLDERS, Data
from feedline.cli._fields import first_records
from feedline.cli._formats import Format, format_by_name
from feedline.dataset import Dataset
from feedline.image._clips import Clips
from feedline.transform import ColumnTransform
from feedline.video._frames import Frames
from feedline.video._index import index_for

Work = Callable[[MediaFile, Indices, TaskContext], Any]
_STARTS = {
    "audio": re.compile(rb"RIFF....WAVE|fLaC|OggS|ID3[\2-\4]\0|\xff[\xfb\xf3][\x10-\xef]|....ftypM4A", re.S),
    "video": re.compile(rb"RIFF....AVI |\x1a\x45\xdf\xa3|....ftyp(?!avi[fs]|hei[cx]|mif1)", re.S),
}
_STRETCH = 1 << 22  # samples that are checked at once
_DRAWN_SECONDS, _DRAWN_SIDE = 10, 256


def _kind_by_name(name: str) -> str | None:
    return MEDIA_FOLDERS.get(format_by_name(name))


def _kind_of(value: Any) -> str | None:
    if is_pair(value):
        return _kind_of(value.get("path") if has_only_path(value) else value["bytes"])
    if isinstance(value, bytes):
        return next((kind for kind, start in _STARTS.items() if start.match(value)), None)
    return _kind_by_name(value) if isinstance(value, str) and "://" not in value else None  # no URL is fetched unasked


def media_fields(data: Data, dataset: Dataset) -> dict[str, str]:
    """Each with its kind, `"video"` or `"audio"`."""
    if kind := MEDIA_FOLDERS.get(data.format):
        return {kind: kind}
    if data.format is Format.FILES:
        kinds = set(map(_kind_by_name, data.files))
        return {"bytes": kind} if len(kinds) == 1 and (kind := kinds.pop()) else {}
    if data.format is Format.WEBDATASET:
        found = [(name, _kind_by_name(f".{name}")) for record in first_records(dataset) for name in record]
    else:
        found = [(name, _kind_of(value)) for record in first_records(dataset) for name, value in record.items()]
    return {name: kind for name, kind in found if kind}


class _OnMedia(ColumnTransform):
    """Replaces each video or sound by what the work for its kind gives."""

    is_random = False

    def __init__(self, data: Data, fields: dict[str, str], **work: Work) -> None:
        self._format, self._access, self._fields, self._work = data.format, data.access, fields, work

    def __repr__(self) -> str:
        return f"media in {list(self._fields)}"

    def _apply(self, column: Column, keys: Keys, origins: Indices, context: TaskContext) -> Column:
        records = column.values(context)
        for row, record in enumerate(records):
            own, in_tar = origins[row : row + 1], self._format is Format.WEBDATASET
            for name, value in record.items():
                if kind := _kind_by_name(f".{name}") if in_tar else self._fields.get(name):
                    record[name] = self._work[kind](self._file(value, own, context), own, context)
        return Objects(records)

    def _file(self, value: Any, origins: Indices, context: TaskContext) -> MediaFile:
        value = (value.get("path") if has_only_path(value) else value["bytes"]) if is_pair(value) else value
        is_path = isinstance(value, str) and ("://" not in value or self._format in MEDIA_FOLDERS)
        if not (is_path or isinstance(value, bytes)):
            problem = f"{context.name_sample(origins[0])} has no video or sound, nor a local one's path"
            raise bad_sample(problem, origins[0], context)
        beside = os.path.dirname(context.path_of_sample(origins[0]) or "")
        root = absolute(beside if is_path and not os.path.exists(value) else ".")
        return media_files(Objects([value]), origins, context, root, self._access)[0]


def checked(data: Data, dataset: Dataset, fields: dict[str, str]) -> Dataset:
    """Decodes every frame and sample."""

    def video(file: MediaFile, _: Indices, context: TaskContext) -> None:
        index = index_for(file)
        Frames(file, index, np.arange(index.count)).give(lambda *_: None, context)

    def audio(file: MediaFile, *_: Any) -> None:
        with opened(file) as source:
            if not sum(len(source.read(start, _STRETCH)) for start in range(0, len(source), _STRETCH)):
                raise DamageError("it has no samples")

    return dataset.map(_OnMedia(data, fields, video=video, audio=audio))


def described(data: Data, dataset: Dataset, fields: dict[str, str]) -> dict[str, dict[str, list[Any]]]:
    """For each field, the values that its first files have."""

    def video(file: MediaFile, *_: Any) -> dict[str, Any]:
        index = index_for(file)
        height, width, _channels = Frames(file, index, np.zeros((), np.int64)).shape
        rate = round(index.count / index.duration, 2)
        codec = index.notes["codec"].replace("libdav1d", "av1")
        return {"seconds": round(index.duration, 2), "fps": rate, "width": width, "height": height, "codec": codec}

    def audio(file: MediaFile, *_: Any) -> dict[str, Any]:
        with opened(file) as source:
            return {"seconds": round(len(source) / source.rate, 2), "rate": source.rate, "channels": source.channels}

    records = first_records(dataset.map(_OnMedia(data, fields, video=video, audio=audio)))
    found = {name: [record[name] for record in records if name in record] for name in fields}
    return {name: {key: sorted({one[key] for one in own}) for key in own[0]} for name, own in found.items() if own}


def drawn(data: Data, dataset: Dataset, fields: dict[str, str]) -> Dataset:
    """A video becomes four of its frames in a square, and a sound the spectrogram of its start."""

    def video(file: MediaFile, origins: Indices, context: TaskContext) -> Any:
        index = index_for(file)
        clips = Clips.of_files([Frames(file, index, np.arange(1, 8, 2).reshape(2, 2) * index.count // 8)], origins)
        small = image.letterbox(_DRAWN_SIDE // 2, fill=255)._apply(clips, np.zeros(1, np.uint64), origins, context)
        return np.vstack([np.hstack(row) for row in small.values(context)[0]])

    def audio(file: MediaFile, *_: Any) -> Any:
        with opened(file) as source:
            samples = source.read(0, _DRAWN_SECONDS * source.rate).mean(1)
        levels = Mel("librosa", 64, n_fft=1024, hop_length=256).of(samples, source.rate, len(samples), None)[::-1]
        shades = Image.fromarray(np.uint8(np.clip(levels.max() - levels, 0, 80) * 255 / 80))
        return np.asarray(shades.resize((_DRAWN_SIDE, _DRAWN_SIDE)).convert("RGB"))

    return dataset.map(_OnMedia(data, fields, video=video, audio=audio))
