"""What an image is at some step of a `Compose`. A step can mean one thing for Pillow and another for tensors."""

import enum
from typing import Any, NamedTuple

import numpy as np

from feedline import _tree
from feedline.image._normalize import channels_first, normalize
from feedline.transform import Transform


class Kind(enum.Enum):
    # feedline holds these three as uint8 of shape (height, width, channels).
    PIL = enum.auto()
    BYTES = enum.auto()  # a uint8 tensor
    SCALED = enum.auto()  # a float tensor from 0 to 1
    # It holds these two as the tensor's own array.
    NORMALIZED = enum.auto()
    FINISHED = enum.auto()
    OTHER = enum.auto()  # whatever a step in Python gave


class Form(NamedTuple):
    kind: Kind
    is_wrapped: bool = False  # in `tv_tensors.Image`

    @property
    def has_pixels(self) -> bool:
        return self.kind in (Kind.PIL, Kind.BYTES, Kind.SCALED)

    def finished(self) -> "tuple[list[Transform], Form]":
        """What gives a tensor its own layout and type."""
        if self.kind is Kind.BYTES:
            return [channels_first()], self._replace(kind=Kind.FINISHED)
        if self.kind is Kind.SCALED:
            return [normalize(0, 1)], self._replace(kind=Kind.NORMALIZED)
        return [], self

    def for_torchvision(self, value: Any) -> Any:
        """Of a finished form."""
        import torch
        from PIL import Image
        from torchvision import tv_tensors

        if self.kind is Kind.OTHER or _tree.is_pil_image(value):
            return value
        if self.kind is Kind.PIL:
            return Image.fromarray(value[:, :, 0] if value.shape[2:] == (1,) else value)
        return tv_tensors.Image(torch.from_numpy(value)) if self.is_wrapped else torch.from_numpy(value)


def form_of(value: Any) -> Form:
    import torch
    from torchvision import tv_tensors

    if _tree.is_pil_image(value) and value.mode in ("RGB", "L") and min(value.size) > 4:
        return Form(Kind.PIL)
    if type(value) in (torch.Tensor, tv_tensors.Image) and value.is_cpu and value.dtype == torch.uint8:
        is_picture = value.ndim == 3 and value.shape[0] in (1, 3) and min(value.shape[1:]) > 4
        return Form(Kind.BYTES, type(value) is not torch.Tensor) if is_picture else Form(Kind.OTHER)
    return Form(Kind.OTHER)


def pixels_of(value: Any, form: Form) -> Any:
    if form.kind is Kind.OTHER:
        return value
    return np.atleast_3d(np.array(value)) if form.kind is Kind.PIL else value.numpy().transpose(1, 2, 0).copy()


def as_arrays(value: Any) -> Any:
    """What a step in Python gave, as a built-in transform would give it."""
    import torch

    if type(value) in (list, tuple):
        return type(value)(map(as_arrays, value))
    if isinstance(value, torch.Tensor) and value.is_cpu and value.dtype != torch.bfloat16:
        return value.numpy(force=True)
    return np.atleast_3d(np.array(value)) if _tree.is_pil_image(value) else value
