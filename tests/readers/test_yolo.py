import numpy as np
import pytest
from PIL import Image
from support import encoded, photo, run
from writers import saved

import feedline as fl

PICTURE, LINE, BOX = encoded(photo(20, 40)), "1 0.5 0.25 0.5 0.1\n", [10, 4, 30, 6]
USUAL = {"images/val/a.jpg": PICTURE, "labels/val/a.txt": LINE}
NAMES = "names: [cat, dog]\n"


@pytest.fixture
def write(tmp_path):
    def write(files):
        for name, content in files.items():
            (tmp_path / "set" / name).parent.mkdir(parents=True, exist_ok=True)
            saved(tmp_path / "set" / name, content)
        return tmp_path / "set"

    return write


def test_boxes_polygons_and_pictures_without_objects(write):
    files = {f"images/train/{name}.jpg": PICTURE for name in ("a.1", "b", "deep/c")}
    files |= {"labels/train/a.1.txt": LINE + "0 0.25 0.5 0.75 0.1 0.5 1\n", "labels/train/deep/c.txt": ""}
    ds = fl.read_yolo(write(files))
    first, *others = ds
    assert list(first) == ["image", "boxes", "labels", "image_id", "original_size"]
    np.testing.assert_array_equal(first["boxes"], np.float32([BOX, [10, 2, 30, 20]]), strict=True)
    np.testing.assert_array_equal(first["labels"], np.int64([1, 0]), strict=True)
    assert (first["image"].shape, first["original_size"].tolist(), ds.classes) == ((20, 40, 3), [20, 40], ["0", "1"])
    assert [(one["image_id"], one["boxes"].shape) for one in others] == [(1, (0, 4)), (2, (0, 4))]
    assert not hasattr(ds, "category_ids")


LAYOUTS = {
    "folders": ("", USUAL | {"classes.txt": "cat\r\ndog\r\n\r\n"}),
    "ultralytics": (
        "data.yaml",
        USUAL | {"data.yaml": "path: ../datasets/x\nval: images/val\nnames: {1: dog, 0: cat}"},
    ),
    "another machine's": ("", USUAL | {"data.yaml": "path: C:\\sets\\x\nval: [images\\val]\n" + NAMES}),
    "yaml elsewhere": ("cfg/x.yml", USUAL | {"cfg/x.yml": "path: ..\nval: images/val\n" + NAMES}),
    "roboflow": (
        "",
        {"valid/images/a.jpg": PICTURE, "valid/labels/a.txt": LINE, "data.yaml": "val: ../valid/images\n" + NAMES},
    ),
    "split first": ("", {"valid/images/a.jpg": PICTURE, "valid/labels/a.txt": LINE, "data.yaml": "nc: 2\n" + NAMES}),
    "list": ("", USUAL | {"data.yaml": "val: some.txt\n" + NAMES, "some.txt": "\ufeff.\\images\\val\\a.jpg \r\n\r\n"}),
    "darknet": ("x.txt", {"obj/a.jpg": PICTURE, "obj/a.txt": LINE, "x.txt": "obj/a.jpg", "obj.names": "cat\ndog"}),
    "windows": (
        "",
        USUAL
        | {
            "labels/val/a.txt": "\ufeff\r\n1.0\t0.5  .25 5e-1 0.1 \r\n\r\n",
            "data.yaml": "\ufeffnames:\r\n- cat\r\n- dog",
        },
    ),
    "pose": ("", USUAL | {"labels/val/a.txt": LINE[:-1] + " 1 1 0 0", "data.yaml": "kpt_shape: [2, 2]\n" + NAMES}),
}


@pytest.mark.parametrize("layout", LAYOUTS)
def test_every_usual_layout_gives_the_same(write, layout):
    name, files = LAYOUTS[layout]
    ds = fl.read_yolo(write(files) / name, "val")
    assert (run(ds.keep("boxes", "labels")), ds.classes) == ([{"boxes": [BOX], "labels": [1]}], ["cat", "dog"])


def test_a_set_without_splits_is_for_training_only(write):
    folder = write({"images/a.jpg": PICTURE, "labels/a.txt": LINE})
    assert fl.read_yolo(folder)[0]["boxes"].tolist() == [BOX]
    with pytest.raises(FileNotFoundError, match="no images of the split 'val'"):
        fl.read_yolo(folder, "val")


