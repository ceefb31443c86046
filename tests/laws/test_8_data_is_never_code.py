"""Each file holds code that would make a folder. Refusing the file is not enough: the code may have run by then."""

import contextlib
import io
import os
import pickle

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from support import run
from writers import arrow, tar

import feedline as fl
from feedline.tensor import Tensor


class MakesFolder:
    def __init__(self, path):
        self.path = str(path)

    def __reduce__(self):
        return os.mkdir, (self.path,)


@pytest.fixture
def trace(tmp_path):
    return tmp_path / "trace"


def npy(value):
    np.save(buffer := io.BytesIO(), np.array([value]), allow_pickle=True)
    return buffer.getvalue()


@pytest.mark.parametrize("encode", [npy, pickle.dumps])
def test_a_tensor_is_not_unpickled(encode, trace, tmp_path):
    (tmp_path / "a.npy").write_bytes(encode(MakesFolder(trace)))
    with pytest.raises(fl.DataError):
        Tensor.load(tmp_path / "a.npy")
    assert not trace.exists()


@pytest.mark.filterwarnings("ignore:pickle-based")
@pytest.mark.parametrize("read", [fl.read_arrow, fl.read_parquet])
def test_an_extension_type_is_not_unpickled(read, trace, tmp_path):
    about = {
        "ARROW:extension:name": "arrow.py_extension_type",
        "ARROW:extension:metadata": pickle.dumps(MakesFolder(trace), 0),
    }
    table = pa.table([[7]], pa.schema([pa.field("x", pa.int64(), metadata=about)]))
    (tmp_path / "a").write_bytes(arrow(table)) if read is fl.read_arrow else pq.write_table(table, tmp_path / "a")
    assert run(read(tmp_path / "a")) == [{"x": 7}]
    assert not trace.exists()


def test_the_members_of_an_archive_stay_bytes(trace, tmp_path):
    members = dict.fromkeys(["pkl", "pickle", "pyd", "pth"], pickle.dumps(MakesFolder(trace)))
    members["npy"] = npy(MakesFolder(trace))
    (tmp_path / "a.tar").write_bytes(tar({f"0.{extension}": data for extension, data in members.items()}))
    assert run(fl.read_webdataset(tmp_path / "a.tar")) == [members]
    assert not trace.exists()


@pytest.mark.parametrize(
    ("read", "text"),
    [
        (fl.read_jsonl, '{"a": 1}\n{"a": CODE}\n'),
        (fl.read_jsonl, '{"a": "CODE"}\n'),
        (fl.read_csv, "a\n1\nCODE\n"),
        (fl.read_ctf, "|a 1\n|a CODE\n"),
        (fl.read_text, "CODE\n"),
    ],
)
def test_text_is_not_evaluated(read, text, trace, tmp_path):
    (tmp_path / "data").write_text(text.replace("CODE", f"__import__('os').mkdir('{trace}')"))
    with contextlib.suppress(fl.DataError):
        run(read(tmp_path / "data"))
    assert not trace.exists()


def test_a_listed_path_is_not_given_to_a_shell(trace, tmp_path):
    (tmp_path / "list.txt").write_text(f"pipe:mkdir {trace}\t0\n$(mkdir {trace}).png\t1\n")
    with contextlib.suppress(fl.DataError, OSError):
        run(fl.read_image_list(tmp_path / "list.txt").map(fl.image.decode()).skip_errors())
    assert not trace.exists()
