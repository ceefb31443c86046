"""Each built-in transform, beside torchvision's."""

import numpy as np
import pytest
import scipy.stats
import torch
from comparing import DRAWS, PIXELS, as_array, as_tensor, least_p_value, our_draws, their_draws
from PIL import Image
from support import photo, worst
from timm.data import rand_augment_transform
from torchvision import tv_tensors
from torchvision.transforms import AutoAugmentPolicy, v2
from torchvision.transforms import InterpolationMode as Mode

from feedline import image

# With the grey levels by which they may differ.
FIXED = [
    (image.resize(30), v2.Resize(30), 2),
    (image.resize((70, 33), "bicubic"), v2.Resize((70, 33), Mode.BICUBIC), 2),
    (image.resize(100, "nearest", max_size=111), v2.Resize(100, Mode.NEAREST, 111), 0),
    (image.center_crop((61, 21)), v2.CenterCrop((61, 21)), 0),
    (image.random_flip(1), v2.RandomHorizontalFlip(1), 0),
    (image.random_vertical_flip(1), v2.RandomVerticalFlip(1), 0),
    (image.pad((1, 2, 3, 4), (9, 8, 7)), v2.Pad((1, 2, 3, 4), (9, 8, 7)), 0),
    (image.pad((-3, 2)), v2.Pad((-3, 2)), 0),
    *((image.pad((5, 7), 0, mode), v2.Pad((5, 7), 0, mode), 0) for mode in ("edge", "reflect", "symmetric")),
    (image.grayscale(), v2.Grayscale(), 0),
    (image.random_grayscale(1), v2.RandomGrayscale(1), 0),
    (image.random_solarize(100, 1), v2.RandomSolarize(100, 1), 0),
    (image.random_solarize(99.5, 1), v2.RandomSolarize(99.5, 1), 0),
    *(
        (image.gaussian_blur(size, sigma), v2.GaussianBlur(size, sigma), 1)
        for size, sigma in [(3, 0.1), (9, 2), (23, 1.1), ((5, 21), 7), (51, 30), (71, 500)]
    ),
    (image.color_jitter((1.3, 1.3)), v2.ColorJitter((1.3, 1.3)), 0),
    (image.color_jitter(0, (0.6, 0.6)), v2.ColorJitter(0, (0.6, 0.6)), 0),
    (image.color_jitter(0, 0, (1.7, 1.7)), v2.ColorJitter(0, 0, (1.7, 1.7)), 0),
    *(
        (
            image.random_rotation((angle, angle), mode.value, expand, fill=50),
            v2.RandomRotation((angle, angle), mode, expand, fill=50),
            1,
        )
        for angle, mode, expand in [(90, Mode.NEAREST, True), (31, Mode.BILINEAR, True), (-11, Mode.BICUBIC, False)]
    ),
    (image.random_resize(40, 41), v2.RandomResize(40, 41), 2),
    (image.random_shortest_size(60, 70), v2.RandomShortestSize(60, 70), 2),
    (image.scale_jitter((40, 90), (1.5, 1.5)), v2.ScaleJitter((40, 90), (1.5, 1.5)), 2),
]
AFFINE = {"degrees": 30, "translate": (0.1, 0.2), "scale": (0.7, 1.3), "shear": (-10, 20, 0, 15), "fill": 99}
RANDOM = [
    (image.random_resized_crop(24, (0.2, 0.9), (0.5, 3)), v2.RandomResizedCrop(24, (0.2, 0.9), (0.5, 3))),
    (image.random_crop(60, 2, pad_if_needed=True, fill=200), v2.RandomCrop(60, 2, True, 200)),
    (image.random_vertical_flip(0.3), v2.RandomVerticalFlip(0.3)),
    (image.random_rotation((10, 80), expand=True), v2.RandomRotation((10, 80), expand=True)),
    (image.random_affine(**AFFINE), v2.RandomAffine(**AFFINE)),
    (image.random_resize(20, 50), v2.RandomResize(20, 50)),
    (image.random_shortest_size((20, 30, 60), 70), v2.RandomShortestSize((20, 30, 60), 70)),
    (image.scale_jitter((40, 60), (0.3, 2)), v2.ScaleJitter((40, 60), (0.3, 2))),
    (image.random_zoom_out(120, (1, 2), 0.7), v2.RandomZoomOut(120, (1, 2), 0.7)),
    (image.color_jitter(0.4, 0.3, 0.6, 0.1), v2.ColorJitter(0.4, 0.3, 0.6, 0.1)),
    (image.gaussian_blur(9), v2.GaussianBlur(9)),
    (image.random_grayscale(0.3), v2.RandomGrayscale(0.3)),
    (image.random_solarize(128, 0.2), v2.RandomSolarize(128, 0.2)),
    (image.trivial_augment(), v2.TrivialAugmentWide()),
    (image.rand_augment(), v2.RandAugment()),
    *((image.auto_augment(policy.value), v2.AutoAugment(policy)) for policy in AutoAugmentPolicy),
    (image.random_apply(image.grayscale(3), image.pad(4), p=0.3), v2.RandomApply([v2.Grayscale(3), v2.Pad(4)], 0.3)),
    (
        image.one_of(image.grayscale(3), image.pad(4), weights=(1, 3)),
        v2.RandomChoice([v2.Grayscale(3), v2.Pad(4)], [1, 3]),
    ),
    (
        image.rand_augment(2, 9, 11, "bicubic", 128, magnitude_std=0.5, increasing=True),
        rand_augment_transform("rand-m9-mstd0.5-inc1", {"interpolation": Image.BICUBIC}),
    ),
]


