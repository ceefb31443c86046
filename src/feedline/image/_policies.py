"""Augmentations that draw from some fourteen operations on geometry and colour."""

import math
from collections.abc import Sequence
from typing import Any

from feedline import _checks
from feedline._native import Augmentation, steps
from feedline.image._arguments import fill_of, interpolation_of
from feedline.image._choices import sometimes
from feedline.image._recipe import Step, choice_of, step_of
from feedline.image._steps import StepTransform
from feedline.transform import Transform

# From "AutoAugment" (Cubuk and others, 2019): pairs of operations, each with its chance in tenths and its magnitude.
_POLICIES = {
    "imagenet": """Posterize48 Rotate69  Solarize65 AutoContrast60  Equalize80 Equalize60  Posterize67 Posterize66
        Equalize40 Solarize24  Equalize40 Rotate88  Solarize63 Equalize60  Posterize85 EqualizeA0  Rotate23 Solarize68
        Equalize60 Posterize46  Rotate88 Color40  Rotate49 Equalize60  Equalize00 Equalize80  Invert60 EqualizeA0
        Color64 ContrastA8  Rotate88 ColorA2  Color88 Solarize87  Sharpness47 Invert60  ShearX65 EqualizeA0
        Color40 Equalize60  Equalize40 Solarize24  Solarize65 AutoContrast60  Invert60 EqualizeA0  Color64 ContrastA8
        Equalize80 Equalize60""",
    "cifar10": """Invert10 Contrast26  Rotate72 TranslateX39  Sharpness81 Sharpness93  ShearY58 TranslateY79
        AutoContrast50 Equalize90  ShearY27 Posterize37  Color43 Brightness67  Sharpness39 Brightness79
        Equalize60 Equalize50  Contrast67 Sharpness65  Color77 TranslateX58  Equalize30 AutoContrast40
        TranslateY43 Sharpness26  Brightness96 Color28  Solarize52 Invert00  Equalize20 AutoContrast60
        Equalize20 Equalize60  Color99 Equalize60  AutoContrast80 Solarize28  Brightness13 Color70
        Solarize45 AutoContrast90  TranslateY99 TranslateY79  AutoContrast90 Solarize83  Equalize80 Invert10
        TranslateY79 AutoContrast90""",
    "svhn": """ShearX94 Invert20  ShearY98 Invert70  Equalize60 Solarize66  Invert90 Equalize60  Equalize60 Rotate93
        ShearX94 AutoContrast80  ShearY98 Invert40  ShearY95 Solarize26  Invert90 AutoContrast80  Equalize60 Rotate93
        ShearX94 Solarize33  ShearY88 Invert70  Equalize90 TranslateY66  Invert90 Equalize60  Contrast33 Rotate84
        Invert80 TranslateY02  ShearY76 Solarize48  Invert60 Rotate84  ShearY37 TranslateX93  ShearX16 Invert60
        Solarize72 TranslateY67  ShearY84 Invert80  ShearX79 TranslateY83  ShearY85 AutoContrast70
        ShearX72 Invert10""",
}


def _levels(count: int) -> int:
    return _checks.integer("num_magnitude_bins", count, least=2, most=10**6)


def _any_of(branches: Sequence[Sequence[Step]]) -> Step:
    return choice_of(branches, [1 / len(branches)] * len(branches))


def trivial_augment(
    num_magnitude_bins: int = 31, interpolation: str = "nearest", fill: int | Sequence[int] | None = None
) -> Transform:
    """Applies one random operation at a random magnitude: torchvision's `TrivialAugmentWide`.

    Args:
        num_magnitude_bins: How many strengths there are.
        interpolation: Of the operations that move pixels.
        fill: The colour of what they uncover.

    Example:
        >>> photo = np.zeros((60, 80, 3), np.uint8)
        >>> fl.image.apply(photo, fl.image.trivial_augment()).shape
        (60, 80, 3)
    """
    levels, how = _levels(num_magnitude_bins), interpolation_of(interpolation)
    step = step_of(steps.trivial_augment, levels=levels, interpolation=how, fill=fill_of(fill))
    return StepTransform("trivial_augment", f"{levels}", step, is_random=True)


