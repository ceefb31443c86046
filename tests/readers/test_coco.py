import json
import pickle

import numpy as np
import pytest
from PIL import Image
from pycocotools import mask as coco_masks
from pycocotools.coco import COCO
from support import encoded, photo, run
from writers import saved

import feedline as fl
from feedline import _native, image

pytestmark = pytest.mark.filterwarnings("ignore:__array__ implementation doesn't accept a copy")  # pycocotools'


def polygon(rng, height, width):
    """Some reach outside the picture, repeat a point, or lie where rounding decides."""
    reach = rng.choice([0, 0, 0.2, 3])
    points = rng.uniform(-reach, 1 + reach, (rng.integers(3, 12), 2)) * (width, height)
    points = points.round(rng.choice([0, 1, 2, 12]))
    return np.repeat(points, rng.choice([1, 1, 1, 2], len(points)), axis=0).ravel().tolist()


def segmentation(rng, height, width):
    if (kind := rng.integers(6)) > 1:
        return [polygon(rng, height, width) for _ in range(rng.choice([1, 1, 3]))]
    mask = photo(height, width, rng.integers(99))[..., 0] >= rng.choice([0, 100, 150, 256])
    if kind:
        code = coco_masks.encode(np.asfortranarray(mask, np.uint8))
        return code | {"counts": code["counts"].decode()}
    changes = np.flatnonzero(np.diff(mask.T.ravel(), prepend=False))
    return {"counts": np.diff([0, *changes, mask.size]).tolist(), "size": [height, width]}


@pytest.fixture(scope="module")
def generated(tmp_path_factory):
    folder, rng = tmp_path_factory.mktemp("coco"), np.random.default_rng(0)
    images, annotations = [], []
    for number, own in enumerate(rng.permutation(9999)[:40].tolist()):
        height, width = rng.integers(1, 300 if number % 4 else 6, 2).tolist()
        saved(folder / f"{own}.jpg", encoded(photo(height, width)))
        images.append({"id": own, "file_name": f"{own}.jpg", "height": height, "width": width})
        for _ in range(number % 5 * 15):
            shape = segmentation(rng, height, width)
            annotations.append(
                {
                    "segmentation": shape,
                    "iscrowd": int(isinstance(shape, dict)),
                    "image_id": own,
                    "bbox": rng.uniform(0, 99, 4).round(2).tolist(),
                    "category_id": int(rng.choice([90, 1, 13])),
                    "keypoints": rng.integers(0, 3, 6).tolist(),
                    "id": 900_000_000_000 + len(annotations),
                }
            )
    rng.shuffle(annotations)
    categories = [{"id": own, "name": f"kind {own}"} for own in (90, 1, 13, 27)]
    content = {"info": {"year": 2017}, "images": images, "annotations": annotations, "categories": categories}
    return saved(folder / "instances.json", json.dumps(content))


def test_it_agrees_with_pycocotools(generated):
    ds, theirs = fl.read_coco(generated, generated.parent, masks=True, keypoints=True), COCO(generated)
    assert (ds.category_ids, ds.classes) == ([1, 13, 27, 90], ["kind 1", "kind 13", "kind 27", "kind 90"])
    for sample, about in zip(ds, theirs.loadImgs(theirs.getImgIds()), strict=True):
        objects, size = theirs.imgToAnns[about["id"]], (about["height"], about["width"])
        assert (sample["image_id"], tuple(sample["original_size"])) == (about["id"], size)
        boxes = [[x, y, x + width, y + height] for x, y, width, height in (one["bbox"] for one in objects)]
        with Image.open(generated.parent / about["file_name"]) as picture:
            expected = {
                "image": np.asarray(picture),
                "boxes": np.float32(boxes).reshape(-1, 4),
                "labels": np.int64([ds.category_ids.index(one["category_id"]) for one in objects]),
                "iscrowd": np.int64([one["iscrowd"] for one in objects]),
                "keypoints": np.float32([one["keypoints"] for one in objects]).reshape(-1, 2, 3),
                "masks": np.uint8(list(map(theirs.annToMask, objects))).reshape(-1, *size),
            }
        for name, array in expected.items():
            np.testing.assert_array_equal(sample[name], array, name, strict=True)


