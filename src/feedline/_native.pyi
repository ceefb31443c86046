import enum
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

VERSION: str
HAS_JPEG: bool
HAS_AVX2: bool

def address(bytes: NDArray[np.uint8], /) -> int: ...
def mix(value: int, /) -> int: ...
def mix_each(values: NDArray[np.uint64], offset: int, out: NDArray[np.uint64], /) -> None: ...
def fisher_yates(key: int, order: NDArray[np.int32], /) -> None: ...
def keyed_bijection(key: int, size: int, positions: NDArray[np.int64], out: NDArray[np.int64], /) -> None: ...
def gather(rows: NDArray[np.uint8], indices: NDArray[np.int64], out: NDArray[np.uint8], /) -> None: ...
def gather_runs(
    items: NDArray[np.uint8],
    item_bytes: int,
    starts: NDArray[np.int64],
    counts: NDArray[np.int64],
    out: NDArray[np.uint8],
    /,
) -> None: ...
def gather_sparse(values: NDArray[np.uint8], item_bytes: int, /, *arrays: NDArray[Any]) -> bool: ...
def jitter_color(batch: NDArray[np.float32], radii: Sequence[float], keys: NDArray[np.uint64], /) -> None: ...

_Stream = tuple[bytes, int, bool]

def ctf_infer(text: NDArray[np.uint8], known: Sequence[_Stream], most: int, /) -> list[_Stream]: ...
def ctf_read(
    descriptor: int,
    streams: Sequence[_Stream],
    begins: NDArray[np.int64],
    ends: NDArray[np.int64],
    targets: Sequence[tuple[NDArray[Any], ...]],
    /,
) -> tuple[int, int, int, bytes] | None: ...

class CtfIndex:
    def __init__(self, streams: Sequence[_Stream], /) -> None: ...
    def feed(self, text: NDArray[np.uint8], offset: int, /) -> None: ...
    def finish(self) -> tuple[NDArray[np.int64], ...]: ...

class Step(enum.Enum):
    RESIZE = 0
    RESIZE_SHORTER = 1
    CENTER_CROP = 2
    RANDOM_CROP = 3
    RANDOM_RESIZED_CROP = 4
    RANDOM_FLIP = 5
    CNTK_CROP = 6
    CNTK_SCALE = 7

class Problem(enum.Enum):
    NOT_NATIVE = 0
    DAMAGED = 1
    UNFIT = 2

class ImageJob:
    def __init__(
        self,
        steps: Sequence[tuple[Step, int, int, Sequence[float]]],
        decoded_channels: int,
        exif: bool,
        exact: bool,
        floats: bool,
        max_pixels: int,
        max_file_bytes: int,
        avx2: bool,
    ) -> None: ...
    def set_normalization(
        self, scale: Sequence[float], shift: Sequence[float], table: bytes, planar: bool, reversed: bool, /
    ) -> None: ...
    def add_files(
        self, prefix: bytes, names: NDArray[np.uint8], ends: NDArray[np.int64], chosen: NDArray[np.int64], /
    ) -> None: ...
    def add_encoded(self, items: Sequence[bytes], /) -> None: ...
    def add_arrays(self, items: Sequence[NDArray[np.uint8]], /) -> None: ...
    def add_rows(self, block: NDArray[np.uint8], chosen: NDArray[np.int64], /) -> None: ...
    def start(self, keys: NDArray[np.uint64], out: NDArray[np.uint8] | None, shape: Sequence[int]) -> None: ...
    def cancel(self) -> None: ...
    def take(self, row: int, /) -> tuple[NDArray[np.uint8], int, int, int]: ...

class ImageHand:
    def __init__(self, job: ImageJob, /) -> None: ...
    def work(self) -> tuple[int, Problem, str] | None: ...
    def work_on(self, row: int, picture: NDArray[np.uint8], /) -> tuple[int, Problem, str] | None: ...
