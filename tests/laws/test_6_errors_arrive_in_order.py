import os
import random
import re
import sys

import numpy as np
import pytest
from chains import element
from support import counting, notes, numbers, plain, run

import feedline as fl

EXECUTORS = [None, "threads", "processes"]


class Sour(Exception):
    """Like many a user's exception, it cannot be unpickled in the plain way."""

    def __init__(self, first, *, second):
        super().__init__(f"{first} and {second}")
        self.second = second


def on(executor, dataset):
    return dataset.prefetch(workers=2, executor=executor) if executor else dataset


def until_error(dataset, kind):
    received = []
    with pytest.raises(kind) as caught:
        received.extend(map(plain, dataset))
    return received, caught.value


@pytest.mark.parametrize("executor", EXECUTORS)
def test_a_failure_comes_at_its_batch_with_its_type_and_cause(chain, executor):
    source = fl.concat(chain.build(), fl.from_sequence([element(0)]))
    count = len(run(source.map(dict)))
    place = random.Random(count).randrange(count)

    def fail(pair):
        if pair[0] == place:
            raise Sour("this", second="that") from KeyError("the cause")
        return pair[1]

    dataset = on(executor, source.enumerate().map(fail).batch(chain.batch_size))
    received, error = until_error(dataset, Sour)
    assert received == run(source.batch(chain.batch_size))[: place // chain.batch_size]
    assert (str(error), error.second, repr(error.__cause__)) == ("this and that", "that", "KeyError('the cause')")
    assert "in map(fail), on " in notes(error)
    assert dataset.state_dict()["epoch"] == 0


def fail_on_1500(number):
    return 1 // int(number - 1500) * 0 + number


def fail_on_any_1500(batch):
    return np.array([fail_on_1500(number) for number in batch])


class FlawedTransform(fl.Transform):
    def apply(self, batch, seeds):
        return fail_on_any_1500(batch)


class Flawed(fl.Source):
    def __len__(self):
        return 3000

    def read(self, indices):
        return [fail_on_1500(index) for index in indices]

    def __getitem__(self, index):
        return fail_on_1500(index)


class FlawedSequence:
    __len__, __getitem__ = Flawed.__len__, Flawed.__getitem__


@pytest.mark.parametrize("executor", EXECUTORS)
@pytest.mark.parametrize(
    ("build", "name"),
    [
        (lambda: numbers(3000).map(fail_on_1500), "map(fail_on_1500), on record 1500"),
        (lambda: numbers(3000).filter(lambda n: fail_on_1500(n) + 1), "on record 1500"),
        (lambda: numbers(3000).map(fail_on_any_1500, batched=True), "batched=True), on record 1500"),
        (lambda: numbers(3000).filter(lambda n: fail_on_any_1500(n) >= 0, batched=True), "True), on record 1500"),
        (lambda: numbers(3000).map(FlawedTransform()), "map(FlawedTransform()), on record 1500"),
        (lambda: numbers(3000).flat_map(lambda n: [fail_on_1500(n)]), "on record 1500"),
        (lambda: numbers(30).flat_map(lambda n: range(100 * n, 100 * n + 100)).map(fail_on_1500), "on record 15"),
        (lambda: counting(3000).map(fail_on_1500), "on element 1500 of the generator"),
        (lambda: fl.from_generator(lambda: map(fail_on_1500, range(3000))).map(int), "at element 1500"),
        (lambda: fl.Dataset(Flawed()), "Flawed(), while reading record 1500"),
        (lambda: fl.from_sequence(FlawedSequence()), "while reading record 1500"),
    ],
)
def test_all_before_the_failure_arrives_and_the_sample_is_named(build, name, executor):
    for dataset, expected in [(build(), range(1500)), (build().batch(7), np.arange(1498).reshape(-1, 7))]:
        received, error = until_error(on(executor, dataset), ZeroDivisionError)
        assert received == np.asarray(expected).tolist()
        assert name in notes(error)


@pytest.mark.parametrize("executor", EXECUTORS)
def test_stop_iteration_in_a_function_does_not_end_the_epoch_in_silence(executor):
    received, error = until_error(on(executor, numbers(9).map(lambda n: next(iter([n][: int(n < 4)])))), RuntimeError)
    assert received == [0, 1, 2, 3]
    assert isinstance(error.__cause__, StopIteration)
    assert "record 4" in notes(error)


@pytest.mark.parametrize("executor", EXECUTORS)
def test_system_exit_in_a_function_reaches_the_consumer(executor):
    with pytest.raises(SystemExit):
        run(on(executor, counting(9).map(lambda _: sys.exit(3))))


def test_a_failure_that_does_not_happen_again_is_still_raised():
    failures = [OSError("a hiccup")]

    def flaky(number):
        if number == 900 and failures:
            raise failures.pop()
        return number

    with pytest.raises(OSError, match="a hiccup"):
        run(numbers(1000).map(flaky))


def test_finding_the_failure_does_not_apply_a_function_twice():
    def halve(record):
        record["x"] /= 2
        return {**record, "y": 1 // (record["n"] - 7)}

    source = fl.from_generator(lambda: ({"n": n, "x": np.ones(1)} for n in range(400)))
    batch = next(iter(source.map(halve).skip_errors().batch(399)))
    assert batch["x"].tolist() == [[0.5]] * 399


def test_a_worker_process_reports_where_it_failed():
    _, error = until_error(numbers(3).map(lambda _: os.stat("/no/such")).prefetch(executor="processes"), OSError)
    assert (type(error), error.filename, error.errno) == (FileNotFoundError, "/no/such", 2)
    assert re.search(r"raised in a worker process.*line \d+, in <lambda>", notes(error), re.DOTALL)


@pytest.mark.parametrize("executor", EXECUTORS)
def test_a_failure_in_a_lane_comes_at_its_turn(lane_chain, executor):
    whole = run(lane_chain.build())
    bad = whole[random.Random(len(whole)).randrange(len(whole))]["id"]
    place = [record["id"] for record in whole].index(bad)

    def fail(record):
        if record["id"] == bad:
            raise Sour("this", second="that")
        return record

    with on(executor, lane_chain.build().map(fail).batch(3)) as dataset:
        received, error = until_error(dataset, Sour)
    assert received == run(lane_chain.build().batch(3))[: place // 3]
    assert "in map(fail), on " in notes(error)


def test_a_failure_on_a_row_of_a_batch_comes_once_and_at_that_row():
    dataset = numbers(3000).batch(10).unbatch().map(fail_on_1500)
    assert until_error(dataset, ZeroDivisionError)[0] == list(range(1500))
