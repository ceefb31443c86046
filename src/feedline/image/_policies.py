"""Augmentations that draw from fourteen operations on geometry and colour."""

from collections.abc import Sequence

from feedline import _checks
from feedline._native import steps
from feedline.image._arguments import fill_of, interpolation_of
from feedline.image._recipe import step_of
from feedline.image._steps import StepTransform
from feedline.transform import Transform


def _levels(count: int) -> int:
    return _checks.integer("num_magnitude_bins", count, least=2, most=10**6)


def trivial_augment(
    num_magnitude_bins: int = 31, interpolation: str = "nearest", fill: int | Sequence[int] | None = None
) -> Transform:
    """One operation at a random magnitude: torchvision's `TrivialAugmentWide`."""
    levels, how = _levels(num_magnitude_bins), interpolation_of(interpolation)
    step = step_of(steps.trivial_augment, levels=levels, interpolation=how, fill=fill_of(fill))
    return StepTransform("trivial_augment", f"{levels}", step, is_random=True)


def rand_augment(
    num_ops: int = 2,
    magnitude: int = 9,
    num_magnitude_bins: int = 31,
    interpolation: str = "nearest",
    fill: int | Sequence[int] | None = None,
) -> Transform:
    """`num_ops` operations at one magnitude, which counts from 0: torchvision's `RandAugment`."""
    levels, count = _levels(num_magnitude_bins), _checks.integer("num_ops", num_ops, least=0, most=1000)
    level = _checks.integer("magnitude", magnitude, least=0, most=levels - 1)
    how, colour = interpolation_of(interpolation), fill_of(fill)
    step = step_of(steps.rand_augment, operations=count, magnitude=level, levels=levels, interpolation=how, fill=colour)
    return StepTransform("rand_augment", f"{count}, {level}, {levels}", step, is_random=True)
