import shutil
import time

import fsspec
import numpy as np
import pytest
from chains import SOURCES
from support import encoded, eventually, our_threads, photo, run
from writers import saved, tar

import feedline as fl
from feedline import image
from feedline._storage import remote

READERS = [name for name in SOURCES if name.startswith("read_")]
LINES = [{"text": f"line {number}"} for number in range(50)]


class Folder(str):
    def __truediv__(self, name):
        return f"{self}/{name}" + ("/" if name == "tree" and self.startswith("http") else "")


@pytest.mark.parametrize("reader", READERS)
def test_each_reader_gives_from_s3_and_http_what_it_gives_from_disk(reader, inputs, s3, web):
    shutil.copytree(inputs, web.folder, dirs_exist_ok=True)
    local = run(SOURCES[reader](inputs).shuffle(9).batch(5))
    for url in (s3, web.url):
        assert run(SOURCES[reader](Folder(url)).shuffle(9).batch(5).prefetch()) == local


def test_globs_processes_caches_and_tensors_on_s3(s3, tmp_path):
    ds = fl.read_files(f"{s3}/tree/0[0-2]/*.png")
    assert ds.column("path") == [f"{s3}/tree/0{number}/a.png" for number in range(3)]
    assert run(ds.prefetch(workers=1, executor="processes")) == run(ds.cache(tmp_path / "cache")) == run(ds)
    fl.Tensor((2,), fill=3).save(f"{s3}/t.npy")
    assert fl.Tensor.load(f"{s3}/t.npy").flat.tolist() == [3, 3]
    for absent in (f"{s3}/absent.txt", f"{s3}/*.absent"):
        with pytest.raises(FileNotFoundError, match="absent"):
            fl.read_text(absent)


def test_an_object_that_is_replaced_gets_a_new_index_and_stops_an_old_dataset(s3):
    fsspec.filesystem("s3").pipe(url := f"{s3}/changing.txt", b"aa\nb\n")
    old = fl.read_text(url)
    fsspec.filesystem("s3", skip_instance_cache=True).pipe(url, b"a\nbb\n")
    assert fl.read_text(url).column("text") == ["a", "bb"]
    with pytest.raises(RuntimeError, match="has changed"):
        run(old)


def test_file_systems_that_are_not_asynchronous(tmp_path):
    shutil.make_archive(tmp_path / "a", "zip", saved(tmp_path / "x.txt", "one\ntwo\n").parent, "x.txt")
    fsspec.filesystem("memory").pipe("/feedline/x.txt", b"one\ntwo\n")
    for url in ("memory://feedline", f"zip://*.txt::{tmp_path}/a.zip", f"file://{tmp_path}/x.txt"):
        assert fl.read_text(url).column("text") == ["one", "two"]


@pytest.fixture
def lines(web):
    saved(web.folder / "a.txt", "".join(line["text"] + "\n" for line in LINES))
    return f"{web.url}/a.txt"


FAULTS = [503, 429, "stall", "cut", "cut without length"]


@pytest.mark.parametrize("fault", FAULTS)
def test_a_passing_fault_changes_nothing(web, lines, fault, monkeypatch):
    monkeypatch.setattr(remote, "TIMEOUT_SECONDS", 0.5)
    web.faults = [fault, None] * 3
    ds, whole = fl.read_text(lines), fl.read_files(lines)
    web.faults = [fault, fault]
    assert run(ds.batch(50).unbatch()) == LINES
    web.faults = [fault]
    assert whole[0]["bytes"] == (web.folder / "a.txt").read_bytes()


@pytest.mark.parametrize("replace", [False, True])
@pytest.mark.parametrize("fault", [*FAULTS, 403, "no ranges"])
def test_a_lasting_fault_names_the_url_after_a_few_tries_and_is_never_skipped(web, lines, fault, replace, monkeypatch):
    ds = fl.read_text(lines).skip_errors(replace=replace).batch(10)
    monkeypatch.setattr(remote, "TIMEOUT_SECONDS", 0.1 if fault == "stall" else 20)
    web.faults, web.always, web.requests[:] = [], fault, []
    with pytest.raises(ConnectionError, match=lines):
        run(ds)
    assert len(web.requests) <= (1 if fault in (403, "no ranges") else 4)


def test_a_server_that_is_down_is_not_a_missing_file(web, lines):
    web.always = 503
    with pytest.raises(ConnectionError, match="503"):
        fl.read_text(lines)
    web.always = None
    with pytest.raises(FileNotFoundError):
        fl.read_text(lines + "x")


def test_closing_does_not_wait_for_a_stalled_server(web, lines):
    iterator = iter(ds := fl.read_text(lines).batch(5).prefetch(workers=2))
    next(iterator)
    web.always = "stall"
    time.sleep(0.1)
    ds.close()
    assert eventually(lambda: not our_threads(), 5)


def test_records_are_read_by_range(web):
    saved(web.folder / "a.tar", tar({f"{number}.bin": bytes([number]) * 200_000 for number in range(20)}))
    fl.read_webdataset(f"{web.url}/a.tar")
    web.requests.clear()
    assert [data[0] for data in fl.read_webdataset(f"{web.url}/a.tar").select([17, 3, 4]).column("bin")] == [17, 3, 4]
    assert sorted(span for _, _, span in web.requests if span) == ["bytes=3411968-3612671", "bytes=602112-1003519"]


def test_pictures_are_fetched_at_once_and_named_as_on_a_disk(web):
    for number in range(16):
        (web.folder / ["a b", "a#c", "é"][number % 3]).mkdir(exist_ok=True)
        saved(web.folder / ["a b", "a#c", "é"][number % 3] / f"{number} %.jpg", encoded(photo(20, 30, number)))
    local, ours = (fl.read_image_folder(root) for root in (web.folder, web.url))
    web.delay = 0.2
    assert run(ours.batch(16)) == run(local.batch(16))
    assert ours.classes == local.classes
    assert web.most_busy > 8
    web.delay = 0
    loaded = fl.from_sequence(["a#c/1 %.jpg", "absent.jpg"]).map(image.load(root=web.url))
    assert np.array_equal(loaded[0], local[6]["image"])
    with pytest.raises(fl.DataError, match=f"{web.url}/absent.jpg"):
        loaded[1]
    assert len(run(loaded.skip_errors())) == 1


def test_a_file_that_is_replaced_within_an_epoch_is_an_error(web, lines):
    batches = iter(fl.read_text(lines).batch(2))
    next(batches)
    saved(web.folder / "a.txt", "a new line\n" * 99)
    with pytest.raises(RuntimeError, match="has changed"):
        list(batches)


def test_a_remote_picture_of_another_size_than_its_annotations_is_an_error(inputs, web):
    shutil.copytree(inputs / "tree", web.folder / "tree")
    saved(web.folder / "tree/02/a.png", encoded(photo(4, 5), "png"))
    ds = fl.read_coco(inputs / "coco.json", f"{web.url}/tree").take(4)
    with pytest.raises(fl.DataError, match=r"02/a.png \(image 2 of .*\[4, 5\], but its annotations are for \[4, 4\]"):
        run(ds.batch(4, collate=list))
    assert [one["image_id"] for one in ds.skip_errors()] == [0, 1, 3]
