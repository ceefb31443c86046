"""Transforms that choose among others. They are one step, so they fuse as any other."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from feedline import _checks
from feedline.image._recipe import Step, choice_of
from feedline.image._steps import StepTransform
from feedline.transform import Transform


def _steps_in(name: str, transforms: Any) -> list[Step]:
    steps = []
    for one in transforms if isinstance(transforms, list | tuple) else [transforms]:
        if not isinstance(one, StepTransform) or one._step.kind in ("random_iou_crop", "resize_to_bucket"):
            raise TypeError(f"{name} takes built-in transforms of one image's pixels before normalize, not {one!r}")
        steps.append(one._step)
    return steps


def sometimes(steps: Sequence[Step], p: float) -> Step:
    return choice_of([steps, ()], [_checks.number("p", p, least=0, most=1), 1 - p])


def random_apply(*transforms: Transform, p: float = 0.5) -> Transform:
    """Applies all the transforms, or none.

    Args:
        *transforms: Built-in transforms of one image.
        p: The probability that they are applied.

    Example:
        >>> jitter = fl.image.random_apply(fl.image.color_jitter(0.4, 0.4, 0.2, 0.1), p=0.8)
        >>> fl.image.apply(np.zeros((4, 6, 3), np.uint8), jitter).shape
        (4, 6, 3)
    """
    if not transforms:
        raise TypeError("random_apply needs at least one transform")
    step = sometimes(_steps_in("random_apply", transforms), p)
    return StepTransform("random_apply", ", ".join([*map(repr, transforms), f"p={p}"]), step, is_random=True)


def one_of(*choices: Transform | Sequence[Transform], weights: Sequence[float] | None = None) -> Transform:
    """Applies one of the choices.

    Args:
        *choices: Each a built-in transform of one image, or a tuple of them. An empty one changes nothing.
        weights: How likely each is, in proportion; equal by default.

    Example:
        >>> either = fl.image.one_of(fl.image.resize((2, 2)), (fl.image.random_flip(), fl.image.center_crop(2)))
        >>> fl.image.apply(np.zeros((4, 6, 3), np.uint8), either).shape
        (2, 2, 3)
    """
    if not choices:
        raise TypeError("one_of needs at least one choice")
    shares = np.ones(len(choices)) if weights is None else _checks.weights("weights", weights)
    if len(shares) != len(choices):
        raise ValueError(f"one_of has {len(choices)} choices and {len(shares)} weights")
    step = choice_of([_steps_in("one_of", choice) for choice in choices], (shares / shares.sum()).tolist())
    return StepTransform("one_of", ", ".join([*map(repr, choices), f"weights={weights}"]), step, is_random=True)
