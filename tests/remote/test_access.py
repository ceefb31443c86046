"""Servers and file systems as they really behave, and the credentials for them."""

import importlib
import json
import math
import pickle
import shutil
import time
import traceback
from email.utils import formatdate
from typing import ClassVar
from urllib.parse import urlsplit

import fsspec
import pytest
from chains import RECORDS
from fsspec.spec import AbstractBufferedFile, AbstractFileSystem
from support import encoded, photo, run
from writers import saved

import feedline as fl
import feedline.cntk as io
from feedline import image
from feedline._storage.folder import cache_folder

SECRET = "made-up-secret"
OPTIONS = {"headers": {"X-Key": SECRET}}
IMAGES = {"x": io.StreamDef("image", transforms=[io.transforms.scale(2, 2, 3)]), "y": io.StreamDef("label", 99)}
READERS = {
    **{name: f"ids.{name}" for name in ("csv", "jsonl", "parquet", "arrow", "tfrecord", "ctf", "cbf")},
    "text": "ids.txt.gz",
    "webdataset": "ids.tar",
    "cifar": "cifar.bin",
    "idx": "images.gz",
    "image_list": "list.txt",
    "image_folder": "tree/",
    "files": "tree/",
}


@pytest.fixture
def guarded(web, inputs):
    shutil.copytree(inputs, web.folder, dirs_exist_ok=True)
    web.refusal = lambda request: None if request.headers["X-Key"] == SECRET else (403, {})
    return web.url


def test_storage_options_reach_every_reader_and_its_workers_and_nothing_that_is_kept(guarded, tmp_path):
    parts = [
        fl.from_sequence([f"tree/{n:02}/a.png" for n in range(RECORDS)]).map(
            image.load(root=guarded, storage_options=OPTIONS)
        )
    ]
    for name, file in READERS.items():
        with pytest.raises(ConnectionError, match="403"):
            getattr(fl, f"read_{name}")(f"{guarded}/{file}")
        parts.append(getattr(fl, f"read_{name}")(f"{guarded}/{file}", storage_options=OPTIONS))
    counted = fl.concat(*parts).map(lambda element: len(str(element)))
    with counted.prefetch(workers=1, executor="processes") as ds:
        assert len(run(ds)) == len(run(counted.cache(tmp_path / "cache"))) == RECORDS * len(parts)
    assert SECRET not in repr(ds) + json.dumps(ds.state_dict())
    kept = [path for path in [tmp_path / "cache", *cache_folder().rglob("*")] if path.is_file()]
    assert not any(SECRET.encode() in path.read_bytes() for path in kept)


def test_storage_options_reach_deserializers_and_tensors(guarded, s3):
    for deserializer in [
        io.CTFDeserializer(f"{guarded}/ids.ctf", {"id": io.StreamDef("id", 1)}, storage_options=OPTIONS),
        io.CBFDeserializer(f"{guarded}/ids.cbf", storage_options=OPTIONS),
        io.ImageDeserializer(f"{guarded}/list.txt", IMAGES, storage_options=OPTIONS),
    ]:
        with io.MinibatchSource(deserializer, max_sweeps=1) as source:
            assert {one.num_samples for one in source.next_minibatch(99).values()} == {RECORDS}
    elsewhere = {"endpoint_url": guarded, "config_kwargs": {"retries": {"max_attempts": 1}}}
    fl.Tensor((2,), fill=3).save(f"{s3}/saved.npy", storage_options={"key": "other", "secret": "other"})
    assert fl.Tensor.load(f"{s3}/saved.npy").flat.tolist() == [3, 3]
    with pytest.raises(ConnectionError):
        fl.Tensor.load(f"{s3}/saved.npy", storage_options=elsewhere)
    with pytest.raises(PermissionError):
        fl.Tensor((2,)).save(f"{s3}/saved.npy", storage_options=elsewhere)


def test_options_go_by_protocol_and_not_to_a_host_that_the_data_names(guarded, web, s3):
    both = fl.read_text([f"{guarded}/ids.txt", f"{s3}/ids.txt"], storage_options={"http": OPTIONS, "s3": {}})
    assert len(run(both)) == 2 * RECORDS
    saved(web.folder / "far.txt", f"{guarded.replace('127.0.0.1', 'localhost')}/tree/00/a.png\t0\n")
    with pytest.raises(ConnectionError, match="403"):
        run(fl.read_image_list(f"{guarded}/far.txt", storage_options=OPTIONS))
    with pytest.raises(TypeError, match="storage_options"):
        fl.read_text(f"{guarded}/ids.txt", storage_options="anon")


def test_fsspecs_configuration_reaches_workers_and_only_with_urls(guarded, inputs, monkeypatch):
    monkeypatch.setitem(fsspec.config.conf, "http", OPTIONS)
    with fl.read_jsonl(f"{guarded}/ids.jsonl").prefetch(workers=1, executor="processes") as ds:
        assert len(run(ds)) == RECORDS
    assert SECRET.encode() not in pickle.dumps([fl.read_text(inputs / "ids.txt"), fl.read_files(inputs / "tree")])


