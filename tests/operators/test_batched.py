import time

import numpy as np
import pytest
from support import counting, notes, numbers, photo, run

import feedline as fl
from feedline import image


class Seeds(fl.Transform):
    def apply(self, batch, seeds):
        return seeds


class Doubled(fl.Transform):
    is_random = False

    def apply(self, batch, seeds):
        batch *= 2
        return batch


@pytest.mark.parametrize("source", [numbers, counting])
@pytest.mark.parametrize("executor", [None, "threads"])
def test_batched_functions_give_what_plain_ones_do(source, executor):
    def chain(batched):
        return (
            source(30_000).filter(lambda x: x % 7 < 4, batched=batched).map(lambda x: x * x, batched=batched).batch(99)
        )

    assert run(chain(True).prefetch(executor=executor) if executor else chain(True)) == run(chain(False))


def test_a_batched_map_keeps_the_chain_indexed_and_its_source_whole():
    rows = np.arange(10)
    ds = fl.from_arrays({"x": rows}).map(lambda x: x.__imul__(3), field="x", into="y", batched=True)
    assert (len(ds), ds[4], rows.tolist()) == (10, {"x": 4, "y": 12}, list(range(10)))


def test_a_slow_call_gets_many_rows():
    sizes = []
    ds = numbers(200).map(lambda rows: sizes.append(len(rows)) or time.sleep(0.1) or rows, batched=True)
    assert run(ds) == list(range(200))
    assert max(sizes) > 8


def test_a_ragged_fields_rows_do_not_depend_on_their_neighbours():
    rows = [[1], [2], [3, 4], [5], [6, 7], [8]]
    ds = fl.from_sequence(rows).map(lambda batch: [row * 2 for row in batch], batched=True)
    assert run(ds) == [run(ds[place]) for place in range(6)] == [[2 * x for x in row] for row in rows]


def test_text_comes_as_a_list():
    kinds = fl.from_arrays(["a", "bb", "cc"]).map(lambda texts: [type(texts).__name__] * len(texts), batched=True)
    assert list(kinds) == ["list"] * 3


def test_a_view_of_a_buffer_that_is_used_again_is_copied():
    buffer = np.empty(100, np.int64)
    ds = numbers(40).map(lambda rows: np.add(rows, 1, out=buffer[: len(rows)]), batched=True)
    assert run(ds.filter(lambda rows: rows > 0, batched=True).batch(40)) == [list(range(1, 41))]


@pytest.mark.parametrize("source", [numbers, lambda count: fl.from_sequence(list(np.arange(count)[:, None]))])
def test_a_filter_cannot_change_what_it_keeps(source):
    def spoiling(rows):
        if rows.flags.writeable:
            rows[...] = 0
        return np.ones(len(rows), bool)

    assert run(source(50).filter(spoiling, batched=True)) == run(source(50))


def refuse_21(rows, seeds=None):
    if (rows == 21).any():
        raise KeyError("no")
    return rows >= 0


class Refuse21(fl.Transform):
    apply = staticmethod(refuse_21)


@pytest.mark.parametrize(
    "step",
    [
        lambda ds: ds.map(refuse_21, batched=True),
        lambda ds: ds.filter(refuse_21, batched=True),
        lambda ds: ds.map(Refuse21()),
    ],
)
def test_an_error_belongs_to_its_sample(step):
    got = []
    with pytest.raises(KeyError) as caught:
        got.extend(step(numbers(40)).batch(16))
    assert len(got) == 1
    assert "record 21" in notes(caught.value)
    assert run(step(numbers(40)).skip_errors(1).enumerate())[-1][0] == 38


@pytest.mark.parametrize(
    ("build", "message"),
    [
        (lambda ds: ds.map(lambda rows: np.tile(rows, 2), batched=True), "2 rows for 1"),
        (lambda ds: ds.filter(lambda rows: rows % 2, batched=True), "a boolean for each row"),
        (lambda ds: ds.filter(np.all, batched=True), "a boolean for each row"),
        (lambda ds: ds.batch(2).map(abs, batched=True), "batch"),
        (lambda ds: ds.map(Seeds), r"Seeds\(...\)"),
        (lambda ds: ds.map(Seeds()).cache(), "Seeds"),
    ],
)
def test_misuse_is_named(build, message):
    with pytest.raises((TypeError, ValueError), match=message):
        run(build(numbers(8)))


def test_a_transforms_seeds_follow_the_sample_and_the_epoch():
    ds = numbers(300).map(Seeds())
    first, second = run(ds), run(ds)
    assert len(set(first + second)) == 600
    ds.set_epoch(0)
    assert run(ds.prefetch(workers=3)) == first
    assert [int(numbers(300).map(Seeds())[place]) for place in (0, 299)] == [first[0], first[299]]


def test_a_transform_that_is_not_random_may_be_cached_or_follow_batch():
    assert run(numbers(4).map(Doubled()).cache()) == [0, 2, 4, 6]
    assert run(numbers(4).batch(3).map(Doubled())) == [[0, 2, 4], [6]]


def test_a_built_in_transform_can_be_applied_by_hand():
    pictures = np.stack([photo(8, 9, seed) for seed in range(3)])
    assert isinstance(flip := image.random_flip(1.0), fl.Transform)
    assert np.array_equal(flip.apply(pictures, np.arange(3, dtype=np.uint64)), pictures[:, :, ::-1])


def test_explain_says_where_each_part_runs_and_what_fuses():
    ds = fl.from_arrays(np.zeros((4, 9, 9, 3), np.uint8)).filter(np.any).shuffle(2)
    ds = ds.map(image.resize(8), image.random_flip()).batch(2).prefetch(executor="processes").map(abs)
    lines = ds.explain().splitlines()
    places = [line.split()[1].strip(",") for line in lines if line.endswith(":")]
    assert places == ["workers", "sequence", "workers", "sequence", "the"]
    assert [line.split("#")[1] for line in lines if "#" in line] == [" fused with resize"]
    assert lines[-1].startswith("checkpoints are local")
    assert "checkpoints are global" in numbers(4).batch(2).explain()
