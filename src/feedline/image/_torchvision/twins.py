"""The built-in transforms that mean what a step of torchvision or timm means. Only exact classes have a twin."""

from collections.abc import Callable, Iterable, Iterator
from typing import Any

import numpy as np

from feedline._columns.columns import Column
from feedline._columns.context import TaskContext
from feedline._columns.keys import Indices, Keys
from feedline.image import _color, _geometry, _padding, _policies, _scales
from feedline.image._choices import one_of, random_apply
from feedline.image._erasing import random_erasing
from feedline.image._normalize import Normalize, normalize
from feedline.image._torchvision import timm_twins
from feedline.image._torchvision.forms import Form, Kind
from feedline.transform import Transform

Twin = tuple[list[Transform], Form]

TO_TENSOR = ("ToTensor", "PILToTensor", "ToImage", "timm.MaybeToTensor", "timm.MaybePILToTensor")
OF_TENSORS = ("ToDtype", "ConvertImageDtype", "Normalize", "RandomErasing", "ToPILImage")
# These only move values, so they give the same before an image becomes floats as after.
_MOVING = ("RandomHorizontalFlip", "RandomVerticalFlip", "CenterCrop", "RandomCrop", "Pad")


def name_of(step: Any) -> str:
    """Empty for a user's own class, and for a step whose behaviour has been changed from outside."""
    module, own = type(step).__module__, getattr(step, "__dict__", {})
    if any(own.get(name) for name in ("_forward_hooks", "_forward_pre_hooks")):
        return ""
    if any(callable(getattr(type(step), name, None)) for name in own):
        return ""
    if module.startswith("timm.data."):
        return f"timm.{type(step).__name__}"
    return type(step).__name__ if module.startswith(("torchvision.transforms.", "torch.nn.modules.container")) else ""


def _is_v2(step: Any) -> bool:
    return ".v2." in type(step).__module__


def flattened(steps: Iterable[Any]) -> Iterator[Any]:
    for step in steps:
        name = name_of(step)
        if name in ("Compose", "Sequential"):
            yield from flattened(step.transforms if name == "Compose" else step)
        elif name == "ImageClassification":  # what `weights.transforms()` gives
            from torchvision.transforms import v2

            resize = v2.Resize(step.resize_size, step.interpolation, antialias=step.antialias)
            to_floats = v2.ToImage(), v2.ToPureTensor(), v2.ConvertImageDtype()
            yield from (resize, v2.CenterCrop(step.crop_size), *to_floats, v2.Normalize(step.mean, step.std))
        else:
            yield step


def twin_of(step: Any, form: Form) -> Twin | None:
    """With the form that it gives. A twin that refuses an argument is no twin."""
    name = name_of(step)
    form = form._replace(is_wrapped=form.is_wrapped and _is_v2(step))
    try:
        if found := _conversion(name, step, form) or _after_conversion(name, step, form):
            return found
        if not form.has_pixels:
            return None
        if form.kind is Kind.SCALED and (name not in _MOVING or np.any(getattr(step, "fill", 0))):
            return None
        if name.startswith("timm."):
            return (timm_twins.of_pillow(name, step), form) if form.kind is Kind.PIL else None
        if name not in _OF_PIXELS:
            return None
        return made if isinstance(made := _OF_PIXELS[name](step, form), list) else [made], form
    except (TypeError, ValueError):
        return None


def _conversion(name: str, step: Any, form: Form) -> Twin | None:
    import torch

    kind = form.kind
    if name in TO_TENSOR and kind is Kind.PIL:
        is_scaled = name in ("ToTensor", "timm.MaybeToTensor")
        return [], Form(Kind.SCALED if is_scaled else Kind.BYTES, is_wrapped=name == "ToImage")
    if kind is Kind.OTHER:
        return None
    if name == "Identity" or name.startswith("timm.Maybe"):
        return [], form
    if name in ("ToImage", "ToPureTensor"):
        return [], form._replace(is_wrapped=name == "ToImage")
    if name == "ToPILImage" and kind is Kind.BYTES and step.mode is None:
        return [], Form(Kind.PIL)
    if name in ("ToDtype", "ConvertImageDtype") and kind is Kind.BYTES:
        if step.dtype is torch.uint8:
            return [], form
        if step.dtype is torch.float32 and getattr(step, "scale", True):
            return [], form._replace(kind=Kind.SCALED)
    is_float = kind in (Kind.SCALED, Kind.NORMALIZED)
    return ([], form) if name in ("ToDtype", "ConvertImageDtype") and is_float and step.dtype is torch.float32 else None


class _Broadcasting(Normalize):
    """With three means, v2's makes three channels of a grey image."""

    def _apply(self, column: Column, keys: Keys, origins: Indices, context: TaskContext) -> Column:
        pictures: Column = (given := self._pictures(column, origins, context))
        if given.channel_counts() == {1} and not self._how.fits(1):
            pictures = _color.grayscale(3)._apply(given, keys, origins, context)
        return super()._apply(pictures, keys, origins, context)


def _after_conversion(name: str, step: Any, form: Form) -> Twin | None:
    if name == "Normalize" and form.kind is Kind.SCALED:
        twin: Any = normalize(*(np.asarray(one, np.float64).tolist() for one in (step.mean, step.std)))
        return [_Broadcasting(twin._how) if _is_v2(step) else twin], form.finished()[1]
    if name not in ("RandomErasing", "timm.RandomErasing"):
        return None
    if form.kind in (Kind.SCALED, Kind.NORMALIZED):
        to_floats, form = form.finished()
        return [*to_floats, _erasing(step) if name == "RandomErasing" else timm_twins.erasing(step)], form
    if form.kind is Kind.BYTES and name == "RandomErasing" and not isinstance(step.value, str | None):
        _bytes(step.value)
        return [_erasing(step)], form
    return None


