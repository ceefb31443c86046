"""Replays what real CNTK 2.7 returned."""

import json
from pathlib import Path

import numpy as np
import pytest

import feedline.cntk as io

FOLDER = Path(__file__).with_name("cases")
CASES = json.loads((FOLDER / "cases.json").read_text())["cases"]


class Recorded(io.UserDeserializer):
    def __init__(self, dims, chunks):
        super().__init__()
        self.dims, self.chunks = dims, chunks

    def stream_infos(self):
        return [io.StreamInformation(name, 0, "dense", np.float32, (dim,)) for name, dim in self.dims.items()]

    def num_chunks(self):
        return len(self.chunks)

    def get_chunk(self, chunk_id):
        return {name: np.float32(rows) for name, rows in self.chunks[chunk_id].items()}


def called(module, type, **arguments):
    return getattr(module, type)(**arguments)


def stream(transforms=None, **arguments):
    return io.StreamDef(transforms=transforms and [called(io.transforms, **step) for step in transforms], **arguments)


def deserializer(type, file=None, streams=None, **user):
    if type == "UserDeserializer":
        return Recorded(**user)
    return getattr(io, type)(file, io.StreamDefs(**{name: stream(**about) for name, about in streams.items()}))


def opened(case):
    options = {name: getattr(io, value) if isinstance(value, str) else value for name, value in case["source"].items()}
    if "data" in case:
        return io.MinibatchSourceFromData({name: np.float32(rows) for name, rows in case["data"].items()}, **options)
    return io.MinibatchSource([deserializer(**about) for about in case["deserializers"]], **options)


def minibatches(case):
    source, saved = opened(case), None
    for step in case["steps"]:
        match step:
            case "save":
                saved = source.get_checkpoint_state()
            case "restore":
                source.restore_from_checkpoint(saved)
            case "get_position":
                saved = source.current_position
            case "set_position":
                source.current_position = saved
            case "reopen":
                source = opened(case)
            case size:
                yield source.next_minibatch(size, **case.get("partition", {}))


def check(data, expected, arrays):
    for name in ("num_samples", "num_sequences", "end_of_sweep", "is_sparse"):
        assert getattr(data, name) == expected[name], name
    assert list(data.shape) == list(data.asarray().shape) == expected["shape"]
    assert (data.mask.tolist() if hasattr(data, "mask") else None) == expected["mask"]
    for sequence, padded, recorded in zip(data.as_sequences(), data.asarray(), expected["sequences"], strict=True):
        ours = sequence.toarray() if data.is_sparse else sequence
        theirs = np.float32(arrays[recorded] if isinstance(recorded, str) else recorded)
        assert (ours.dtype, ours.shape) == (np.float32, theirs.shape)
        assert np.array_equal(padded[: len(ours)], ours)
        assert not padded[len(ours) :].any()
        if ours.ndim == 4:
            assert np.abs(ours - theirs).max() <= 2
            assert np.abs(ours - theirs).mean() < 0.5
        else:
            np.testing.assert_allclose(ours, theirs, rtol=1e-6)


@pytest.mark.parametrize("case", CASES, ids=[case["name"] for case in CASES])
def test_case(case, monkeypatch):
    monkeypatch.chdir(FOLDER)
    if "error" in case["expect"]:
        with pytest.raises(RuntimeError) as caught:
            list(minibatches(case))
        assert caught.type.__module__.startswith("feedline")
        return
    with np.load("arrays.npz") as arrays:
        for minibatch, expected in zip(list(minibatches(case)), case["expect"]["minibatches"], strict=True):
            assert {info.m_name for info in minibatch} == set(expected or ())
            for info, data in minibatch.items():
                check(data, expected[info.m_name], arrays)
