"""`info`, `head`, `show`, `stats` and `profile`."""

import base64
import gzip
import json
import re
import shutil
from io import BytesIO

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from chains import RECORDS
from PIL import Image
from support import encoded, photo, worst
from writers import saved, tar, tfrecord

import feedline as fl
import feedline.cntk as io

FORMATS = {
    "tree": "image-folder",
    "tree/*/a.png": "files",
    "list.txt": "image-list",
    "cifar.bin": "cifar",
    "ids.ctf": "ctf",
    "ids.cbf": "cbf",
    "ids.txt": "text",
    "ids.txt.gz": "text",
    "ids.csv": "csv",
    "ids.jsonl": "jsonl",
    "ids.parquet": "parquet",
    "ids.arrow": "arrow",
    "ids.feather": "arrow",
    "ids.tfrecord": "tfrecord",
    "ids.tar": "webdataset",
}


@pytest.mark.parametrize("name", FORMATS)
def test_every_command_takes_every_format_by_its_name(feedline, inputs, name):
    about = feedline("info", inputs / name, "--json").json
    assert (about["format"], about["records"]) == (FORMATS[name], RECORDS)
    assert len(feedline("head", inputs / name, "-n", 3).json_lines) == 3
    assert feedline("check", inputs / name) == (0, "", f"{RECORDS} good records, 0 problems\n")
    assert feedline("stats", inputs / name, "--json").json["records"] == RECORDS
    status = feedline("convert", inputs / name, "out.parquet").status
    assert status == 2 if name == "ids.parquet" else pq.read_metadata("out.parquet").num_rows == RECORDS


def test_names_as_data_sets_really_have_them(feedline, inputs, tmp_path):
    copies = {
        "images.gz": ("train-images-idx3-ubyte.gz", "idx"),
        "ids.ctf": ("Train_cntk_text.txt", "ctf"),
        "ids.tfrecord": ("train.tfrecord-00000-of-00001", "tfrecord"),
        "ids.csv": ("IDS.CSV", "csv"),
    }
    saved(tmp_path / "train-labels-idx1-ubyte.gz", gzip.compress((inputs / "labels").read_bytes()))
    for source, (name, format) in copies.items():
        about = feedline("info", shutil.copy(inputs / source, name), "--json").json
        assert (about["format"], len(about["classes"] or ())) == (format, RECORDS * (format == "idx"))


def test_a_folder_is_read_without_its_readme_and_says_so(feedline, tmp_path):
    (tmp_path / "data").mkdir()
    for name in ("a.csv", "README.txt", "LICENSE"):
        saved(tmp_path / "data" / name, "x\n1\n")
    answer = feedline("info", "data", "--json")
    assert (answer.json["format"], "Reading 1 of 3 files" in answer.errors) == ("csv", True)
    assert feedline("info", "data", "--format", "text", "--json").json["records"] == 2


def test_info_of_a_folder_has_the_balance_and_decodes_nothing(feedline, pets):
    (pets / "dog/0.jpg").write_bytes(b"")
    about = feedline("info", pets, "--json").json
    assert about["fields"]["image"] == {"shape": [None, None, 3], "dtype": "uint8", "sparse": False}
    assert [(one["name"], one["records"]) for one in about["classes"]] == [("cat", 3), ("dog", 1), ("eel", 0)]
    assert "0  cat  3   75.0%" in feedline("info", pets).output


@pytest.mark.parametrize(
    ("name", "content", "classes"),
    [
        ("a.csv", "x,Label\n1,b\n2,\n3,b\n", {None: 1, "b": 2}),
        ("a.csv", "x,label\n1,0.5\n2,1\n", None),
        ("a.ctf", "|labels 0 1 0\n|labels 0 1 0\n|labels 1 0 0\n", {0: 1, 1: 2}),
        ("a.ctf", "|labels 7:1\n", {7: 1}),
        ("a.tar", tar({"0.cls": b"3\n", "1.cls": b"3", "2.txt": b""}), {None: 1, "3": 2}),
        ("a.tfrecord", tfrecord([{"image/class/label": 4}] * 2), {4: 2}),
    ],
    ids=range(6),
)
def test_classes_in_records(feedline, tmp_path, name, content, classes):
    found = feedline("info", saved(tmp_path / name, content), "--json").json["classes"]
    assert (found and {one["label"]: one["records"] for one in found}) == classes


def test_info_without_a_path_tells_the_build(feedline):
    about = feedline("info", "--json").json
    assert about["version"] == fl.__version__
    for format, library in (("jpeg", "libjpeg-turbo"), ("png", "libdeflate"), ("webp", "libwebp")):
        assert about[format].startswith(library) == (format in fl._native.IMAGE_LIBRARIES)
    assert about["vector_instructions"] in feedline("info").output


