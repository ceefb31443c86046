import pickle
import struct

import numpy as np
import pytest
from support import descriptors, run
from writers import megatron, saved

import feedline as fl

DOCUMENTS = [[[1, 2], [3]], [], [[4]], [[], [5, 6, 7]]]
JOINED = [[1, 2, 3], [], [4], [5, 6, 7]]


def read(paths, **options):
    return [row["input_ids"] for row in run(fl.read_tokens(paths, **options))]


@pytest.mark.parametrize("code", range(1, 9))
@pytest.mark.parametrize("multimodal", [False, True])
def test_a_document_of_megatrons_is_its_sequences_in_any_of_its_types(tmp_path, code, multimodal):
    path = megatron(tmp_path / "a", DOCUMENTS, code, multimodal)
    assert read(path) == JOINED
    assert fl.read_tokens(path)[0]["input_ids"].dtype == ["u1", "i1", "i2", "i4", "i8", "f8", "f4", "u2"][code - 1]


def test_a_pair_is_read_once_by_any_of_its_names(tmp_path):
    path, index = megatron(prefix := tmp_path / "a.v1_text", DOCUMENTS), tmp_path / "a.v1_text.idx"
    saved(tmp_path / "tokenizer.json", "{}")
    for paths in prefix, index, [path, index], [index, path], tmp_path, tmp_path / "*", tmp_path / "*.bin":
        assert read(paths) == JOINED
    assert read([prefix, prefix]) == JOINED * 2


def with_bytes(path, at, data):
    whole = bytearray(path.read_bytes())
    whole[at : at + len(data)] = data
    saved(path, bytes(whole))


def test_offsets_are_followed_and_no_sequence_is_lost(tmp_path):
    path = megatron(tmp_path / "a", [[[1], [2]], [[3]]])
    with_bytes(tmp_path / "a.idx", 46, struct.pack("<3q", 4, 0, 2))
    assert read(path) == [[3, 1], [2]]
    with_bytes(tmp_path / "a.idx", 26, struct.pack("<Q", 1))  # as if end_document had never been called
    saved(tmp_path / "a.idx", (tmp_path / "a.idx").read_bytes()[:-16])
    assert read(path) == [[3], [1], [2]]


def test_every_cut_of_either_file_is_an_error(tmp_path):
    path = megatron(tmp_path / "a", DOCUMENTS)
    for file in path, tmp_path / "a.idx":
        whole = file.read_bytes()
        for data in [*(whole[:size] for size in range(len(whole))), whole + b"\0\0"]:
            saved(file, data)
            with pytest.raises(fl.DataError, match=file.name):
                fl.read_tokens(path)
        saved(file, whole)


def test_files_that_do_not_belong_together_are_an_error(tmp_path):
    path = megatron(tmp_path / "a", DOCUMENTS)
    with pytest.raises(fl.DataError, match="says that its tokens are uint16, not int32"):
        fl.read_tokens(path, dtype="int32")
    with_bytes(tmp_path / "a.idx", 34 + 5 * 4 + 8, struct.pack("<q", 999))
    with pytest.raises(fl.DataError, match="puts document 0 outside"):
        read(path)
    saved(path, megatron(tmp_path / "b", DOCUMENTS, code=4).read_bytes())
    with pytest.raises(fl.DataError, match="do not belong together"):
        fl.read_tokens(path)
    path.unlink()
    (tmp_path / "b.idx").unlink()
    with pytest.raises(fl.DataError, match=r"a.idx has no \.bin beside it"):
        fl.read_tokens(tmp_path / "a")
    with pytest.raises(fl.DataError, match=r"b.bin: it has no \.idx beside it"):
        fl.read_tokens(tmp_path / "b.bin")


FLAT = np.array([1, 2, 9, 9, 300, 9, 4])
WRITERS = {
    "bare.bin": lambda path: FLAT.astype("u2").tofile(path),
    "bare.npy": lambda path: FLAT.astype("u2").tofile(path),
    "array.npy": lambda path: np.save(path, FLAT.astype(">i4")),
    "llm.c.bin": lambda path: saved(path, struct.pack("<3i1012x", 20240520, 1, 7) + FLAT.astype("u2").tobytes()),
}


@pytest.mark.parametrize("name", WRITERS)
def test_a_flat_file_is_cut_after_each_eos(tmp_path, name):
    WRITERS[name](path := tmp_path / name)
    options = {"dtype": "uint16"} if name.startswith("bare") else {}
    assert read(path, eos=9, **options) == [[1, 2, 9], [9], [300, 9], [4]]
    assert read(path, eos=4, **options) == [FLAT.tolist()]
    with pytest.raises(ValueError, match="so pass eos"):
        fl.read_tokens(path, **options)
    saved(path, path.read_bytes()[:-1])
    with pytest.raises(fl.DataError, match="is it cut off"):
        fl.read_tokens(path, eos=9, **options)


def test_files_of_several_kinds_and_types_are_shuffled_together_and_hold_no_descriptor(tmp_path):
    megatron(tmp_path / "a", DOCUMENTS)
    np.save(tmp_path / "b.npy", np.int32([[70_000, 8], [8, 9]]))
    np.save(tmp_path / "c.npy", np.empty((0, 2), "u2"))
    before, documents = descriptors(), fl.read_tokens(tmp_path)
    assert (descriptors(), len(documents)) == (before, 6)
    assert sorted(row["input_ids"] for row in run(documents.shuffle())) == sorted([*JOINED, [70_000, 8], [8, 9]])
    assert run(pickle.loads(pickle.dumps(documents))) == run(documents)


def test_a_wrong_eos_or_pickled_objects_or_a_changed_file_are_refused(tmp_path):
    np.ones(2**20 + 1, "u2").tofile(path := tmp_path / "a.bin")
    with pytest.raises(fl.DataError, match="is 2; are eos and the type uint16 right"):
        fl.read_tokens(path, dtype="uint16", eos=2)
    with pytest.raises(fl.DataError, match="cannot hold eos=128001"):
        fl.read_tokens(path, dtype="uint16", eos=128_001)
    documents = fl.read_tokens(path, dtype="uint16", eos=1)
    saved(path, b"\1\0")
    with pytest.raises(RuntimeError, match="has changed"):
        run(documents)
    np.save(tmp_path / "b.npy", np.array([[1], [2, 3]], object))
    with pytest.raises(fl.DataError, match="it has object"):
        fl.read_tokens(tmp_path / "b.npy")
