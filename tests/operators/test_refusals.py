import numpy as np
import pytest
from support import counting, numbers, run

import feedline as fl
from feedline import image

FIVE = numbers(5)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: counting(5).shuffle(), r"from_generator makes a stream; give a size, as in shuffle\(10_000\)"),
        (lambda: FIVE.repeat().shuffle(), r"endless dataset; put it before repeat\(\)"),
        (lambda: len(FIVE.filter(bool).batch(2)), r"len\(\) needs a dataset with a length, but filter makes a stream"),
        (lambda: len(FIVE.flat_map(range)), "flat_map makes a stream"),
        (lambda: FIVE.batch(2).unbatch()[0], "indexing needs a dataset with a length, but unbatch makes a stream"),
        (lambda: len(FIVE.skip_errors()), "skip_errors makes a stream"),
        (lambda: len(FIVE.repeat()), r"without end; add take\(n\)"),
        (lambda: FIVE.repeat().column(0), "without end"),
        (lambda: FIVE[5], "index 5 is out of range for a dataset of 5"),
        (lambda: FIVE[1:2], "index must be an integer"),
        (lambda: numbers(0).peek(), "the dataset is empty"),
        (lambda: FIVE.shuffle().split([0.5, 0.5]), "split cannot follow shuffle.*Split first"),
        (lambda: FIVE.repeat(2).split([0.5, 0.5]), "split cannot follow repeat"),
        (lambda: FIVE.split([0.5, 0.4]), "add up to 1, not 0.9"),
        (lambda: FIVE.split([1], stratify=[0, 1]), "one label for each of 5"),
        (lambda: FIVE.shuffle().cache(), r"cache cannot follow shuffle\(.*put cache before it"),
        (lambda: FIVE.random_map(max).cache("x"), "cache cannot follow random_map"),
        (lambda: FIVE.map(image.random_flip()).cache(), r"cache cannot follow map\(random_flip"),
        (lambda: FIVE.select(range).cache(), "cache cannot follow select"),
        (lambda: FIVE.repeat().cache(), "endless"),
        (lambda: FIVE.shard().cache("x"), "put cache before shard"),
        (lambda: fl.zip(FIVE, numbers(4)), r"equal length, not \[5, 4\]"),
        (lambda: run(fl.zip(FIVE, counting(4))), "equal length, but number 1 ended first"),
        (lambda: fl.zip(FIVE, FIVE.repeat()), "only some are endless"),
        (lambda: run(fl.zip(FIVE, FIVE, merge=True)), "needs elements that are dicts"),
        (lambda: run(fl.zip(*[fl.from_arrays({"x": [1]})] * 2, merge=True)), "the field 'x' from two datasets"),
        (lambda: fl.zip(FIVE.skip_errors(replace=True), FIVE), "put it after zip"),
        (lambda: fl.from_arrays(np.ma.array([1, 2], mask=[0, 1])), "would lose its mask"),
        (lambda: fl.zip((FIVE, FIVE)), "each as an argument of its own"),
        (lambda: fl.concat(FIVE.repeat(), FIVE), "never get past an endless dataset"),
        (lambda: fl.mix([FIVE], [1, 2]), "2 weights for 1 datasets"),
        (lambda: fl.mix([FIVE], [-1]), "none negative"),
        (lambda: fl.mix([FIVE, FIVE], [1, 0], stop="all"), "never be used up"),
        (lambda: fl.mix([FIVE], [1], stop="last"), "stop must be one of 'first', 'all', 'never'"),
        (lambda: FIVE.select([5]), "the index 5, but the dataset has 5"),
        (lambda: FIVE.select([True] * 5), "flatnonzero"),
        (lambda: counting(5).select([0]), "put it before from_generator|makes a stream"),
        (lambda: FIVE.sample([1, 2]), "2 weights for 5 elements"),
        (lambda: FIVE.sample([np.nan] * 5), "finite"),
        (lambda: FIVE.batch(2).skip_errors(), "put it before batch"),
        (lambda: counting(5).skip_errors(replace=True), "leave replace out"),
        (lambda: FIVE.batch(2, True, pad=True), "cannot be combined"),
        (lambda: FIVE.batch(0), "batch_size must be at least 1"),
        (lambda: FIVE.batch(2.0), "batch_size must be an integer"),
        (lambda: FIVE.batch(2, "yes"), "drop_remainder must be True or False"),
        (lambda: FIVE.shuffle(True), "buffer_size must be an integer"),
        (lambda: FIVE.shuffle(seed=None), "seed must be an integer"),
        (lambda: FIVE.take(-2), "count must be at least -1"),
        (lambda: FIVE.shard(2), "both num_shards and index"),
        (lambda: FIVE.shard(2, 2), "index must be at most 1"),
        (lambda: FIVE.map(), "needs a function"),
        (lambda: FIVE.map("x"), "must be a function, not str"),
        (lambda: FIVE.keep(["a", "b"]), "each field as an argument of its own"),
        (lambda: FIVE.keep("a").peek(), "these are single values"),
        (lambda: FIVE.prefetch(workers=0), "workers must be at least 1"),
        (lambda: FIVE.prefetch(executor="fork"), "executor must be one of"),
        (lambda: FIVE.set_epoch(-1), "the epoch must be at least 0"),
        (lambda: FIVE.classes, "no classes"),
    ],
)
def test_a_refusal_says_why_and_what_to_do(call, message):
    with pytest.raises((TypeError, ValueError, IndexError, AttributeError), match=message):
        call()
