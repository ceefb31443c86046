"""`padded_batch` and `pack`."""

import json

import numpy as np
import pytest
from support import notes, run

import feedline as fl


def sequences(lengths, listed=False):
    """Each token is unique, and none is 0."""
    ends = np.cumsum(lengths).tolist()
    made = [np.arange(end - length, end) + 1 for end, length in zip(ends, lengths, strict=True)]
    return fl.from_sequence([{"ids": one.tolist() if listed else one, "n": n} for n, one in enumerate(made)])


def mixed_lengths(count, seed=0):
    return np.minimum(np.random.default_rng(seed).lognormal(4, 1.1, count), 1000).astype(int).tolist()


@pytest.mark.parametrize("listed", [False, True])
def test_by_count(listed):
    ds = (
        sequences([2, 0, 1, 0], listed)
        .map(lambda e: {**e, "vector": [1.0, 2.0], "name": "x"})
        .padded_batch(3, pad_value=-1)
    )
    first, last = ds
    assert (first["ids"].tolist(), first["ids_mask"].tolist()) == (
        [[1, 2], [-1, -1], [3, -1]],
        [[1, 1], [0, 0], [1, 0]],
    )
    assert list(first) == ["ids", "n", "vector", "name", "ids_mask"]
    assert (last["ids"].shape, last["ids"].dtype, len(ds)) == ((1, 0), np.int64, 2)
    assert ds.element_spec["ids_mask"] == fl.TensorSpec((None, None), bool)
    assert "global" in repr(ds)


def test_options_by_field_and_other_structures():
    ds = fl.from_sequence([{"a": [1] * n, "boxes": np.ones((n, 4), np.float32)} for n in (1, 2)])
    batch = ds.padded_batch(2, pad_value={"boxes": np.nan}, pad_to={"a": 3}).peek()
    assert batch["a"].tolist() == [[1, 0, 0], [1, 1, 0]]
    assert (batch["boxes"].shape, np.isnan(batch["boxes"]).sum(), batch["boxes_mask"].shape) == ((2, 2, 4), 4, (2, 2))
    assert run(fl.from_sequence([[5], [6, 7]]).padded_batch(2)) == [([[5, 0], [6, 7]], [[1, 0], [1, 1]])]
    assert run(fl.from_sequence([([5], 1), ([], 2)]).padded_batch(2)) == [([[5], [0]], [1, 2], [[1], [0]])]