def test_the_environment_selects_a_lower_instruction_set(feedline, monkeypatch):
    monkeypatch.setenv("FEEDLINE_INSTRUCTION_SET", "portable")
    assert feedline("info", "--json").json["vector_instructions"] == "portable"
    monkeypatch.setenv("FEEDLINE_INSTRUCTION_SET", "mmx")
    with pytest.raises(ValueError, match="FEEDLINE_INSTRUCTION_SET must be one of portable, avx2, avx512, not 'mmx'"):
        fl.from_arrays(np.zeros((1, 4, 4, 3), np.uint8)).map(fl.image.resize(2)).peek()


def test_head_summarises_what_is_large_and_passes_options_on(feedline, tmp_path):
    saved(tmp_path / "a.csv", "id;x;name\n007;1,5;Zoë\n008;;b\n".encode("cp1252"))
    assert feedline("head", "a.csv", "-O", "encoding=cp1252", "-O", 'dtypes={"x":"float32"}').json_lines == [
        {"id": "007", "x": 1.5, "name": "Zoë"},
        {"id": "008", "x": None, "name": "b"},
    ]
    saved(tmp_path / "a.tfrecord", tfrecord([{"long": np.arange(100), "short": np.float32([0.1]), "b": [b"\xff"]}]))
    assert feedline("head", "a.tfrecord").json == {
        "b": {"bytes": 1},
        "long": {"shape": [100], "dtype": "int64", "min": 0, "max": 99, "mean": 49.5},
        "short": 0.1,
    }


def flat_picture(value):
    return encoded(np.full((20, 20, 3), value, np.uint8), "PNG")


@pytest.mark.parametrize("name", ["a.tar", "a.tfrecord", "a.parquet", "tables/a.csv"])
def test_pictures_are_found_in_records(feedline, tmp_path, name):
    first, second = flat_picture(51), flat_picture(153)
    saved(tmp_path / "a.tar", tar({"0.png": first, "0.cls": b"0", "1.jpg": second, "1.cls": b"1"}))
    saved(tmp_path / "a.tfrecord", tfrecord([{"image": [first], "label": 0}, {"image": [second], "label": 1}]))
    pq.write_table(pa.table({"image": [{"bytes": first}, {"bytes": second}], "label": [0, 1]}), "a.parquet")
    (tmp_path / "tables").mkdir()
    for file, content in {"0.png": first, "1.png": second, "a.csv": "image,label\n0.png,0\n1.png,1\n"}.items():
        saved(tmp_path / "tables" / file, content)
    found = feedline("stats", name, "--json").json["fields"]["image"]
    assert (found["mean"], found["std"]) == (pytest.approx([0.4] * 3), pytest.approx([0.2] * 3))
    tiles = feedline("show", name, "-o", "sheet.png", "--json").json["pictures"]
    with Image.open("sheet.png") as sheet:
        shown = [sheet.getpixel((90 + 182 * number, 90))[0] for number in range(2)]
    assert shown == [(51, 153)[int(tile["label"])] for tile in tiles]


def test_a_sheet_has_captions_and_augmenting_changes_it(feedline, pets):
    tiles = feedline("show", pets, "-o", "plain.png", "--json").json["pictures"]
    assert sorted(tile["label"] for tile in tiles) == ["cat", "cat", "cat", "dog"]
    assert all(f"/{tile['label']}/" in tile["path"] for tile in tiles)
    feedline("show", pets, "-o", "augmented.png", "--augment")
    with Image.open("plain.png") as first, Image.open("augmented.png") as second:
        plain, augmented = np.asarray(first), np.asarray(second)
    assert plain[183:212].min() < 60
    assert worst(plain[183:212], augmented[183:212]) == 0 < worst(plain, augmented)


def test_stats_agree_with_numpy_far_from_zero(feedline, tmp_path):
    rng = np.random.default_rng(0)
    large, vectors, ragged = 1e9 + rng.normal(size=3000), rng.normal(size=(3000, 3)), [[1], [2, 6]] * 1500
    large[5] = np.nan
    pq.write_table(pa.table({"x": large, "v": list(vectors), "r": ragged, "text": ["a"] * 3000}), "a.parquet")
    found = feedline("stats", "a.parquet", "--json").json["fields"]
    assert list(found) == ["x", "v", "r"]
    for name, values in {"x": large[:, None], "v": vectors, "r": [[1], [2], [6]]}.items():
        assert found[name]["mean"] == pytest.approx(np.nanmean(values, 0), 1e-12)
        assert found[name]["std"] == pytest.approx(np.nanstd(values, 0))
    assert found["x"]["missing"] == 1


