"""Random erasing, which alone may follow `normalize`."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from feedline import _checks, _memory, _native
from feedline._columns.columns import ArrayRows, Column, Objects
from feedline._columns.context import TaskContext
from feedline._columns.keys import Indices, Keys
from feedline._forking import cached_property
from feedline._native import steps
from feedline.image._arguments import fill_of, positive_span, span
from feedline.image._normalize import is_planar
from feedline.image._pictures import Pictures
from feedline.image._recipe import Step, step_of
from feedline.image._steps import StepTransform
from feedline.transform import Transform


class _Erasing(StepTransform):
    @cached_property
    def _step_after_normalize(self) -> Step:
        return Step(self._step.kind, {**self._step.parameters, "after_normalize": True})

    def _check_after(self, earlier: Transform) -> None:
        pass

    def _apply(self, column: Column, keys: Keys, origins: Indices, context: TaskContext) -> Column:
        if isinstance(column, Pictures) and column.recipe.normalization and column.recipe.dtype == np.uint8:
            raise ValueError("put random_erasing before channels_first")
        if isinstance(column, Pictures) and column.recipe.normalization:
            return column.with_step(self._step_after_normalize, self._name, keys)
        is_of_bytes = isinstance(column, Pictures) and column.recipe.item == np.uint8
        if not is_of_bytes and not (isinstance(column, ArrayRows) and column.array.dtype == np.uint8):
            column = Objects(values := column.values(context))
            if all(getattr(value, "dtype", None) in (np.float32, np.float16) and value.ndim >= 3 for value in values):
                return Objects([self._erased(*row, context) for row in zip(values, keys.tolist(), strict=True)])
        if (fill := self._step.parameters["fill"]) and not all(0 <= value <= 255 for value in fill):
            raise ValueError(f"random_erasing cannot write {fill} into uint8; put it after normalize")
        return super()._apply(column, keys, origins, context)

    def _erased(self, picture: Any, key: int, context: TaskContext) -> Any:
        frames = (picture := context.pool.copy(picture)).reshape(-1, *picture.shape[-3:])
        height, width, channels = np.roll(frames.shape[1:], -(planar := is_planar(frames[0]))).tolist()
        for frame in frames:
            _native.erase(self._step, key, _memory.bytes_of(frame), (height, width, channels), planar)
        return picture


def random_erasing(
    p: float = 0.5,
    scale: Sequence[float] = (0.02, 0.33),
    ratio: Sequence[float] = (0.3, 3.3),
    value: float | Sequence[float] | str = 0,
) -> Transform:
    """Fills a random box of the image. It may follow `normalize`.

    Args:
        p: The probability of that.
        scale: The least and the largest share of the area.
        ratio: The least and the largest height over width.
        value: One number, or one for each channel; after `normalize`, a normalised one. `"random"` is normal noise
            there, and uniform bytes before it.

    Example:
        >>> photo = np.zeros((60, 80, 3), np.uint8)
        >>> int(fl.image.apply(photo, fl.image.random_erasing(p=1, value=9)).max())
        9
    """
    chance, areas, ratios = (
        _checks.number("p", p, least=0, most=1),
        span("scale", scale, 0, 1),
        positive_span("ratio", ratio),
    )
    noise = isinstance(value, str) and bool(_checks.choice("value", value, ["random"]))
    fill = None if noise else fill_of(value, "value", -6e4, 6e4)
    step = step_of(steps.random_erasing, probability=chance, area=areas, ratio=ratios, fill=fill, after_normalize=False)
    arguments = f"p={chance}, scale={areas}, ratio={ratios}" + ", value='random'" * noise
    return _Erasing("random_erasing", arguments, step, is_random=True)
