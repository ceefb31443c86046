import bz2
import gc
import gzip
import lzma
import os
import random
import sys
import time
import tracemalloc

import pyarrow as pa
import pytest
from support import run
from writers import saved

import feedline as fl
from feedline._readers.records import format as record_format
from feedline._readers.records.lines import Lines
from feedline._storage import indexes

LINES = ["première", "", "  spaced ", "a\rb\x0cc", "last €"]
TEXT = "\n".join(LINES) + "\n"


def texts(dataset):
    return [record["text"] for record in dataset]


@pytest.fixture(params=[7, 1 << 20])
def _any_block_size(request, monkeypatch):
    monkeypatch.setattr(record_format, "_BLOCK_BYTES", request.param)


@pytest.mark.usefixtures("_any_block_size")
@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "cp1252", "utf-16", "utf-16-be", "utf-32"])
@pytest.mark.parametrize("text", [TEXT, TEXT[:-1], TEXT.replace("\n", "\r\n")])
def test_files_as_people_save_them(tmp_path, text, encoding):
    ds = fl.read_text(saved(tmp_path / "a.txt", text.encode(encoding)), encoding=encoding.removesuffix("-sig"))
    assert texts(ds) == LINES
    assert texts(ds.select([4, 0, 4]).batch(3).unbatch()) == [LINES[4], LINES[0], LINES[4]]


@pytest.mark.parametrize(
    ("data", "message"), [(TEXT.encode("utf-16"), "encoding='utf-16'"), (b"a\rb\r", "CR alone"), (b"x" * 99, "limit")]
)
def test_files_that_cannot_be_read_say_why(tmp_path, monkeypatch, data, message):
    monkeypatch.setattr(Lines, "max_record_bytes", 98)
    with pytest.raises(fl.DataError, match=f"a.txt.*{message}"):
        fl.read_text(saved(tmp_path / "a.txt", data))


@pytest.mark.usefixtures("_any_block_size")
@pytest.mark.parametrize("compress", [bytes, gzip.compress])
def test_a_bad_line_is_named_and_can_be_skipped(tmp_path, compress):
    ds = fl.read_text(
        [saved(tmp_path / "a", "first\n"), saved(tmp_path / "b", compress(b"one\ntwo\nthr\xe9e\nfour\n"))]
    )
    with pytest.raises(fl.DataError, match=r"b, line 3: b'\\xe9' is not utf-8.*encoding=") as caught:
        run(ds.batch(8))
    assert (caught.value.path, caught.value.record) == (str(tmp_path / "b"), 2)
    assert texts(ds.skip_errors()) == ["first", "one", "two", "four"]


@pytest.mark.parametrize(
    "compress", [gzip.compress, bz2.compress, lzma.compress, lambda data: pa.compress(data, "zstd", True)]
)
def test_compressed_files_are_streams_and_a_cut_is_noticed(tmp_path, compress):
    ds = fl.read_text(saved(tmp_path / "a", data := compress(TEXT.encode())))
    assert texts(ds) == LINES
    with pytest.raises(TypeError, match="compressed file makes a stream"):
        len(ds)
    with pytest.raises(fl.DataError, match="b is not a whole"):
        run(fl.read_text(saved(tmp_path / "b", data[:-9])))


def test_empty_files_have_no_lines(tmp_path):
    assert texts(
        fl.read_text([saved(tmp_path / "a", ""), saved(tmp_path / "b", "x"), saved(tmp_path / "c", "\ufeff")])
    ) == ["x"]


@pytest.fixture
def scans(monkeypatch, tmp_path):
    monkeypatch.setenv("FEEDLINE_CACHE_DIR", str(tmp_path / "cache"))
    calls, write = [], indexes._write
    monkeypatch.setattr(indexes, "_write", lambda *arguments: calls.append(write(*arguments)))
    return calls


def settled(path, data):
    saved(path, data)
    time.sleep(0.05)
    return path