def name(value):
    return repr(value)[:60] if type(value).__module__.startswith("feedline") else ""


@pytest.mark.parametrize(("ours", "theirs", "levels"), FIXED, ids=name)
def test_a_fixed_transform_gives_torchvisions_pixels(ours, theirs, levels):
    for pixels in (PIXELS, photo(53, 41, seed=1)):
        made, expected = image.apply(pixels, ours), as_array(theirs(Image.fromarray(pixels)))
        assert made.shape == expected.shape
        assert worst(made, expected) <= levels


@pytest.mark.parametrize("turn", [-0.5, -0.13, 0.02, 1 / 3])
def test_hue_is_that_of_tensors(turn):
    theirs = as_array(v2.functional.adjust_hue(as_tensor(PIXELS), turn))
    assert worst(image.apply(PIXELS, image.color_jitter(hue=(turn, turn))), theirs) <= 1


@pytest.mark.parametrize(("ours", "theirs"), RANDOM, ids=name)
def test_a_random_transform_has_torchvisions_distribution(ours, theirs):
    assert least_p_value(our_draws(ours), map(as_array, their_draws(theirs))) > 1e-4


@pytest.mark.parametrize(
    ("ours", "theirs"),
    [(image.gaussian_blur(9, (0.1, 1)), v2.GaussianBlur(9)), (image.random_flip(0.7), v2.RandomHorizontalFlip())],
)
def test_another_distribution_is_told_apart(ours, theirs):
    assert least_p_value(our_draws(ours), map(as_array, their_draws(theirs))) < 1e-4


def test_erasing_has_torchvisions_distribution():
    theirs = their_draws(v2.RandomErasing(), as_tensor(PIXELS))
    assert least_p_value(our_draws(image.random_erasing()), map(as_array, theirs)) > 1e-4


BOXES = np.float32([[4, 6, 30, 40], [35, 10, 60, 22], [20, 30, 28, 38]])


def targets():
    masks = np.zeros((len(BOXES), *PIXELS.shape[:2]), np.uint8)
    for mask, (left, top, right, bottom) in zip(masks, BOXES.astype(int), strict=True):
        mask[top:bottom, left:right] = 1
    ours = {"image": PIXELS, "boxes": BOXES, "labels": np.arange(3), "masks": masks}
    boxes = tv_tensors.BoundingBoxes(BOXES, format="XYXY", canvas_size=PIXELS.shape[:2])
    theirs = {"image": Image.fromarray(PIXELS), "boxes": boxes, "labels": torch.arange(3)}
    return ours, theirs | {"masks": tv_tensors.Mask(masks)}


def together(*transforms):
    return image.together(*transforms, boxes="boxes", box_fields="labels", instance_masks="masks")


def test_boxes_and_masks_move_as_torchvisions():
    ours, theirs = targets()
    made = image.apply(ours, together(image.resize((96, 128)), image.random_flip(1), image.center_crop((50, 140))))
    steps = v2.Resize((96, 128)), v2.RandomHorizontalFlip(1), v2.CenterCrop((50, 140)), v2.SanitizeBoundingBoxes()
    expected = v2.Compose(steps)(theirs)
    for field in ("boxes", "labels", "masks"):
        assert np.array_equal(made[field], expected[field].numpy()), field


def test_the_iou_crop_keeps_the_boxes_that_torchvisions_keeps():
    ours, theirs = targets()
    made = our_draws(together(image.random_iou_crop()), given=ours)
    expected = their_draws(v2.Compose([v2.RandomIoUCrop(), v2.SanitizeBoundingBoxes()]), theirs)
    assert least_p_value([one["image"] for one in made], [as_array(one["image"]) for one in expected]) > 1e-4
    kept = [np.bincount(np.concatenate([one["labels"] for one in draws])) for draws in (made, expected)]
    for counts in zip(*kept, strict=True):
        assert scipy.stats.fisher_exact([counts, DRAWS - np.array(counts)]).pvalue > 1e-4