def test_stats_count_absent_values_as_missing(feedline, tmp_path):
    saved(tmp_path / "a.jsonl", '{"v": [1], "o": {"x": 1}}\n{"v": null, "o": {"x": null}}\n{}\n')
    found = feedline("stats", "a.jsonl", "--json").json["fields"]
    assert {name: one["missing"] for name, one in found.items()} == {"v": 2, "o.x": 2}


@pytest.mark.parametrize("command", ["info", "head", "check", "stats"])
def test_nesting_works_to_its_limit_and_fails_cleanly_beyond(feedline, tmp_path, command):
    for depth, statuses in {100: [0], 400: [0, 1], 10**5: [1]}.items():
        assert feedline(command, saved(tmp_path / "a.jsonl", '{"a":' * depth + "1" + "}" * depth)).status in statuses


def test_stats_of_sparse_rows_count_their_zeros(feedline, tmp_path):
    saved(tmp_path / "a.ctf", "|x 0:2 |wide 999999:4\n|x 2:4 |wide 0:4\n")
    found = feedline("stats", "a.ctf", "--json").json["fields"]
    assert found["x"] == {"mean": [1, 0, 2], "std": [1, 0, 2], "missing": 0}
    assert found["wide"]["mean"] == pytest.approx([4e-6])


def test_cntk_subtracts_the_mean_file_to_zero(feedline, tmp_path):
    for number in range(3):
        Image.fromarray(photo(10, 12, number)).save(f"{number}.png")
    saved(tmp_path / "a.map", "0.png\t0\n1.png\t0\n2.png\t0\n")
    assert feedline("stats", "a.map", "--mean-file", "mean.xml", "--size", "12x10").status == 0
    steps = [io.transforms.scale(12, 10, 3), io.transforms.mean("mean.xml")]
    streams = io.StreamDefs(x=io.StreamDef("image", transforms=steps))
    with io.MinibatchSource(io.ImageDeserializer("a.map", streams)) as source:
        pictures = source.next_minibatch(3)["x"].asarray()
    assert np.abs(pictures.mean(axis=0)).max() < 1e-3 < pictures.std()


PIPELINE = """
import time, feedline as fl
print("loading")
def slow(number):
    return time.sleep(0.01)
data = fl.from_sequence(range(9)).map(slow)
make = lambda: data
broken = data.map(lambda _: 1 / 0)
"""


def test_profile_of_a_users_pipeline(feedline, tmp_path):
    saved(tmp_path / "own_pipeline.py", PIPELINE)
    answer = feedline("profile", "own_pipeline:data", "--json")
    assert (answer.json["bottleneck"], answer.errors) == ("map(slow)", "loading\n")
    assert "bottleneck: map(slow)" in feedline("profile", "own_pipeline.py:make").output
    status, _, errors = feedline("profile", "own_pipeline:broken")
    assert (status, "own_pipeline.py" in errors, "ZeroDivisionError" in errors) == (1, True, True)
    assert [feedline("profile", one).status for one in ("own_pipeline:no", "no:data", "own_pipeline:fl", "x")] == [
        2
    ] * 4


def test_a_notebook_shows_stages_and_spec_as_text():
    dataset = fl.from_arrays({"<b>": np.zeros((4, 3), np.int8)}).batch(2, True)
    html = dataset._repr_html_()
    assert all(part in html for part in (".batch(", "&lt;b&gt;", "(2, 3)", "int8"))
    assert ("<b>" in html, dataset.epoch) == (False, 0)
    assert "ZeroDivisionError" in dataset.map(lambda _: 1 / 0)._repr_html_()


def thumbnails(dataset):
    html = dataset._repr_html_()
    assert "raises" not in html
    found = re.findall(r'base64,(.*?)"><figcaption><code>(.*?)</code>', html)
    return [(np.asarray(Image.open(BytesIO(base64.b64decode(data)))), caption) for data, caption in found]


def test_a_notebook_shows_pictures_with_their_classes_also_in_normalized_batches(pets):
    (pets / "dog").rename(pets / "d<g")
    ds = fl.read_image_folder(pets).map(fl.image.resize((96, 96)))
    for dataset in (ds, ds.map(fl.image.normalize(0.5, 0.2)).batch(2).batch(2), ds.map(lambda e: tuple(e.values()))):
        shown = thumbnails(dataset)
        assert [caption for _, caption in shown] == ["cat", "cat", "cat", "d&lt;g"]
        assert np.corrcoef(shown[3][0].ravel(), ds[3]["image"].ravel())[0, 1] > 0.98
        assert dataset.epoch == 0
    assert len(thumbnails(ds.repeat())) == 8
    assert thumbnails(fl.from_arrays(np.zeros((4, 5, 3), np.float32))) == []


