"""Checkpoints of version 2, with the orders of lanes. Run as a script, this writes them, which is done only once."""

import itertools
import json
import sys
import warnings
from pathlib import Path

import numpy as np
import pytest

sys.path.insert(0, str(Path(__file__).parents[1]))
from lane_chains import write_set
from support import plain

import feedline as fl

STORED = Path(__file__).with_name("checkpoint-2")
SETS = {"jsonl": [40, 3, 17], "jsonl.zst": [9, 1, 14, 3, 8, 2, 11, 6, 7], "text.gz": [30, 11], "parquet": [20, 9]}


def read(format):
    reader = {"text.gz": fl.read_text, "parquet": fl.read_parquet}.get(format, fl.read_jsonl)
    return reader(STORED / format, lanes=6).map(lambda record: int(next(iter(record.values()))))


def with_key(number, rng):
    return [number, rng.bit_generator.seed_seq.entropy % 10**9]


def tokens(dataset):
    return dataset.map(lambda number: {"tokens": [number] * (number % 3 + 1)})


CHAINS = {
    "ranges": lambda: read("jsonl").repeat().random_map(with_key),
    "whole files": lambda: read("jsonl.zst").shuffle(12, seed=1).repeat().random_map(with_key),
    "fixed shuffle": lambda: read("jsonl.zst").repeat().shuffle(12, reshuffle_each_iteration=False),
    "shared files": lambda: read("text.gz").shuffle(12).repeat(),
    "row groups": lambda: read("parquet").repeat().random_map(with_key),
    "token budget": lambda: tokens(fl.from_arrays(np.arange(30)).lanes(6)).padded_batch(max_tokens=5).repeat(),
    "mix": lambda: tokens(fl.mix([read("jsonl"), read("parquet")], {0: [2, 1], 90: [1, 4]}, stop="never")).pack(
        4, fields="tokens"
    ),
}
LOCAL = {"local": lambda: read("jsonl.zst").repeat().shard(2, 1).shuffle(5).batch(3)}


def ranks(name, count):
    if name in LOCAL:
        return [LOCAL[name]()]
    return [CHAINS[name]().shard(count, rank) for rank in range(count)]


def following(datasets, steps):
    return json.loads(json.dumps([plain(list(itertools.islice(dataset, steps))) for dataset in datasets]))


@pytest.mark.filterwarnings("ignore:read_.*use fewer lanes", "ignore:this dataset's checkpoints are tied")
@pytest.mark.parametrize("name", [*CHAINS, *LOCAL])
def test_a_run_goes_on_in_the_same_order(name):
    states, expected = json.loads((STORED / "expected.json").read_text())[name]
    for dataset in (resumed := ranks(name, 2)):
        dataset.load_state_dict(states[0] if name in LOCAL else states)
    assert following(resumed, 45) == expected


def store():
    warnings.simplefilter("ignore")
    entries = []
    for format, sizes in SETS.items():
        write_set(STORED / format, format, sizes)
    for name in (*CHAINS, *LOCAL):
        for dataset in (before := ranks(name, 3)) + (unbroken := ranks(name, 2)):
            dataset.set_epoch(1)
        following(before, 14)
        rest = [share[14 if name in LOCAL else 21 :][:45] for share in following(unbroken, 66)]
        entries.append(f"{json.dumps(name)}: {json.dumps([[dataset.state_dict() for dataset in before], rest])}")
    (STORED / "expected.json").write_text("{\n" + ",\n".join(entries) + "\n}\n")


if __name__ == "__main__":
    store()
