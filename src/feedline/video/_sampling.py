"""The transforms that choose a video's frames."""

import os
from collections.abc import Hashable
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from feedline import _checks
from feedline._columns.columns import Column, Fields, Objects
from feedline._columns.context import TaskContext
from feedline._columns.keys import Indices, Keys
from feedline._columns.sharing import for_each_row
from feedline._media.files import DamageError, media_files
from feedline._secrets import without_secrets
from feedline._storage.access import Access, StorageOptions
from feedline._storage.files import absolute
from feedline.image._clips import Clips
from feedline.transform import ColumnTransform, Transform
from feedline.video._frames import Frames
from feedline.video._index import VideoIndex, index_for

Root = str | os.PathLike[str] | None
MAX_FRAMES = 1 << 16  # of one sample
_TOLERANCE = 0.0006  # seconds: Matroska rounds times to milliseconds


def _shown_at(index: VideoIndex, times: Any) -> Indices:
    return np.asarray(np.searchsorted(index.times, times + _TOLERANCE, "right") - 1)


@dataclass(frozen=True)
class _Clip:
    frames: int
    stride: int
    fps: float | None
    short: str = "repeat"

    @classmethod
    def checked(cls, frames: Any, stride: Any, fps: Any, short: str = "repeat") -> "_Clip":
        rate = None if fps is None else _checks.number("fps", fps, least=1e-6)
        way = _checks.choice("short", short, ("repeat", "loop", "error"))
        return cls(_count("frames", frames), _checks.integer("stride", stride, least=1, most=1 << 24), rate, way)

    def __str__(self) -> str:
        return f"{self.frames}, stride={self.stride}, fps={self.fps}"

    def starts(self, index: VideoIndex) -> int:
        """How many of the first frames leave room for it."""
        if self.fps is None:
            return max(int(index.count - (self.frames - 1) * self.stride), 0)
        return int(
            np.searchsorted(index.times, index.duration - _TOLERANCE - (self.frames - 1) * self.stride / self.fps)
        )

    def at(self, index: VideoIndex, starts: Any) -> Indices:
        if self.short == "error" and not self.starts(index):
            raise DamageError(f"its {index.count} frames, of {index.duration:.2f} s, are too few for a clip of {self}")
        starts, steps = np.asarray(starts)[..., None], np.arange(self.frames) * self.stride
        if self.fps is None:
            numbers: Indices = starts + steps
            return numbers % index.count if self.short == "loop" else np.minimum(numbers, index.count - 1)
        times = index.times[starts] + steps / self.fps
        return _shown_at(index, (times + _TOLERANCE) % index.duration - _TOLERANCE if self.short == "loop" else times)


def _count(name: str, value: Any) -> int:
    return _checks.integer(name, value, least=1, most=MAX_FRAMES)


class _Sampling(ColumnTransform):
    is_random, _defers = False, True

    def __init__(self, name: str, arguments: str, times: Hashable = None) -> None:
        self._name, self._arguments, self._times = name, arguments, times

    def reading_from(self, root: Root, storage_options: StorageOptions) -> Self:
        self._root = absolute(root or ".")
        self._access = Access(storage_options, home=self._root)
        self._arguments += "" if root is None else f", root={without_secrets(self._root)!r}"
        return self

    def __repr__(self) -> str:
        return f"{self._name}({self._arguments})"

    def _choose(self, index: VideoIndex, key: int, times: Any) -> Indices:
        raise NotImplementedError

    def _apply(self, column: Column, keys: Keys, origins: Indices, context: TaskContext) -> Column:
        fields = column if isinstance(column, Fields) and not column.columns.keys() <= {"bytes", "path"} else None
        name = "video" if fields is None or fields.layout.kind is dict else 0
        if fields is not None and name not in fields.columns:
            raise KeyError(f"{self._name} acts on the field 'video', but the element has {fields.layout}; rename one")
        if fields is None and self._times is not None:
            raise TypeError(f"{self!r} needs the whole element, so name its video's field 'video' and pass no field=")
        cells = column if fields is None else fields.field(name)
        files = media_files(cells, origins, context, self._root, self._access)
        times = fields.field(self._times).values(context) if fields and self._times is not None else [None] * len(files)

        def chosen(row: int) -> tuple[Frames, NDArray[np.float64]]:
            index = index_for(files[row])
            with files[row].reading():
                numbers = self._choose(index, int(keys[row]), times[row])
            return Frames(files[row], index, numbers), index.times[numbers]

        pairs = context.timed("video: indexing", for_each_row, chosen, len(files), context)
        clips = Clips.of_files([frames for frames, _ in pairs], origins)
        if fields is None or name == 0:
            return clips if fields is None else fields.with_field(0, clips)
        return fields.with_field(name, clips).with_field("timestamps", Objects([own for _, own in pairs]))


class _RandomClip(_Sampling):
    is_random = True

    def __init__(self, clip: _Clip, keyframes: bool) -> None:
        super().__init__("random_clip", f"{clip}, short={clip.short!r}, keyframes={keyframes}")
        self._clip, self._keyframes = clip, keyframes

    def _choose(self, index: VideoIndex, key: int, times: Any) -> Indices:
        starts = self._clip.starts(index)
        if self._keyframes and (count := int(np.searchsorted(index.key_frames, starts))):
            return self._clip.at(index, index.key_frames[key * count >> 64])
        return self._clip.at(index, 0 if self._keyframes else key * starts >> 64)


