"""Which files a path means, for every reader that searches for files."""

import gzip
import io
import json
import shutil
import time
import uuid
import zipfile

import fsspec
import pytest
from chains import RECORDS
from support import run
from writers import saved, tar, tfrecord

import feedline as fl
from feedline import image

FILES = {
    "read_text": "ids.txt",
    "read_csv": "ids.csv",
    "read_jsonl": "ids.jsonl",
    "read_parquet": "ids.parquet",
    "read_tfrecord": "ids.tfrecord",
    "read_webdataset": "ids.tar",
    "read_ctf": "ids.ctf",
    "read_cbf": "ids.cbf",
}
POINTER = f"version https://git-lfs.github.com/spec/v1\noid sha256:{'4d' * 32}\nsize 48213977\n"


@pytest.fixture(params=["disk", "url"])
def folder_of(request, tmp_path):
    """Makes a folder of the given files, and gives its name."""
    storage = fsspec.filesystem("memory" if request.param == "url" else "file", auto_mkdir=True)
    root = f"memory://{uuid.uuid4().hex}" if request.param == "url" else str(tmp_path / "root")

    def make(files):
        storage.pipe(
            {f"{root}/{name}": data.encode() if isinstance(data, str) else data for name, data in files.items()}
        )
        return root

    yield make
    storage.rm(root, recursive=True)


@pytest.mark.parametrize("ending", ["", "/**/*"])
@pytest.mark.parametrize("reader", [*FILES, "read_files"])
def test_side_files_and_work_folders_are_passed_over(reader, ending, folder_of, inputs):
    data = (inputs / FILES.get(reader, "ids.txt")).read_bytes()
    side = ["_committed_123", "dataset_info.json", "state.json", "MD5SUMS", "part.crc", "a/Thumbs.db", "~$part.csv"]
    files = {"a/part": data, "_temporary/0/part": data, "_SUCCESS": "", "a/_SUCCESS": '{"by": "S3A"}'}
    documents = {} if reader == "read_files" else {"README.md": "# Data\n", "a/LICENSE": "MIT\n"}
    root = folder_of(files | dict.fromkeys(side, '{"id": 99}') | documents)
    assert len(getattr(fl, reader)(root + ending)) == (1 if reader == "read_files" else RECORDS)


def test_a_readme_among_text_is_pointed_out_and_can_be_asked_for(folder_of, caplog):
    root = folder_of({"a.txt": "data\n", "README.txt": "prose\n", "_b.txt": "also data\n", "license_plates": "AB 1\n"})
    assert fl.read_text(root).column("text") == ["also data", "data", "AB 1"]
    assert fl.read_text(f"{root}/*.txt").column("text") == ["prose", "also data", "data"]
    assert [("README.txt" in said, "is not read" in said) for said in caplog.messages] == [(True, True), (True, False)]
    assert fl.read_text(f"{root}/README.txt").column("text") == fl.read_text(f"{root}/READ*").column("text")
    assert len(fl.read_files(root)) == 4


def test_a_json_file_of_other_fields_is_pointed_out(folder_of, caplog):
    assert len(fl.read_jsonl(folder_of({"a.jsonl": '{"a": 1}\n' * 2, "config.json": '{"b": 1}'}))) == 3
    assert "config.json has none of the other files' fields" in caplog.text


def test_statistics_are_a_side_file_only_beside_their_shard(folder_of):
    assert len(fl.read_jsonl(folder_of({"2023_stats.json": '{"a": 1}'}))) == 1
    assert len(fl.read_files(folder_of({"2023.tar": ""}))) == 1


def test_a_table_is_known_by_any_way_to_it_and_by_no_other(tmp_path, inputs, monkeypatch):
    for folder in ("version=3/_delta_log", "version=3/a=1", "plain"):
        (tmp_path / folder).mkdir(parents=True)
        shutil.copy(inputs / "ids.parquet", tmp_path / folder / ("0.json" if "log" in folder else "0"))
    (tmp_path / "link").symlink_to("version=3/a=1")
    monkeypatch.chdir(tmp_path / "version=3")
    for path in (".", "a=1/{0,0}", "../link"):
        with pytest.raises(fl.DataError, match="Delta"):
            fl.read_parquet(path)
    assert len(fl.read_parquet("../plain")) == RECORDS


