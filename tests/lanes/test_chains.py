"""What operators do with lanes, and what their checkpoints hold."""

import itertools
import json
import pickle
import threading
import warnings

import numpy as np
import pytest
from lane_chains import read_set, write_set
from support import counting, flat, numbers, run

import feedline as fl


def warnings_of(build):
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        dataset = build()
        iter(dataset), iter(dataset)
    assert {warning.filename for warning in caught} <= {__file__}
    return [str(warning.message) for warning in caught]


def test_lanes_deals_the_elements_and_each_pass_moves_them_on():
    dataset = numbers(7).lanes(3)
    assert run(dataset) == list(range(7))
    assert run(dataset) == [2, 0, 1, 5, 3, 4, 6]
    assert run(dataset.repeat(3).shard(3, 0, even=False)) == [0, 3, 6, 2, 5, 1, 4]


def test_a_lane_has_its_part_of_a_shuffle_buffer_and_an_order_of_its_own():
    shares = [run(numbers(400).lanes(4).shuffle(38).shard(4, lane, even=False)) for lane in range(4)]
    for lane, share in enumerate(shares):
        assert [sorted(share[at : at + 10]) for at in (0, 10)] == [list(range(lane + at, 40 + at, 4)) for at in (0, 40)]
    assert len({tuple(np.argsort(share)) for share in shares}) == 4


def test_mix_draws_anew_for_each_lane():
    mixed = fl.mix([numbers(8).lanes(4).map(lambda _, n=n: n) for n in range(2)], [3, 1], stop="never")
    shares = [tuple(run(mixed.shard(4, lane).take(256))) for lane in range(4)]
    assert len(set(shares)) == 4
    assert list(map(sum, shares)) == [64] * 4


def test_where_lanes_are_joined():
    lanes = numbers(8).lanes(2)
    assert run(lanes.batch(2).map(abs)) == run(lanes.batch(2).take(9)) == [[0, 1], [2, 3], [4, 5], [6, 7]]
    by_lane = [[0, 2], [1, 3], [4, 6], [5, 7]]
    assert run(lanes.batch(2).shard(1, 0)) == run(lanes.batch(2).filter(len)) == by_lane
    assert run(lanes.skip(3)) == [3, 4, 5, 6, 7]
    assert run(lanes.enumerate(1)) == [(number + 1, number) for number in range(8)]
    assert run(lanes.prefetch().map(lambda _: threading.current_thread().name)) == ["MainThread"] * 8


def test_lanes_run_side_by_side():
    meeting = threading.Barrier(2, timeout=600)
    dataset = numbers(4).lanes(4).map(lambda n: (meeting.wait(), n)[1]).prefetch(workers=2)
    assert run(dataset) == [0, 1, 2, 3]


@pytest.mark.parametrize(
    ("build", "problem"),
    [
        (lambda ds: ds.cache(), "cache cannot follow lanes"),
        (lambda ds: ds.take(3).cache(), "cache cannot follow lanes"),
        (lambda ds: fl.zip(ds, ds), "zip cannot follow lanes"),
        (lambda ds: ds.skip_errors(replace=True), r"replace=True\) cannot follow lanes"),
        (lambda ds: ds.lanes(2), "has lanes already"),
        (lambda ds: ds.shuffle(), "give a size"),
        (lambda ds: len(ds), r"lanes\(count=12\) makes a stream"),
        (lambda ds: fl.concat(ds, numbers(3)), r"have \[12, 0\] lanes"),
        (lambda ds: fl.mix([ds, numbers(3).lanes(4)], [1, 1], stop="all"), r"have \[12, 4\] lanes"),
        (lambda ds: fl.mix([ds, ds.repeat()], [1, 1]), "stop='first'.*stop='never'"),
        (lambda ds: ds.shard(5, 0), "one of 1, 2, 3, 4, 6, 12 ranks.*such as 15"),
        (lambda ds: counting(3).lanes(2), "needs a dataset with a length"),
        (lambda ds: numbers(3).repeat().lanes(2), "put it before repeat"),
    ],
)
def test_refusals(build, problem):
    with pytest.raises((ValueError, TypeError), match=problem):
        build(numbers(30).lanes(12))