def test_another_split_is_never_read_in_place_of_a_missing_one(write):
    with pytest.raises(FileNotFoundError, match="no images of the split 'train'"):
        fl.read_yolo(write(USUAL))


def test_only_a_test_split_may_lack_all_labels(write):
    folder = write({"images/train/a.jpg": PICTURE, "images/test/a.jpg": PICTURE})
    assert fl.read_yolo(folder, "test")[0]["labels"].shape == (0,)
    with pytest.raises(fl.DataError, match=r"has a label file, such as .*labels/train/a.txt"):
        fl.read_yolo(folder)


@pytest.mark.parametrize("format", ["jpeg", "png", "webp", "tiff"])
def test_boxes_belong_to_the_upright_picture(write, format):
    files = {}
    for orientation in range(1, 9):
        (exif := Image.Exif())[0x0112] = orientation
        files[f"images/train/{orientation}.{format}"] = encoded(photo(20, 40), format, exif=exif)
        files[f"labels/train/{orientation}.txt"] = "0 0.5 0.5 1 1"
    sizes = [(20, 40)] * 4 + [(40, 20)] * 4
    for sample, (height, width) in zip(fl.read_yolo(write(files)), sizes, strict=True):
        assert sample["image"].shape[:2] == tuple(sample["original_size"]) == (height, width)
        assert sample["boxes"].tolist() == [[0, 0, width, height]]


def test_a_bad_picture_fails_in_its_place(write):
    ds = fl.read_yolo(write(USUAL | {"images/val/b.jpg": PICTURE[:30]}), "val")
    with pytest.raises(fl.DataError, match=r"b\.jpg"):
        ds.keep("boxes")[1]
    assert [one["image_id"] for one in ds.skip_errors()] == [0]


@pytest.mark.parametrize(
    ("line", "problem"),
    [
        ("cat 0.5 0.5 0.1 0.1", "expected numbers"),
        ("0 0,5 0,5 0,1 0,1", "expected numbers"),
        ("0 0.5 0.5 nan 0.1", "expected numbers"),
        ("2 0.5 0.5 0.1 0.1", "class 2 is not an integer from 0 to 1"),
        ("0.5 0.5 0.5 0.1 0.1", "class 0.5"),
        ("0 0.5 0.5 0.1 0.1 0.9", "5 numbers"),
        ("0 20 10 8 4", "from 0 to 1"),
        ("0 0.5 0.5 -0.1 0.1", "from 0 to 1"),
    ],
)
def test_a_bad_label_names_its_file_and_line(write, line, problem):
    folder = write(USUAL | {"labels/val/a.txt": f"{LINE}\n{line}", "data.yaml": NAMES})
    with pytest.raises(fl.DataError, match=f"a.txt, line 3: .*{problem}") as caught:
        fl.read_yolo(folder, "val")
    assert caught.value.path == str(folder / "labels/val/a.txt")


@pytest.mark.parametrize(
    ("text", "problem"),
    [
        ("names: [cat", "not plain YAML"),
        ("- cat", "must have entries"),
        ("nc: 3\n" + NAMES, "nc is 3, but there are 2 names"),
        ("names: {1: cat, 2: dog}", "numbers from 0 to 1"),
        ("names: [yes, no]", "put it in quotes"),
        ("train: images/val", r"no split 'val', but \['train'\]"),
        ("val: 3", "val must be a path"),
    ],
)
def test_a_bad_yaml_file_is_named(write, text, problem):
    with pytest.raises(fl.DataError, match=f"data.yaml: .*{problem}"):
        fl.read_yolo(write(USUAL | {"data.yaml": text}), "val")


def test_the_yaml_file_is_never_run(write, tmp_path):
    mark = tmp_path / "ran"
    folder = write(USUAL | {"data.yaml": f"train: absent\nval: images/val\ndownload: open('{mark}', 'w')"})
    assert len(fl.read_yolo(folder, "val")) == 1
    with pytest.raises(FileNotFoundError, match="never runs the download entry"):
        fl.read_yolo(folder)
    with pytest.raises(fl.DataError, match="not plain YAML"):
        fl.read_yolo(write({"data.yaml": f"names: !!python/object/apply:os.mkdir ['{mark}']"}), "val")
    assert not mark.exists()
