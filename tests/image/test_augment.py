"""Colour, warps, policies and erasing against Pillow, which torchvision calls for these."""

import colorsys
import math
from collections import Counter

import numpy as np
import pytest
import scipy.stats
from PIL import Image, ImageEnhance, ImageOps
from support import encoded, photo, through, worst

import feedline as fl
from feedline import image

PIXELS = (photo(45, 60) * 0.7 + 30).astype(np.uint8)
FILTERS = {"nearest": Image.NEAREST, "bilinear": Image.BILINEAR, "bicubic": Image.BICUBIC}
ENHANCERS = {"brightness": ImageEnhance.Brightness, "contrast": ImageEnhance.Contrast, "saturation": ImageEnhance.Color}


def draws(transforms, count, picture=PIXELS):
    return fl.from_sequence([picture]).repeat(count).map(*transforms).batch(count).peek()


def differing(ours, theirs, levels=1):
    return (np.abs(ours.astype(int) - np.atleast_3d(theirs)) > levels).any(axis=2).mean()


@pytest.mark.usefixtures("instruction_set")
@pytest.mark.parametrize("name", FILTERS)
@pytest.mark.parametrize("size", [(7, 9), (30, 40), (45, 24), (100, 131), (1, 1)])
def test_each_interpolation_resizes_as_pillow_does(name, size):
    sharp = np.random.default_rng(0).integers(0, 2, (45, 60, 3), np.uint8) * 255
    for pixels in (PIXELS, sharp, sharp[..., 0]):
        expected = np.atleast_3d(Image.fromarray(pixels).resize(size[::-1], FILTERS[name]))
        (ours,) = through([pixels], image.resize(size, name), image.random_flip(1))
        assert worst(ours, expected[:, ::-1]) <= (0 if name == "nearest" else 2)


@pytest.mark.parametrize(("size", "inner", "corner"), [((40, 40), (40, 30), (0, 5)), ((90, 125), (120, 90), (2, 0))])
def test_letterbox(size, inner, corner):
    expected = Image.new("RGB", size[::-1], (1, 2, 114))
    expected.paste(Image.fromarray(PIXELS).resize(inner, Image.BILINEAR), corner)
    letterbox = image.letterbox(size, fill=(1, 2, 114))
    assert worst(*through([PIXELS], letterbox), np.asarray(expected)) <= 2
    framed = np.pad(expected, ((1, 1), (1, 1), (0, 0)))
    assert worst(*through([PIXELS], letterbox, image.center_crop(framed.shape[:2])), framed) <= 2


def test_grayscale():
    gray = np.atleast_3d(Image.fromarray(PIXELS).convert("L"))
    assert worst(draws([image.grayscale()], 2)[1], gray) == 0
    assert worst(draws([image.grayscale(), image.grayscale(3)], 2)[1], gray.repeat(3, 2)) == 0
    ds = fl.from_sequence([encoded(PIXELS)]).map(image.decode(), image.grayscale(), image.normalize([0.5], [0.5]))
    assert ds.element_spec.shape == (1, None, None)
    with pytest.raises(ValueError, match="1 channel or 3, not 4"):
        through([np.zeros((2, 2, 4), np.uint8)], image.grayscale())


@pytest.mark.parametrize("factor", [0, 0.37, 1.8])
@pytest.mark.parametrize("name", ENHANCERS)
def test_colour_factors(name, factor):
    for pixels in (PIXELS, PIXELS[..., 0]):
        expected = np.atleast_3d(ENHANCERS[name](Image.fromarray(pixels)).enhance(factor))
        assert worst(*through([pixels], image.color_jitter(**{name: (factor, factor)})), expected) == 0


@pytest.mark.parametrize("turns", [-0.5, -0.07, 0.31])
def test_hue(turns):
    hsv = [colorsys.rgb_to_hsv(*pixel) for pixel in PIXELS.reshape(-1, 3).tolist()]
    expected = np.reshape([colorsys.hsv_to_rgb((h + turns) % 1, s, v) for h, s, v in hsv], PIXELS.shape)
    assert worst(*through([PIXELS], image.color_jitter(hue=(turns, turns))), expected) < 0.51


