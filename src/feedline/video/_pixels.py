"""From FFmpeg's frames to what the native code takes."""

import re
from functools import cache
from typing import Any

import numpy as np

from feedline import _native

# By the matrix's number in H.273: the shares of red and blue in luma. With no tag it is BT.601, as in FFmpeg.
_BT601, _UNSPECIFIED, _FULL_RANGE = (0.299, 0.114), 2, 2
_SHARES = {1: (0.2126, 0.0722), 2: _BT601, 4: (0.3, 0.11), 5: _BT601, 6: _BT601, 7: (0.212, 0.087), 9: (0.2627, 0.0593)}
_PLANAR = re.compile(r"yuv([ja]?)(420|422|440|444)p(?:(9|10|12|14|16)le)?")
_SHIFTS = {"420": (1, 1), "422": (1, 0), "440": (0, 1), "444": (0, 0)}
# By the signs of a, b, c and d in the display matrix, as EXIF numbers them.
_ORIENTATIONS = {
    (-1, 0, 0, 1): 2,
    (-1, 0, 0, -1): 3,
    (1, 0, 0, -1): 4,
    (0, 1, 1, 0): 5,
    (0, 1, -1, 0): 6,
    (0, -1, -1, 0): 7,
    (0, -1, 1, 0): 8,
}


def look_of(frame: Any) -> dict[str, int]:
    """Of a frame that has come through the container's decoder, and so has the container's tags too."""
    matrix = frame.side_data.get("DISPLAYMATRIX")
    turn = np.frombuffer(matrix, np.int32)[[0, 1, 3, 4]] if matrix else np.zeros(4)
    signs = np.sign(turn) * (np.abs(turn) > np.abs(turn).max() / 16)
    return {
        "width": frame.width,
        "height": frame.height,
        "orientation": _ORIENTATIONS.get(tuple(map(int, signs)), 1),  # type: ignore[arg-type]
        "matrix": int(frame.colorspace),
        "range": int(frame.color_range),
    }


@cache
def _layout(name: str) -> tuple[int, int, int, bool] | None:
    found = _PLANAR.fullmatch(name)
    return (int(found[3] or 8), *_SHIFTS[found[2]], found[1] == "j") if found else None


def pixels_of(frame: Any, look: dict[str, int], is_centred: bool) -> Any:
    """Its planes where they are, or else RGB by FFmpeg."""
    matrix = look["matrix"] if frame.colorspace == _UNSPECIFIED else frame.colorspace
    if not (layout := _layout(frame.format.name)) or matrix not in (0, *_SHARES):
        return np.ascontiguousarray(frame.reformat(format="rgb24", threads=1).to_ndarray())
    bits, shift_x, shift_y, is_jpeg = layout
    is_full = is_jpeg or (frame.color_range or look["range"]) == _FULL_RANGE
    planes = tuple((np.frombuffer(plane, np.uint8), plane.line_size) for plane in frame.planes[:3])
    return _native.yuv_frame(
        planes, frame.width, frame.height, bits, shift_x, shift_y, is_centred, is_full, *_SHARES.get(matrix, _BT601)
    )
