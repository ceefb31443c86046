import io
import random

import numpy as np
import pytest
from PIL import Image, ImageOps
from support import encoded, photo, through, worst

import feedline as fl
from feedline import _native, image

NOISE = np.random.default_rng(0).integers(0, 256, (700, 900, 3), np.uint8)


def pillow_resize(pixels, height, width):
    planes = [Image.fromarray(plane).resize((width, height), Image.BILINEAR) for plane in np.moveaxis(pixels, 2, 0)]
    return np.dstack(planes)


def coordinates(height, width):
    """Each pixel holds its own row and column."""
    return np.dstack([*np.mgrid[:height, :width], np.full((height, width), 255)]).astype(np.uint8)


@pytest.mark.parametrize("seed", range(60))
def test_resizing_agrees_with_pillow_on_noise(seed):
    rng = random.Random(seed)
    height, width, *size = (rng.choice([1, 2, rng.randint(3, 40), rng.randint(40, 700)]) for _ in range(4))
    pixels = np.tile(NOISE[:height, :width], 2)[..., : rng.choice([1, 2, 3, 3, 4])]
    assert worst(*through([pixels], image.resize(size)), pillow_resize(pixels, *size)) <= 1


@pytest.mark.parametrize(
    ("shape", "arguments", "expected"),
    [
        ((375, 500), {"size": 256}, (256, 341)),
        ((500, 375), {"size": [256]}, (341, 256)),
        ((100, 400), {"size": 50, "max_size": 120}, (30, 120)),
        ((10, 10), {"size": (3, 20)}, (3, 20)),
    ],
)
def test_sizes_follow_torchvision(shape, arguments, expected):
    assert through([np.zeros(shape, np.uint8)], image.resize(**arguments))[0].shape == (*expected, 1)


@pytest.mark.parametrize(("side", "start"), [(4, 0), (5, 0), (6, 1), (7, 2), (9, 2)])
def test_center_crop_rounds_halves_to_even_as_torchvision_does(side, start):
    assert through([coordinates(side, side)], image.center_crop(4))[0][0, 0].tolist() == [start, start, 255]


def test_center_crop_pads_a_small_picture():
    (result,) = through([coordinates(2, 6)], image.center_crop((5, 4)))
    assert worst(result, np.pad(coordinates(2, 6)[:, 1:5], ((1, 2), (0, 0), (0, 0)))) == 0


@pytest.mark.parametrize(
    ("padding", "sides"), [(1, (1, 1, 1, 1)), ((2, 0), (2, 0, 2, 0)), ((0, 1, 2, 5), (0, 1, 2, 5))]
)
def test_random_crop_reaches_every_place_in_the_padded_picture(padding, sides):
    picture, (left, top, right, bottom) = coordinates(4, 5), sides
    padded = np.pad(picture, ((top, bottom), (left, right), (0, 0)))
    places = np.ndindex(padded.shape[0] - 2, padded.shape[1] - 3)
    expected = {padded[y : y + 3, x : x + 4].tobytes() for y, x in places}
    assert {crop.tobytes() for crop in through([picture] * 600, image.random_crop((3, 4), padding))} == expected


@pytest.mark.parametrize("p", [0, 0.2, 0.5, 1])
def test_random_flip(p):
    picture = NOISE[:3, :23]
    results = np.array(through([picture] * 2000, image.random_flip(p)))
    flipped = (results == picture[:, ::-1]).all(axis=(1, 2, 3))
    assert (results[~flipped] == picture).all()
    assert flipped.mean() == pytest.approx(p, abs=0.04 if 0 < p < 1 else 0)


def boxes_of(crops):
    """Top, left, height and width, read off crops of `coordinates` that were enlarged."""
    first, last = crops[:, 0, 0, :2].astype(int), crops[:, -1, -1, :2].astype(int)
    return np.hstack([first, last - first + 1])


def test_random_resized_crop_draws_boxes_as_documented():
    height, width, rng, expected = 48, 64, random.Random(0), []
    while len(expected) < 4000:
        area, ratio = height * width * rng.uniform(0.08, 1), (4 / 3) ** rng.uniform(-1, 1)
        tall, wide = round((area / ratio) ** 0.5), round((area * ratio) ** 0.5)
        if tall <= height and wide <= width:
            expected.append((rng.randint(0, height - tall), rng.randint(0, width - wide), tall, wide))
    boxes = boxes_of(np.array(through([coordinates(height, width)] * 4000, image.random_resized_crop(64))))
    quantiles = [0.1, 0.3, 0.5, 0.7, 0.9]
    assert worst(np.quantile(boxes, quantiles, axis=0), np.quantile(expected, quantiles, axis=0)) <= 1


