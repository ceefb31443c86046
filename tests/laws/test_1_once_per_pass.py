import random
from collections import Counter, OrderedDict

import numpy as np
import pytest
from chains import CHAINS, RECORDS, SOURCES, STEP_NAMES, Chain, Sample, check_steps, ids, steps
from lane_chains import by_lane, in_turn
from PIL import Image
from support import counting, flat, numbers, run

import feedline as fl


def test_the_chains_cover_every_reader_and_operator(inputs, tmp_path):
    chains = [Chain(number, inputs, tmp_path) for number in range(CHAINS)]
    assert {chain.source for chain in chains} == set(SOURCES)
    assert set().union(*(chain.names for chain in chains)) == set(STEP_NAMES)
    starters = {name for name in fl.__all__ if name.startswith(("read_", "from_"))}
    assert starters <= set(SOURCES)


@pytest.mark.parametrize("epoch", [0, 3])
def test_each_operator_does_only_what_it_says(chain, epoch):
    assert ids(check_steps(chain.build(0), chain.steps, epoch)) == list(range(RECORDS))


@pytest.mark.parametrize("first", ["map", "random_map", "windowed shuffle"])
@pytest.mark.parametrize("source", ["from_arrays", "from_generator"])
def test_each_operator_does_so_with_and_without_a_length(source, first, tmp_path):
    """Most operators have one form for each, and chance need not put both where a fault would show."""
    named = {step.name: step for step in steps(random.Random(1), tmp_path)}
    for step in named.values():
        if not (step.needs_length and source == "from_generator") and not (step.needs_fixed and named[first].varies):
            check_steps(SOURCES[source](None), [named[first], step], 1)


def test_length_and_indexing_agree_with_iterating(chain):
    dataset = chain.build().batch(chain.batch_size)
    if chain.is_stream:
        with pytest.raises(TypeError, match="makes a stream"):
            len(dataset)
    else:
        by_index = run(dataset[index] for index in range(len(dataset)))
        assert by_index == run(dataset)


@pytest.mark.parametrize(("source", "buffer_size"), [(numbers, None), (numbers, 7), (numbers, 200), (counting, 200)])
def test_each_pass_has_every_sample_in_a_new_order(source, buffer_size):
    dataset = source(1001).shuffle(buffer_size).repeat(2).repeat(2).batch(1001)
    passes = run(dataset) + run(dataset)
    assert all(sorted(one) == list(range(1001)) for one in passes)
    assert len(set(map(tuple, passes))) == 8


def test_a_fixed_shuffle_keeps_its_order_but_not_its_augmentation():
    dataset = numbers(50).shuffle(reshuffle_each_iteration=False).random_map(lambda n, rng: (n, rng.random()))
    first, second = run(dataset), run(dataset)
    assert [n for n, _ in first] == [n for n, _ in second] != list(range(50))
    assert not {draw for _, draw in first} & {draw for _, draw in second}


def test_no_two_uses_of_a_record_share_an_augmentation():
    drawn = numbers(5).random_map(lambda _, rng: rng.random())
    uses = fl.concat(drawn, drawn.select([0, 0, 1, 0]), drawn.sample([1] * 5, count=20), drawn).repeat(2)
    draws = run(uses) + run(uses)
    assert len(set(draws)) == len(draws) == 136
    assert len(set(flat(run(fl.zip(drawn, drawn))))) == 10


def test_the_parts_of_one_shuffle_do_not_overlap_whatever_follows():
    shuffled = numbers(100).shuffle(seed=3)
    with pytest.warns(UserWarning, match="no split"):
        parts = shuffled.take(30).shuffle(seed=4), shuffled.skip(30)
    assert sorted(run(fl.concat(*parts))) == list(range(100))


@pytest.mark.parametrize(
    "varying", [lambda ds: ds.shuffle(), lambda ds: ds.shuffle(5).map(int).filter(bool), lambda ds: ds.sample([1] * 9)]
)
def test_take_and_skip_of_an_order_that_varies_warn_once_and_only_as_a_pair(varying):
    for first, second in [("take", "skip"), ("skip", "take")]:
        getattr(parent := varying(numbers(9)), first)(3), getattr(parent, first)(4)
        with pytest.warns(UserWarning, match=r"split\(\)") as caught:
            getattr(parent, second)(4), getattr(parent, second)(4)
        assert [warning.filename for warning in caught] == [__file__]
    fixed = numbers(9).shuffle(reshuffle_each_iteration=False).random_map(lambda n, _: n)
    assert sorted(run(fixed.take(3)) + run(fixed.skip(3))) == list(range(9))


def test_a_shuffle_is_uniform():
    orders = Counter(map(tuple, run(numbers(4).shuffle().repeat(4800).batch(4))))
    chi_squared = sum((count - 200) ** 2 / 200 for count in orders.values())
    assert len(orders) == 24
    assert chi_squared < 50  # exceeded once in a thousand, with 23 degrees of freedom


def test_sample_draws_by_weight_and_anew_in_each_pass():
    dataset = numbers(4).sample([1, 0, 2, 5], count=800).repeat(2).batch(800)
    passes = run(dataset) + run(dataset)
    assert len(set(map(tuple, passes))) == 4
    assert np.bincount(flat(passes)) == pytest.approx([400, 0, 800, 2000], rel=0.15)


@pytest.mark.parametrize("source", [fl.from_arrays, fl.from_sequence])
def test_a_function_that_works_in_place_does_not_change_the_source(source):
    def double(record):
        record["x"] *= 2
        return record

    data = {"x": np.ones((4, 2))} if source is fl.from_arrays else [{"x": np.ones(2)} for _ in range(4)]
    for dataset in (source(data).map(double), source(data).cache().map(double)):
        assert run(dataset) == run(dataset) == [{"x": [2, 2]}] * 4


def test_other_containers_and_pictures_are_safe_from_work_in_place_too():
    def brighten(record):
        record["picture"].putpixel((0, 0), record["picture"].getpixel((0, 0)) + 1)
        record["n"] += 1
        return record["picture"].getpixel((0, 0)), record["n"]

    dataset = fl.from_sequence([OrderedDict(picture=Image.new("L", (1, 1)), n=0)]).map(brighten)
    assert run(dataset) == run(dataset) == [(1, 1)]


def test_an_object_that_is_filled_again_and_again_gives_distinct_samples():
    def children(record):
        for record["child"] in range(3):
            yield record

    class Refilled:
        buffer = np.zeros(1)

        def __len__(self):
            return 40

        def __getitem__(self, index):
            self.buffer[0] = index
            return self.buffer

    assert fl.from_arrays({"n": [0]}).flat_map(children).column("child").tolist() == [0, 1, 2]
    assert flat(run(fl.from_sequence(Refilled()))) == list(range(40))


@pytest.mark.parametrize("epoch", [0, 3])
def test_lanes_have_each_sample_once_between_them_and_take_turns(lane_chain, epoch):
    dataset = lane_chain.build()
    shares = by_lane(dataset, lane_chain.lanes, epoch)
    assert Counter(ids(flat(shares))) == lane_chain.expected_ids()
    dataset.set_epoch(epoch)
    assert list(map(Sample.of, run(dataset))) == in_turn(shares)
    draws = [sample.draw for sample in flat(shares) if sample.is_drawn]
    assert len(set(draws)) == len(draws) or "flat_map" in lane_chain.names
