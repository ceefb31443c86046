import numpy as np
import pytest
from support import encoded, photo, run

import feedline as fl
from feedline import image
from feedline.image import _pillow

PHOTOS = [photo(40 + n, 60, n) for n in range(5)]
CROP = image.random_resized_crop(8), image.random_flip()


def files(format="JPEG"):
    return fl.from_sequence([{"image": encoded(one, format), "n": n} for n, one in enumerate(PHOTOS)]).map(
        image.decode()
    )


@pytest.mark.parametrize("format", ["JPEG", "PNG", "BMP"])
def test_each_view_is_what_its_recipe_gives_alone(format):
    recipes = {
        "small": (image.resize((20, 30)), image.normalize(0.5, 0.2)),
        "middle": (image.center_crop(9), image.gaussian_blur(3, 1), image.grayscale()),
        "whole": (),
    }
    made = run(files(format).map(image.views(**recipes)))
    assert list(made[0]) == [*recipes, "n"]
    for name, recipe in recipes.items():
        alone = files(format).map(*recipe) if recipe else files(format)
        assert [one[name] for one in made] == [one["image"] for one in run(alone)]


def test_views_draw_apart_and_alike_in_batches_and_alone():
    def views():
        return files().map(image.views(first=CROP, several=[CROP] * 3))

    (batch,) = views().batch(5)
    assert batch["several"].shape == (5, 3, 8, 8, 3)
    assert len({one.tobytes() for one in [*batch["first"], *batch["several"].reshape(15, -1)]}) == 20
    assert [one["several"] for one in run(views())] == batch["several"].tolist()
    assert views().keep("first").batch(5).peek()["first"].tolist() == batch["first"].tolist()
    assert views().element_spec["several"] == fl.TensorSpec((3, 8, 8, 3), np.uint8)


def test_a_file_is_decoded_once(monkeypatch):
    decoded, decode = [], _pillow.decode
    monkeypatch.setattr(_pillow, "decode", lambda data, how: decoded.append(data) or decode(data, how))
    assert len(list(files("BMP").map(image.views(a=CROP, b=CROP, c=[CROP] * 4)).batch(5))) == 1
    assert len(decoded) == 5
    sample = {"image": encoded(PHOTOS[0], "BMP"), "boxes": [[1, 1, 30, 30]]}
    assert len(list(fl.from_sequence([sample]).map(image.decode(), image.together(*CROP, boxes="boxes")).batch(1))) == 1
    assert len(decoded) == 6


@pytest.mark.parametrize(
    ("recipes", "error", "message"),
    [
        ({}, TypeError, "at least one"),
        ({"a": (abs,)}, TypeError, "built-in transforms"),
        ({"n": CROP}, ValueError, "have already"),
        ({"a": [CROP, (image.center_crop(4),)]}, ValueError, "one shape"),
        ({"a": [CROP, (*CROP, image.normalize(0, 1))]}, ValueError, "one type and layout"),
        ({"a": (image.channels_first(), *CROP)}, ValueError, "cannot follow"),
    ],
)
def test_refusals(recipes, error, message):
    with pytest.raises(error, match=message):
        files().map(image.views(**recipes)).peek()