def test_what_padding_would_lose_is_an_error():
    with pytest.raises(ValueError, match="record 1 has the length 5, more than pad_to=4"):
        run(sequences([1, 5]).padded_batch(2, pad_to=4))
    with pytest.raises(ValueError, match="record 1 has 9 tokens, over max_tokens=8"):
        run(sequences([1, 9]).padded_batch(max_tokens=8))
    with pytest.raises(ValueError, match="uint16 cannot hold"):
        run(sequences([1, 2]).map(np.uint16, field="ids").padded_batch(2, pad_value=-100))
    with pytest.raises(KeyError, match="'idz'"):
        run(sequences([1, 2]).padded_batch(2, pad_value={"idz": 1}))
    late = sequences([1, 2] * 50).map(lambda e: {**e, "late": [0] * (1 + e["n"] // 99)})
    with pytest.raises(ValueError, match="has shape") as caught:
        run(late.padded_batch(4))
    assert "pad_value={'late': 0}" in notes(caught.value)
    assert "late_mask" in late.padded_batch(4, pad_value={"late": 0}).peek()


@pytest.mark.parametrize(("max_tokens", "count"), [(1024, 4000), (4096, 20_000), (16_384, 20_000)])
def test_a_token_budget_holds_and_wastes_under_a_tenth(max_tokens, count):
    lengths = mixed_lengths(count)
    batches = list(sequences(lengths).shuffle().padded_batch(max_tokens=max_tokens))
    assert max(batch["ids"].size for batch in batches) <= max_tokens
    tokens = np.concatenate([batch["ids"][batch["ids_mask"]] for batch in batches])
    assert np.array_equal(np.sort(tokens), np.arange(sum(lengths)) + 1)
    assert sorted(n for batch in batches for n in batch["n"]) == list(range(count))
    assert len(tokens) > 0.9 * sum(batch["ids"].size for batch in batches)
    widths = [batch["ids"].shape[1] for batch in batches[:50]]
    assert widths not in (sorted(widths), sorted(widths)[::-1])


def test_a_batch_size_caps_the_rows_under_a_budget():
    assert max(len(batch["n"]) for batch in sequences([1] * 50).padded_batch(4, max_tokens=100)) == 4


@pytest.mark.parametrize("ranks", [2, 3, 5])
@pytest.mark.parametrize("count", [23, 515, 600])
def test_finished_token_batches_shard_evenly(ranks, count):
    ds = sequences([2, 3] * 300).take(count).padded_batch(max_tokens=10)
    shares = [run(ds.shard(ranks, rank)) for rank in range(ranks)]
    assert len(set(map(len, shares))) == 1
    assert sorted(n for share in shares for batch in share for n in batch["n"]) == list(range(count))


def test_pack():
    ds = sequences([3, 0, 6], listed=True).map(lambda e: {**e, "weight": [0.5] * len(e["ids"])})
    assert run(ds.pack(4, fields="ids")) == [
        {"ids": [1, 2, 3, 4], "segment_ids": [1, 1, 1, 2], "positions": [0, 1, 2, 0]},
        {"ids": [5, 6, 7, 8], "segment_ids": [1, 1, 1, 1], "positions": [0, 1, 2, 3]},
        {"ids": [9, 0, 0, 0], "segment_ids": [1, 0, 0, 0], "positions": [0, 0, 0, 0]},
    ]
    first = run(ds.pack(6, fields=["ids", "weight"], eos={"ids": 99, "weight": 0}))[0]
    assert (first["ids"], first["weight"]) == ([1, 2, 3, 99, 99, 4], [0.5, 0.5, 0.5, 0, 0, 0.5])
    assert first["segment_ids"] == [1, 1, 1, 1, 2, 3]
    with pytest.raises(ValueError, match="record 0 has 3 in 'ids' and 1 in 'other'"):
        run(ds.map(lambda e: {**e, "other": [1]}).pack(4, fields=["ids", "other"]))


@pytest.mark.parametrize("length", [1, 7, 64, 5000])
def test_pack_loses_no_token(length):
    lengths = mixed_lengths(60)
    rows = sequences(lengths).pack(length, fields="ids").batch(10**6).peek()
    assert np.array_equal(rows["ids"][rows["segment_ids"] > 0], np.arange(sum(lengths)) + 1)
    assert len(rows["ids"]) == -(-sum(lengths) // length)


CHAINS = {
    "count": lambda ds: ds.padded_batch(30),
    "budget": lambda ds: ds.padded_batch(max_tokens=12),
    "sharded budget": lambda ds: ds.padded_batch(max_tokens=12).shard(3, 1),
    "pack": lambda ds: ds.pack(5, fields="ids").batch(7),
    "whole sequences": lambda ds: ds.repeat(3).pack(12, fields="ids", split=False).batch(11),
    "pack with eos": lambda ds: ds.pack(33, fields="ids", eos=0),
}


@pytest.mark.parametrize("name", CHAINS)
def test_resuming_at_every_step_gives_the_rest(name):
    def build():
        return CHAINS[name](sequences(np.random.default_rng(0).integers(0, 13, 300).tolist()).shuffle())

    ds, whole = build().prefetch(workers=2), run(build())
    for step, _ in enumerate(ds, 1):
        resumed = build()
        resumed.load_state_dict(json.loads(json.dumps(ds.state_dict())))
        if step == len(whole):
            assert resumed.epoch == 1
        else:
            assert [run([batch])[0] for batch, _ in zip(resumed, range(3), strict=False)] == whole[step : step + 3]


def test_pack_takes_uint64_that_fits():
    rows = [{"tokens": np.array([n], np.uint64)} for n in (7, 2**63)]
    assert fl.from_sequence(rows[:1]).pack(2, fields="tokens").peek()["tokens"].tolist() == [7, 0]
    with pytest.raises(ValueError, match="cannot hold all of 'tokens' in record 1"):
        list(fl.from_sequence(rows).pack(2, fields="tokens"))


def documents_in(rows):
    return [
        row["ids"][row["segment_ids"] == n].tolist() for row in rows for n in range(1, row["segment_ids"].max() + 1)
    ]


@pytest.mark.parametrize("lanes", [0, 4])
def test_whole_sequences_waste_under_two_percent_and_come_in_no_order_of_length(lanes):
    lengths = np.clip(np.random.default_rng(0).lognormal(4.4, 0.9, 6000).astype(int), 4, 511)
    source = sequences(lengths.tolist())
    rows = list((source.lanes(lanes) if lanes else source).pack(512, fields="ids", eos=-1, split=False))
    assert sorted(documents_in(rows)) == [[*row["ids"].tolist(), -1] for row in source]
    assert lengths.sum() + len(lengths) > 0.98 * 512 * len(rows)
    assert abs(np.corrcoef(np.arange(60), [row["positions"].max() for row in rows[:60]])[0, 1]) < 0.4


def test_best_fit_with_a_pad_value_for_each_field():
    ds = sequences([2, 4, 0, 3, 1]).map(lambda e: {**e, "weight": np.full((len(e["ids"]), 1), 0.5, np.float32)})
    rows = run(ds.pack(6, fields=["ids", "weight"], split=False, pad_value={"ids": -100}))
    assert [row["ids"] for row in rows] == [[1, 2, 3, 4, 5, 6], [7, 8, 9, 10, -100, -100]]
    assert (rows[1]["segment_ids"], rows[1]["positions"]) == ([1, 1, 1, 2, 0, 0], [0, 1, 2, 0, 0, 0])
    assert rows[1]["weight"] == [[0.5]] * 4 + [[0]] * 2
    assert run(ds.pack(4, fields="ids", pad_value=7))[-1]["ids"] == [9, 10, 7, 7]
    with pytest.raises(ValueError, match="pad_value names 'idz'"):
        ds.pack(4, fields="ids", pad_value={"idz": 1})
    with pytest.raises(ValueError, match=r"pad_value for 'ids' is 0\.5"):
        run(ds.pack(4, fields="ids", pad_value=0.5))


def test_a_sequence_that_fits_no_row_is_a_bad_sample():
    rows = sequences([2, 4, 1]).pack(4, fields="ids", eos=0, split=False)
    with pytest.raises(ValueError, match="record 1 has 5 tokens with its eos"):
        run(rows)
    assert documents_in(rows.skip_errors()) == [[1, 2, 0], [7, 0]]
    with pytest.raises(fl.StateError, match="another order"):
        rows.load_state_dict(sequences([2, 4, 1]).pack(4, fields="ids", eos=0).state_dict())


@pytest.mark.parametrize("dtype", ["u1", "i2", "u2", "i4", "u4", ">i8"])
def test_narrow_tokens_become_int64_beside_any_eos(dtype):
    rows = fl.from_sequence([{"ids": np.array([1, 2], dtype)}]).pack(4, fields="ids", eos=-100, pad_value=2**40)
    assert (rows.peek()["ids"].tolist(), rows.peek()["ids"].dtype) == ([1, 2, -100, 2**40], np.int64)


def test_padding_on_the_left_and_to_a_multiple():
    batch = run(sequences([1, 3]).padded_batch(2, side="left", multiple_of=2, with_shapes=True))[0]
    assert (batch["ids"], batch["ids_mask"]) == ([[0, 0, 0, 1], [0, 2, 3, 4]], [[0, 0, 0, 1], [0, 1, 1, 1]])
    assert batch["ids_shape"] == [[1], [3]]
    shapes = {one["ids"].shape for one in sequences([1, 2, 9] * 20).padded_batch(max_tokens=40, multiple_of=8)}
    assert all(width % 8 == 0 and rows * width <= 40 for rows, width in shapes)
    with pytest.raises(ValueError, match="pad_to=6 is no multiple"):
        sequences([1]).padded_batch(2, pad_to=6, multiple_of=4)
    with pytest.raises(ValueError, match="side must be one of"):
        sequences([1]).padded_batch(2, side="top")


@pytest.mark.parametrize("side", ["right", "left"])
def test_later_axes_are_padded_and_only_a_first_that_varies_gets_a_mask(side):
    sizes = [(1, 5, 2), (3, 2, 1), (2, 1, 3)]
    rows = [{"image": np.ones((h, w, 3), "u1"), "mel": np.ones((2, t)), "fixed": np.ones((2, 2))} for h, w, t in sizes]
    ds = fl.from_sequence(rows).padded_batch(2, side=side, multiple_of=4, with_shapes=True)
    first, last = ds
    assert list(first) == ["image", "mel", "fixed", "image_mask", "image_shape", "mel_shape"]
    assert [first[name].shape for name in list(first)[:4]] == [(2, 4, 8, 3), (2, 2, 4), (2, 2, 2), (2, 4)]
    assert (last["image"].shape, last["mel_shape"].tolist()) == ((1, 4, 4, 3), [[2, 3]])
    corner = first["image"][1, :3, :2] if side == "right" else first["image"][1, 1:, 6:]
    assert corner.sum() == first["image"][1].sum() == 18
    assert ds.element_spec["image"] == fl.TensorSpec((None, None, None, 3), "uint8")
    assert list(ds.element_spec) == list(first)
    assert len(run(fl.from_sequence(rows).padded_batch(max_tokens=4))) == 2


def test_a_later_axis_that_varies_only_after_the_first_elements_is_padded_too():
    ds = sequences([1, 2] * 50).map(lambda e: {**e, "late": np.ones((2, 1 + e["n"] // 99))})
    assert list(ds.padded_batch(4))[-1]["late"].sum(axis=(1, 2)).tolist() == [2, 2, 2, 4]
    with pytest.raises(ValueError, match="has shape"):
        run(ds.padded_batch(4, with_shapes=True))
