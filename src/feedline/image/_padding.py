"""Borders around an image."""

from collections.abc import Sequence

from feedline import _checks, _native
from feedline._native import steps
from feedline.image._arguments import fill_of, integers, span
from feedline.image._choices import sometimes
from feedline.image._recipe import MAX_PIXELS, step_of
from feedline.image._steps import StepTransform
from feedline.transform import Transform


def pad(padding: int | Sequence[int], fill: float | Sequence[float] = 0, padding_mode: str = "constant") -> Transform:
    """Adds a border.

    Args:
        padding: One number, (left and right, top and bottom) or (left, top, right, bottom). A negative one crops.
        fill: The colour of a constant border.
        padding_mode: `"constant"`; `"edge"` repeats the last pixel; `"reflect"` mirrors the image without that
            pixel, and `"symmetric"` with it.

    Example:
        >>> fl.image.apply(np.uint8([[1, 2, 3]]), fl.image.pad((2, 0), padding_mode="reflect")).ravel().tolist()
        [3, 2, 1, 2, 3, 2, 1]
    """
    left, top, right, bottom = sides = tuple((integers("padding", padding, (1, 2, 4), least=-MAX_PIXELS) * 4)[:4])
    mode = _checks.choice("padding_mode", padding_mode, [name.lower() for name in _native.Border.__members__])
    border = _native.Border[mode.upper()]
    step = step_of(steps.pad, left=left, top=top, right=right, bottom=bottom, fill=fill_of(fill), border=border)
    return StepTransform("pad", f"{sides}, padding_mode={mode!r}", step)


def random_zoom_out(
    fill: float | Sequence[float] = 0, side_range: Sequence[float] = (1.0, 4.0), p: float = 0.5
) -> Transform:
    """Puts the image anywhere on a larger canvas, as SSD does.

    Args:
        fill: The colour of the canvas.
        side_range: How many times as long as the image's its sides are.
        p: The probability that this is done.

    Example:
        >>> fl.image.apply(np.ones((4, 6, 3), np.uint8), fl.image.random_zoom_out(side_range=(2, 2), p=1)).shape
        (8, 12, 3)
    """
    step = step_of(steps.random_zoom_out, side=(sides := span("side_range", side_range, 1)), fill=fill_of(fill))
    return StepTransform("random_zoom_out", f"{fill}, {sides}, p={p}", sometimes([step], p), is_random=True)