def _erasing(step: Any) -> Transform:
    return random_erasing(step.p, step.scale, step.ratio, "random" if step.value is None else step.value)


def _bytes(fill: Any) -> Any:
    values = np.asarray(0 if fill is None else fill, np.float64)
    if (values % 1).any() or values.min() < 0 or values.max() > 255:
        raise ValueError("it would be rounded")
    return fill


def _mode(step: Any) -> str:
    mode = getattr(step.interpolation, "value", step.interpolation)
    return str({0: "nearest", 2: "bilinear", 3: "bicubic"}.get(mode, mode))  # Pillow's numbers


def _resizing(step: Any, form: Form) -> str:
    """Pillow always antialiases, and its nearest neighbour is what torch calls the exact one."""
    if (mode := _mode(step)) == "nearest-exact":
        return "nearest"
    if form.kind is not Kind.PIL and (mode == "nearest" or step.antialias is not True):
        raise ValueError("torch resizes in another way")
    return mode


def _warping(step: Any, form: Form) -> dict[str, Any]:
    """torch blends the edge of a tensor with the fill, and sizes an expanded one in another way."""
    if form.kind is not Kind.PIL and (_mode(step) != "nearest" or getattr(step, "expand", False)):
        raise ValueError("torch warps in another way")
    return {"interpolation": _mode(step), "fill": _bytes(step.fill)}


def _random_crop(step: Any, _: Form) -> list[Transform]:
    padding, fill = step.padding or 0, _bytes(step.fill)
    if padding and _is_v2(step):
        left, right, top, bottom = step.padding
        padding = left, top, right, bottom
    if step.padding_mode == "constant":
        return [_geometry.random_crop(step.size, padding, pad_if_needed=step.pad_if_needed, fill=fill)]
    if step.pad_if_needed or np.min(padding) < 0:
        raise ValueError("random_crop pads with a colour")
    return [_padding.pad(padding, 0, step.padding_mode), _geometry.random_crop(step.size)]


def _pad(step: Any, _: Form) -> list[Transform]:
    if step.padding_mode != "constant" and np.min(step.padding) < 0:
        raise ValueError("it crops before it pads")
    return [_padding.pad(step.padding, _bytes(step.fill), step.padding_mode)]


def _inner(steps: Iterable[Any], form: Form) -> list[Transform]:
    transforms = []
    for step in flattened(steps):
        if not (twin := twin_of(step, form)) or twin[1].kind is not form.kind:
            raise ValueError("a choice is made natively only among twins")
        transforms += twin[0]
    return transforms


_OF_PIXELS: dict[str, Callable[[Any, Form], Transform | list[Transform]]] = {
    "RandomCrop": _random_crop,
    "Pad": _pad,
    "Resize": lambda s, f: _geometry.resize(s.size, _resizing(s, f), max_size=s.max_size),
    "CenterCrop": lambda s, _: _geometry.center_crop(s.size),
    "RandomResizedCrop": lambda s, f: _geometry.random_resized_crop(s.size, s.scale, s.ratio, _resizing(s, f)),
    "RandomHorizontalFlip": lambda s, _: _geometry.random_flip(s.p),
    "RandomVerticalFlip": lambda s, _: _geometry.random_vertical_flip(s.p),
    "RandomRotation": lambda s, f: _geometry.random_rotation(
        s.degrees, expand=s.expand, center=s.center, **_warping(s, f)
    ),
    "RandomAffine": lambda s, f: _geometry.random_affine(
        s.degrees, s.translate, s.scale, s.shear, center=s.center, **_warping(s, f)
    ),
    "RandomZoomOut": lambda s, _: _padding.random_zoom_out(_bytes(s.fill), s.side_range, s.p),
    "RandomResize": lambda s, f: _scales.random_resize(s.min_size, s.max_size, _resizing(s, f)),
    "RandomShortestSize": lambda s, f: _scales.random_shortest_size(s.min_size, s.max_size, _resizing(s, f)),
    "ScaleJitter": lambda s, f: _scales.scale_jitter(s.target_size, s.scale_range, _resizing(s, f)),
    "Grayscale": lambda s, _: _color.grayscale(s.num_output_channels),
    "RandomGrayscale": lambda s, _: _color.random_grayscale(s.p),
    "ColorJitter": lambda s, _: _color.color_jitter(s.brightness, s.contrast, s.saturation, s.hue),
    "GaussianBlur": lambda s, _: _color.gaussian_blur(s.kernel_size, s.sigma),
    "RandomSolarize": lambda s, _: _color.random_solarize(s.threshold, s.p),
    "RandomInvert": lambda s, _: _color.random_solarize(0, s.p),
    "RandomEqualize": lambda s, _: _policies.by_histogram("random_equalize", "Equalize", s.p),
    "RandomAutocontrast": lambda s, _: _policies.by_histogram("random_autocontrast", "AutoContrast", s.p),
    "AutoAugment": lambda s, f: _policies.auto_augment(s.policy, **_warping(s, f)),
    "RandAugment": lambda s, f: _policies.rand_augment(s.num_ops, s.magnitude, s.num_magnitude_bins, **_warping(s, f)),
    "TrivialAugmentWide": lambda s, f: _policies.trivial_augment(s.num_magnitude_bins, **_warping(s, f)),
    "RandomApply": lambda s, f: random_apply(*_inner(s.transforms, f), p=s.p),
    "RandomChoice": lambda s, f: one_of(*(_inner([one], f) for one in s.transforms), weights=s.p),
}
