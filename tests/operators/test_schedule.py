"""`mix` with weights that change."""

import itertools

import pytest
from support import counting, flat, numbers, run

import feedline as fl

SCHEDULE = {0: [3, 1, 0], 1000: [0, 1, 1], 1003: [1, 0, 0], 1700: [0, 0, 1]}
SOURCES = {"indexed": numbers, "stream": counting, "lanes": lambda count: numbers(count).lanes(4)}


def mixed(kind, schedule):
    """An element is 10,000 times its dataset's number, plus its own."""
    parts = [SOURCES[kind](4000).map(lambda n, part=part: 10_000 * part + n) for part in range(3)]
    return fl.mix(parts, schedule, stop="never", seed=3)


@pytest.mark.parametrize("kind", SOURCES)
def test_the_weights_change_at_exactly_those_elements_and_nothing_is_lost(kind):
    found = run(mixed(kind, SCHEDULE).take(2000))
    owners = [number // 10_000 for number in found]
    assert found[:1000] == run(mixed(kind, SCHEDULE[0]).take(1000))
    assert (set(owners[:1000]), set(owners[1003:1700]), set(owners[1700:])) == ({0, 1}, {0}, {2})
    assert 0 not in owners[1000:1003]
    assert owners[:1000].count(1) == pytest.approx(250, abs=10)
    lanes = 4 if kind == "lanes" else 1
    for lane, part in itertools.product(range(lanes), range(3)):
        own = [number % 10_000 for number in found[lane::lanes] if number // 10_000 == part]
        assert own == list(range(lane, lanes * len(own), lanes))


def test_a_length_or_none_gives_the_same():
    assert run(mixed("indexed", SCHEDULE).take(2000)) == run(mixed("stream", SCHEDULE).take(2000))


def state_after(dataset, count):
    list(itertools.islice(dataset, count))
    return dataset.state_dict()


@pytest.mark.parametrize("kind", SOURCES)
@pytest.mark.parametrize("done", [500, 1000, 1002, 1025, 1701])
def test_entries_that_are_not_reached_may_change_and_no_others(kind, done):
    reached = {start: weights for start, weights in SCHEDULE.items() if start < done}
    state = state_after(mixed(kind, SCHEDULE).prefetch(), done)
    for schedule in (SCHEDULE, reached, {**reached, done: [1, 5, 2]}):
        (dataset := mixed(kind, schedule)).load_state_dict(state)
        assert run(itertools.islice(dataset, 700)) == run(mixed(kind, schedule).take(done + 700))[done:]
    for start in (done - 1, 7):
        with pytest.raises(fl.StateError, match=f"schedule of mix differs from the checkpoint's at element {start:,}"):
            mixed(kind, {**SCHEDULE, start: [1, 5, 2]}).load_state_dict(state)


@pytest.mark.parametrize("kind", SOURCES)
def test_a_run_that_began_with_plain_weights_may_gain_a_schedule(kind):
    (dataset := mixed(kind, SCHEDULE).batch(10)).load_state_dict(state_after(mixed(kind, SCHEDULE[0]).batch(10), 90))
    assert flat(run(itertools.islice(dataset, 110))) == run(mixed(kind, SCHEDULE).take(2000))[900:]


@pytest.mark.parametrize("kind", SOURCES)
def test_what_a_window_has_read_counts_as_reached(kind):
    def build(start):
        return mixed(kind, {0: [1, 1, 1], start: [0, 0, 1]}).shuffle(400).map(abs).batch(5)

    state = state_after(build(5000), 84)
    with pytest.raises(fl.StateError, match="at element 790"):
        build(790).load_state_dict(state)
    later = 1200 if kind == "indexed" else 800  # where the window's end is not known, a whole one is allowed for
    (dataset := build(later)).load_state_dict(state)
    assert run(itertools.islice(dataset, 200)) == run(build(later).take(284))[84:]


@pytest.mark.parametrize(
    ("weights", "stop", "problem"),
    [
        ({5: [1, 1]}, "never", "weights for element 0"),
        ({}, "never", "weights for element 0"),
        ({0: [1, 1], -5: [1, 1]}, "never", "each key of a schedule must be at least 0"),
        ({0: [1, 1], 1e6: [1, 1]}, "never", "each key of a schedule must be an integer"),
        ({0: [1, 1], 5: [1]}, "never", "1 weights for 2 datasets"),
        ({0: [1, 1], 5: [0, 0]}, "never", "not all zero"),
        ({0: [1, 1], 5: [1, 0]}, "first", "pass stop='never'"),
    ],
)
def test_refusals(weights, stop, problem):
    with pytest.raises((ValueError, TypeError), match=problem):
        fl.mix([numbers(3), numbers(3)], weights, stop=stop)


@pytest.mark.parametrize("source", [numbers, counting])
def test_an_empty_dataset_is_refused_and_not_waited_for(source):
    with pytest.raises(ValueError, match="cannot take an empty dataset"):
        run(fl.mix([source(3), source(0)], {0: [1, 0], 5: [0, 1]}, stop="never").take(9))