def test_padded_batches_are_the_same_from_processes(generated):
    joint = image.together(image.letterbox(16), image.random_flip(), boxes="boxes", box_fields=["labels", "iscrowd"])
    ds = fl.read_coco(generated, generated.parent, masks=True).shuffle().take(12)
    ds = ds.map(lambda masks: masks.sum(), field="masks").rename(masks="area").map(joint)
    ds = ds.padded_batch(4, pad_value={"boxes": 0, "labels": -1, "iscrowd": 0})
    with ds.prefetch(workers=1, executor="processes") as parallel:
        assert run(parallel) == run(ds)


def test_the_annotations_travel_as_arrays_beside_a_small_pickle(generated):
    buffers, source = [], fl.read_coco(generated, generated.parent, masks=True)._node.source
    assert len(pickle.dumps(source, 5, buffer_callback=buffers.append)) < 3000 < sum(len(one.raw()) for one in buffers)


def test_masks_that_are_dropped_are_never_drawn(generated, monkeypatch):
    ds = fl.read_coco(generated, generated.parent, masks=True)
    monkeypatch.delattr(_native, "paint_masks")
    assert ds.element_spec["masks"] == fl.TensorSpec((None, None, None), np.uint8)
    assert sum(len(one["labels"]) for one in ds.shuffle().keep("labels")) == 1200


def small(annotation=(), picture=(), **lists):
    thing = {"id": 77, "image_id": 5, "category_id": 2, "bbox": [1, 2, 3, 4], "segmentation": [[1, 2, 4, 2, 4, 6]]}
    return {
        "images": [{"id": 5, "file_name": "in/é.jpg", "height": 8, "width": 6} | dict(picture)],
        "categories": [{"id": 2, "name": "cat", "keypoints": ["nose"]}],
        "annotations": [thing | {"keypoints": [1, 2, 2]} | dict(annotation)],
    } | lists


@pytest.fixture
def read(tmp_path):
    (tmp_path / "in").mkdir()
    saved(tmp_path / "in/é.jpg", encoded(photo(8, 6)))

    def read(content, **options):
        path = saved(tmp_path / "a.json", json.dumps(content) if isinstance(content, dict) else content)
        return fl.read_coco(path, tmp_path, **{"masks": True, "keypoints": True} | options)

    return read


def test_files_as_tools_write_them(read):
    text, clean = json.dumps(small(), indent=2, ensure_ascii=False), run(read(small()))
    for content in [
        text.replace("\n", "\r\n").encode("utf-8-sig") + b"\r\n\r\n",
        text.encode("utf-16"),
        json.dumps(small(), sort_keys=True, separators=",:"),
        small({"image_id": "5", "category_id": 2.0, "iscrowd": False, "area": np.nan, "attributes": {"bbox": [{}]}}),
        small(picture={"id": "5", "file_name": "in\\é.jpg", "height": 8.0, "width": "6"}),
    ]:
        assert run(read(content)) == clean
    assert read(small({"image_id": "005"}, {"id": "005"}))[0]["image_id"] == "005"


def test_a_file_without_annotations_gives_pictures_without_objects(read):
    sample = read({"images": small()["images"]})[0]
    assert (sample["boxes"].shape, sample["masks"].shape) == ((0, 4), (0, 8, 6))


def test_objects_without_keypoints_get_unlabelled_ones(read):
    content = small()
    content["annotations"].append({"image_id": 5, "category_id": 2, "bbox": [0, 0, 1, 1]})
    assert read(content, masks=False)[0]["keypoints"].tolist() == [[[1, 2, 2]], [[0, 0, 0]]]


