import gzip
import struct
import zlib

import numpy as np
import pytest
from support import run
from tfrecord import TFRecordWriter
from writers import checked, example, field, framed, saved, tfrecord, varint

import feedline as fl
from feedline import _native
from feedline._readers.records import format as record_format

RECORDS = [
    {"label": -1, "image": [b"\0jpeg"], "score": 0.5, "tokens": np.array([2**62, 1]), "tags": [b"a", b""]},
    {"label": 7, "image": [b""], "score": -2.0, "tokens": np.array([3])},
]
NUMBERED = [framed(example(n=number, filler=[b"x" * 50])) for number in range(5)]


@pytest.mark.parametrize("portable", [False, True])
def test_the_checksum_has_the_values_of_rfc_3720(portable):
    for data, expected in [(bytes(32), 0x8A9136AA), (bytes(range(32)), 0x46DD794E), (b"123456789", 0xE3069283)]:
        assert _native.crc32c(np.frombuffer(data, np.uint8), portable) == expected


@pytest.mark.parametrize("compress", [bytes, gzip.compress])
def test_features_with_one_value_are_that_value_and_others_are_lists(tmp_path, compress):
    ds = fl.read_tfrecord(saved(tmp_path / "train-00000-of-00001", compress(tfrecord(RECORDS))))
    assert run(ds) == [
        {"image": b"\0jpeg", "label": -1, "score": 0.5, "tags": [b"a", b""], "tokens": [2**62, 1]},
        {"image": b"", "label": 7, "score": -2, "tags": [], "tokens": [3]},
    ]
    assert ds.peek()["score"].dtype == np.float32


def test_numbers_that_are_not_packed(tmp_path):
    lists = {
        b"i": field(3, b"\x08" + varint(300) + b"\x08\x01"),
        b"f": field(2, (b"\x0d" + struct.pack("<f", 1.5)) * 2),
    }
    message = field(1, b"".join(field(1, field(1, name) + field(2, values)) for name, values in lists.items()))
    assert run(fl.read_tfrecord(saved(tmp_path / "a", framed(message)))) == [{"f": [1.5, 1.5], "i": [300, 1]}]


def flipped(data, at):
    return data[:at] + bytes([data[at] ^ 1]) + data[at + 1 :]


@pytest.mark.parametrize("block_bytes", [40, 1 << 20])
@pytest.mark.parametrize(
    ("record", "message"),
    [
        (flipped(NUMBERED[2], 30), "checksum of its data"),
        (flipped(NUMBERED[2], 0), "checksum of its length"),
        (checked(struct.pack("<Q", 2**60)) + NUMBERED[2][12:], "over the limit"),
        (framed(b"plain text"), "not a tf.train.Example"),
        (framed(example(n=1.5, filler=[b""])), "is float, not int64"),
    ],
    ids=range(5),
)
def test_a_damaged_record_is_named_and_those_after_it_are_found(tmp_path, monkeypatch, record, message, block_bytes):
    monkeypatch.setattr(record_format, "_BLOCK_BYTES", block_bytes)
    ds = fl.read_tfrecord(saved(tmp_path / "a", b"".join([*NUMBERED[:2], record, *NUMBERED[3:]])))
    with pytest.raises(fl.DataError, match=f"a, offset {2 * len(NUMBERED[0])}: .*{message}") as caught:
        run(ds.batch(5))
    assert caught.value.record == 2
    assert ds.skip_errors().column("n").tolist() == [0, 1, 3, 4]


@pytest.mark.parametrize("kept", [5, 12, 40])
def test_a_file_that_is_cut_off(tmp_path, kept):
    ds = fl.read_tfrecord(saved(tmp_path / "a", NUMBERED[0] + NUMBERED[1][:kept]))
    with pytest.raises(fl.DataError, match="cut off"):
        run(ds)
    assert ds.skip_errors().column("n").tolist() == [0]


@pytest.mark.parametrize(
    ("data", "message"), [(b"a,b\n" * 9, "start as a TFRecord"), (zlib.compress(NUMBERED[0])[:-3], "whole zlib")]
)
def test_other_files_are_refused_when_they_are_opened(tmp_path, data, message):
    with pytest.raises(fl.DataError, match=message):
        fl.read_tfrecord(saved(tmp_path / "a", data))


@pytest.mark.parametrize("level", [0, 1, 9])
def test_zlib_streams_also_when_joined(tmp_path, level):
    long = framed(example(n=5, filler=[bytes(300_000)]))
    data = zlib.compress(b"".join(NUMBERED), level) + zlib.compress(long, level)
    assert fl.read_tfrecord(saved(tmp_path / "a", data)).column("n").tolist() == list(range(6))


@pytest.mark.parametrize("compress", [bytes, zlib.compress])
def test_a_sequence_example_has_its_context_and_a_row_for_each_step(tmp_path, compress):
    clips = [
        {"frames": [[0.5, 1.5], [2.5, 3.5]], "ids": [[1], [2]], "boxes": [[1, 2, 3], []], "words": [b"a", b"b"]},
        {"frames": [[6.5, 7.5]], "ids": [], "boxes": [[4]], "words": [b"c"]},
    ]
    kinds = {"frames": "float", "ids": "int", "boxes": "int", "words": "byte"}
    writer = TFRecordWriter(str(tmp_path / "plain"))
    for label, clip in enumerate(clips):
        writer.write({"label": (label, "int")}, {name: (steps, kinds[name]) for name, steps in clip.items()})
    writer.close()
    ds = fl.read_tfrecord(saved(tmp_path / "a", compress((tmp_path / "plain").read_bytes())))
    assert run(ds) == [{**clips[0], "label": 0, "ids": [1, 2]}, {**clips[1], "label": 1}]
    assert ds.keep("frames").padded_batch(2).peek()["frames"].tolist() == [clips[0]["frames"], [[6.5, 7.5], [0, 0]]]
