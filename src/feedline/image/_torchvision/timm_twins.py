"""The twins of timm's own steps. Each raises a `ValueError` where there is none."""

import math
from typing import Any

from feedline._native import Augmentation
from feedline.image._choices import one_of
from feedline.image._erasing import random_erasing
from feedline.image._geometry import random_resized_crop
from feedline.image._policies import timm_operation, timm_policy
from feedline.image._recipe import Step
from feedline.transform import Transform

_PILLOW_FILTERS = {0: "nearest", 2: "bilinear", 3: "bicubic"}
_TWO_WAYS = ("Posterize", "Solarize", "Color", "Contrast", "Brightness", "Sharpness")
_ONE_WAY = ("AutoContrast", "Equalize", "Invert", "Rotate", "SolarizeAdd", "ShearX", "ShearY")
_OPERATIONS = {
    **{name: name for name in (*_ONE_WAY, *_TWO_WAYS)},
    **{f"{name}Increasing": name for name in _TWO_WAYS},
    "TranslateXRel": "TranslateX",
    "TranslateYRel": "TranslateY",
}


def _several(value: Any) -> list[Any]:
    return list(value) if isinstance(value, list | tuple) else [value]


def of_pillow(name: str, step: Any) -> list[Transform]:
    if name == "timm.RandomResizedCropAndInterpolation":
        crops = [random_resized_crop(step.size, step.scale, step.ratio, how) for how in _several(step.interpolation)]
        return crops if len(crops) == 1 else [one_of(*crops)]
    if name != "timm.RandAugment" or step.choice_weights is not None:
        raise ValueError("it has no twin")
    operations = list(map(_operation, step.ops))
    described = dict.fromkeys(
        f"magnitude={one.magnitude}, magnitude_std={one.magnitude_std}, p={one.prob}" for one in step.ops
    )
    shown = f"{step.num_layers} of timm's {len(operations)}, {', '.join(described)}"
    return [timm_policy(operations, step.num_layers, shown)]


def _operation(one: Any) -> Step:
    from timm.data import auto_augment

    name = getattr(one, "name", None)
    if type(one) is not auto_augment.AugmentOp or name not in _OPERATIONS:
        raise ValueError("it has no twin")
    if one.aug_fn is not auto_augment.NAME_TO_OP[name] or one.level_fn is not auto_augment.LEVEL_TO_ARG[name]:
        raise ValueError("it has been changed")
    return timm_operation(
        Augmentation[_OPERATIONS[name]],
        min(one.prob, 1),
        [_PILLOW_FILTERS.get(how) for how in _several(one.kwargs["resample"])],
        one.kwargs["fillcolor"],
        magnitude=one.magnitude,
        deviation=max(one.magnitude_std, 0),
        most=one.magnitude_max or 10,
        increasing=name.endswith("Increasing"),
        translation=one.hparams.get("translate_pct", 0.45),
    )


def erasing(step: Any) -> Transform:
    if (step.min_count, step.max_count) != (1, 1) or step.rand_color:
        raise ValueError("random_erasing fills one box, with noise or one value")
    ratios = sorted(map(math.exp, step.log_aspect_ratio))
    return random_erasing(step.probability, (step.min_area, step.max_area), ratios, "random" if step.per_pixel else 0)
