import os

import numpy as np
import pytest
from support import encoded, photo

import feedline as fl
from feedline import image


def tree(root, *names):
    for number, name in enumerate(names):
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_bytes(encoded(np.full((2, 3, 3), number, np.uint8), "PNG"))
    return root


def listed(dataset):
    return [(int(record["image"][0, 0, 0]), record.get("label")) for record in dataset]


def test_classes_and_files_are_in_bytewise_order(tmp_path):
    names = [
        "Zebra/b.png",
        "ant/10.JPEG",
        "ant/2.Png",
        "ant/deep/a.webp",
        "ant2/x.jpg",
        "été/猫.png",
        os.fsdecode(b"\xff/\xfe.png"),
    ]
    dataset = fl.read_image_folder(tree(tmp_path, *names), with_path=True)
    assert (
        dataset.classes == dataset.shuffle().batch(2).classes == ["Zebra", "ant", "ant2", "été", os.fsdecode(b"\xff")]
    )
    assert listed(dataset) == list(enumerate([0, 1, 1, 1, 2, 3, 4]))
    assert dataset.column("path") == [str(tmp_path / name) for name in names]
    assert dataset.element_spec == {
        "image": fl.TensorSpec((None, None, 3), "uint8"),
        "label": fl.TensorSpec((), "int64"),
        "path": fl.TensorSpec((), str),
    }


def test_hidden_files_and_other_kinds_are_passed_over(tmp_path):
    junk = [
        "a/._1.jpg",
        "a/Thumbs.db",
        "a/jpg",
        "notes.txt",
        ".ipynb_checkpoints/1.png",
        "__MACOSX/a/1.png",
        "a/.x/1.png",
    ]
    dataset = fl.read_image_folder(tree(tmp_path, "a/1.jpg", *junk))
    assert (dataset.classes, listed(dataset)) == (["a"], [(0, 0)])


def test_a_flat_folder_has_no_labels(tmp_path):
    dataset = fl.read_image_folder(tree(tmp_path, "1.png", "2.png", "annotations/1.xml"))
    assert (dataset.classes, listed(dataset)) == ([], [(0, None), (1, None)])


def test_an_empty_class_keeps_its_number(tmp_path):
    assert listed(fl.read_image_folder(tree(tmp_path, "a/1.png", "c/1.png", "b/.keep"))) == [(0, 0), (1, 2)]


def test_classes_choose_and_number_the_folders(tmp_path):
    tree(tmp_path, "a/1.png", "b/1.png", "c/1.png", "cover.png")
    assert listed(fl.read_image_folder(tmp_path, classes=["c", "a"])) == [(2, 0), (0, 1)]
    assert listed(fl.read_image_folder(tmp_path, classes=["absent", "a", "b", "c"])) == [(0, 1), (1, 2), (2, 3)]
    with pytest.raises(ValueError, match=r"'bb'.*'b'.*misspelt"):
        fl.read_image_folder(tmp_path, classes=["a", "bb", "c"])
    with pytest.raises(ValueError, match=r"outside them \(cover.png\).*classes="):
        fl.read_image_folder(tmp_path)


def test_links_are_followed_but_not_around_a_loop(tmp_path):
    tree(tmp_path, "elsewhere/1.png", "root/a/1.png")
    (tmp_path / "root/b").symlink_to(tmp_path / "elsewhere")
    (tmp_path / "root/a/up").symlink_to(tmp_path / "root")
    assert listed(fl.read_image_folder(tmp_path / "root")) == [(1, 0), (0, 1)]


@pytest.mark.parametrize(
    ("make", "problem"), [(lambda path: path.symlink_to("gone"), "No such file"), (os.mkfifo, "not a regular file")]
)
def test_an_entry_that_cannot_be_read_is_an_error_and_no_hang(make, problem, tmp_path):
    make(tmp_path / "1.jpg")
    with pytest.raises(fl.DataError, match=rf"1\.jpg: .*{problem}"):
        list(fl.read_image_folder(tmp_path))


def test_a_later_change_of_directory_does_no_harm(tmp_path, monkeypatch):
    monkeypatch.chdir(tree(tmp_path, "photos/1.png"))
    dataset = fl.read_image_folder("photos")
    monkeypatch.chdir("/")
    assert listed(dataset) == [(0, None)]


def test_labels_are_had_without_decoding(tmp_path):
    tree(tmp_path, "a/1.png", "b/1.png").joinpath("b/1.png").write_bytes(b"broken")
    dataset = fl.read_image_folder(tmp_path).map(image.resize(4))
    assert dataset.column("label").tolist() == dataset.keep("label").batch(2).peek()["label"].tolist() == [0, 1]


def test_the_main_job(tmp_path):
    for number in range(10):
        (tmp_path / f"{number % 3}").mkdir(exist_ok=True)
        (tmp_path / f"{number % 3}/{number}.jpg").write_bytes(encoded(photo(90 + 70 * number, 300, number)))
    train = (
        fl.read_image_folder(tmp_path)
        .shuffle(seed=1)
        .map(
            image.random_resized_crop(64), image.random_flip(), image.normalize(image.IMAGENET_MEAN, image.IMAGENET_STD)
        )
        .batch(4, drop_remainder=True)
    )
    assert train.output_shapes == {"image": (4, 3, 64, 64), "label": (4,)}
    assert train.output_types == {"image": np.float32, "label": np.int64}
    expected = [batch["image"].tobytes() for batch in train]
    for options in ({"workers": 1}, {"workers": 7}, {"executor": "processes"}):
        assert [batch["image"].tobytes() for batch in train.prefetch(**options)] == expected
    assert len(set(expected)) == 2


def test_mistakes_fail_at_the_call(tmp_path):
    with pytest.raises(FileNotFoundError, match="absent"):
        fl.read_image_folder(tmp_path / "absent")
    with pytest.raises(ValueError, match=f"{tmp_path} has no images"):
        fl.read_image_folder(tmp_path)
    with pytest.raises(NotADirectoryError, match=r"1\.png"):
        fl.read_image_folder(tree(tmp_path, "1.png") / "1.png")
    with pytest.raises(TypeError, match="grey"):
        fl.read_image_folder(tmp_path, grey=True)
    with pytest.raises(TypeError, match="classes must be a list"):
        fl.read_image_folder(tmp_path, classes="ab")
