import itertools
import json
import random

import pytest
from chains import THOROUGH, samples
from lane_chains import in_turn
from support import counting, flat, numbers, plain, run

import feedline as fl


def saved(dataset):
    return json.loads(json.dumps(dataset.state_dict()))


def history(dataset, epochs):
    """Each element, with the state after it."""
    return [(plain(element), saved(dataset)) for _ in range(epochs) for element in dataset]


def rest(dataset, state, epochs):
    dataset.load_state_dict(state)
    return [plain(element) for _ in range(dataset.epoch, epochs) for element in dataset]


@pytest.mark.parametrize("executor", [None, "threads", "processes"])
def test_resume_at_every_step(chain, executor):
    def build():
        dataset = chain.build().batch(chain.batch_size)
        return dataset.prefetch(workers=2, executor=executor) if executor else dataset

    with build() as original, build() as resumed:
        steps = history(original, 2)
        for done, (_, state) in enumerate(steps, 1):
            assert rest(resumed, state, 2) == [element for element, _ in steps[done:]]


def test_resume_at_every_sample_gives_the_same_later_states(chain):
    steps = history(chain.build(), 1)
    for done, (_, state) in enumerate(steps[:-1], 1):
        dataset = chain.build()
        dataset.load_state_dict(state)
        assert saved(dataset) == state
        assert history(dataset, 1) == steps[done:]


def test_a_global_state_is_valid_with_another_batch_size(chain):
    dataset = chain.build().batch(chain.batch_size)
    assert f"resume: {dataset.state_dict()['tier']}" in repr(dataset)
    assert (dataset.state_dict()["tier"] == "local") >= chain.is_stream
    if dataset.state_dict()["tier"] == "global":
        whole = run(chain.build())
        for done, (_, state) in enumerate(history(dataset, 1), 1):
            assert samples(rest(chain.build().batch(11), state, 1)) == whole[done * chain.batch_size :]


def test_a_state_is_small_and_readable():
    dataset = numbers(1000).shuffle(seed=1).map(abs).shard(4, 1).batch(8).prefetch()
    next(iter(dataset))
    assert dataset.state_dict() == {
        "format": "feedline.state",
        "version": 1,
        "tier": "global",
        "epoch": 0,
        "position": 32,
        "order": [
            {"op": "source", "records": 1000},
            {"op": "shuffle", "buffer_size": None, "seed": 1, "reshuffle_each_iteration": True},
        ],
    }


def test_a_global_state_loads_without_reading_what_was_seen():
    dataset = fl.from_sequence(range(10**10)).shuffle().batch(4)
    expected = dataset[2 * 10**9].tolist()
    dataset.load_state_dict({**dataset.state_dict(), "position": 8 * 10**9})
    assert next(iter(dataset)).tolist() == expected


def test_a_local_state_replays_one_window_and_one_batch():
    seen = []

    def build():
        return numbers(5000).filter(lambda n: seen.append(n) is None).shuffle(10).batch(4)

    dataset = build()
    for _ in dataset.take(1000):
        state = dataset.state_dict()
        if state["position"] == 900:
            break
    seen.clear()
    dataset = build()
    dataset.load_state_dict(state)
    next(iter(dataset))
    assert min(seen) == 3590


@pytest.mark.parametrize(
    ("other", "difference"),
    [
        (lambda: numbers(21).shuffle(seed=1).batch(2), "'records': 21"),
        (lambda: numbers(20).shuffle(seed=2).batch(2), "'seed': 2"),
        (lambda: numbers(20).batch(2), "nothing more"),
        (lambda: numbers(20).shuffle(seed=1).repeat(2).batch(2), "repeat"),
        (lambda: numbers(20).shuffle(seed=1).batch(2).shuffle(), "batch"),
    ],
)
def test_a_state_of_another_order_is_refused(other, difference):
    with pytest.raises(fl.StateError, match=difference):
        other().load_state_dict(numbers(20).shuffle(seed=1).batch(2).state_dict())


