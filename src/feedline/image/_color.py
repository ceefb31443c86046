"""Changes of colour."""

from collections.abc import Sequence

from feedline import _checks
from feedline._native import steps
from feedline.image._arguments import around
from feedline.image._recipe import step_of
from feedline.image._steps import StepTransform
from feedline.transform import Transform

_Range = float | Sequence[float] | None


def grayscale(num_output_channels: int = 1) -> Transform:
    """By Pillow's weights, in one channel or three equal ones."""
    if (channels := _checks.integer("num_output_channels", num_output_channels)) not in (1, 3):
        raise ValueError(f"num_output_channels must be 1 or 3, not {channels}")
    return StepTransform("grayscale", f"{channels}", step_of(steps.grayscale, channels=channels))


def color_jitter(brightness: _Range = 0, contrast: _Range = 0, saturation: _Range = 0, hue: _Range = 0) -> Transform:
    """Applies the four in a random order. Each is a range, or one number for how far from no change it may go.

    The first three are factors. `hue` is in turns, from -0.5 to 0.5.
    """
    factors = {"brightness": brightness, "contrast": contrast, "saturation": saturation}
    ranges = {name: around(name, 0 if value is None else value, 1, 0, 1e4) for name, value in factors.items()}
    ranges["hue"] = around("hue", 0 if hue is None else hue, 0, -0.5, 0.5)
    arguments = ", ".join(f"{name}=({low:g}, {high:g})" for name, (low, high) in ranges.items())
    return StepTransform("color_jitter", arguments, step_of(steps.color_jitter, **ranges), is_random=True)