def auto_augment(
    policy: str = "imagenet", interpolation: str = "nearest", fill: int | Sequence[int] | None = None
) -> Transform:
    """One of the 25 pairs of operations that were learnt for a data set: torchvision's `AutoAugment`.

    Args:
        policy: `"imagenet"`, `"cifar10"` or `"svhn"`.
        interpolation: Of the operations that move pixels.
        fill: The colour of what they uncover.

    Example:
        >>> fl.image.apply(np.zeros((32, 32, 3), np.uint8), fl.image.auto_augment("cifar10")).shape
        (32, 32, 3)
    """
    name = _checks.choice("policy", getattr(policy, "value", policy), list(_POLICIES))
    how, colour, operations = interpolation_of(interpolation), fill_of(fill), []
    for word in _POLICIES[name].split():
        which, chance, strength = Augmentation[word[:-2]], int(word[-2], 16) / 10, int(word[-1]) / 9
        step = step_of(steps.auto_augmentation, augmentation=which, strength=strength, interpolation=how, fill=colour)
        operations.append(sometimes([step], chance))
    step = _any_of(list(zip(operations[::2], operations[1::2], strict=True)))
    return StepTransform("auto_augment", f"{name!r}, {how.name.lower()!r}, {fill}", step, is_random=True)


def by_histogram(name: str, operation: str, p: float) -> Transform:
    which = Augmentation[operation]
    step = step_of(
        steps.auto_augmentation,
        augmentation=which,
        strength=0,
        interpolation=interpolation_of("nearest"),
        fill=fill_of(0),
    )
    return StepTransform(name, f"p={p}", sometimes([step], p), is_random=True)


def timm_operation(
    which: Augmentation, chance: float, interpolations: Sequence[Any], fill: Any, **amounts: Any
) -> Step:
    shared = {"augmentation": which, "fill": fill_of(fill), **amounts}
    ways = [[step_of(steps.timm_augmentation, interpolation=interpolation_of(how), **shared)] for how in interpolations]
    return sometimes([_any_of(ways)], chance)


def timm_policy(operations: Sequence[Step], count: int, arguments: str) -> Transform:
    step = _any_of([[_any_of([[one] for one in operations])] * count])
    return StepTransform("rand_augment", arguments, step, is_random=True)


def rand_augment(
    num_ops: int = 2,
    magnitude: int = 9,
    num_magnitude_bins: int = 31,
    interpolation: str = "nearest",
    fill: int | Sequence[int] | None = None,
    *,
    magnitude_std: float | None = None,
    increasing: bool | None = None,
) -> Transform:
    """Some random operations at one magnitude: torchvision's `RandAugment` or, with either keyword, timm's.

    timm's draws from 15 operations and applies each half of the time, and its magnitudes go to 10. So its
    `"rand-m9-mstd0.5-inc1"` is `rand_augment(2, 9, magnitude_std=0.5, increasing=True)`.

    Args:
        num_ops: How many operations are drawn.
        magnitude: Their strength, counted from 0.
        num_magnitude_bins: How many strengths torchvision's has.
        interpolation: Of the operations that move pixels.
        fill: The colour of what they uncover.
        magnitude_std: The deviation of each operation's magnitude. Infinity draws evenly from 0 to the magnitude.
        increasing: Whether every operation grows stronger with the magnitude.

    Example:
        >>> policy = fl.image.rand_augment(2, 9, magnitude_std=0.5, increasing=True)
        >>> fl.image.apply(np.zeros((32, 32, 3), np.uint8), policy).shape
        (32, 32, 3)
    """
    levels, count = _levels(num_magnitude_bins), _checks.integer("num_ops", num_ops, least=0, most=1000)
    if magnitude_std is not None or increasing is not None:
        amounts: dict[str, Any] = {
            "magnitude": _checks.number("magnitude", magnitude, least=0, most=10),
            "deviation": magnitude_std
            if magnitude_std == math.inf
            else _checks.number("magnitude_std", magnitude_std or 0, least=0),
            "increasing": _checks.flag("increasing", increasing or False),
        }
        names = Augmentation.__members__.values()
        operations = [
            timm_operation(one, 0.5, [interpolation], fill, most=10, translation=0.45, **amounts) for one in names
        ]
        return timm_policy(operations, count, f"{count}, {amounts}, {interpolation!r}, {fill}")
    level = _checks.integer("magnitude", magnitude, least=0, most=levels - 1)
    how, colour = interpolation_of(interpolation), fill_of(fill)
    step = step_of(steps.rand_augment, operations=count, magnitude=level, levels=levels, interpolation=how, fill=colour)
    return StepTransform("rand_augment", f"{count}, {level}, {levels}", step, is_random=True)