@pytest.mark.parametrize("largest_loaded", [0, 1000])
def test_an_index_is_used_again_until_its_file_changes_at_the_same_size_and_time(
    tmp_path, scans, monkeypatch, largest_loaded
):
    monkeypatch.setattr(indexes, "_LARGEST_LOADED", largest_loaded)
    path = settled(tmp_path / "a.txt", "aa\nb\n")
    assert (
        texts(fl.read_text(path)) == texts(fl.read_text(path).prefetch(workers=1, executor="processes")) == ["aa", "b"]
    )
    assert len(scans) == 1
    status = path.stat()
    os.utime(saved(path, "a\nbb\n"), ns=(status.st_atime_ns, status.st_mtime_ns))
    assert texts(fl.read_text(path)) == ["a", "bb"]
    assert len(list((tmp_path / "cache/indexes").iterdir())) == 1


def test_a_damaged_index_is_built_again(tmp_path, scans):
    fl.read_text(path := settled(tmp_path / "a.txt", TEXT))
    (index,) = (tmp_path / "cache/indexes").iterdir()
    whole = index.read_bytes()
    for damaged in (b"", whole[:40], whole[:24] + b"\xff" * 8 + whole[32:], whole[:40] + b"\1" + whole[41:]):
        saved(index, damaged)
        assert texts(fl.read_text(path)) == LINES
        assert index.read_bytes() == whole


def test_it_works_where_no_index_can_be_kept(tmp_path, monkeypatch):
    monkeypatch.setenv("FEEDLINE_CACHE_DIR", str(settled(tmp_path / "a.txt", TEXT) / "below a file"))
    assert texts(fl.read_text(tmp_path / "a.txt")) == LINES


def test_a_file_that_changes_under_a_dataset_is_an_error(tmp_path):
    ds = fl.read_text(saved(tmp_path / "a.txt", TEXT))
    saved(tmp_path / "a.txt", "more\n" + TEXT)
    with pytest.raises(RuntimeError, match="has changed"):
        run(ds)


def test_utf_16_that_is_cut_within_a_character_is_refused(tmp_path):
    with pytest.raises(fl.DataError, match="not utf-16 text"):
        fl.read_text(saved(tmp_path / "a.txt", "ab".encode("utf-16")[:-1]), encoding="utf-16")


def test_damaged_zstd_files_leave_no_memory_behind(tmp_path):
    path = saved(tmp_path / "a.zst", pa.compress(b"line\n" * 1000, "zstd", True)[:-5])
    tracemalloc.start()
    try:
        for _ in range(20):
            with pytest.raises(fl.DataError, match="not a whole zstd file"):
                run(fl.read_text(path))
        gc.collect()
        kept, _ = tracemalloc.get_traced_memory()
    finally:
        tracemalloc.stop()
    assert kept < 10 << 20  # each read has a buffer of 2 MB


def test_long_lines_of_every_width_of_character_are_the_same_strings_as_pythons(tmp_path):
    """Many long lines at once are decoded by another route than a few."""
    rng = random.Random(0)
    alphabets = ["ab", "aé\x7f\x80ÿ", "aé\u0100€\ud7ff\uffff", "aé€\U00010000\U0010ffff", "語"]
    lines = [
        "".join(rng.choices(alphabets[n % 5], k=rng.randrange(900))) + "x" * rng.randrange(70) for n in range(3000)
    ]
    lines += ["", "a", "é"]
    (path := tmp_path / "a.txt").write_bytes(data := "\n".join(lines).encode())
    found = fl.read_text(path).column("text")
    assert (found, list(map(sys.getsizeof, found[:3000]))) == (
        lines,
        list(map(sys.getsizeof, data.decode().split("\n")[:3000])),
    )
    for bad in (b"\xc0\x80", b"\xed\xa0\x80", b"\xf4\x90\x80\x80", b"\xe2\x82", b"\x80"):
        path.write_bytes(data + bad)
        with pytest.raises(fl.DataError, match=r"line 3003: .* is not utf-8 text"):
            fl.read_text(path).column("text")
