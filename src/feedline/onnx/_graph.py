"""Writes each transform as nodes. Images are floats in NCHW between them, rounded as the loader rounds them."""

from typing import Any

import numpy as np
import onnx

from feedline import _native
from feedline.image._recipe import Normalization, Step

_HEIGHT, _WIDTH = 2, 3
_GRAY_WEIGHTS = np.array([19595, 38470, 7471]) / 65536


def _by_channel(values: Any) -> Any:
    return np.array(values, np.float32)[:, None, None]


class Graph:
    def __init__(self, prefix: str) -> None:
        self.nodes: list[onnx.NodeProto] = []
        self._prefix = prefix

    def add(self, operator: str, *inputs: Any, **attributes: Any) -> str:
        """An input that is not a name becomes a constant."""
        names = [one if isinstance(one, str) else self.constant(one) for one in inputs]
        name = f"{self._prefix}{len(self.nodes)}"
        self.nodes.append(onnx.helper.make_node(operator, names, [name], name, **attributes))
        return name

    def constant(self, value: Any) -> str:
        return self.add("Constant", value=onnx.numpy_helper.from_array(np.asarray(value)))

    def cast(self, value: Any, dtype: Any) -> str:
        return self.add("Cast", value, to=onnx.helper.np_dtype_to_tensor_dtype(np.dtype(dtype)))

    def floats_of(self, pictures: str) -> str:
        return self.cast(self.add("Transpose", pictures, perm=[0, 3, 1, 2]), np.float32)

    def bytes_of(self, pictures: str) -> str:
        return self.add("Transpose", self.cast(pictures, np.uint8), perm=[0, 2, 3, 1])

    def normalized(self, pictures: str, how: Normalization) -> str:
        scale, shift, _ = how.tables(max(len(how.mean), len(how.std)))
        scaled = self.add("Mul", pictures, _by_channel(scale))
        result = self.cast(self.add("Add", scaled, _by_channel(shift)), how.dtype)
        return result if how.planar else self.add("Transpose", result, perm=[0, 2, 3, 1])

    def after(self, pictures: str, step: Step) -> str:
        given, size = step.parameters, self._size(pictures)
        target = np.array(given.get("size", ()), np.float64)
        match step.kind:
            case "resize":
                return self._resized(pictures, self.constant(target), step)
            case "resize_shorter":
                scaled = self._with_shorter_side(size, float(given["shorter"]), float(given["longest"]))
                return self._resized(pictures, scaled, step)
            case "letterbox":
                scale = self.add("ReduceMin", self.add("Div", target, size))
                inner = self.add("Max", self.add("Round", self.add("Mul", size, scale)), 1.0)
                channels = self.add("Range", 0, self.add("Gather", self.add("Shape", pictures), 1), 1)
                fill = self.add("Gather", np.floor(_by_channel(given["fill"])), self.add("Mod", channels, 3))
                less_fill = self.add("Sub", self._resized(pictures, inner, step), fill)
                return self.add("Add", self._centred(less_fill, target), fill)
            case "center_crop":
                return self._centred(pictures, target)
        return self._gray(pictures, given["channels"])

    def _size(self, pictures: str) -> str:
        return self.cast(self.add("Shape", pictures, start=_HEIGHT), np.float64)

    def _with_shorter_side(self, size: str, shorter: float, longest: float) -> str:
        scaled = self.add("Floor", self.add("Div", self.add("Mul", size, shorter), self.add("ReduceMin", size)))
        if not longest:
            return scaled
        longer = self.add("Max", self.add("ReduceMax", scaled), longest)
        return self.add("Max", self.add("Floor", self.add("Div", self.add("Mul", scaled, longest), longer)), 1.0)

    def _rounded(self, pictures: str) -> str:
        return self.add(
            "Clip", self.add("Floor", self.add("Add", pictures, np.float32(0.5))), np.float32(0), np.float32(255)
        )

    def _resized(self, pictures: str, size: str, step: Step) -> str:
        """One axis at a time, in the loader's order."""
        cubic = step.parameters["interpolation"] is _native.Interpolation.BICUBIC
        for axis in (_WIDTH, _HEIGHT) if cubic else (_HEIGHT, _WIDTH):
            length = self.add("Gather", size, [axis - _HEIGHT])
            if step.parameters["interpolation"] is _native.Interpolation.NEAREST:
                pictures = self.add("Gather", pictures, self._nearest(pictures, axis, length), axis=axis)
                continue
            shape = self.add("ScatterElements", self.add("Shape", pictures), [axis], self.cast(length, np.int64))
            options = {
                "mode": "cubic" if cubic else "linear",
                "antialias": 1,
                "cubic_coeff_a": -0.5,
                "exclude_outside": 1,
            }
            pictures = self._rounded(self.add("Resize", pictures, "", "", shape, **options))
        return pictures

    def _nearest(self, pictures: str, axis: int, length: str) -> str:
        """Summed step by step, as Pillow does, so that a place on the border of two pixels goes the same way."""
        stride = self.add("Div", self.add("Gather", self._size(pictures), [axis - _HEIGHT]), length)
        others = self.add("Expand", stride, self.cast(self.add("Sub", length, 1.0), np.int64))
        return self.cast(
            self.add("CumSum", self.add("Concat", self.add("Mul", stride, 0.5), others, axis=0), 0), np.int64
        )

    def _centred(self, pictures: str, target: Any) -> str:
        excess, axes = self.add("Sub", self._size(pictures), target), [_HEIGHT, _WIDTH]
        lack = self.add("Max", self.add("Neg", excess), 0.0)
        before = self.add("Floor", self.add("Div", lack, 2.0))
        pads = self.cast(
            self.add("Concat", np.zeros(2), before, np.zeros(2), self.add("Sub", lack, before), axis=0), np.int64
        )
        start = self.cast(self.add("Round", self.add("Div", self.add("Max", excess, 0.0), 2.0)), np.int64)
        padded = self.add("Pad", pictures, pads)  # with `axes`, ONNX Runtime's optimiser breaks it
        return self.add("Slice", padded, start, self.add("Add", start, target.astype(np.int64)), axes)

    def _gray(self, pictures: str, channels: int) -> str:
        last = self.add("Sub", self.add("Shape", pictures, start=1, end=2), 1)
        colours = self.add("Gather", pictures, self.add("Min", [0, 1, 2], last), axis=1)  # grey stands for all three
        gray = self.add("ReduceSum", self.add("Mul", colours, _by_channel(_GRAY_WEIGHTS)), [1])
        return self.add("Concat", *[self._rounded(gray)] * channels, axis=1)
