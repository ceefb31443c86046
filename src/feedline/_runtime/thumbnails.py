"""The images among a dataset's first elements, as HTML."""

import base64
import io
from collections.abc import Callable, Iterator, Mapping, Sequence
from html import escape
from typing import Any

import numpy as np
from numpy.typing import NDArray

from feedline import _tree
from feedline.spec import TensorSpec

_COUNT, _SIDE, _SMALL_SIDE, _LONGEST_CAPTION = 8, 224, 96, 40
_LEAST_UNNAMED_SIDE = 8  # a smaller array that is not called `image` is hardly an image


def thumbnails(spec: Any, batch_depth: int, first: Callable[[int], list[Any]], classes: Sequence[str] | None) -> str:
    """Empty for a dataset without images, of which nothing is then read."""
    leaf, is_named = _fields_of(spec).get("image"), isinstance(spec, Mapping)
    if not isinstance(leaf, TensorSpec) or not _is_picture(leaf.shape[batch_depth:], leaf.dtype, is_named):
        return ""
    samples = [
        one for element in first(1 if batch_depth else _COUNT) for one in _rows(_fields_of(element), batch_depth)
    ]
    figures = [_figure(sample, classes) for sample in samples[:_COUNT] if np.size(sample["image"])]
    return f'<div style="display: flex; flex-wrap: wrap">{"".join(figures)}</div>'


def _fields_of(element: Any) -> Mapping[Any, Any]:
    """As for the transforms, the image is the field `image`, a tuple's first item, or the element itself."""
    if isinstance(element, tuple) and not isinstance(element, TensorSpec):
        return dict(zip(("image", "label"), element, strict=False))
    return element if isinstance(element, Mapping) else {"image": element}


def _is_picture(shape: tuple[int | None, ...], dtype: np.dtype[Any], is_named: bool) -> bool:
    if dtype != np.uint8 and dtype.kind != "f":
        return False
    if len(shape) == 2:
        return is_named
    if len(shape) != 3:
        return False
    channels, *sides = shape[::-1] if shape[2] in (1, 3) else shape
    return channels in (1, 3) and (is_named or all(side is None or side >= _LEAST_UNNAMED_SIDE for side in sides))


def _rows(fields: Mapping[Any, Any], depth: int) -> Iterator[Mapping[Any, Any]]:
    if not depth:
        yield fields
        return
    count = len(fields["image"])
    columns = {name: one for name, one in fields.items() if isinstance(one, list) or getattr(one, "shape", None)}
    columns = {name: one for name, one in columns.items() if not _tree.is_sparse(one) and len(one) == count}
    for row in range(min(count, _COUNT)):
        yield from _rows({name: one[row] for name, one in columns.items()}, depth - 1)


def _pixels(picture: Any) -> NDArray[np.uint8]:
    """The range of normalized values is not known, so they are stretched to fill that of the screen."""
    array = np.atleast_3d(np.asarray(picture))
    array = array if array.shape[2] in (1, 3) else array.transpose(1, 2, 0)
    if array.dtype == np.uint8:
        return array
    array = np.nan_to_num(array.astype(np.float64), posinf=0, neginf=0)
    return np.asarray((array - array.min()) * (255 / (np.ptp(array) or 1))).round().astype(np.uint8)


def _caption(label: Any, classes: Sequence[str] | None) -> str:
    if isinstance(label, int | np.integer):
        return classes[int(label)] if classes and 0 <= label < len(classes) else str(label)
    return label if isinstance(label, str) else ""


def _figure(sample: Mapping[Any, Any], classes: Sequence[str] | None) -> str:
    from feedline._drawing import draw

    pixels, file = _pixels(sample["image"]), io.BytesIO()
    is_small = max(pixels.shape[:2]) <= _SMALL_SIDE and "boxes" not in sample
    draw(pixels, sample, classes, _SMALL_SIDE if is_small else _SIDE).save(file, "JPEG", quality=90, subsampling=0)
    picture = f'<img src="data:image/jpeg;base64,{base64.b64encode(file.getvalue()).decode()}">'
    caption = escape(_caption(sample.get("label"), classes)[:_LONGEST_CAPTION])
    return f'<figure style="margin: 4px">{picture}<figcaption><code>{caption}</code></figcaption></figure>'
