"""Memory follows bytes and not counts, and many sources cost neither recursion nor descriptors."""

import gzip
import json
import pickle
import random
import tracemalloc
from fractions import Fraction

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from support import counting, descriptors, encoded, numbers, run, run_script
from writers import saved

import feedline as fl
from feedline import image
from feedline._ops import quotas
from feedline._storage import indexes

MB = 1 << 20


def count_and_peak(elements):
    tracemalloc.start()
    try:
        return sum(1 for _ in elements), tracemalloc.get_traced_memory()[1] / MB
    finally:
        tracemalloc.stop()


class Growing:
    def __len__(self):
        return 50_400

    def __getitem__(self, index):
        return bytes(1 if index < 50_000 else MB)


def large(_):
    return np.ones(MB, np.uint8)


@pytest.mark.parametrize("before", [lambda ds: ds, lambda ds: ds.map(dict), lambda ds: ds.batch(50).unbatch()])
def test_a_filter_frees_what_it_rejects(before):
    rows = fl.from_arrays({"x": np.zeros((4000, 100_000), np.uint8), "label": np.arange(4000) % 50})
    count, peak = count_and_peak(before(rows).filter(lambda row: row["label"] == 0).batch(80))
    assert (count, peak < 120) == (1, True)


def test_a_rank_frees_the_other_ranks_shares_of_a_stream():
    rows = fl.from_arrays(np.zeros((4096, 100_000), np.uint8)).filter(len).shard(64, 0).batch(64)
    count, peak = count_and_peak(rows)
    assert (count, peak < 120) == (1, True)


@pytest.mark.parametrize("after", [lambda ds: ds, lambda ds: ds.prefetch(1, workers=1)])
def test_a_mix_of_streams_does_not_hold_a_whole_block(after):
    clips = fl.from_generator(lambda: map(large, range(150)))
    count, peak = count_and_peak(after(fl.mix([clips, clips], [1, 1], stop="all")))
    assert (count, peak < 100) == (300, True)


@pytest.mark.parametrize(
    "kind", ["function", "sequence", "array", "lines", "parquet", "pictures", "children", "children's work"]
)
@pytest.mark.parametrize("after", [lambda ds: ds, lambda ds: ds.prefetch(workers=1)], ids=["inline", "threads"])
def test_large_elements_after_small_ones_make_no_huge_task(tmp_path, kind, after):
    small, count = numbers(50_000), 400
    if kind == "parquet":
        pq.write_table(pa.table({"x": [bytes(MB)] * count}), tmp_path / "a", row_group_size=4)
    ds = {
        "function": lambda: fl.concat(small, numbers(count).map(large)),
        "sequence": lambda: fl.from_sequence(Growing()),
        "array": lambda: fl.concat(small, fl.from_arrays(np.zeros((count, MB), np.uint8))),
        "lines": lambda: fl.concat(small, fl.read_text([saved(tmp_path / "a", "x" * MB)] * count)),
        "parquet": lambda: fl.concat(small, fl.read_parquet(tmp_path / "a")),
        "pictures": lambda: fl.concat(
            small, fl.from_sequence([encoded(np.zeros((500, 500, 3), np.uint8))] * count).map(image.decode())
        ),
        "children": lambda: numbers(50_100).flat_map(lambda n: [n] if n < 50_000 else map(large, range(4))),
        "children's work": lambda: fl.concat(small, numbers(1).flat_map(lambda _: range(count)).map(large)),
    }[kind]()
    found, peak = count_and_peak(after(ds))
    assert (found, peak < 200) == (50_000 + count, True)


def test_a_task_that_is_done_again_in_parts_gives_the_same(monkeypatch):
    ds = (
        numbers(3000).shuffle().random_map(lambda n, rng: np.full(rng.integers(999), n)).flat_map(lambda n: [n[:1]] * 2)
    )
    expected = run(ds)
    monkeypatch.setattr("feedline._budget.MOST_TASK_BYTES", 50_000)
    assert run(ds.map(np.copy)) == run(ds.prefetch(workers=2)) == expected


def test_shards_hold_no_descriptors(tmp_path, monkeypatch):
    monkeypatch.setattr(indexes, "_LARGEST_LOADED", 1)
    plain = [saved(tmp_path / f"{number}", "a\nb\n") for number in range(40)]
    packed = [fl.read_text(saved(tmp_path / f"{number}.gz", gzip.compress(b"a\n" * 99))) for number in range(40)]
    before = descriptors()
    held = [iter(fl.read_text(plain)), iter(fl.mix(packed, [1] * 40))]
    assert [next(one) for one in held] == [{"text": "a"}] * 2
    assert descriptors() == before


def test_an_index_that_cannot_be_written_names_the_cache_folder(tmp_path):
    source = """
        import resource, signal
        signal.signal(signal.SIGXFSZ, signal.SIG_IGN)
        resource.setrlimit(resource.RLIMIT_FSIZE, (4096, 4096))  # writes fail, as on a full disk
        try:
            fl.read_text(sys.argv[1])
        except OSError as error:
            print(os.environ["FEEDLINE_CACHE_DIR"] in str(error))
    """
    assert run_script(tmp_path, source, saved(tmp_path / "a.txt", "a\n" * 100_000)) == "True\n"


@pytest.mark.parametrize("part", [numbers, counting])
@pytest.mark.parametrize("count", [300, 1500])
def test_datasets_can_be_concatenated_one_at_a_time(part, count):
    def build():
        whole = part(2)
        for number in range(count):
            whole = fl.concat(whole, part(2)) if number % 2 else fl.concat(part(2), whole)
        return whole.batch(101)

    batches, resumed = iter(first := build()), build()
    assert len(next(batches)) == 101
    resumed.load_state_dict(json.loads(json.dumps(first.state_dict())))
    assert run(resumed) == run(batches)
    assert part is counting or len(pickle.loads(pickle.dumps(first))) == -(-2 * (count + 1) // 101)


def test_the_shares_of_a_mix_are_exact():
    rng = random.Random(0)
    for weights in [[1, 1], [0.3, 0.7, 0], [1] * 7, [rng.random() ** 9 for _ in range(200)]]:
        shares = quotas.Shares(weights)
        for count in [0, 256, 7 * 256, 2560, 2**62]:
            assert shares.of(count) == [count * ratio // sum(shares.ratios, Fraction()) for ratio in shares.ratios]


def test_rows_that_are_read_again_in_smaller_tasks_are_still_read_in_order(tmp_path, monkeypatch):
    pq.write_table(pa.table({"x": range(100)}), tmp_path / "a", row_group_size=4)
    monkeypatch.delattr("feedline._readers.arrow.decoded.DecodedRows._store_groups")
    rows = fl.read_parquet(tmp_path / "a")
    assert rows.batch(100)[0]["x"].tolist() == list(range(100))
    assert rows[0]["x"] == 0
    assert [batch["x"][0] for batch in map(rows.batch(25).__getitem__, range(4))] == [0, 25, 50, 75]
    in_turns = [0, 50, 1, 51, 25, 2]
    assert [rows[number]["x"] for number in in_turns] == in_turns