def test_random_resized_crop_falls_back_to_the_middle():
    crops = np.array(through([coordinates(6, 200)], image.random_resized_crop(16, scale=(0.9, 1))))
    assert boxes_of(crops).tolist() == [[0, 96, 6, 8]]


def test_the_filter_does_not_reach_outside_an_earlier_crop():
    (result,) = through([NOISE[:200, :300]], image.center_crop((100, 150)), image.resize((31, 43)))
    assert worst(result, pillow_resize(NOISE[50:150, 75:225], 31, 43)) <= 1


def random_steps(rng):
    def size():
        return rng.randint(1, 70), rng.randint(1, 70)

    makers = [
        lambda: image.resize(size()),
        lambda: image.resize(rng.randint(1, 50)),
        lambda: image.center_crop(size()),
        lambda: image.random_crop(size(), padding=35),
        lambda: image.random_resized_crop(size()),
        image.random_flip,
    ]
    steps = [rng.choice(makers)() for _ in range(rng.randint(1, 5))]
    options = {"layout": rng.choice(["CHW", "CHW", "HWC"]), "dtype": rng.choice(["float32", "float32", "float16"])}
    return steps + [image.normalize(rng.random(), 0.1 + rng.random(), **options)] * rng.randrange(2)


def random_pictures(rng):
    channels = rng.choice([1, 3, 3, 4])
    return [np.tile(NOISE, 2)[: rng.randint(1, 130), : rng.randint(1, 130), :channels] for _ in range(6)]


@pytest.mark.parametrize("seed", range(120))
def test_fusing_never_changes_the_result(seed):
    rng = random.Random(seed)
    steps, pictures = random_steps(rng), random_pictures(rng)
    apart = through(pictures, *(stage for step in steps for stage in (step, np.copy)))
    assert max(map(worst, through(pictures, *steps), apart)) == 0
    assert (
        max(
            worst(batch[0], one)
            for batch, one in zip(fl.from_sequence(pictures).map(*steps).batch(1), apart, strict=True)
        )
        == 0
    )


@pytest.mark.skipif(_native.BEST_INSTRUCTION_SET.name == "PORTABLE", reason="this CPU has only the portable kernels")
@pytest.mark.parametrize("seed", range(120))
def test_vector_and_portable_kernels_give_the_same_bits(seed, monkeypatch):
    rng = random.Random(seed)
    steps, pictures = random_steps(rng), random_pictures(rng)
    results = set()
    for name in _native.InstructionSet.__members__:  # one that the CPU lacks stands for its best
        monkeypatch.setenv("FEEDLINE_INSTRUCTION_SET", name)
        results.add(tuple(one.tobytes() for one in through(pictures, *steps)))
    assert len(results) == 1


@pytest.mark.parametrize("orientation", range(1, 9))
@pytest.mark.parametrize(("size", "subsampling"), [(90, "4:2:0"), (45, "4:4:4"), (24, "4:2:2"), (24, "4:2:0")])
def test_reduced_scale_keeps_40_db_and_exact_agrees_with_pillow(size, subsampling, orientation):
    exif = Image.Exif()
    exif[0x0112] = orientation
    data = encoded(photo(601, 803), exif=exif, subsampling=subsampling, quality=90)
    upright = np.asarray(ImageOps.exif_transpose(Image.open(io.BytesIO(data))))
    (cut,) = through([upright], image.center_crop(589))
    expected = pillow_resize(cut, size, size)
    (quick,), (exact,) = (
        through([data], image.decode(exact=exact), image.center_crop(589), image.resize(size))
        for exact in (False, True)
    )
    assert worst(exact, expected) <= 1
    assert worst(quick, exact) > 0
    assert 10 * np.log10(255**2 / np.mean((quick - expected.astype(float)) ** 2)) >= 40