def test_jitter_draws_uniform_factors_and_any_order():
    factors = draws([image.color_jitter(0.5)], 2000, np.full((1, 1, 3), 160, np.uint8))[:, 0, 0, 0] / 160
    assert scipy.stats.kstest(factors, "uniform", (0.5, 1)).pvalue > 0.001
    orders = Counter(one.tobytes() for one in draws([image.color_jitter((2, 2), (0.5, 0.5), (3, 3))], 600))
    assert len(orders) == 6
    assert scipy.stats.chisquare(list(orders.values())).pvalue > 0.001


def warped(picture, forward, centre, resample=Image.NEAREST, fill=None):
    """`forward` is a 2x2 matrix about `centre`."""
    inverse = np.linalg.inv(forward)
    matrix = np.column_stack([inverse, centre - inverse @ centre]).ravel().tolist()
    return picture.transform(picture.size, Image.AFFINE, matrix, resample, fillcolor=fill)


@pytest.mark.parametrize("name", FILTERS)
def test_affine(name):
    picture, fill = Image.fromarray(PIXELS), (9, 8, 7)
    (turned,) = through([PIXELS], image.random_affine((33, 33), interpolation=name, fill=fill))
    assert differing(turned, picture.rotate(-33, FILTERS[name], fillcolor=fill)) < 0.005
    x, y = math.tan(math.radians(20)), math.tan(math.radians(-10))
    forward = 1.3 * np.array([[1, 0], [-y, 1]]) @ [[1, -x], [0, 1]]
    (sheared,) = through([PIXELS], image.random_affine(0, None, (1.3, 1.3), (20, 20, -10, -10), name, center=(9, 5)))
    assert differing(sheared, warped(picture, forward, np.array([9, 5]), FILTERS[name])) < 0.005


def test_affine_shifts_by_whole_pixels_within_its_shares():
    dot = np.zeros((21, 41), np.uint8)
    dot[10, 20] = 1
    _, rows, columns, _ = np.nonzero(draws([image.random_affine(0, (0.1, 0.1))], 500, dot))
    assert (set(rows - 10), set(columns - 20)) == (set(range(-2, 3)), set(range(-4, 5)))


def operations(picture, shear, shift, degrees, enhancement, bits, strength):
    """Each of torchvision's fourteen, both ways."""
    results = []
    for amount in (strength, -strength):
        slant, (x, y) = amount * shear, (int(amount * most) for most in shift)
        results += [
            picture,
            *(warped(picture, forward, np.zeros(2)) for forward in ([[1, slant], [0, 1]], [[1, 0], [slant, 1]])),
            *(picture.rotate(0, translate=by) for by in ((x, 0), (0, y))),
            picture.rotate(amount * degrees),
            *(
                kind(picture).enhance(1 + amount * enhancement)
                for kind in (*ENHANCERS.values(), ImageEnhance.Sharpness)
            ),
            ImageOps.posterize(picture, round(8 - strength * bits)),
            ImageOps.solarize(picture, 255 * (1 - strength)),
            ImageOps.autocontrast(picture),
            ImageOps.equalize(picture),
        ]
    return results


@pytest.mark.parametrize(
    ("transform", "limits", "strengths"),
    [
        (image.trivial_augment(3), (0.99, (32, 32), 135, 0.99, 6), [0, 0.5, 1]),
        (image.rand_augment(1, 22), (0.3, (150 / 331 * 60, 150 / 331 * 45), 30, 0.9, 4), [22 / 30]),
    ],
    ids=["trivial", "rand"],
)
def test_a_policy_draws_torchvisions_operations_evenly(transform, limits, strengths):
    options = [one for strength in strengths for one in operations(Image.fromarray(PIXELS), *limits, strength)]
    shares = Counter(one.tobytes() for one in options)
    distinct = {data: np.frombuffer(data, np.uint8).reshape(PIXELS.shape) for data in shares}
    drawn = Counter()
    for data, count in Counter(one.tobytes() for one in draws([transform], 3000)).items():
        ours = np.frombuffer(data, np.uint8).reshape(PIXELS.shape)
        nearest = min(distinct, key=lambda key: differing(ours, distinct[key], 0))
        assert differing(ours, distinct[nearest]) < 0.03  # Pillow rounds places on a pixel's border another way
        drawn[nearest] += count
    expected = [3000 * shares[data] / len(options) for data in shares]
    assert scipy.stats.chisquare([drawn[data] for data in shares], expected).pvalue > 0.001


