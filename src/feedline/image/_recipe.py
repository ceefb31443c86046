"""What is to be done to images, as plain data."""

import os
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple, ParamSpec

import numpy as np
from numpy.typing import NDArray

from feedline import _native
from feedline._forking import cached_property

MAX_PIXELS = 1 << 28

_RESIZING = frozenset(
    [
        "resize_shorter",
        "cntk_crop",
        "random_zoom_out",
        "random_resize",
        "random_shortest_size",
        "scale_jitter",
        "random_iou_crop",
        "resize_to_bucket",
    ]
)
_SHAPE_KEEPING = frozenset({"choice", "auto_augmentation", "timm_augmentation"})

Size = tuple[int, int]  # height, width
_Parameters = ParamSpec("_Parameters")


@dataclass(frozen=True)
class Decoding:
    mode: str
    exif: bool
    exact: bool

    def __reduce__(self) -> tuple[Any, ...]:
        return Decoding, (self.mode, self.exif, self.exact)

    @cached_property
    def seek_index(self) -> _native.SeekIndex:
        """It lives as long as the reader or transform that has these options, and each process has its own."""
        megabytes = os.environ.get("FEEDLINE_SEEK_INDEX_MB", "64")
        if not megabytes.isdecimal():
            raise ValueError(f"FEEDLINE_SEEK_INDEX_MB must be a whole number of megabytes, not {megabytes!r}")
        return _native.SeekIndex(int(megabytes) * 10**6)

    @property
    def channels(self) -> int | None:
        return {"rgb": 3, "gray": 1}.get(self.mode)


@dataclass(frozen=True)
class Step:
    """One transform: the name of a function in `_native.steps`, and its keyword arguments."""

    kind: str
    parameters: Mapping[str, Any] = field(hash=False)

    def __reduce__(self) -> tuple[Any, ...]:
        return Step, (self.kind, self.parameters)

    @cached_property
    def native(self) -> _native.Step:
        """Converted once in each process, and not for each job."""
        return getattr(_native.steps, self.kind)(**self.parameters)  # type: ignore[no-any-return]

    @cached_property
    def kinds(self) -> frozenset[str]:
        """Its own, and those of the steps that it chooses from."""
        branches = self.parameters.get("branches", ())
        return frozenset({self.kind}).union(*(step.kinds for branch in branches for step in branch))

    @cached_property
    def _keeps_shape(self) -> bool:
        """Spares a policy's hundreds of steps the walk for each batch."""
        return self.kinds <= _SHAPE_KEEPING

    def size_after(self, size: Size | None) -> Size | None:
        """None if it depends on the image, or on the draws."""
        given = self.parameters
        if self._keeps_shape:
            return size
        if self.kind == "choice":
            sizes = {Recipe(steps=branch).size_after(size) for branch in given["branches"]}
            return sizes.pop() if len(sizes) == 1 else None
        if self.kind == "pad" and size:
            height, width = size[0] + given["top"] + given["bottom"], size[1] + given["left"] + given["right"]
            return (height, width) if min(height, width) > 0 else None
        if self.kind == "random_rot90":
            return size if size and size[0] == size[1] else None
        return None if self.kind in _RESIZING or given.get("expand") else given.get("size", size)

    def channels_after(self, channels: int | None) -> int | None:
        if self.kind == "choice" and not self._keeps_shape:
            counts = {Recipe(steps=branch).channels_after(channels) for branch in self.parameters["branches"]}
            return counts.pop() if len(counts) == 1 else None
        return self.parameters.get("channels") or channels


def choice_of(branches: Sequence[Sequence[Step]], chances: Sequence[float]) -> Step:
    """A branch that is never taken is left out, so that it has no say in the shape."""
    taken = [(tuple(branch), chance) for branch, chance in zip(branches, chances, strict=True) if chance > 0]
    return step_of(_native.steps.choice, branches=[one for one, _ in taken], chances=[chance for _, chance in taken])


def step_of(kind: Callable[_Parameters, _native.Step], *_: _Parameters.args, **parameters: _Parameters.kwargs) -> Step:
    """Takes the function itself, so that a type checker holds the parameters to its signature."""
    return Step(kind.__name__, parameters)


@dataclass(frozen=True)
class Normalization:
    mean: tuple[float, ...]
    std: tuple[float, ...]
    planar: bool
    dtype: np.dtype[Any]
    bgr: bool = False

    @cached_property
    def _tables(self) -> dict[int, tuple[list[float], list[float], bytes]]:
        return {}

    @property
    def keeps_values(self) -> bool:
        return bool(self.dtype == np.uint8)

    def tables(self, channels: int) -> tuple[list[float], list[float], bytes]:
        """The scale and shift of each channel, and the result for each value, rounded as the kernels round."""
        if channels not in self._tables:
            mean, std = np.broadcast_to(self.mean, channels), np.broadcast_to(self.std, channels)
            scale, shift = (1 / (255 * std)).astype(np.float32), (-mean / std).astype(np.float32)
            results: NDArray[Any] = np.arange(256, dtype=np.float32) * scale[:, None] + shift[:, None]
            results = np.tile(np.arange(256), channels) if self.keeps_values else results
            self._tables[channels] = scale.tolist(), shift.tolist(), results.astype(self.dtype).tobytes()
        return self._tables[channels]

    def fits(self, channels: int) -> bool:
        return {len(self.mean), len(self.std)} <= {1, channels}


class Recipe(NamedTuple):
    decoding: Decoding | None = None
    steps: tuple[Step, ...] = ()
    normalization: Normalization | None = None
    names: tuple[str, ...] = ()
    item: np.dtype[Any] = np.dtype(np.uint8)  # the inputs have the bytes of each such value as channels
    masks: bool = False  # they get the geometry alone, by nearest neighbour

    @property
    def dtype(self) -> np.dtype[Any]:
        return self.normalization.dtype if self.normalization else self.item

    def size_after(self, size: Size | None) -> Size | None:
        for step in self.steps:
            size = step.size_after(size)
        return size

    def channels_after(self, channels: int | None) -> int | None:
        for step in () if self.masks else self.steps:
            channels = step.channels_after(channels)
        return channels

    def shape(self, height: Any, width: Any, channels: Any) -> tuple[Any, ...]:
        return (
            (channels, height, width) if self.normalization and self.normalization.planar else (height, width, channels)
        )