@pytest.mark.parametrize(
    ("change", "problem"),
    [
        ({"format": "other"}, "not a feedline checkpoint"),
        ({"version": 3}, "version 3"),
        ({"position": 21}, "position 21 of 20"),
        ({"position": -1}, "damaged"),
        ({"epoch": "1"}, "damaged"),
        ({"order": None}, "damaged"),
        ({"cursor": [1]}, "damaged"),
    ],
)
def test_a_damaged_state_is_refused(change, problem):
    with pytest.raises(fl.StateError, match=problem):
        numbers(20).load_state_dict({**numbers(20).state_dict(), **change})


def test_data_may_move_and_code_may_change():
    dataset = numbers(20).shuffle().batch(3)
    first = next(iter(dataset)).tolist()
    other = fl.from_sequence(range(20)).map(int).shuffle().map(abs).batch(3).prefetch(workers=3)
    assert sorted(first + flat(rest(other, saved(dataset), 1))) == list(range(20))


@pytest.mark.parametrize("build", [lambda *at: counting(40).shard(*at), lambda *at: numbers(40).shard(*at).shuffle()])
def test_a_local_state_is_refused_on_another_topology(build):
    dataset = build(2, 0).batch(2)
    next(iter(dataset))
    for other in (build(2, 1), build(4, 0)):
        with pytest.raises(fl.StateError, match=r"local to \[ranks, rank\] \[\[2, 0\]\]"):
            other.batch(2).load_state_dict(saved(dataset))
    run(dataset)
    other = build(4, 3).batch(2)
    other.load_state_dict(saved(dataset))  # between epochs there is nothing local left
    assert other.epoch == 2


def test_a_generator_that_has_become_shorter_is_refused():
    dataset = counting(9).batch(4)
    state = history(dataset, 1)[1][1]
    with pytest.raises(fl.StateError, match="now ends after 3"):
        counting(3).batch(4).load_state_dict(state)


@pytest.mark.parametrize("executor", [None, "threads", "processes"])
def test_lanes_resume_at_every_step(lane_chain, executor):
    def build():
        dataset = lane_chain.build().batch(2 * lane_chain.batch_size + 5)
        return dataset.prefetch(workers=2, executor=executor) if executor else dataset

    with build() as original, build() as resumed:
        steps = history(original, 2)
        assert {state["tier"] for _, state in steps} == {"lanes"}
        for done, (_, state) in list(enumerate(steps, 1))[:: 1 if THOROUGH or not executor else 3]:
            assert rest(resumed, state, 2) == [element for element, _ in steps[done:]]


def test_lanes_resume_on_any_number_of_ranks_with_any_batch_size(lane_chain):
    rng, endless = random.Random(repr(lane_chain)), lane_chain.build().repeat()
    states, seen = [saved(endless)], []
    for _ in range(8):
        ranks = rng.choice([count for count in (1, 2, 3, 4, 6) if not lane_chain.lanes % count])
        size, steps = rng.randint(1, 5), rng.randint(1, 3)
        datasets = [endless.shard(ranks, rank).batch(size) for rank in range(ranks)]
        for dataset in datasets:
            dataset.load_state_dict(rng.sample(states * 2, 2 * len(states)))
        shares = [samples(run(itertools.islice(dataset, steps))) for dataset in datasets]
        # Rank r has the lanes, and so the positions, that are r modulo the number of ranks.
        seen += in_turn([shares[(len(seen) + step) % ranks] for step in range(ranks)])
        states = [saved(dataset) for dataset in datasets]
        assert {state["position"] for state in states} == {len(seen)}
    assert seen == run(lane_chain.build().repeat().take(len(seen)))


@pytest.mark.filterwarnings("ignore:this dataset's checkpoints are tied")
def test_what_follows_joined_lanes_resumes_at_every_step(lane_chain):
    def build():
        share = lane_chain.build().shard(2, 1, even=False)
        later = [
            share.shuffle(7).flat_map(lambda e: [e, e]),
            share.skip(3).repeat(2).enumerate().map(lambda pair: {**pair[1], "draw": pair[0]}),
            fl.mix([share, share.filter(lambda e: e["id"] % 2)], [1, 1], stop="all"),
        ]
        return later[lane_chain.batch_size % 3].batch(11).prefetch(workers=2)

    steps, resumed = history(build(), 1), build()
    assert {state["tier"] for _, state in steps} == {"local"}
    for done, (_, state) in enumerate(steps[:-1], 1):
        resumed.load_state_dict(state)
        assert history(resumed, 1) == steps[done:]