def test_erased_boxes_have_torchvisions_distribution():
    erased = draws([image.random_erasing(0.7)], 3000, np.ones((40, 90), np.uint8))[..., 0] == 0
    heights, widths = erased.any(axis=2).sum(axis=1), erased.any(axis=1).sum(axis=1)
    assert np.array_equal(heights * widths, erased.sum(axis=(1, 2)))
    assert abs((heights > 0).mean() - 0.7) < 0.03
    rng = np.random.default_rng(0)
    areas, ratios = 3600 * rng.uniform(0.02, 0.33, 9000), np.exp(rng.uniform(*np.log([0.3, 3.3]), 9000))
    theirs = np.rint(np.sqrt([areas * ratios, areas / ratios]))
    for ours, expected in zip((heights, widths), theirs[:, (theirs[0] < 40) & (theirs[1] < 90)], strict=True):
        assert scipy.stats.ks_2samp(ours[ours > 0], expected).pvalue > 0.001


@pytest.mark.parametrize("dtype", ["float32", "float16"])
@pytest.mark.parametrize("layout", ["CHW", "HWC"])
def test_erasing_after_normalize_writes_normalised_values(layout, dtype):
    normalize, values = image.normalize(-9, 1, layout=layout, dtype=dtype), (-1.3, 0, 1e-6)
    fused = draws([normalize, image.random_erasing(1, value=values)], 9)
    assert worst(fused, draws([normalize, np.array, image.random_erasing(1, value=values)], 9)) == 0
    pixels = np.moveaxis(fused, layout.index("C") + 1, -1)
    assert np.array_equal(np.unique(pixels[pixels[..., 0] < 9], axis=0), np.array([values], dtype))
    noise = draws([normalize, image.random_erasing(1, value="random")], 9)
    assert scipy.stats.kstest(noise[noise < 9], "norm").pvalue > 0.001


STEPS = [
    image.random_resized_crop(31, interpolation="bicubic"),
    image.resize(40, "nearest"),
    image.letterbox((50, 33), fill=77),
    image.random_crop(30, 20),
    image.random_flip(),
    image.grayscale(3),
    image.color_jitter(0.4, 0.4, 0.4, 0.1),
    image.random_affine(20, (0.1, 0.1), interpolation="bilinear"),
    image.trivial_augment(fill=3),
    image.rand_augment(3),
    image.random_erasing(1, value="random"),
]


@pytest.mark.parametrize("seed", range(40))
def test_fusing_changes_nothing(seed):
    exif = Image.Exif()
    exif[0x0112] = 1 + seed % 8
    steps = [image.decode(exact=True), *(STEPS[n] for n in np.random.default_rng(seed).choice(len(STEPS), 5))]
    files = [encoded(PIXELS, exif=exif)] * 4
    apart = through(files, *(one for step in steps for one in (step, np.array)))
    assert all(worst(*pair) == 0 for pair in zip(through(files, *steps), apart, strict=True))


def test_two_maps_give_two_independent_views():
    views = [image.random_resized_crop(20), image.color_jitter(0.5)]
    ds = fl.from_sequence([{"image": PIXELS}]).map(*views, into="a").map(*views, into="b")
    assert worst(ds[0]["a"], ds[0]["b"]) > 0 == worst(ds[0]["image"], PIXELS)


@pytest.mark.parametrize(
    "make",
    [
        lambda: image.resize(8, "lanczos"),
        lambda: image.color_jitter(hue=0.6),
        lambda: image.color_jitter(-1),
        lambda: image.random_affine(0, scale=(0, 1)),
        lambda: image.random_affine(0, translate=(0, 2)),
        lambda: image.letterbox(8, fill=256),
        lambda: image.rand_augment(magnitude=31),
        lambda: image.random_erasing(value="noise"),
        lambda: image.grayscale(2),
    ],
)
def test_bad_arguments_fail_at_the_call(make):
    with pytest.raises(ValueError, match="must"):
        make()