def test_a_stretch_of_a_tar_file_that_is_wiped_out_is_no_seam(tmp_path):
    whole = tar({f"{number}.txt": b"a" for number in range(40)})
    assert len(fl.read_webdataset(saved(tmp_path / "joined", whole * 2)).column("txt")) == 80
    with pytest.raises(fl.DataError, match="offset 10240"):
        run(fl.read_webdataset(saved(tmp_path / "wiped", whole[:10240] + bytes(22528) + whole[32768:])))


def test_a_folder_of_unfinished_work_has_no_data(folder_of):
    with pytest.raises(ValueError, match="only side files and work folders"):
        fl.read_text(folder_of({"_temporary/0/part": "a\n"}))


def test_an_empty_marker_keeps_its_number_among_compressed_files(folder_of):
    root = folder_of({"_SUCCESS": "", "part.gz": gzip.compress(b"a\n")})
    assert fl.read_text(root).state_dict()["order"][0]["files"] == 2


def test_the_hubs_cache_gives_each_file_once(folder_of):
    files = {f"snapshots/{'a' * 40}/train.txt": "one\n", f"blobs/{'b' * 64}": "one\n", "refs/main": "a" * 40}
    assert fl.read_text(folder_of(files)).column("text") == ["one"]
    with pytest.raises(fl.DataError, match="several versions"):
        fl.read_text(folder_of({f"snapshots/{'c' * 40}/train.txt": "one\n"}))


def test_copies_in_a_folder_of_pictures_are_no_class(folder_of, inputs):
    picture = (inputs / "tree/00/a.png").read_bytes()
    ds = fl.read_image_folder(
        folder_of(dict.fromkeys(["cat/a.png", "cat/@eaDir/a/t.png", "_temporary/a.png"], picture))
    )
    assert (len(ds), ds.classes) == (1, ["cat"])


@pytest.mark.parametrize("ending", ["", "/data", "/data/year=1", "/**/*.parquet", "/data/*/*.parquet"])
@pytest.mark.parametrize(
    ("name", "log"),
    [("Delta", "_delta_log/00.json"), ("Hudi", ".hoodie/hoodie.properties"), ("Iceberg", "metadata/v1.metadata.json")],
)
def test_a_table_with_a_log_is_refused_by_its_name(name, log, ending, folder_of, inputs):
    root = folder_of({"data/year=1/a.parquet": (inputs / "ids.parquet").read_bytes(), "metadata/.keep": ""})
    assert len(fl.read_parquet(root + ending)) == RECORDS
    with pytest.raises(fl.DataError, match=name):
        fl.read_parquet(folder_of({log: "{}"}) + ending)
    assert len(fl.read_parquet([f"{root}/data/year=1/a.parquet"])) == RECORDS


@pytest.mark.parametrize("reader", [*FILES, "read_files", "read_idx", "read_cifar", "read_image_list"])
def test_a_git_lfs_pointer_is_refused_as_one(reader, folder_of):
    with pytest.raises(fl.DataError, match="Git LFS"):
        run(getattr(fl, reader)(folder_of({"train": POINTER}) + "/train"))


def test_a_git_lfs_pointer_in_place_of_a_picture(folder_of):
    for ds in (
        fl.read_image_folder(folder_of({"a.jpg": POINTER})),
        fl.from_sequence([POINTER.encode()]).map(image.decode()),
    ):
        with pytest.raises(fl.DataError, match="Git LFS"):
            run(ds)


def zipped(text):
    with zipfile.ZipFile(buffer := io.BytesIO(), "w") as archive:
        archive.writestr("a.txt", text)
    return buffer.getvalue()


@pytest.mark.parametrize("options", [{}, {"encoding": "latin-1"}, {"encoding": "utf-16"}])
@pytest.mark.parametrize("reader", ["read_text", "read_csv", "read_jsonl", "read_ctf", "read_image_list"])
def test_an_archive_is_not_text(tmp_path, inputs, reader, options):
    unpacks = reader in ("read_text", "read_csv", "read_jsonl")
    archives = {
        "tar": tar({"a.txt": b"1\n2\n"}),
        "zip": zipped("1\n"),
        "Parquet": (inputs / "ids.parquet").read_bytes(),
    }
    for what, data in archives.items():
        for pack in (bytes, gzip.compress) if unpacks else (bytes,):
            with pytest.raises(fl.DataError, match=f"it is a {what}"):
                getattr(fl, reader)(saved(tmp_path / "a", pack(data)), **options if unpacks else {})


