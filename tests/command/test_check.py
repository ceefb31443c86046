import gzip
import json
import shutil
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq
from support import encoded, photo
from writers import saved, tar


def places(answer):
    assert answer.status == 1
    return [(Path(one["path"]).name, one["record"]) for one in answer.json_lines]


def test_every_bad_picture_is_listed(feedline, pets):
    (pets / "cat/0.jpg").write_bytes(b"")
    (pets / "dog/0.jpg").write_bytes((pets / "dog/0.jpg").read_bytes()[:-99])
    assert places(feedline("check", pets, "--json")) == [("0.jpg", 0), ("0.jpg", 3)]
    _, output, errors = feedline("check", pets)
    assert (len(output.splitlines()), errors) == (2, "2 good records, 2 problems\n")


def test_every_bad_line_of_a_list_is_listed(feedline, pets, tmp_path):
    saved(tmp_path / "a.map", "pets/cat/0.jpg\tcat\npets/cat/1.jpg\t0\nno tab\nabsent.jpg\t1\n")
    assert places(feedline("check", "a.map", "--json")) == [("a.map", 0), ("a.map", 2), ("absent.jpg", 1)]


def test_every_bad_row_is_listed(feedline, tmp_path):
    rows = [f"{n},1" if n % 700 else "x,1" if n else "1,2,3" for n in range(2000)]
    saved(tmp_path / "a.csv", "\n".join(["a,b", *rows]))
    assert places(feedline("check", "a.csv", "--json")) == [("a.csv", 0), ("a.csv", 700), ("a.csv", 1400)]


def test_pictures_in_records_are_decoded(feedline, tmp_path):
    good = encoded(photo(20, 20))
    saved(tmp_path / "a.tar", tar({"0.jpg": good[:-9], "1.jpg": good, "2.cls": b"1", "3.jpg": b"<html>"}))
    answer = feedline("check", "a.tar")
    assert [line.count("a.tar, offset") for line in answer.output.splitlines()] == [1, 1, 1]
    assert answer.errors == "1 good records, 3 problems\n"


def test_a_file_that_cannot_be_opened_does_not_hide_the_others(feedline, tmp_path):
    for name in "abc":
        pq.write_table(pa.table({"x": [1, 2]}), f"{name}.parquet")
    saved(tmp_path / "a.parquet", b"PAR1"), saved(tmp_path / "c.parquet", b"")
    answer = feedline("check", "*.parquet", "--json")
    assert (places(answer), answer.errors) == (
        [("a.parquet", None), ("c.parquet", None)],
        "2 good records, 2 problems\n",
    )


def test_a_stream_that_breaks_off_does_not_hide_later_files(feedline, tmp_path):
    for number in range(7):
        whole = gzip.compress(b'{"a": 1}\n' + b"oops\n" * (number == 6))
        saved(tmp_path / f"{number}.jsonl.gz", whole[:-9] if number == 5 else whole)
    assert places(feedline("check", tmp_path, "--json")) == [("5.jsonl.gz", None), ("6.jsonl.gz", 1)]


def test_paths_are_looked_for_beside_each_table_also_after_a_bad_first_line(feedline, tmp_path):
    for part in ("test", "train"):
        (tmp_path / part).mkdir()
        saved(tmp_path / part / "good.jpg", encoded(photo(9, 9)))
        saved(tmp_path / part / "a.jsonl.gz", gzip.compress(b'{bad\n{"f": "good.jpg"}\n{"f": "b.jpg"}\n'))
    saved(tmp_path / "train/b.jpg", encoded(photo(9, 9)))
    found = places(feedline("check", "*/a.jsonl.gz", "--json"))
    assert found == [("a.jsonl.gz", 0), ("b.jpg", 2), ("a.jsonl.gz", 0)]


def test_pictures_that_are_nowhere_are_not_passed_in_silence(feedline, tmp_path):
    assert "neither here nor beside" in feedline("check", saved(tmp_path / "a.csv", "file\nno/0.jpg\n")).errors


def test_lists_of_pictures_as_hugging_face_stores_them(feedline, tmp_path):
    good, bad = {"bytes": encoded(photo(9, 9)), "path": None}, {"bytes": None, "path": "bad.jpg"}
    saved(tmp_path / "bad.jpg", b"")
    pq.write_table(pa.table({"images": [[], [good, good], [good, bad]]}), "a.parquet")
    assert places(feedline("check", "a.parquet", "--json")) == [("bad.jpg", 2)]


def test_pictures_count_for_more_than_the_labels_beside_them(feedline, pets):
    for number in range(6):
        saved(pets / f"cat/{number}.txt", "0 0.5 0.5 1 1")
    assert feedline("check", pets).errors == "4 good records, 0 problems\n"


def test_empty_shards_and_dotted_names(feedline, tmp_path):
    good = encoded(photo(9, 9))
    saved(tmp_path / "0.tar", tar({"a.0.jpg": good, "b.0.jpg": good, "b.1.jpg": good[:-9]}))
    saved(tmp_path / "1.tar", b""), saved(tmp_path / "0.tfrecord", b"")
    assert places(feedline("check", "*.tar", "--json")) == [("1.tar", None), ("0.tar", 1)]
    assert places(feedline("check", "0.tfrecord", "--json")) == [("0.tfrecord", None)]


def test_every_bad_annotation_and_picture_of_coco_and_yolo_is_listed(feedline, inputs, tmp_path):
    shutil.copytree(inputs / "yolo", "yolo")
    saved(tmp_path / "yolo/labels/train/01.txt", "5 0.5 0.5 0.1 0.1\n0 0.5 0.5 0.1 0.1\n0 30 30 9 9\n")
    saved(tmp_path / "yolo/images/train/02.png", b"no image")
    status, output, errors = feedline("check", "yolo")
    assert (status, errors) == (1, "22 good records, 3 problems\n")
    assert all(part in output for part in ("01.txt, line 1", "01.txt, line 3", "02.png"))

    coco = json.loads((inputs / "coco.json").read_text())
    coco["images"][4]["width"] = 5
    coco["annotations"][0] |= {"id": 70, "bbox": None}
    coco["annotations"][1] |= {"id": 71, "segmentation": [[1]]}
    saved(tmp_path / "coco.json", json.dumps(coco))
    status, output, errors = feedline("check", "coco.json", "-O", f"root={inputs}/tree")
    assert (status, errors) == (1, "22 good records, 3 problems\n")
    assert all(part in output for part in ("annotation 70", "annotation 71", "image 4 of"))