def random_clip(
    frames: int,
    *,
    stride: int = 1,
    fps: float | None = None,
    short: str = "repeat",
    keyframes: bool = False,
    root: Root = None,
    storage_options: StorageOptions = None,
) -> Transform:
    """Makes the field `video` a clip from anywhere in it: uint8 RGB of shape (frames, height, width, 3), upright.

    It adds `timestamps`: when each frame is shown, in seconds after the video's first.

    Args:
        frames: How many frames the clip has.
        stride: Takes every so many frames.
        fps: Counts frames at this rate, and not as the file has them.
        short: What a video that is too short gets: `"repeat"` for its last frame again, `"loop"`, or `"error"`.
        keyframes: Starts at a key frame, which is much faster, but leaves few places to start.
        root: Where relative paths start; by default, the working directory at this call.
        storage_options: fsspec's options for URLs.

    Example:
        >>> sample = fl.from_sequence([{"video": "cat.mp4"}]).map(fl.video.random_clip(8, stride=2))[0]
        >>> sample["video"].shape, sample["timestamps"].shape
        ((8, 48, 64, 3), (8,))
    """
    clip = _Clip.checked(frames, stride, fps, short)
    return _RandomClip(clip, _checks.flag("keyframes", keyframes)).reading_from(root, storage_options)


class _EvenFrames(_Sampling):
    def __init__(self, frames: int, keyframes: bool) -> None:
        super().__init__("even_frames", f"{frames}, keyframes={keyframes}")
        self._frames, self._keyframes = frames, keyframes

    def _choose(self, index: VideoIndex, key: int, times: Any) -> Indices:
        numbers, keys = (2 * np.arange(self._frames) + 1) * index.count // (2 * self._frames), index.key_frames
        return keys[np.searchsorted((keys[:-1] + keys[1:]) / 2, numbers)] if self._keyframes else numbers


def even_frames(
    frames: int, *, keyframes: bool = False, root: Root = None, storage_options: StorageOptions = None
) -> Transform:
    """Cuts the field `video` into parts with equally many frames, and takes the middle frame of each.

    It gives what `random_clip` gives.

    Args:
        frames: How many parts. A video with fewer frames has some twice.
        keyframes: Takes the key frame nearest to each instead, which is much faster, and may take one several times.
        root: Where relative paths start; by default, the working directory at this call.
        storage_options: fsspec's options for URLs.

    Example:
        >>> fl.from_sequence([{"video": "cat.mp4"}]).map(fl.video.even_frames(3))[0]["timestamps"].round(2).tolist()
        [0.5, 1.5, 2.5]
    """
    sampling = _EvenFrames(_count("frames", frames), _checks.flag("keyframes", keyframes))
    return sampling.reading_from(root, storage_options)


class _EvenClips(_Sampling):
    def __init__(self, count: int, clip: _Clip) -> None:
        super().__init__("even_clips", f"{count}, {clip}")
        self._count, self._clip = count, clip

    def _choose(self, index: VideoIndex, key: int, times: Any) -> Indices:
        last = max(self._clip.starts(index) - 1, 0)
        return self._clip.at(
            index, np.arange(self._count) * last // (self._count - 1) if self._count > 1 else [last // 2]
        )


def even_clips(
    count: int,
    frames: int,
    *,
    stride: int = 1,
    fps: float | None = None,
    root: Root = None,
    storage_options: StorageOptions = None,
) -> Transform:
    """Takes several clips of the field `video`, for evaluation: uint8 of shape (count, frames, height, width, 3).

    They are evenly spaced from its start to its end, and a single one is in its middle. No frame is decoded twice.

    Args:
        count: How many clips.
        frames: How many frames each has. A video that is too short has its last frame again.
        stride: Takes every so many frames.
        fps: Counts frames at this rate, and not as the file has them.
        root: Where relative paths start; by default, the working directory at this call.
        storage_options: fsspec's options for URLs.

    Example:
        >>> sample = fl.from_sequence([{"video": "cat.mp4"}]).map(fl.video.even_clips(2, 3, fps=5))[0]
        >>> sample["timestamps"].round(2).tolist()
        [[0.0, 0.2, 0.4], [2.5, 2.7, 2.9]]
    """
    clip = _Clip.checked(frames, stride, fps)
    _count("count times frames", (count := _count("count", count)) * clip.frames)
    return _EvenClips(count, clip).reading_from(root, storage_options)


class _FramesAt(_Sampling):
    def _choose(self, index: VideoIndex, key: int, times: Any) -> Indices:
        times = np.asarray(times, np.float64)
        if times.ndim > 1 or not 0 < times.size <= MAX_FRAMES:
            raise DamageError(f"{self._times!r} must have 1 to {MAX_FRAMES:,} times, not the shape {times.shape}")
        if (outside := ~((times >= -_TOLERANCE) & (times <= index.duration + _TOLERANCE))).any():
            raise DamageError(f"it lasts {index.duration:.3f} s, so it has no frame at {times[outside].flat[0]} s")
        return _shown_at(index, times)


def frames_at(field: Hashable, *, root: Root = None, storage_options: StorageOptions = None) -> Transform:
    """Takes the frames of the field `video` that are on show at given times. It gives what `random_clip` gives.

    Args:
        field: Has the times, in seconds after the first frame, in any order. One past the end is a bad sample.
        root: Where relative paths start; by default, the working directory at this call.
        storage_options: fsspec's options for URLs.

    Example:
        >>> rows = fl.from_sequence([{"video": "cat.mp4", "when": [2.05, 0]}])
        >>> rows.map(fl.video.frames_at("when"))[0]["timestamps"].round(2).tolist()
        [2.0, 0.0]
    """
    if not isinstance(field, str | int):
        raise TypeError(f"frames_at takes the name of the field that has the times, not {field!r}")
    return _FramesAt("frames_at", repr(field), field).reading_from(root, storage_options)
