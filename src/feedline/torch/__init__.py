"""`DataLoader`: torch's, on feedline's engine."""

from feedline._extras import require as _require

_require("torch", "feedline.torch")

from feedline.torch._loader import DataLoader  # noqa: E402

__all__ = ["DataLoader"]
