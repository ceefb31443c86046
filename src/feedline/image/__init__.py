"""Image transforms for `Dataset.map`. Neighbouring ones fuse into one native pass.

They act on the field `image`, on a tuple's first item or on a bare array, and take images in height, width, channel
order. Arguments, units and defaults follow torchvision.
"""

import re as _re
import typing as _typing

from feedline.image._apply import apply
from feedline.image._choices import one_of, random_apply
from feedline.image._color import color_jitter, gaussian_blur, grayscale, random_grayscale, random_solarize
from feedline.image._decode import decode, load
from feedline.image._erasing import random_erasing
from feedline.image._geometry import (
    center_crop,
    letterbox,
    random_affine,
    random_crop,
    random_flip,
    random_resized_crop,
    random_rot90,
    random_rotation,
    random_vertical_flip,
    resize,
)
from feedline.image._mixing import cutmix, mixup
from feedline.image._normalize import IMAGENET_MEAN, IMAGENET_STD, channels_first, normalize
from feedline.image._padding import pad, random_zoom_out
from feedline.image._policies import auto_augment, rand_augment, trivial_augment
from feedline.image._scales import random_iou_crop, random_resize, random_shortest_size, resize_to_bucket, scale_jitter
from feedline.image._together import together
from feedline.image._torchvision.translating import from_torchvision
from feedline.image._views import views

__all__ = [
    "IMAGENET_MEAN",
    "IMAGENET_STD",
    "apply",
    "auto_augment",
    "center_crop",
    "channels_first",
    "color_jitter",
    "cutmix",
    "decode",
    "from_torchvision",
    "gaussian_blur",
    "grayscale",
    "letterbox",
    "load",
    "mixup",
    "normalize",
    "one_of",
    "pad",
    "rand_augment",
    "random_affine",
    "random_apply",
    "random_crop",
    "random_erasing",
    "random_flip",
    "random_grayscale",
    "random_iou_crop",
    "random_resize",
    "random_resized_crop",
    "random_rot90",
    "random_rotation",
    "random_shortest_size",
    "random_solarize",
    "random_vertical_flip",
    "random_zoom_out",
    "resize",
    "resize_to_bucket",
    "scale_jitter",
    "together",
    "trivial_augment",
    "views",
]

if not _typing.TYPE_CHECKING:  # or every misspelt name would pass

    def __getattr__(name: str) -> None:
        """Answers torchvision's names with ours."""
        ours = _re.sub(r"(?<=[a-z])(?=[A-Z])", "_", name).lower().replace("horizontal_", "").removesuffix("_wide")
        way = f"; write image.{ours}" if ours in __all__ else ""
        raise AttributeError(f"module 'feedline.image' has no attribute {name!r}{way}")
