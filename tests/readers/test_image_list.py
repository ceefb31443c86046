import numpy as np
import pytest
from support import encoded

import feedline as fl


@pytest.fixture
def folder(tmp_path):
    (tmp_path / "my pics").mkdir()
    for level, name in enumerate(["a.png", "é 2.png"]):
        (tmp_path / "my pics" / name).write_bytes(encoded(np.full((1, 1), level, np.uint8), "PNG"))
    return tmp_path


def read(folder, text, encoding="utf-8"):
    (folder / "list.txt").write_bytes(text.encode(encoding))
    return [
        (record["image"].item(), record["label"]) for record in fl.read_image_list(folder / "list.txt", mode="gray")
    ]


@pytest.mark.parametrize(
    "text",
    [
        "my pics/a.png\t7\nmy pics/é 2.png\t-1\n",
        "\ufeffmy pics/a.png\t7\r\nmy pics/é 2.png\t-1",
        "\n\nmy pics/a.png\t7\t\t\n \t\n my pics/é 2.png \t -1 \n\n",
        "my pics\\a.png\t007\r.\\my pics\\é 2.png\t-1\r",
        '"my pics/a.png"\t"7"\n.../my pics/é 2.png\t-1\n',
        "{folder}/my pics/a.png\t+7.0\n{folder}/my pics/é 2.png\t-1\n",
    ],
)
def test_lists_as_people_save_them(folder, text):
    assert read(folder, text.format(folder=folder)) == [(0, 7), (1, -1)]


def test_the_working_directory_comes_first(folder, monkeypatch):
    (folder / "a.png").write_bytes(encoded(np.full((1, 1), 9, np.uint8), "PNG"))
    assert read(folder, "a.png\t0") == [(9, 0)]
    monkeypatch.chdir(folder / "my pics")
    (folder / "b.png").write_bytes(encoded(np.full((1, 1), 8, np.uint8), "PNG"))
    assert read(folder, "b.png\t0\na.png\t0\nb.png\t0") == [(8, 0), (0, 0), (8, 0)]


@pytest.mark.parametrize(
    ("text", "problem"),
    [
        ("path\tlabel\na.png\t1", "line 1: the label 'label' is not an integer; the file must have no header"),
        ("a.png\t1\n\na.png\t1.7", "line 3: the label '1.7'"),
        ("a.png\t1_0", "line 1: the label"),
        ("a.png\t" + "9" * 30, "line 1: the label"),
        ("a.png 1", "line 1: expected a path, one tab and a label"),
        ("a.png\t1\t2", "line 1: expected"),
        ("\t1", "line 1: expected"),
        ("x" * 200_000, "line 1: field larger than field limit"),
        ("\n", "lists no images"),
        ("my pics/a.png\t1\nabsent.png\t2", r"absent.png \(line 2 of .*list.txt\): No such file"),
    ],
    ids=range(10),
)
def test_a_bad_line_is_named(folder, text, problem):
    with pytest.raises(fl.DataError, match=problem):
        read(folder, text)


def test_utf_16_is_named(folder):
    with pytest.raises(fl.DataError, match="save it as UTF-8"):
        read(folder, "my pics/a.png\t1\n", "utf-16")