def test_a_notebook_passes_over_a_bad_picture(pets):
    saved(pets / "cat/1.jpg", b"no image")
    assert len(thumbnails(fl.read_image_folder(pets))) == 3


@pytest.fixture
def coco(tmp_path):
    """In COCO's own layout: a black picture whose object's mask is the lower left half of its box."""
    for name in ("annotations", "val2017"):
        (tmp_path / "coco" / name).mkdir(parents=True)
    Image.new("RGB", (100, 100)).save(tmp_path / "coco/val2017/a.png")
    thing = {"id": 1, "image_id": 1, "category_id": 3, "bbox": [20, 30, 60, 60]}
    content = {
        "images": [{"id": 1, "file_name": "a.png", "height": 100, "width": 100}],
        "annotations": [thing | {"segmentation": [[20, 30, 80, 90, 20, 90]]}],
        "categories": [{"id": 3, "name": "cat"}, {"id": 4, "name": "dog"}],
    }
    return saved(tmp_path / "coco/annotations/instances_val2017.json", json.dumps(content))


def drawn_parts(tile):
    """Whether there is colour on the box's right edge, in the mask, in the rest of the box, and outside it."""
    side = len(tile)
    places = [(0.6, 0.8), (0.8, 0.3), (0.45, 0.7), (0.1, 0.9)]
    return [bool(tile[int(y * side), int(x * side) - 2 : int(x * side) + 2].max() > 60) for y, x in places]


def test_a_notebook_draws_boxes_and_masks(coco):
    ds = fl.read_coco(coco, coco.parents[1] / "val2017", masks=True)
    assert drawn_parts(thumbnails(ds)[0][0]) == [True, True, False, False]
    assert drawn_parts(thumbnails(ds.keep("image", "boxes").batch(1))[0][0]) == [True, False, False, False]
    semantic = ds.map(lambda e: {"image": e["image"], "mask": e["masks"][0]})
    assert drawn_parts(thumbnails(semantic)[0][0]) == [False, True, False, False]


def test_show_draws_boxes_and_masks(feedline, coco, tmp_path):
    for name in ("yolo/images/val", "yolo/labels/val"):
        (tmp_path / name).mkdir(parents=True)
    shutil.copy("coco/val2017/a.png", "yolo/images/val")
    saved(tmp_path / "yolo/labels/val/a.txt", "0 0.5 0.6 0.6 0.6")
    saved(tmp_path / "yolo/classes.txt", "cat")
    for arguments, has_mask in [([coco], True), (["coco"], True), (["yolo", "-O", "split=val"], False)]:
        (caption,) = feedline("show", *arguments, "-o", "a.png", "--force", "--json").json["pictures"]
        assert (caption["label"], caption["path"][-5:]) == ("cat", "a.png")
        with Image.open("a.png") as sheet:
            assert drawn_parts(np.asarray(sheet)[6:294, 6:294]) == [True, has_mask, False, False]
    assert feedline("show", coco, "-o", "b.png", "--augment").status == 0


def test_the_commands_take_coco_and_yolo(feedline, inputs):
    for format, *arguments in [
        ("coco", inputs / "coco.json", "-O", f"root={inputs}/tree"),
        ("yolo", inputs / "yolo"),
        ("yolo", inputs / "yolo/data.yaml"),
    ]:
        about = feedline("info", *arguments, "--json").json
        assert (about["format"], about["records"]) == (format, RECORDS)
        assert about["classes"] == [{"label": 0, "name": "thing", "objects": 22}]
        assert "of 22 to 22 objects" in feedline("info", *arguments).output
        assert [one["boxes"] for one in feedline("head", *arguments, "-n", 2).json_lines] == [[], [[1, 1, 3, 3]]]
        assert feedline("check", *arguments) == (0, "", f"{RECORDS} good records, 0 problems\n")
        assert feedline("stats", *arguments, "--json").json["records"] == RECORDS
    status, _, errors = feedline("info", inputs / "coco.json")
    assert (status, "-O root=" in errors) == (2, True)


def test_json_lines_about_pictures_are_not_taken_for_coco(feedline, tmp_path):
    row = json.dumps({"file_name": "a.jpg", "images": [{}], "annotations": [{"category_id": 1}]})
    assert feedline("info", saved(tmp_path / "a.json", f"{row}\n{row}\n"), "--json").json["format"] == "jsonl"
