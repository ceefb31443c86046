import gzip
import pickle
import struct

import numpy as np
import pytest

import feedline as fl

PLANES = np.random.default_rng(0).integers(0, 256, (4, 3, 32, 32), np.uint8)


def cifar(labels):
    return b"".join(bytes(label) + planes.tobytes() for label, planes in zip(labels, PLANES, strict=False))


def test_cifar_10_from_a_glob(tmp_path):
    (tmp_path / "data_batch_2.bin").write_bytes(cifar([[9]]))
    (tmp_path / "data_batch_1.bin").write_bytes(cifar([[3], [0], [1]]))
    batch = fl.read_cifar(f"{tmp_path}/data_batch_*.bin").batch(9).peek()
    assert (batch["label"].dtype, batch["label"].tolist()) == (np.int64, [3, 0, 1, 9])
    assert np.array_equal(batch["image"], PLANES[[0, 1, 2, 0]].transpose(0, 2, 3, 1))


def test_cifar_100_gives_the_fine_label(tmp_path):
    (tmp_path / "train.bin").write_bytes(cifar([[19, 99], [0, 42]]))
    dataset = fl.read_cifar([tmp_path / "train.bin"])
    assert dataset.column("label").tolist() == [99, 42]
    assert np.array_equal(dataset[1]["image"], PLANES[1].transpose(1, 2, 0))


def test_cifar_100_of_a_size_that_would_fit_cifar_10(tmp_path):
    (tmp_path / "train.bin").write_bytes(cifar([[1, 50]]) * 3073)
    assert fl.read_cifar(tmp_path / "train.bin").column("label").tolist() == [50] * 3073


@pytest.mark.parametrize(
    ("data", "problem"),
    [
        (b"", "0 bytes"),
        (cifar([[1]])[:-1], "cut off"),
        (cifar([[1], [10]]), "record 1 has a label"),
        (pickle.dumps({}), "pickle"),
    ],
    ids=range(4),
)
def test_a_bad_cifar_file_is_named(data, problem, tmp_path):
    (tmp_path / "x.bin").write_bytes(data)
    with pytest.raises(fl.DataError, match=rf"x\.bin.*{problem}"):
        fl.read_cifar(tmp_path / "x.bin")


def test_cifar_sets_are_not_mixed_by_accident(tmp_path):
    (tmp_path / "a.bin").write_bytes(cifar([[1]]))
    (tmp_path / "b.bin").write_bytes(cifar([[1, 1]]))
    with pytest.raises(fl.DataError, match="one is CIFAR-10 and the other CIFAR-100"):
        fl.read_cifar(tmp_path / "*.bin")
    with pytest.raises(IsADirectoryError, match="give a glob"):
        fl.read_cifar(tmp_path)
    with pytest.raises(FileNotFoundError, match="none matches"):
        fl.read_cifar(tmp_path / "*.dat")


def idx(array, code=0x08):
    return struct.pack(f">HBB{array.ndim}I", 0, code, array.ndim, *array.shape) + array.tobytes()


@pytest.mark.parametrize("pack", [bytes, gzip.compress])
@pytest.mark.parametrize(("dtype", "code"), [("u1", 0x08), (">i2", 0x0B), (">f4", 0x0D)])
def test_idx_plain_or_gzipped_whatever_its_name(pack, dtype, code, tmp_path):
    (tmp_path / "images").write_bytes(pack(idx(PLANES[:, 0, :5].astype(dtype), code)))
    (tmp_path / "labels.gz").write_bytes(pack(idx(np.uint8([7, 2, 1, 0]))))
    batch = fl.read_idx(tmp_path / "images", tmp_path / "labels.gz").batch(4).peek()
    assert np.array_equal(batch["image"], PLANES[:, 0, :5, :, None])
    assert batch["image"].dtype.isnative
    assert (batch["label"].dtype, batch["label"].tolist()) == (np.int64, [7, 2, 1, 0])
    assert list(fl.read_idx(tmp_path / "images").peek()) == ["image"]


@pytest.mark.parametrize(
    ("data", "problem"),
    [
        (b"", "not a whole IDX file"),
        (b"<html>", "does not start as one"),
        (idx(PLANES[0])[:-1], "3,072 bytes, but it has 3,071"),
        (idx(PLANES[0]) + b"x", "it has more"),
        (gzip.compress(idx(PLANES[0]))[:-30], "not a whole IDX file"),
        (struct.pack(">4I", 0x803, *[2**32 - 1] * 3), "but it has 0"),
        (idx(np.uint8([1, 2])), "the images come first"),
        (idx(PLANES[:, 0]), "not a label for each of 4 images"),
    ],
    ids=range(8),
)
def test_a_bad_idx_file_is_named(data, problem, tmp_path):
    (tmp_path / "images").write_bytes(data)
    (tmp_path / "labels").write_bytes(idx(np.uint8([1, 2, 3])))
    with pytest.raises(fl.DataError, match=problem) as caught:
        fl.read_idx(tmp_path / "images", tmp_path / "labels")
    assert caught.value.path in str(caught.value)
