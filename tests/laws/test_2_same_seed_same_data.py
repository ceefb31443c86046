import random

import numpy as np
import pytest
from chains import THOROUGH, samples
from support import counting, numbers, run

import feedline as fl
from feedline import image


@pytest.mark.parametrize("executor", ["threads", "processes"])
def test_executors_and_worker_counts_give_the_same_data_and_states(chain, executor):
    def two_epochs(**prefetch):
        dataset = chain.build().batch(chain.batch_size)
        with dataset.prefetch(**prefetch) if prefetch else dataset as dataset:
            return [(run([batch]), dataset.state_dict()) for _ in range(2) for batch in dataset]

    several = 3 if executor == "threads" else 2  # starting processes is most of the time that the laws take
    inline = two_epochs()
    random.seed(1)
    np.random.seed(1)
    if THOROUGH or executor == "threads":
        assert two_epochs(workers=1, executor=executor) == inline
    assert two_epochs(workers=several, buffer_size=3, executor=executor) == inline


def test_batch_size_changes_nothing(chain):
    unbatched = run(chain.build())
    for size in (1, chain.batch_size, 64):
        assert samples(run(chain.build().batch(size))) == unbatched


def test_rank_count_changes_nothing(chain):
    whole = run(chain.build())
    for rank in range(3):
        assert run(chain.build().shard(3, rank, even=False)) == whole[rank::3]


def test_the_seed_reaches_augmentations_on_either_side_of_shuffle():
    def draws(dataset):
        return dict(run(dataset))

    def draw(number, rng):
        return number, rng.random()

    before, after = numbers(9).random_map(draw).shuffle(seed=1), numbers(9).shuffle(seed=1).random_map(draw)
    first = draws(before)
    assert first == draws(after)
    assert not set(first.values()) & set(draws(numbers(9).shuffle(seed=2).random_map(draw)).values())
    assert not set(first.values()) & set(draws(numbers(9).shuffle(seed=1).random_map(draw, seed=1)).values())


@pytest.mark.parametrize(
    ("source", "reorder"),
    [
        (counting, lambda ds, seed: ds.shuffle(4, seed=seed)),
        (numbers, lambda ds, seed: ds.sample([1] * 9, count=40, seed=seed)),
        (numbers, lambda ds, seed: fl.mix([ds, ds], [1, 1], seed=seed)),
        (counting, lambda ds, seed: fl.mix([ds, ds], [1, 1], seed=seed)),
    ],
)
def test_the_seed_of_each_other_order_reaches_augmentations_too(source, reorder):
    drawn = source(9).random_map(lambda _, rng: rng.random())
    assert run(reorder(drawn, 1)) == run(reorder(drawn, 1))
    assert not set(run(reorder(drawn, 1))) & set(run(reorder(drawn, 2)))


def test_stages_that_are_not_random_do_not_move_the_draws():
    pictures = numbers(20).map(lambda n: np.arange(48, dtype=np.uint8).reshape(4, 4, 3) + np.uint8(n))
    expected = run(pictures.map(image.random_crop(2), image.random_flip()))
    assert run(pictures.cache().map(image.random_crop(2)).map(np.copy).prefetch().map(image.random_flip())) == expected


@pytest.mark.parametrize("executor", ["threads", "processes"])
def test_lanes_give_the_same_data_and_states_on_any_executor(lane_chain, executor):
    def two_epochs(**prefetch):
        dataset = lane_chain.build().repeat(2).batch(lane_chain.batch_size)
        with dataset.prefetch(**prefetch) if prefetch else dataset as dataset:
            return [(run([batch]), dataset.state_dict()) for _ in range(2) for batch in dataset]

    inline = two_epochs()
    for workers in (1, 2, 7) if executor == "threads" else (2,):  # with few workers, the lanes' own threads do all
        assert two_epochs(workers=workers, executor=executor) == inline


def test_endless_lanes_have_one_order_on_any_number_of_ranks(lane_chain):
    endless, count = lane_chain.build().repeat(), 12 * 14
    whole = run(endless.take(count))
    assert samples(run(endless.batch(7).take(count // 7))) == whole
    for ranks in (ranks for ranks in (2, 3, 4, 12) if not lane_chain.lanes % ranks):
        for rank in range(ranks):
            assert run(endless.shard(ranks, rank).take(count // ranks)) == whole[rank::ranks]