def test_ranks_that_are_found_must_divide_the_lanes_too(monkeypatch):
    dataset = numbers(30).lanes(4).repeat().shard()
    monkeypatch.setenv("RANK", "1")
    monkeypatch.setenv("WORLD_SIZE", "3")
    with pytest.raises(ValueError, match="one of 1, 2, 4 ranks"):
        iter(dataset)


@pytest.mark.parametrize(
    ("build", "tier", "warning"),
    [
        (lambda ds: ds, "lanes", None),
        (lambda ds: ds.shard(2, 0).map(abs).enumerate().batch(2).batch(2).prefetch().take(9), "lanes", None),
        (lambda ds: ds.filter(bool).batch(2).shard(2, 0), "lanes", None),
        (lambda ds: ds.shard(2, 0).filter(bool), "local", "Move shard down"),
        (lambda ds: ds.shard(2, 0).shuffle(4).batch(2), "local", "Move shard down"),
        (lambda ds: ds.take(8).shard(2, 0), "local", "put shard before them"),
        (lambda ds: ds.skip(8).map(abs).shard(2, 0), "local", "put shard before them"),
        (lambda ds: ds.enumerate().shard(2, 0), "local", "put shard before them"),
        (lambda ds: ds.skip(8), "local", None),
    ],
)
def test_tiers_and_their_warnings(build, tier, warning):
    found = warnings_of(lambda: build(numbers(30).lanes(4).repeat()))
    assert [warning in one for one in found] == [True] * bool(warning)
    with warnings.catch_warnings(action="ignore"):
        dataset = build(numbers(30).lanes(4).repeat())
    assert dataset.state_dict()["tier"] == tier
    assert f"resume: {tier}" in repr(dataset)
    assert f"checkpoints are {tier}" in dataset.explain()


@pytest.mark.parametrize(("format", "warns"), [("jsonl.zst", True), ("parquet", True), ("jsonl", False)])
def test_sharding_what_each_rank_must_decode_whole_names_lanes(tmp_path, format, warns):
    read = fl.read_parquet if format == "parquet" else fl.read_jsonl
    write_set(tmp_path, format, [4, 4])
    assert ["lanes=" in one for one in warnings_of(lambda: read(tmp_path).shard(2, 1).batch(2))] == [True] * warns
    assert not warnings_of(lambda: read(tmp_path).shard(1, 0))
    assert not warnings_of(lambda: read_set(tmp_path, format, 2).repeat().shard(2, 1))


def job(ranks, size=2, ends=False):
    source = numbers(50).lanes(6).filter(lambda n: n % 7).shuffle(12)
    source = source if ends else source.repeat()
    return [source.shard(ranks, rank, even=not ends).batch(size) for rank in range(ranks)]


def states_after(datasets, steps):
    seen = [flat(run(itertools.islice(dataset, steps))) for dataset in datasets]
    return [json.loads(json.dumps(dataset.state_dict())) for dataset in datasets], flat(seen)


def test_a_state_has_the_position_and_this_ranks_cursors():
    dataset = numbers(50).lanes(4).repeat().shard(2, 1).batch(3)
    next(iter(dataset))
    assert dataset.state_dict() == {
        "format": "feedline.state",
        "version": 2,
        "tier": "lanes",
        "epoch": 0,
        "position": 6,
        "lanes": [[1, 2, 5, 0], [3, 1, 3, 0]],
        "order": [{"op": "source", "records": 50}, {"op": "lanes", "count": 4}, {"op": "repeat", "count": -1}],
    }


def test_what_load_state_dict_takes_and_refuses():
    states, later = states_after(job(3), 5)[0], states_after(job(3), 6)[0]
    unbroken = run(itertools.islice(job(3)[1], 5, 9))
    for given in (states[1], states, tuple(states[::-1]), states_after(job(1), 15)[0][0]):
        (dataset := job(3)[1]).load_state_dict(given)
        assert run(itertools.islice(dataset, 4)) == unbroken
    for given, problem in [
        (states[0], "lacks lane 1 and 1 more"),
        (states[:2], "lacks lane 2 and 1 more"),
        ([*states[:2], later[2]], r"mixes steps.*\(0, 30\).*\(0, 36\)"),
        ([*states, {**later[2], "position": 30}], "two different cursors for lane 2"),
        ([*states, numbers(3).state_dict()], "different datasets"),
        ([*states, None], "not a feedline checkpoint"),
        ([], "not a feedline checkpoint"),
        ({**states[1], "position": 36}, "damaged"),
        ({**states[1], "lanes": None}, "damaged"),
        ({**states[1], "lanes": [row[:-1] for row in states[1]["lanes"]]}, "damaged"),
        ({**states[1], "lanes": [[*row[:-1], -1] for row in states[1]["lanes"]]}, "damaged"),
    ]:
        with pytest.raises(fl.StateError, match=problem):
            job(3)[1].load_state_dict(given)
    with pytest.raises(fl.StateError, match="takes no list of states; pass any one"):
        numbers(3).load_state_dict([numbers(3).state_dict()])


