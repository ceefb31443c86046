"""What the vision recipes need beyond torchvision's own transforms, which tests/vision compares."""

import jax.numpy as jnp
import numpy as np
import pytest
import scipy.stats
import torch
from support import photo, run

import feedline as fl
from feedline import image

PIXELS = photo(37, 53)
FLOATS = image.normalize(image.IMAGENET_MEAN, image.IMAGENET_STD)


def draws(*transforms, count=40, given=PIXELS):
    return fl.from_sequence([given]).repeat(count).map(*transforms)


@pytest.mark.parametrize(
    "transforms",
    [
        (image.color_jitter(1, 1, 1, 0.5), image.random_grayscale(0.3), image.random_solarize(77)),
        (image.gaussian_blur(15, (0.1, 5)),),
        (image.random_resized_crop(9, interpolation="bicubic"), FLOATS, image.random_erasing(1, value="random")),
    ],
)
def test_every_instruction_set_gives_the_same_bits(transforms, monkeypatch):
    best = run(draws(*transforms))
    monkeypatch.setenv("FEEDLINE_INSTRUCTION_SET", "portable")
    assert run(draws(*transforms)) == best


@pytest.mark.parametrize("size", [3, 23, 51, 53, 501])
def test_a_blur_keeps_a_flat_picture(size):
    flat = np.broadcast_to(np.uint8([0, 77, 255]), (20, 30, 3)).copy()
    assert (draws(image.gaussian_blur(size, (0.1, size)), given=flat).batch(40).peek() == flat).all()


def test_erased_floats_are_normal():
    noise = draws(image.normalize(0, 1), image.random_erasing(1, value="random"), given=PIXELS * 0).batch(40).peek()
    assert scipy.stats.kstest(noise[noise != 0], "norm").pvalue > 0.001


def test_rot90_takes_all_four_turns():
    assert {str(one) for one in run(draws(image.random_rot90()))} == {
        str(np.rot90(PIXELS, n).tolist()) for n in range(4)
    }


def test_buckets_have_the_nearest_proportions_and_batch_together():
    pictures = fl.from_sequence([{"image": photo(*size)} for size in [(30, 64), (50, 52), (70, 30), (20, 60)]])
    batches = pictures.map(image.resize_to_bucket([(8, 16), (12, 12), (16, 8)])).grouped_batch(2, "bucket")
    assert [(one["image"].shape[:3], one["bucket"].tolist()) for one in batches] == [
        ((2, 8, 16), [0, 0]),
        ((1, 12, 12), [1]),
        ((1, 16, 8), [2]),
    ]


@pytest.mark.parametrize("dtype", [np.uint16, np.float32])
def test_geometry_takes_any_number_of_wide_channels(dtype):
    bands = np.dstack([PIXELS, PIXELS[..., :2]])
    steps = image.random_resized_crop(16), image.random_flip(), image.pad(2)
    wide, narrow = (image.apply(one, *steps, seed=4) for one in (bands.astype(dtype) * dtype(200), bands))
    assert (wide.shape, wide.dtype) == ((20, 20, 5), dtype)
    assert np.abs(wide / 200 - narrow).max() < 1.1


@pytest.mark.parametrize("way", ["threads", "processes"])
def test_bfloat16_reaches_the_frameworks(way):
    ds = draws(image.normalize(image.IMAGENET_MEAN, image.IMAGENET_STD, dtype="bfloat16"), count=4)
    expected = torch.from_numpy(draws(FLOATS, count=2).batch(2).peek()).bfloat16()
    with ds.batch(2).to("torch").prefetch(workers=1, executor=way) as batches:
        torch.testing.assert_close(list(batches), [expected] * 2, rtol=0, atol=0)
    in_jax = ds.batch(2).to("jax").peek()
    assert (in_jax.dtype, in_jax.tolist()) == (jnp.bfloat16, expected.tolist())


def test_label_smoothing():
    batch = fl.from_arrays({"image": np.zeros((4, 3, 8, 8), np.float32), "label": np.zeros(4, int)}).batch(4)
    for mix in (image.mixup, image.cutmix):
        assert np.allclose(batch.map(mix(1, 4, label_smoothing=0.2)).peek()["label"], [0.85, 0.05, 0.05, 0.05])


@pytest.mark.parametrize(
    "call",
    [
        "gaussian_blur(4)",
        "gaussian_blur(3, 0)",
        "pad(1, padding_mode='wrap')",
        "random_apply(image.pad(1), p=2)",
        "random_apply(abs)",
        "one_of(image.pad(1), weights=(1, 2))",
        "random_resize(9, 3)",
        "scale_jitter(9, (2, 1))",
        "random_zoom_out(side_range=(0.5, 2))",
        "resize_to_bucket([])",
        "auto_augment('mnist')",
        "together(image.random_iou_crop())",
    ],
)
def test_bad_arguments_are_refused_at_the_call(call):
    with pytest.raises((TypeError, ValueError)):
        eval(f"image.{call}")
