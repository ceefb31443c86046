"""Stored checkpoints depend on these orders and keys. If one of these tests fails, the code is wrong."""

import json
from pathlib import Path

import numpy as np
import pytest
from support import counting, numbers, run

import feedline as fl
from feedline import _native, image
from feedline._columns.permutation import LARGEST_STORED, Permutations


def huge(count):
    return fl.from_sequence(range(count))


def key(_, rng):
    """The generator's seed, which is the sample's key; NumPy may change what a generator draws from it."""
    return f"{rng.bit_generator.seed_seq.entropy:016x}"


def corners(picture):
    return picture[[0, -1], [0, -1], :2].ravel().tolist()


def pictures():
    return fl.from_arrays(np.dstack(np.mgrid[:40, :60]).astype(np.uint8)[None]).repeat()


CHAINS = {
    "shuffle": lambda: numbers(10).shuffle(),
    "two shuffles": lambda: numbers(10).shuffle(seed=-1).shuffle(seed=-1, reshuffle_each_iteration=False),
    "repetitions": lambda: numbers(3).shuffle(seed=7).repeat(2).repeat(2),
    "largest stored shuffle": lambda: huge(2**22).shuffle(seed=1),
    "smallest bijection": lambda: huge(2**22 + 1).shuffle(seed=1),
    "ten billion": lambda: huge(10**10).shuffle(seed=1),
    "windowed shuffle": lambda: numbers(10_000).shuffle(300, seed=2).skip(295),
    "stream shuffle": lambda: counting(12).shuffle(5, seed=2),
    "sample": lambda: numbers(5).sample([1, 2, 3, 4, 5], count=12, seed=3),
    "split": lambda: numbers(20).split([0.5, 0.5], seed=4)[1],
    "stratified split": lambda: numbers(20).split([0.5, 0.5], seed=4, stratify=[0, 1] * 10)[1],
    "mix": lambda: fl.mix([numbers(900), huge(2000).skip(1000)], [0.7, 0.3], seed=5).skip(250),
    "stream mix": lambda: fl.mix([counting(900), huge(2000).skip(1000)], [0.7, 0.3], seed=5).skip(250),
    "substitutes": lambda: numbers(12).map(lambda n: int(n) // int(n % 2)).skip_errors(replace=True),
    "keys": lambda: numbers(3).random_map(key),
    "keys of seeds and stages": lambda: numbers(2).shuffle(seed=1).repeat(2).random_map(key).random_map(key, seed=2),
    "keys of branches": lambda: fl.zip(fl.concat(numbers(1), numbers(1)).random_map(key), numbers(2).random_map(key)),
    "keys of draws": lambda: fl.mix([numbers(1).select([0, 0]), numbers(1).sample([1], count=2)], [1, 1]).random_map(
        key
    ),
    "keys of children and batches": lambda: counting(2).flat_map(lambda n: [n] * 3).batch(2).random_map(key),
    "random_crop and random_flip": lambda: pictures().map(image.random_crop(9), image.random_flip(), corners),
    "random_resized_crop": lambda: pictures().map(image.random_resized_crop(60), corners),
}
GOLDEN = json.loads(Path(__file__).with_name("golden.json").read_text())


def two_epochs(name):
    dataset = CHAINS[name]().take(12)
    return json.loads(json.dumps([run(dataset), run(dataset)]))


@pytest.mark.parametrize("name", CHAINS)
def test_orders_and_keys_never_change(name):
    assert two_epochs(name) == GOLDEN[name]


def test_the_hash_is_splitmix64():
    assert [_native.mix(0), _native.mix(0x9E3779B97F4A7C15)] == [0xE220A8397B1DCDAF, 0x6E789E6AA1B965F4]


@pytest.mark.parametrize("size", sorted({2**k + step for k in (1, 2, 3, 8, 13, 16) for step in (-1, 0, 1)}))
def test_the_keyed_bijection_is_one(size):
    for key in range(3):
        order = np.empty(size, np.int64)
        _native.keyed_bijection(key, size, np.arange(size), order)
        assert np.array_equal(np.sort(order), np.arange(size))


@pytest.mark.parametrize("size", [LARGEST_STORED - 1, LARGEST_STORED, LARGEST_STORED + 1])
def test_permutations_on_both_sides_of_the_switch_are_well_mixed(size):
    order = Permutations().apply(1, size, np.arange(size))
    assert np.array_equal(np.sort(order), np.arange(size))
    for other in (np.arange(size), np.roll(order, 1)):
        assert abs(np.corrcoef(order, other)[0, 1]) < 0.002
    assert np.mean(order % 2 == np.arange(size) % 2) == pytest.approx(0.5, abs=0.002)