@pytest.mark.parametrize("whole", [False, True])
def test_a_state_may_be_loaded_before_the_rank_is_known(monkeypatch, whole):
    states = states_after(job(3), 5)[0]
    dataset = numbers(50).lanes(6).filter(lambda n: n % 7).shuffle(12).repeat().shard().batch(2)
    dataset.load_state_dict(states if whole else states[1])
    monkeypatch.setenv("WORLD_SIZE", "3")
    monkeypatch.setenv("RANK", "1")
    assert run(itertools.islice(dataset, 4)) == run(itertools.islice(job(3)[1], 5, 9))


def test_lanes_that_end_lose_nothing_on_other_ranks():
    states, seen = states_after(job(2, ends=True), 7)
    resumed = job(3, 5, ends=True)
    for dataset in resumed:
        dataset.load_state_dict(states)
    assert sorted(seen + flat(flat(map(run, resumed)))) == [number for number in range(50) if number % 7]


@pytest.mark.parametrize(("done", "epoch", "rest"), [(5, 0, [[], [5]]), (6, 1, [[1, 3, 5], [0, 2, 4]])])
def test_all_ranks_resume_in_one_epoch_though_some_have_nothing_left_of_it(done, epoch, rest):
    list(itertools.islice(alone := numbers(6).lanes(2), done))
    ranks = [numbers(6).lanes(2).shard(2, rank, even=False) for rank in range(2)]
    for dataset in ranks:
        dataset.load_state_dict([alone.state_dict()])
    assert [dataset.epoch for dataset in ranks] == [epoch] * 2
    assert list(map(run, ranks)) == rest
    assert [dataset.epoch for dataset in ranks] == [epoch + 1] * 2


def test_a_final_take_may_change_with_the_size_of_a_step():
    endless = numbers(999).lanes(4).repeat()
    states = states_after([endless.shard(2, rank).batch(3).take(10) for rank in range(2)], 4)[0]
    (dataset := endless.batch(1).take(60)).load_state_dict(states)
    assert flat(run(dataset)) == list(range(24, 60))


def test_take_and_enumerate_go_on_counting_on_other_ranks():
    def build(ranks, rank):
        return numbers(50).lanes(4).repeat().shard(ranks, rank).enumerate().batch(3).enumerate().take(10)

    before = [build(4, rank) for rank in range(4)]
    for dataset in before:
        list(itertools.islice(dataset, 2))
    (dataset := build(2, 1)).load_state_dict([one.state_dict() for one in before])
    assert run(dataset) == run(build(2, 1))[4:]


def test_a_rank_opens_no_other_lane_and_keeps_no_history():
    seen = set()
    dataset = numbers(64).lanes(64).map(lambda n: seen.add(int(n)) or n).shard(8, 3, even=False).prefetch()
    assert run(dataset) == sorted(seen) == list(range(3, 64, 8))
    for dataset in (numbers(10**6).lanes(4).batch(100), numbers(10**6).lanes(4).skip(900_000).batch(100)):
        assert len(list(itertools.islice(iterator := iter(dataset), 900))) == 900
        assert len(iterator._tracker.ledger._entries[-1]) < 20


def test_looking_at_lanes():
    sequences = numbers(30).lanes(6).map(lambda n: {"x": np.arange(n % 4 + 1)}).repeat()
    dataset = sequences.shard(2, 1).padded_batch(3).prefetch()
    assert dataset.peek()["x"].tolist() == [[0, 1, 0, 0], [0, 1, 2, 3], [0, 1, 0, 0]]
    assert dataset.element_spec["x"] == fl.TensorSpec((None, None), np.int64)
    assert any("lanes" in stage for stage in dataset.profile().stages)
    assert run(pickle.loads(pickle.dumps(numbers(9).lanes(2).batch(2)))) == run(numbers(9).batch(2))
