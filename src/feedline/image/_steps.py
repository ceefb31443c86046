"""A transform that adds one step to the recipe of a column of images."""

import numpy as np

from feedline._columns.columns import Column
from feedline._columns.context import TaskContext
from feedline._columns.keys import Indices, Keys
from feedline.image._recipe import Step
from feedline.image._transform import ImageTransform

_OF_BYTES = frozenset(
    [
        "grayscale",
        "color_jitter",
        "solarize",
        "gaussian_blur",
        "random_erasing",
        "trivial_augment",
        "rand_augment",
        "auto_augmentation",
        "timm_augmentation",
    ]
)


class StepTransform(ImageTransform):
    def __init__(self, name: str, arguments: str, step: Step, is_random: bool = False) -> None:
        how, fill = step.parameters.get("interpolation"), step.parameters.get("fill")
        options = {"interpolation": how and how.name.lower(), "fill": fill}
        shown = [f"{key}={value!r}" for key, value in options.items() if value not in (None, "bilinear", (0, 0, 0))]
        super().__init__(name, ", ".join(filter(None, [arguments, *shown])))
        self._step, self._step_kind, self.is_random = step, step.kind, is_random

    def _apply(self, column: Column, keys: Keys, origins: Indices, context: TaskContext) -> Column:
        pictures = self._pictures(column, origins, context)
        if (item := pictures.recipe.item) != np.uint8 and not self._step.kinds.isdisjoint(_OF_BYTES):
            raise TypeError(f"{self._name} takes uint8 images, but {context.name_sample(origins[0])} has {item}")
        return pictures.with_step(self._step, self._name, keys)
