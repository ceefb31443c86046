"""Masks, instance masks and keypoints stay on what they mark."""

import numpy as np
import pytest
from PIL import Image
from support import encoded, run

import feedline as fl
from feedline import image

GEOMETRIES = [
    (image.scale_jitter(64, (0.6, 2), "nearest"), image.random_crop(48, pad_if_needed=True), image.random_flip()),
    (image.random_zoom_out(), image.random_iou_crop(), image.resize((50, 40), "nearest")),
    (image.random_rot90(), image.random_vertical_flip(), image.pad((1, 2, 3, 4))),
    (image.one_of(image.random_rotation(40, expand=True), image.random_shortest_size((30, 50), None, "nearest")),),
]
BOXES = [[2, 3, 14, 15], [20, 18, 36, 29]]
FIELDS = {"boxes": "boxes", "box_fields": "labels", "instance_masks": "masks"}


def scene(count=2):
    """Object n has the grey level 100 * (n + 1), and a keypoint in its middle."""
    masks = np.zeros((count, 30, 40), bool)
    for mask, (left, top, right, bottom) in zip(masks, BOXES, strict=False):
        mask[top:bottom, left:right] = True
    levels = np.tensordot([100, 200][:count], masks, 1).astype(np.uint8)
    points = [[[(left + right) / 2, (top + bottom) / 2, 2]] for left, top, right, bottom in BOXES[:count]]
    fields = {"boxes": BOXES[:count], "labels": np.arange(count), "masks": masks, "points": points}
    return {"image": np.dstack([levels, levels, levels * 0 + 9]), "mask": levels, **fields}


@pytest.mark.parametrize("geometry", GEOMETRIES)
def test_all_annotations_follow_the_picture(geometry):
    joint = image.together(*geometry, **FIELDS, masks="mask", mask_fill=255, keypoints="points", keypoint_flip=[0])
    seen = 0
    for one in fl.from_sequence([scene()]).repeat(60).map(joint):
        levels, is_padding = one["image"][..., 0], one["image"][..., 2] == 0
        assert np.array_equal(one["mask"], np.where(is_padding, 255, levels))
        for label, mask, box, ((x, y, visible),) in zip(
            *map(one.get, ["labels", "masks", "boxes", "points"]), strict=True
        ):
            assert np.array_equal(mask, levels == 100 * (label + 1))
            rows, columns = np.nonzero(mask)
            assert ((box[:2] - 2 <= np.c_[columns, rows]) & (np.c_[columns, rows] <= box[2:] + 2)).all()
            assert mask[min(int(y), len(mask) - 1), min(int(x), mask.shape[1] - 1)] if visible else x == y == 0
            seen += bool(visible)
    assert seen > 30


def test_a_field_of_objects_that_is_left_out_gets_a_warning():
    with pytest.warns(UserWarning, match="leaves 'masks' as it is.*instance_masks="):
        image.apply(scene(), image.together(image.center_crop(9), boxes="boxes", box_fields="labels"))


def test_mirrored_keypoints_change_places():
    sample = {"image": np.zeros((8, 10, 3), np.uint8), "points": [[[1, 2, 2], [7, 3, 1], [5, 5, 0]]]}
    flip = image.together(image.random_flip(1), keypoints="points", keypoint_flip=[1, 0, 2])
    assert image.apply(sample, flip)["points"][0, :2].tolist() == [[3, 3, 1], [9, 2, 2]]
    assert image.apply(sample, flip, flip)["points"][0, :2].tolist() == sample["points"][0][:2]
    with pytest.raises(ValueError, match="keypoint_flip"):
        image.together(image.random_apply(image.random_flip()), keypoints="points")


@pytest.mark.parametrize("side", ["left", "right"])
@pytest.mark.parametrize("geometry", GEOMETRIES[::3])
def test_instance_masks_are_padded_as_arrays_are(geometry, side):
    scenes = fl.from_sequence([scene(n % 3) for n in range(12)]).keep("image", *FIELDS.values())
    moved = scenes.map(image.together(*geometry, **FIELDS))
    arrays = fl.from_sequence(list(moved))
    moved.set_epoch(0)
    options = {"pad_value": {"masks": True, "boxes": 0, "labels": -1}, "side": side}
    assert run(moved.padded_batch(3, **options)) == run(arrays.padded_batch(3, **options))


@pytest.mark.parametrize(("mode", "bits"), [("L", 8), ("P", 8), ("P", 4), ("P", 1), ("1", 1)])
def test_a_png_mask_keeps_its_stored_values(mode, bits):
    values = np.random.default_rng(0).integers(0, 2**bits, (21, 37), np.uint8)
    mask = Image.fromarray(values.astype(bool)) if mode == "1" else Image.frombytes(mode, (37, 21), values.tobytes())
    if mode == "P":
        mask.putpalette([(7 * n + 3) % 256 for n in range(3 * 2**bits)])
    (turned := Image.Exif())[0x0112] = 6
    for options, expected in [({}, values), ({"exif": turned}, np.rot90(values, -1))]:
        decoded = image.apply(encoded(mask, "PNG", **options), image.decode(mode="raw"))
        assert (decoded.dtype, decoded[..., 0].tolist()) == (np.uint8, expected.tolist())
