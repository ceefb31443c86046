from collections import Counter

import numpy as np
import pytest
from support import counting, flat, numbers, run

import feedline as fl


@pytest.mark.parametrize("source", [numbers, counting])
def test_counts_mean_what_they_do_in_tf_data(source):
    assert [run(source(3).take(count)) for count in (-1, 0, 2, 9)] == [[0, 1, 2], [], [0, 1], [0, 1, 2]]
    assert [run(source(3).skip(count)) for count in (-1, 0, 2, 9)] == [[], [0, 1, 2], [2], []]
    assert [run(source(2).repeat(count).take(5)) for count in (0, 2, None)] == [[], [0, 1, 0, 1], [0, 1, 0, 1, 0]]
    assert run(source(0).repeat().batch(2)) == run(source(0).shuffle(2).repeat()) == []
    assert run(source(2).enumerate(5)) == [(5, 0), (6, 1)]
    assert run(source(3).repeat().skip(2).shuffle(1).batch(2).take(2)) == [[2, 0], [1, 2]]


@pytest.mark.parametrize("seed", range(10))
def test_a_windowed_shuffle_mixes_sorted_classes_at_once(seed):
    batch = fl.from_arrays(np.repeat(np.arange(20), 1000)).shuffle(1024, seed=seed).batch(256).peek()
    assert len(set(batch.tolist())) >= 16


def test_a_window_reads_few_runs_of_records():
    window = np.sort(numbers(100_000).shuffle(1024).batch(1024).peek())
    assert np.count_nonzero(np.diff(window) > 1) <= 64


def test_a_stream_is_shuffled_within_windows_that_do_not_overlap():
    windows = run(counting(25).shuffle(10).batch(10))
    assert flat(map(sorted, windows)) == list(range(25)) != flat(windows)


def test_select():
    assert run(numbers(5).select(iter([4, 0, 4]))) == [4, 0, 4]
    growing = numbers(5).select(lambda epoch: range(epoch + 1))
    assert [(len(growing), run(growing)) for _ in range(2)] == [(1, [0]), (2, [0, 1])]


def test_workers_share_one_answer_of_a_custom_shuffler():
    shuffled = numbers(300).select(lambda _: np.random.default_rng().permutation(300))
    assert sorted(flat(run(shuffled.batch(3).prefetch(workers=2, executor="processes")))) == list(range(300))


def test_sample_follows_its_weights_and_draws_anew():
    dataset = numbers(4).sample([0, 1, 3, 0], count=8000)
    first = run(dataset)
    assert set(first) == {1, 2}
    assert first.count(2) / 8000 == pytest.approx(0.75, abs=0.02)
    assert run(dataset) != first
    assert len(numbers(4).sample([1] * 4)) == 4


def test_split_gives_fixed_disjoint_parts():
    parts = numbers(101).split([0.7, 0.2, 0.1], seed=1)
    first = [run(part) for part in parts]
    assert [len(part) for part in first] == [71, 20, 10]
    assert sorted(flat(first)) == list(range(101)) != flat(first)
    assert [run(part) for part in parts] == first != [run(part) for part in numbers(101).split([0.7, 0.2, 0.1])]
    assert [run(part) for part in numbers(4).split([0.75, 0.25], shuffle=False)] == [[0, 1, 2], [3]]


def test_a_stratified_split_keeps_the_proportions():
    labels = ["rare"] * 10 + ["common"] * 160 + ["other"] * 30
    source = fl.from_arrays({"n": np.arange(200), "label": labels})
    for stratify in ("label", labels):
        train, test = source.split([0.8, 0.2], stratify=stratify)
        assert Counter(test.column("label")) == {"rare": 2, "common": 32, "other": 6}
        assert sorted([*train.column("n"), *test.column("n")]) == list(range(200))


@pytest.mark.parametrize("source", [numbers, counting])
def test_zip_and_concat(source):
    assert run(fl.zip(source(2), numbers(2).map(str))) == [(0, "0"), (1, "1")]
    assert run(fl.concat(source(2), numbers(0), source(1).map(lambda n: n + 0.5)).batch(3)) == [[0, 1, 0.5]]
    merged = fl.zip(source(2).map(lambda n: {"a": n}), fl.from_arrays({"b": [5, 6]}), merge=True)
    assert run(merged) == [{"a": 0, "b": 5}, {"a": 1, "b": 6}]


def test_equal_seeds_keep_zipped_datasets_paired():
    assert all(left == right for left, right in fl.zip(numbers(50).shuffle(seed=2), numbers(50).shuffle(seed=2)))


def tagged(source, tag, count):
    return source(count).map(lambda number: (tag, number))


@pytest.mark.parametrize("source", [numbers, counting])
def test_mix_keeps_its_quotas_and_its_stops(source):
    def mixed(stop):
        return fl.mix([tagged(source, "a", 3000), tagged(source, "b", 300)], [0.7, 0.3], stop=stop)

    def share(pairs, tag):
        return [number for name, number in pairs if name == tag]

    first = run(mixed("first"))
    assert share(first, "b") == list(range(300))
    assert share(first, "a") == list(range(len(first) - 300))
    assert len(first) == pytest.approx(1000, abs=30)
    whole = run(mixed("all"))
    assert (share(whole, "a"), share(whole, "b")) == (list(range(3000)), list(range(300)))
    endless = run(mixed("never").take(5120))
    assert share(endless, "b") == pytest.approx([n % 300 for n in range(len(share(endless, "b")))])
    assert all(abs(len(share(endless[:end], "b")) - 0.3 * end) <= 2 for end in range(256, 5120, 256))


def test_mix_honours_tiny_weights_and_any_position():
    mixed = fl.mix([tagged(numbers, "a", 10), tagged(numbers, "b", 3)], [1, 0.0001], stop="never")
    assert sum(tag == "b" for tag, _ in mixed.take(25_000)) == 2
    assert mixed[10**15][0] == "a"
    assert run(fl.mix([numbers(2), numbers(3)], [1, 1e-9], stop="all")) == [0, 1, 0, 1, 2]
    assert run(fl.mix([numbers(2), numbers(3)], [1, 0])) == [0, 1]


@pytest.mark.parametrize("source", [numbers, counting])
def test_a_long_mix_resumes_in_any_block(source):
    def build():
        return fl.mix([source(700), source(90).map(lambda n: -n)], [3, 1], stop="all").batch(37)

    dataset = build()
    steps = [(batch.tolist(), dataset.state_dict()) for batch in dataset]
    for done, (_, state) in enumerate(steps[:-1], 1):
        dataset.load_state_dict(state)
        assert run(dataset) == [batch for batch, _ in steps[done:]]
