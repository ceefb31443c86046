"""Changes of colour, and blurring."""

from collections.abc import Sequence

import numpy as np

from feedline import _checks
from feedline._native import steps
from feedline.image._arguments import around, positive_span, size_of
from feedline.image._choices import sometimes
from feedline.image._recipe import step_of
from feedline.image._steps import StepTransform
from feedline.transform import Transform

Range = float | Sequence[float] | None
_LARGEST_KERNEL = 1023


def grayscale(num_output_channels: int = 1) -> Transform:
    """Makes the image grey, by Pillow's weights.

    Args:
        num_output_channels: 1, or 3 for three equal ones.

    Example:
        >>> fl.image.apply(np.uint8([[[255, 0, 0]]]), fl.image.grayscale()).tolist()
        [[[76]]]
    """
    if (channels := _checks.integer("num_output_channels", num_output_channels)) not in (1, 3):
        raise ValueError(f"num_output_channels must be 1 or 3, not {channels}")
    return StepTransform("grayscale", f"{channels}", step_of(steps.grayscale, channels=channels))


def color_jitter(brightness: Range = 0, contrast: Range = 0, saturation: Range = 0, hue: Range = 0) -> Transform:
    """Changes brightness, contrast, saturation and hue, by random amounts and in a random order.

    Args:
        brightness: A range of factors, or one number for how far from 1 the factor may go.
        contrast: The same.
        saturation: The same.
        hue: A range of turns within -0.5 to 0.5, or one number for either way. It is as torchvision has it for tensors.

    Example:
        >>> fl.image.apply(np.uint8([[[10, 20, 30]]]), fl.image.color_jitter(brightness=(2, 2))).tolist()
        [[[20, 40, 60]]]
    """
    factors = {"brightness": brightness, "contrast": contrast, "saturation": saturation}
    ranges = {name: around(name, 0 if value is None else value, 1, 0, 1e4) for name, value in factors.items()}
    ranges["hue"] = around("hue", 0 if hue is None else hue, 0, -0.5, 0.5)
    arguments = ", ".join(f"{name}=({low:g}, {high:g})" for name, (low, high) in ranges.items())
    return StepTransform("color_jitter", arguments, step_of(steps.color_jitter, **ranges), is_random=True)


def random_grayscale(p: float = 0.1) -> Transform:
    """Makes the image grey, in as many channels as it has.

    Args:
        p: The probability of that.

    Example:
        >>> fl.image.apply(np.uint8([[[255, 0, 0]]]), fl.image.random_grayscale(1)).tolist()
        [[[76, 76, 76]]]
    """
    step = sometimes([step_of(steps.grayscale, channels=0)], p)
    return StepTransform("random_grayscale", f"p={p}", step, is_random=True)


def random_solarize(threshold: float, p: float = 0.5) -> Transform:
    """Inverts the bright values.

    Args:
        threshold: The least value that is inverted, from 0 to 255.
        p: The probability that this is done.

    Example:
        >>> fl.image.apply(np.uint8([[[100, 128, 200]]]), fl.image.random_solarize(128, p=1)).tolist()
        [[[100, 127, 55]]]
    """
    step = step_of(steps.solarize, threshold=_checks.number("threshold", threshold, least=0, most=256))
    return StepTransform("random_solarize", f"{threshold}, p={p}", sometimes([step], p), is_random=True)


def gaussian_blur(kernel_size: int | Sequence[int], sigma: float | Sequence[float] = (0.1, 2.0)) -> Transform:
    """Blurs, with the image reflected at its edges.

    Args:
        kernel_size: An odd number, or two as (width, height).
        sigma: The standard deviation in pixels, or a range to draw it from.

    Example:
        >>> fl.image.apply(np.uint8([[0, 0, 100, 0, 0]]), fl.image.gaussian_blur((3, 1), 1.0)).ravel().tolist()
        [0, 27, 45, 27, 0]
    """
    width, height = size_of(kernel_size)
    if not width % 2 or not height % 2 or max(width, height) > _LARGEST_KERNEL:
        raise ValueError(f"kernel_size must be odd, and at most {_LARGEST_KERNEL}, not {kernel_size!r}")
    low, high = positive_span("sigma", (np.ravel(sigma).tolist() * 2)[:2] if np.size(sigma) == 1 else sigma)
    step = step_of(steps.gaussian_blur, kernel=(height, width), sigma=(low, high))
    return StepTransform("gaussian_blur", f"{(width, height)}, sigma={(low, high)}", step, is_random=low < high)
