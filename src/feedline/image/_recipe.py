"""What is to be done to pictures, as plain data."""

import os
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, NamedTuple, ParamSpec

import numpy as np
from numpy.typing import NDArray

from feedline import _native

MAX_PIXELS = 1 << 28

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

    def size_after(self, size: Size | None) -> Size | None:
        """None if it depends on the picture."""
        return None if self.kind in ("resize_shorter", "cntk_crop") else self.parameters.get("size", size)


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

    def tables(self, channels: int) -> tuple[list[float], list[float], bytes]:
        """The scale and shift of each channel, and the result for each value, rounded as the kernels round."""
        if channels not in self._tables:
            mean, std = np.broadcast_to(self.mean, channels), np.broadcast_to(self.std, channels)
            scale, shift = (1 / (255 * std)).astype(np.float32), (-mean / std).astype(np.float32)
            results: NDArray[Any] = np.arange(256, dtype=np.float32) * scale[:, None] + shift[:, None]
            self._tables[channels] = scale.tolist(), shift.tolist(), results.astype(self.dtype).tobytes()
        return self._tables[channels]

    def fits(self, channels: int) -> bool:
        return {len(self.mean), len(self.std)} <= {1, channels}


class Recipe(NamedTuple):
    decoding: Decoding | None = None
    steps: tuple[Step, ...] = ()
    normalization: Normalization | None = None
    names: tuple[str, ...] = ()
    floats: bool = False  # every four channels of the input are the bytes of one float
    masks: bool = False  # they get the geometry alone, by nearest neighbour

    @property
    def dtype(self) -> np.dtype[Any]:
        return self.normalization.dtype if self.normalization else np.dtype(np.uint8)

    def size_after(self, size: Size | None) -> Size | None:
        for step in self.steps:
            size = step.size_after(size)
        return size

    def channels_after(self, channels: int | None) -> int | None:
        grays = [step.parameters["channels"] for step in self.steps if step.kind == "grayscale"]
        return grays[-1] if grays and not self.masks else channels

    def shape(self, height: Any, width: Any, channels: Any) -> tuple[Any, ...]:
        return (
            (channels, height, width) if self.normalization and self.normalization.planar else (height, width, channels)
        )
