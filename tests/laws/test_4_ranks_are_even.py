import itertools
import json
import random

import numpy as np
import pytest
from chains import add_draw, element, samples
from support import counting, flat, numbers, plain, run

import feedline as fl

FORMS = {
    "batch after shard": lambda source, ranks, rank, size, drop: source.shard(ranks, rank).batch(size, drop),
    "shard after batch": lambda source, ranks, rank, size, drop: source.batch(size, drop).map(abs).shard(ranks, rank),
}


@pytest.mark.parametrize("drop", [False, True])
@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize("source", [numbers, counting])
def test_each_step_deals_one_range_and_all_ranks_take_every_step(source, form, drop):
    for ranks, size in itertools.product((1, 2, 3, 5), (2, 3, 4)):
        for count in range(ranks, 2 * ranks * size + 3):
            shares = [run(FORMS[form](source(count), ranks, rank, size, drop)) for rank in range(ranks)]
            steps = list(zip(*shares, strict=True))
            kept = count // (ranks * size) * ranks * size if drop else count
            assert flat(sorted(flat(step)) for step in steps) == list(range(kept))
            assert len(steps) == -(-kept // (ranks * size))
            assert all(1 <= len(batch) <= size for step in steps for batch in step)
            if form == "batch after shard":
                assert all(number % ranks == rank for rank, share in enumerate(shares) for number in flat(share))


@pytest.mark.parametrize("executor", [None, "threads", "processes"])
def test_any_chain_is_dealt_evenly_and_whole(chain, executor):
    whole = run(chain.build())
    if "shard" in chain.names or len(whole) < 2:
        assert run(chain.build().shard(1, 0)) == whole
        return
    shares = []
    for rank in range(2):
        dataset = chain.build().shard(2, rank).batch(chain.batch_size)
        with dataset.prefetch(workers=1, executor=executor) if executor else dataset as dataset:
            shares.append(run(dataset))
    assert len(shares[0]) == len(shares[1])
    assert [samples(share) for share in shares] == [whole[0::2], whole[1::2]]


def test_499_samples_on_8_ranks():
    shares = [run(numbers(499).shuffle().shard(8, rank).batch(31)) for rank in range(8)]
    assert [len(share) for share in shares] == [3] * 8
    assert sorted(flat(flat(shares))) == list(range(499))


def test_padded_batches_count_each_sample_once():
    source = fl.from_arrays({"n": np.arange(1, 500)})
    batches = flat(list(source.shard(8, rank).batch(31, pad=True)) for rank in range(8))
    assert {len(batch["n"]) for batch in batches} == {31}
    assert sorted(flat(batch["n"][batch["valid"]] for batch in batches)) == list(range(1, 500))


def augmented(count, ranks, rank, size, form="batch after shard"):
    source = fl.from_sequence([element(number) for number in range(count)]).shuffle(seed=5).keep("id", "draw")
    if form == "batch after shard":
        return source.shard(ranks, rank).random_map(add_draw).batch(size).prefetch()
    return source.random_map(add_draw).batch(size).shard(ranks, rank)


def steps_with_states(datasets):
    """Runs the ranks in step, and checks that they all report one state."""
    for batches in zip(*datasets, strict=True):
        states = [json.loads(json.dumps(dataset.state_dict())) for dataset in datasets]
        assert all(state == states[0] for state in states)
        yield samples(run(batches)), states[0]


def by_id(records):
    return sorted((record["id"], record["draw"]) for record in records)


@pytest.mark.parametrize("form", FORMS)
def test_saved_on_4_ranks_with_batch_6_and_resumed_on_3_with_batch_11(form):
    whole = by_id(samples(run(augmented(193, 1, 0, 50))))
    seen = []
    for step, state in steps_with_states([augmented(193, 4, rank, 6, form) for rank in range(4)]):
        seen += step
        resumed = [augmented(193, 3, rank, 11, form) for rank in range(3)]
        for dataset in resumed:
            dataset.load_state_dict(state)
        later = flat(step for step, _ in steps_with_states(resumed)) if state["epoch"] == 0 else []
        assert by_id(seen + later) == whole


@pytest.mark.parametrize("seed", range(40))
def test_the_topology_may_change_at_every_step(seed):
    rng = random.Random(seed)
    count = rng.randrange(30, 90)
    state, seen = augmented(count, 1, 0, 1).state_dict(), []
    while state["epoch"] == 0:
        ranks = rng.randint(1, min(6, count - state["position"]))
        size, form = rng.randint(2, 5), rng.choice(list(FORMS))
        datasets = [augmented(count, ranks, rank, size, form) for rank in range(ranks)]
        for dataset in datasets:
            dataset.load_state_dict(state)
        steps = list(itertools.islice(steps_with_states(datasets), rng.randint(1, 2)))
        seen, state = seen + flat(step for step, _ in steps), steps[-1][1]
    assert by_id(seen) == by_id(samples(run(augmented(count, 1, 0, 50))))


@pytest.mark.parametrize(
    "build",
    [
        lambda count, rank: numbers(count).shard(3, rank).enumerate().batch(2).enumerate(),
        lambda count, rank: numbers(count).batch(2).enumerate().shard(3, rank).enumerate(),
        lambda count, rank: numbers(count).shard(3, rank).shuffle().repeat(2).batch(3),
        lambda count, rank: numbers(count).shard(3, rank).batch(2).batch(2, collate=list),
        lambda count, rank: numbers(count).repeat().shard(3, rank).batch(2).take(5),
        lambda count, rank: counting(count).shard(3, rank).batch(2),
        lambda count, rank: counting(count).shard(3, rank).shuffle(3).batch(2).prefetch(),
        lambda count, rank: counting(count).shard(3, rank).batch(2, drop_remainder=True),
        lambda count, rank: numbers(count + 9).filter(lambda n: n % 4).batch(2).shard(3, rank),
        lambda count, rank: numbers(count).shard(3, rank).filter(lambda n: n % 2).repeat().batch(2).take(7),
    ],
)
def test_each_rank_resumes_exactly_at_every_step_of_an_even_epoch(build):
    for count in range(12, 19):
        lengths = set()
        for rank in range(3):
            dataset = build(count, rank)
            steps = [(plain(batch), dataset.state_dict()) for batch in dataset]
            lengths.add(len(steps))
            for done, (_, state) in enumerate(steps, 1):
                resumed = build(count, rank)
                resumed.load_state_dict(state)
                assert (run(resumed) if resumed.epoch == 0 else []) == [batch for batch, _ in steps[done:]]
        assert len(lengths) == 1


@pytest.mark.parametrize(
    ("build", "problem"),
    [
        (lambda **even: numbers(10).shard(4, 0, **even), "2 steps and others 3"),
        (lambda **even: numbers(10).shard(4, 0, **even).batch(1), "2 steps and others 3"),
        (lambda **even: numbers(3).shard(4, 0, **even).batch(2), "0 steps and others 1"),
        (lambda **even: numbers(12).shard(4, 0, **even).filter(lambda n: True).batch(2), "with filter after shard"),
        (lambda **even: numbers(12).shard(4, 0, **even).flat_map(lambda n: [n]), "with flat_map after shard"),
        (lambda **even: numbers(12).shard(4, 0, **even).skip_errors(), "with skip_errors after shard"),
    ],
)
def test_uneven_steps_are_refused_before_the_first_batch_with_the_ways_out(build, problem):
    with pytest.raises(ValueError, match=problem) as caught:
        iter(build())
    assert all(way in str(caught.value) for way in ("even=False", "repeat().take(n)", "shard the finished batches"))
    assert run(build(even=False))


@pytest.mark.parametrize("rank", range(4))
def test_a_stream_that_turns_out_uneven_fails_on_all_ranks_at_one_step(rank):
    assert len(run(counting(12).shard(4, rank))) == 3
    iterator = iter(counting(10).shard(4, rank))
    assert [next(iterator), next(iterator)] == [rank, rank + 4]
    with pytest.raises(ValueError, match=r"ends with 2 elements for 4 ranks.*even=False"):
        next(iterator)


def test_the_rank_is_found_at_iter(monkeypatch):
    dataset = numbers(6).shard()
    assert run(dataset) == [0, 1, 2, 3, 4, 5]
    monkeypatch.setenv("WORLD_SIZE", "3")
    with pytest.raises(ValueError, match="RANK=None with WORLD_SIZE='3'"):
        iter(dataset)
    monkeypatch.setenv("RANK", "1")
    assert (len(dataset), run(dataset)) == (2, [1, 4])


def test_lanes_that_end_are_refused_on_several_ranks_unless_those_may_differ(lane_chain):
    with pytest.raises(ValueError, match=r"lanes that end.*repeat\(\).*even=False"):
        iter(lane_chain.build().shard(2, 0).batch(2))
    assert run(lane_chain.build().shard(1, 0)) == run(lane_chain.build())
    shares = [run(lane_chain.build().repeat().shard(2, rank).batch(5).take(30)) for rank in range(2)]
    assert [len(samples(share)) for share in shares] == [150, 150]
