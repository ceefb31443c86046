"""Transforms of whole batches, which mix each image and its label with the one before it."""

import abc
import math
from collections.abc import Hashable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from feedline import _checks, _tree
from feedline._columns.context import TaskContext
from feedline.image._normalize import is_planar
from feedline.transform import BatchTransform, Transform

_BYTES_AT_ONCE = 1 << 18  # so that the three passes of a blend stay in the cache


class _Mixing(BatchTransform):
    _name: str

    def __init__(
        self, alpha: float, num_classes: int | None, image: Hashable, label: Hashable, smoothing: float
    ) -> None:
        self._smoothing = _checks.number("label_smoothing", smoothing, least=0, most=1)
        self._alpha = _checks.number("alpha", alpha, least=1e-9)
        self._classes = None if num_classes is None else _checks.count("num_classes", num_classes, least=1)
        self._fields = image, label

    def __repr__(self) -> str:
        smoothing = f", label_smoothing={self._smoothing}" * bool(self._smoothing)
        return f"{self._name}(alpha={self._alpha}, num_classes={self._classes}{smoothing})"

    @abc.abstractmethod
    def _mix(self, pictures: NDArray[Any], share: float, rng: np.random.Generator) -> float:
        """In place. Gives the share of itself that each image has kept."""

    def _on_batch(self, batch: Any, key: int, context: TaskContext) -> Any:
        layout = _tree.layout_of(batch)
        usual: tuple[Hashable, Hashable] = 0, 1
        if layout and layout.kind is dict:
            usual = "video" if "image" not in layout.names and "video" in layout.names else "image", "label"
        image, label = (default if name is None else name for name, default in zip(self._fields, usual, strict=True))
        if not layout or not {image, label} <= set(layout.names):
            raise KeyError(
                f"{self._name} needs the fields {image!r} and {label!r}, but the batch has {layout or 'none'}"
            )
        pictures, labels = np.ascontiguousarray(batch[image]), self._probabilities(np.asarray(batch[label]), context)
        if pictures.ndim not in (4, 5) or len(pictures) != len(labels):
            raise ValueError(
                f"{self._name} needs {len(labels)} images of three axes, or clips, not the shape {pictures.shape}"
            )
        rng = np.random.Generator(np.random.PCG64(key))
        _blend(labels, self._mix(pictures, float(rng.beta(self._alpha, self._alpha)), rng))
        if self._smoothing:
            labels[...] = labels * (1 - self._smoothing) + self._smoothing / labels.shape[1]
        return layout.build({image: pictures, label: labels}.get(name, batch[name]) for name in layout.names)

    def _probabilities(self, labels: NDArray[Any], context: TaskContext) -> NDArray[Any]:
        if labels.ndim == 2 and self._classes in (None, labels.shape[1]):
            return context.pool.copy(labels if labels.dtype.kind == "f" else labels.astype(np.float32))
        if labels.ndim != 1 or labels.dtype.kind not in "iu" or self._classes is None:
            problem = f"{self._name} takes numbers of classes with num_classes=, or a row of probabilities for each"
            raise ValueError(f"{problem} image, not {labels.dtype} of shape {labels.shape}")
        if (outside := (labels < 0) | (labels >= self._classes)).any():
            raise ValueError(f"{self._name} has num_classes={self._classes}, but got the label {labels[outside][0]}")
        out = context.pool.empty((len(labels), self._classes), np.dtype(np.float32))
        out[...] = 0
        out[np.arange(len(labels)), labels] = 1
        return out


def _blend(rows: NDArray[Any], share: float) -> None:
    last, step = rows[-1] * (1 - share), max(_BYTES_AT_ONCE // max(rows[0].nbytes, 1), 1)
    earlier = np.empty_like(rows[:step])
    for end in range(len(rows), 1, -step):
        start = max(end - step, 1)
        part = np.multiply(rows[start - 1 : end - 1], 1 - share, out=earlier[: end - start])
        rows[start:end] *= share
        rows[start:end] += part
    rows[0] = rows[0] * share + last


class _MixUp(_Mixing):
    _name = "mixup"

    def _mix(self, pictures: NDArray[Any], share: float, rng: np.random.Generator) -> float:
        if pictures.dtype.kind != "f" and pictures.dtype.name != "bfloat16":
            raise TypeError(f"mixup blends floats and not {pictures.dtype}; put normalize before it")
        _blend(pictures, share)
        return share


class _CutMix(_Mixing):
    _name = "cutmix"

    def _mix(self, pictures: NDArray[Any], share: float, rng: np.random.Generator) -> float:
        box = pictures if is_planar(pictures.reshape(-1, *pictures.shape[-3:])[0]) else np.moveaxis(pictures, -1, -3)
        for axis in (box.ndim - 2, box.ndim - 1):
            centre, reach = rng.integers(box.shape[axis]), int(math.sqrt(1 - share) / 2 * box.shape[axis])
            box = box[(slice(None),) * axis + (slice(max(centre - reach, 0), centre + reach),)]
        box[...] = np.roll(box, 1, axis=0)
        return 1 - box.size / pictures.size


def mixup(
    alpha: float = 1.0,
    num_classes: int | None = None,
    *,
    image: Hashable = None,
    label: Hashable = None,
    label_smoothing: float = 0.0,
) -> Transform:
    """After `batch`: blends each image with the one before it. Labels become probabilities.

    Args:
        alpha: The share is drawn from Beta(alpha, alpha).
        num_classes: Needed unless the labels are rows of probabilities already.
        image: The field of images; by default `image`, or a tuple's first.
        label: That of labels; by default `label`, or a tuple's second.
        label_smoothing: The share of each label that is spread over all classes.

    Example:
        >>> rows = fl.from_arrays({"image": np.zeros((2, 3, 8, 8), np.float32), "label": [1, 1]})
        >>> rows.batch(2).map(fl.image.mixup(0.8, 2, label_smoothing=0.5)).peek()["label"].round(2).tolist()
        [[0.25, 0.75], [0.25, 0.75]]
    """
    return _MixUp(alpha, num_classes, image, label, label_smoothing)


def cutmix(
    alpha: float = 1.0,
    num_classes: int | None = None,
    *,
    image: Hashable = None,
    label: Hashable = None,
    label_smoothing: float = 0.0,
) -> Transform:
    """After `batch`: replaces one box of each image by that of the one before it. Labels become probabilities.

    Args:
        alpha: The share of the area is drawn from Beta(alpha, alpha).
        num_classes: Needed unless the labels are rows of probabilities already.
        image: The field of images; by default `image`, or a tuple's first.
        label: That of labels; by default `label`, or a tuple's second.
        label_smoothing: The share of each label that is spread over all classes.

    Example:
        >>> batches = fl.read_image_folder("photos").batch(4)
        >>> batches.map(fl.image.cutmix(num_classes=2)).peek()["label"].shape
        (4, 2)
    """
    return _CutMix(alpha, num_classes, image, label, label_smoothing)
