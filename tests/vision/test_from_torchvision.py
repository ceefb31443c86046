import doctest
import random

import numpy as np
import pytest
import torch
from comparing import PIXELS, as_array, as_tensor, least_p_value, our_draws, their_draws
from PIL import Image
from support import encoded, run
from timm.data import create_transform
from torchvision import transforms as v1
from torchvision.models import ResNet18_Weights
from torchvision.transforms import InterpolationMode as Mode
from torchvision.transforms import v2

import feedline as fl
from feedline import image

MEAN, STD = image.IMAGENET_MEAN, image.IMAGENET_STD
LEVEL = 1 / 255 / min(STD)
FLOATS = [v2.ToImage(), v2.ToDtype(torch.float32, scale=True)]


def in_python(transform):
    return fl.from_sequence([PIXELS]).map(*image.from_torchvision(transform)).explain().count("in_python(")


class Upside(v2.RandomHorizontalFlip):
    def transform(self, picture, _):
        return v2.functional.vertical_flip(picture)


def hooked():
    (step := v2.CenterCrop(20)).register_forward_hook(lambda _, __, out: out.rotate(180))
    return step


# With the grey levels by which the results may differ, and the number of steps that run in Python.
FIXED = {
    "v1": ([v1.Resize(40), v1.CenterCrop(30), v1.ToTensor(), v1.Normalize(MEAN, STD)], 2 * LEVEL, 0),
    "v2": ([v2.Resize(40, Mode.BICUBIC), *FLOATS, v2.Normalize(MEAN, STD), v2.ToPureTensor()], 2 * LEVEL, 0),
    "nested": ([v2.Compose([v2.Pad(3, 9)]), torch.nn.Sequential(v2.Grayscale(3)), v2.PILToTensor()], 0, 0),
    "weights": ([ResNet18_Weights.DEFAULT.transforms()], 2 * LEVEL, 0),
    "timm": ([create_transform(32, interpolation="bicubic")], 2 * LEVEL, 0),
    "no tensor": ([v1.RandomInvert(1), v1.RandomEqualize(1), v1.RandomAutocontrast(1)], 0, 0),
    "v2's padding": ([v2.RandomCrop((54, 68), (1, 2, 3, 4), fill=7)], 0, 0),
    "v1's padding": ([v1.RandomCrop((54, 68), (1, 2, 3, 4), padding_mode="reflect")], 0, 0),
    "tensors first": ([v2.ToImage(), v2.Resize(30), v2.RandomVerticalFlip(1), FLOATS[1]], 2 / 255, 0),
    "a flip of floats": ([v1.ToTensor(), v1.RandomHorizontalFlip(1), v1.Pad(2)], 0, 0),
    "three channels of grey": ([v2.Grayscale(), *FLOATS, v2.Normalize(MEAN, STD)], 0, 0),
    "a type for a PIL image": (FLOATS[::-1], 0, 1),
    "a subclass": ([Upside(1), v2.CenterCrop(20), *FLOATS], 0, 1),
    "a hook": ([hooked(), *FLOATS], 0, 1),
    "a function": ([v2.CenterCrop(30), lambda picture: picture.convert("L"), v1.ToTensor()], 0, 1),
    "lanczos": ([v1.Resize(30, Mode.LANCZOS), v1.ToTensor()], 0, 1),
    "no antialiasing": ([v2.ToImage(), v2.Resize(20, antialias=False)], 0, 1),
    "torch's nearest": ([v2.ToImage(), v2.Resize(21, Mode.NEAREST)], 0, 1),
    "no scale": ([v2.ToImage(), v2.ToDtype(torch.float32), v2.Normalize([9] * 3, [2] * 3)], 0, 2),
    "padding after normalize": ([v1.ToTensor(), v1.Normalize(MEAN, STD), v1.Pad(2)], 0, 1),
    "a fill of floats": ([v1.ToTensor(), v1.Pad(2, 1)], 0, 1),
    "a threshold of floats": ([v1.ToTensor(), v1.RandomSolarize(0.5, 1)], 0, 1),
    "normalize twice": ([v1.ToTensor(), v1.Normalize(MEAN, STD), v1.Normalize(MEAN, STD)], 0, 1),
    "half": ([v2.ToImage(), v2.ToDtype(torch.float16, scale=True)], 0, 1),
    "several crops": ([v1.FiveCrop(9), lambda crops: torch.stack([v1.ToTensor()(one) for one in crops])], 0, 2),
}


