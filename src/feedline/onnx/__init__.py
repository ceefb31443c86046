"""A loader's deterministic image transforms as ONNX, so that a served model gets the pixels that it was tested on."""

from feedline._extras import require as _require

_require("onnx", "feedline.onnx")

from feedline.onnx._models import prepend, preprocessing  # noqa: E402

__all__ = ["prepend", "preprocessing"]