@pytest.mark.parametrize(
    ("field", "value", "problem"),
    [
        ("image_id", 6, "is not among the images"),
        ("category_id", "cat", "is not among the categories"),
        ("bbox", [1, 2, 3], "is not left, top"),
        ("bbox", [1, 2, 3, np.nan], "is not left, top"),
        ("bbox", [1, 2, -3, 4], "negative"),
        ("iscrowd", 2, "neither 0 nor 1"),
        ("segmentation", [], "is empty"),
        ("segmentation", [[1, 2, 3, 4, 5, 6, 7]], "neither a list of polygons"),
        ("segmentation", [[1, 2, 3, 4, 5, 1e30]], "neither a list of polygons"),
        ("segmentation", {"size": [8, 6], "counts": [49, -1]}, "nor a run-length code"),
        ("segmentation", {"size": [8, 6], "counts": "o"}, "nor a run-length code"),
        ("segmentation", {"size": [6, 8], "counts": [48]}, "not the height and width"),
        ("segmentation", {"size": [8, 6], "counts": [40, 9]}, "do not fill"),
        ("keypoints", [1, 2], "x, y and visibility"),
        ("keypoints", [1] * 6, "as many points"),
    ],
)
def test_a_bad_annotation_names_its_file_and_id(read, tmp_path, field, value, problem):
    with pytest.raises(fl.DataError, match=f"a.json: annotation 77: its {field} .*{problem}") as caught:
        read(small({field: value}))
    assert caught.value.path == str(tmp_path / "a.json")
    if field in ("segmentation", "keypoints"):
        assert len(read(small({field: value}), masks=False, keypoints=False)) == 1


@pytest.mark.parametrize(
    ("content", "problem"),
    [
        ("", "empty"),
        (json.dumps(small())[:-1], "cut off"),
        ('{\n"images": [],,}', "line 2, column 14"),
        ('[{"image_id": 1}]', "results"),
        ({"annotations": []}, "'images'"),
        (small(images=small()["images"] * 2), "image id 5 is used twice"),
        (small(picture={"height": 0}), "image 5 has the height 0"),
        (small(picture={"file_name": "simplecache::file://a.jpg"}), "image 5 has the file_name"),
        (small({"keypoints": []}), "none of its annotations has keypoints"),
    ],
    ids=lambda value: value if isinstance(value, str) and len(value) < 30 else "",
)
def test_a_bad_file_is_named(read, content, problem):
    with pytest.raises(fl.DataError, match=f"a.json: .*{problem}"):
        read(content)


@pytest.mark.parametrize(
    ("format", "options"),
    [
        ("jpeg", {}),
        ("jpeg", {"progressive": True}),
        ("png", {}),
        ("webp", {}),
        ("webp", {"lossless": True}),
        ("bmp", {}),
    ],
)
def test_a_picture_of_another_size_is_an_error_also_after_a_resize(read, tmp_path, format, options):
    ds = read(small()).map(image.resize((4, 4))).batch(1)
    saved(tmp_path / "in/é.jpg", encoded(photo(8, 6), format, **options))
    assert len(run(ds)) == 1
    saved(tmp_path / "in/é.jpg", encoded(photo(16, 12), format, **options))
    with pytest.raises(fl.DataError, match=r"é.jpg \(image 5 of .*a.json\).*\[16, 12\], but .* for \[8, 6\]"):
        run(ds)


def test_annotations_belong_to_the_stored_pixels(read, tmp_path):
    plain, exif = read(small())[0]["image"], Image.Exif()
    exif[0x0112] = 6
    saved(tmp_path / "in/é.jpg", encoded(photo(8, 6), exif=exif))
    assert np.array_equal(read(small())[0]["image"], plain)
    with pytest.raises(fl.DataError, match="EXIF"):
        read(small(picture={"height": 6, "width": 8}))[0]


def test_labels_need_no_pictures_and_a_missing_one_is_named(read):
    ds = read(small(picture={"file_name": "absent.jpg"}))
    assert run(ds.keep("labels")) == [{"labels": [0]}]
    with pytest.raises(fl.DataError, match=r"absent.jpg \(image 5 of"):
        ds[0]