@pytest.mark.parametrize("form", ["http://{}/{}?name=UTF-8''a b&Signature=" + SECRET, f"http://me:{SECRET}@{{}}/{{}}"])
@pytest.mark.parametrize("mishap", [403, 404, 503, "damaged", "changed"])
@pytest.mark.parametrize("reader", [name for name in READERS if name != "image_folder"])
def test_a_secret_in_a_url_is_in_no_message(web, inputs, reader, mishap, form, caplog):
    file = inputs / ("tree/00/a.png" if reader == "files" else READERS[reader])
    url = form.format(web.url.removeprefix("http://"), "data")
    saved(web.folder / "data", b"\xff\0" * 99 if mishap == "damaged" else file.read_bytes())
    web.always, told = mishap if isinstance(mishap, int) else None, []
    try:
        ds = getattr(fl, f"read_{reader}")(url)
        told.append(repr(ds))
        if mishap == "changed":
            saved(web.folder / "data", "other")
        run(ds.map(lambda _: 1 / 0).skip_errors(1))
        run(ds.map(lambda _: 1 / 0))
    except Exception as error:
        told += traceback.format_exception(error)
    assert "/data" in "".join(told) or reader in ("cifar", "idx")
    assert SECRET not in "".join([*told, caplog.text])


@pytest.mark.parametrize("reader", ["jsonl", "parquet", "image_folder", "ctf"])
def test_a_server_that_would_gzip_its_answers(web, inputs, reader):
    shutil.copytree(inputs, web.folder, dirs_exist_ok=True)
    web.gzips, read = True, getattr(fl, f"read_{reader}")
    assert run(read(f"{web.url}/{READERS[reader]}")) == run(read(inputs / READERS[reader]))


@pytest.mark.parametrize(("status", "form"), [(429, "seconds"), (503, "date")])
def test_a_busy_server_gets_the_time_that_it_asks_for(web, status, form):
    def refusal(_):
        left = math.ceil(ready - time.time())
        return (
            (status, {"Retry-After": left if form == "seconds" else formatdate(ready, usegmt=True)})
            if left > 0
            else None
        )

    saved(web.folder / "a", "line\n")
    ds, ready, web.refusal = fl.read_text(f"{web.url}/a"), math.ceil(time.time() + 0.5), refusal
    assert ds.column("text") == ["line"]
    ready = time.time() + 9999
    with pytest.raises(ConnectionError, match=r"tries: 1.*asks to wait \d+ seconds"):
        run(ds)


def test_an_empty_object_is_a_bad_sample_and_no_fault_of_the_network(web, s3):
    for name, data in {"whole.jpg": encoded(photo(4, 6)), "empty.jpg": b""}.items():
        saved(web.folder / name, data)
        fsspec.filesystem("s3").pipe(f"{s3}/some/{name}", data)
    for root in (web.url, f"{s3}/some"):
        assert len(run(fl.from_sequence(["whole.jpg", "empty.jpg"]).map(image.load(root=root)).skip_errors())) == 1
        assert run(fl.read_text(f"{root}/empty.jpg")) == []


def test_braces_brackets_and_tables_on_real_servers(web, s3, inputs):
    files = {
        "run[1]/a-0.txt": b"zero",
        "run[1]/a-1.txt": b"one",
        "run1/a-0.txt": b"other",
        "t/_delta_log/0.json": b"{}",
    }
    for name, data in (files | {"t/a.parquet": (inputs / "ids.parquet").read_bytes()}).items():
        (web.folder / name).parent.mkdir(parents=True, exist_ok=True)
        saved(web.folder / name, data)
        fsspec.filesystem("s3").pipe(f"{s3}/odd/{name}", data)
    for root in (web.url, f"{s3}/odd"):
        assert fl.read_text(f"{root}/run[1]/a-{{0..1}}.txt").column("text") == ["zero", "one"]
        with pytest.raises(fl.DataError, match="Delta"):
            fl.read_parquet(f"{root}/t/*.parquet")
    assert fl.read_text(f"{s3}/odd/run[1]/*.txt").column("text") == ["zero", "one"]


class BlockFile(AbstractBufferedFile):
    def _fetch_range(self, start, end):
        self.fs.fetched.append(len(block := self.fs.objects[self.path][start:end]))
        return block


class Lake(AbstractFileSystem):
    """It has Azure's URLs, whose host is no part of a file's name; and only buffered files, which read ahead."""

    protocol, cachable = "abfss", False
    objects: ClassVar = {"box/train/a.txt": (b"x" * 999 + b"\n") * 8000}
    fetched: ClassVar = []

    @classmethod
    def _strip_protocol(cls, path):
        return (urlsplit(path).netloc.partition("@")[0] + urlsplit(path).path).rstrip("/")

    def ls(self, path, detail=True, **_):
        path = self._strip_protocol(path)
        file = {"name": "box/train/a.txt", "type": "file", "size": 8_000_000, "etag": "1"}
        listings = {"box": {"name": "box/train", "type": "directory", "size": 0}, "box/train": file, file["name"]: file}
        if path not in listings:
            raise FileNotFoundError(path)
        return [listings[path]]

    def _open(self, path, mode="rb", block_size=None, autocommit=True, cache_options=None, **options):
        return BlockFile(self, path, mode, block_size, autocommit, cache_options=cache_options, **options)


@pytest.mark.parametrize("ending", ["train", "train/", "train/*.txt", "*/a.txt", "train/a.txt"])
def test_azures_urls_and_files_that_would_read_ahead(monkeypatch, ending):
    monkeypatch.setitem(importlib.import_module("fsspec.registry")._registry, "abfss", Lake)
    root = "abfss://box@account.dfs.core.windows.net"
    assert fl.read_files(f"{root}/{ending}").column("path") == [f"{root}/train/a.txt"]
    ds = fl.read_text(f"{root}/{ending}")
    Lake.fetched.clear()
    assert len(run(ds.select(range(0, 8000, 500)))) == 16
    assert sum(Lake.fetched) == 16_000