def test_text_that_only_resembles_an_archive_is_text(tmp_path):
    for number, line in enumerate(["x" * 256 + "gustar mucho", "PAR1 is a receptor", "ORC", "PK", "x^2"]):
        assert fl.read_text(saved(tmp_path / f"{number}", line + "\n")).column("text") == [line]


@pytest.mark.parametrize("name", ["run[1]", "run{1,2}", "run?"])
def test_a_name_that_exists_is_not_a_pattern(folder_of, name):
    root = folder_of({f"{name}/{name}.txt": "wanted\n", "run1/run1.txt": "other\n", f"{name}/run1.md": "other\n"})
    for ending in (f"/{name}.txt", "/*.txt", "/*.{txt,txt}"):
        assert set(fl.read_text(f"{root}/{name}{ending}").column("text")) == {"wanted"}
    assert len(fl.read_text(f"{root}/{name}")) == 2
    assert fl.read_text(f"{root}/*/run[1].*").column("text") == ["wanted"] or name != "run[1]"
    assert fl.read_text(f"{root}/run[0-9]/*.txt").column("text") == ["other"]


@pytest.mark.parametrize("reader", FILES)
def test_braces_name_each_shard(reader, folder_of, inputs):
    root = folder_of({f"shard-{number:03}": (inputs / FILES[reader]).read_bytes() for number in (8, 9, 10, 12)})
    assert len(getattr(fl, reader)(f"{root}/shard-{{008..010}}")) == 3 * RECORDS
    with pytest.raises(FileNotFoundError, match="shard-011"):
        getattr(fl, reader)(f"{root}/shard-{{008..012}}")


def test_braces_keep_their_order_and_have_a_limit(folder_of):
    root = folder_of({"a/1": "a1", "a/2": "a2", "b/1": "b1"})
    assert fl.read_text(f"{root}/{{b,none,a,no}}/*").column("text") == ["b1", "a1", "a2"]
    for pattern in ("{0..99999999999}", "{0..999}{0..999}{0..999}"):
        with pytest.raises(ValueError, match="limit of 1,000,000"):
            fl.read_text(f"{root}/{pattern}")


@pytest.mark.parametrize("reader", ["read_jsonl", "read_csv", "read_tfrecord"])
def test_what_first_appears_in_a_late_compressed_file_is_read_as_from_plain_ones(tmp_path, reader):
    write = {
        "read_jsonl": lambda late: json.dumps({"id": 1, "score": 0.5} if late else {"id": 1}).encode(),
        "read_csv": lambda late: b"id,score\n1," + b"0.5" * late,
        "read_tfrecord": lambda late: tfrecord([{"id": 1, "score": 0.5} if late else {"id": 1}]),
    }[reader]
    plain, packed = (
        getattr(fl, reader)([saved(tmp_path / f"{n}{pack.__name__}", pack(write(n == 8))) for n in range(9)])
        for pack in (bytes, gzip.compress)
    )
    assert repr(run(packed)) == repr(run(plain))
    assert run(packed)[8]["score"] in (0.5, [0.5])


def test_a_large_ctf_file_is_scanned_once(tmp_path, inputs, monkeypatch):
    path = saved(tmp_path / "a.ctf", "".join(f"{n // 2} |x {n} {'0.25 ' * 99}|y {n % 7}:1\n" for n in range(3000)))
    time.sleep(0.03)  # no index is kept of a file that has only just been written
    first = run(fl.read_ctf(path).select([0, 1499]))
    for name in ("CtfIndex", "ctf_infer"):
        monkeypatch.delattr(fl._native, name)
    assert run(fl.read_ctf(path).select([0, 1499])) == first
    assert first[1]["x"][1][0] == 2999
    monkeypatch.undo()
    shutil.copy(inputs / "ids.ctf", path)
    assert len(fl.read_ctf(path)) == RECORDS


@pytest.mark.parametrize("use", ["batch(3)", "map(int, field='cls')", "keep('cls')", "rename(cls='label')"])
def test_a_tar_sample_that_lacks_a_member_is_named(tmp_path, use):
    members = {"ant.cls": b"0", "ant.txt": b"a", "beetle.txt": b"b", "cricket.cls": b"2", "cricket.txt": b"c"}
    with pytest.raises((KeyError, ValueError), match=r"(?s)cls.*beetle"):
        run(eval(f"ds.{use}", {"ds": fl.read_webdataset(saved(tmp_path / "a.tar", tar(members)))}))