@pytest.mark.parametrize(("dtype", "tolerance"), [("float32", 1e-6), ("float16", 2e-3)])
@pytest.mark.parametrize("layout", ["CHW", "HWC"])
def test_normalize(layout, dtype, tolerance):
    step = image.normalize(image.IMAGENET_MEAN, image.IMAGENET_STD, layout=layout, dtype=dtype)
    expected = (NOISE[:40, :37] / 255 - image.IMAGENET_MEAN) / image.IMAGENET_STD
    (result,) = through([NOISE[:40, :37]], step)
    assert result.dtype == dtype
    assert worst(result, expected.transpose(2, 0, 1) if layout == "CHW" else expected) < tolerance


def test_transforms_find_the_picture_in_any_element():
    picture, flip = coordinates(2, 3), image.random_flip(1)
    mirrored = picture[:, ::-1]
    assert worst(through([{"image": picture, "n": 1}], flip)[0]["image"], mirrored) == 0
    assert worst(through([(picture, 1)], flip)[0][0], mirrored) == 0
    assert worst(through([Image.fromarray(picture)], flip)[0], mirrored) == 0
    assert worst(fl.from_arrays(picture[None]).batch(1).map(flip).peek(), mirrored[None]) == 0
    views = fl.from_arrays({"x": picture[None]}).map(flip, image.center_crop((2, 3)), field="x", into="y").peek()
    assert worst(views["x"], picture) == worst(views["y"], mirrored) == 0


def test_pictures_from_several_datasets_stay_fused_whatever_shares_their_batch():
    files = fl.from_sequence([encoded(photo(200, 200, seed)) for seed in range(3)]).map(image.decode())
    both = fl.concat(files, fl.from_arrays(NOISE[None, :50, :50])).shuffle().map(image.random_resized_crop(8))
    assert worst(next(iter(both.batch(4))), np.array([both[index] for index in range(4)])) == 0


@pytest.mark.parametrize(
    ("values", "steps", "kind", "problem"),
    [
        ([NOISE[:5, :9]], [image.random_crop(8)], ValueError, "record 0: random_crop cannot cut 8x8 .* out of 9x5"),
        ([NOISE[:1]], [image.resize(9000)], ValueError, "over the limit"),
        ([np.zeros((2, 2, 3))], [image.resize(8)], TypeError, "uint8 .* record 0 has float64"),
        ([b"jpeg"], [image.resize(8)], TypeError, r"image\.decode\(\)"),
        ([NOISE], [image.decode()], TypeError, "decode takes bytes"),
        ([{"x": NOISE}], [image.resize(8)], KeyError, "pass field="),
        ([NOISE[..., :1]], [image.normalize([0] * 3, 1)], ValueError, "3 channels, but record 0 has 1"),
    ],
)
def test_unfit_input_is_named(values, steps, kind, problem):
    with pytest.raises(kind, match=problem):
        through(values, *steps)


@pytest.mark.parametrize(
    ("call", "problem"),
    [
        (lambda: image.resize(0), "size must be at least 1"),
        (lambda: image.resize(2.5), "size must be an integer"),
        (lambda: image.resize((1, 2, 3)), "size must have 1 or 2"),
        (lambda: image.resize((2, 2), max_size=3), "max_size"),
        (lambda: image.center_crop(20000), "over the limit"),
        (lambda: image.random_crop(2, padding=-1), "padding must be at least 0"),
        (lambda: image.random_resized_crop(2, scale=(1, 0.5)), "scale"),
        (lambda: image.random_resized_crop(2, ratio=(0, 1)), "ratio"),
        (lambda: image.random_flip(1.5), "p must be at most 1"),
        (lambda: image.normalize(0, 0), "std must be above 0"),
        (lambda: image.normalize([0] * 3, [1] * 2), "mean has 3"),
        (lambda: image.normalize(0, 1, layout="NCHW"), "layout"),
        (lambda: image.normalize(0, 1, dtype="int8"), "dtype"),
        (lambda: image.decode(mode="RGB"), "mode must be one of 'rgb'"),
        (lambda: through([], image.normalize(0, 1), image.random_flip()), "put normalize last"),
        (lambda: through([], image.random_flip), r"image\.random_flip\(\.\.\.\)"),
    ],
)
def test_a_bad_argument_fails_at_its_call(call, problem):
    with pytest.raises((TypeError, ValueError), match=problem):
        call()