@pytest.mark.parametrize("case", FIXED)
def test_the_result_is_that_of_the_compose(case):
    steps, tolerance, python_steps = FIXED[case]
    compose = v1.Compose(steps)
    expected = np.asarray(compose(Image.fromarray(PIXELS)))
    twins = image.from_torchvision(compose)
    for source in (fl.from_sequence([PIXELS]), fl.from_sequence([encoded(PIXELS, "PNG")]).map(image.decode())):
        (made,) = source.map(*twins).batch(1).peek()
        assert (made.shape, made.dtype) == (expected.shape, expected.dtype)
        assert np.abs(np.float64(made) - expected).max() <= tolerance + 1e-5
    assert in_python(compose) == python_steps


def test_a_compose_that_needs_a_tensor_gets_one():
    compose = v2.Compose([v2.Resize(21, Mode.NEAREST), v2.ToDtype(torch.float32, scale=True)])
    assert np.allclose(image.apply(PIXELS, *image.from_torchvision(compose)), compose(as_tensor(PIXELS)))


TIMM = {"auto_augment": "rand-m9-mstd0.5-inc1", "re_prob": 0.25, "re_mode": "pixel"}
RANDOM = {
    "v1": ([v1.RandomResizedCrop(24), v1.RandomHorizontalFlip(), v1.ColorJitter(0.4, 0.4), v1.ToTensor()], 0),
    "choices": ([v1.RandomChoice([v1.Pad(3), v1.RandomApply([v1.RandomRotation(40)], 0.7)]), v1.ToTensor()], 0),
    "erasing": ([*FLOATS, v2.RandomErasing(0.8, value="random")], 0),
    "on tensors": ([v2.ToImage(), v2.RandomAffine(20, shear=9), v2.TrivialAugmentWide(), FLOATS[1]], 0),
    "timm": ([create_transform(32, True, interpolation="bicubic", mean=(0,) * 3, std=(1,) * 3, **TIMM)], 0),
    "timm's defaults": ([create_transform(32, True, interpolation="random", mean=(0,) * 3, std=(1,) * 3)], 0),
    "no twin": ([v2.RandomCrop(40), v2.RandomPerspective(), v2.RandomHorizontalFlip(), *FLOATS], 1),
}


@pytest.mark.parametrize("case", RANDOM)
def test_the_distribution_is_that_of_the_compose(case):
    compose = v1.Compose(RANDOM[case][0])
    ours = [one.transpose(1, 2, 0) for one in our_draws(*image.from_torchvision(compose))]
    assert least_p_value(ours, map(as_array, their_draws(compose)), 1 / 255) > 1e-4
    assert in_python(compose) == RANDOM[case][1]


@pytest.mark.parametrize("executor", ["threads", "processes"])
def test_steps_in_python_draw_by_their_sample_and_leave_the_global_generators_alone(executor):
    def noisy(picture):
        return picture + random.random() + np.random.rand() + torch.rand(())

    compose = v2.Compose([v2.CenterCrop(6), v2.RandomPerspective(p=1), *FLOATS, noisy])
    ds = fl.from_arrays(np.stack([PIXELS] * 12)).map(*image.from_torchvision(compose))
    before = random.getstate(), np.random.get_state()[1].tolist(), torch.get_rng_state().tolist()
    with ds.prefetch(workers=2, executor=executor) as ahead:
        first, second = run(ahead), run(ahead)
    assert first == run(ds) != second
    assert len(set(map(str, first))) == 12
    assert before == (random.getstate(), np.random.get_state()[1].tolist(), torch.get_rng_state().tolist())


@pytest.mark.parametrize("given", [PIXELS, {"image": PIXELS, "label": 1}])
@pytest.mark.parametrize(
    "transform",
    [v2.Compose([v2.Resize(8), v2.ToImage()]), v2.RandomHorizontalFlip(1), v1.Resize(8), create_transform(8)],
)
def test_a_transform_that_would_not_work_in_map_is_refused(transform, given):
    with pytest.raises(TypeError, match="from_torchvision"):
        fl.from_sequence([given]).map(transform).peek()


def test_a_transform_that_works_in_map_still_does():
    compose = v2.Compose([v2.ToImage(), v2.CenterCrop(8)])
    assert fl.from_sequence([{"image": PIXELS}]).map(compose, field="image").batch(1).peek()["image"].shape[1:] == (
        3,
        8,
        8,
    )


def test_the_example_in_its_docstring_runs():
    test = doctest.DocTestParser().get_doctest(image.from_torchvision.__doc__, {"fl": fl, "np": np}, "", None, None)
    assert doctest.DocTestRunner().run(test) == (0, 4)
