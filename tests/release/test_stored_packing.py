"""The rows of `pack(split=False)` are part of the checkpoint format."""

import hashlib
import itertools
import json
from pathlib import Path

import pytest
from support import plain

import feedline as fl

STORED = Path(__file__).with_name("best-fit.json")


def rows(lanes):
    documents = fl.from_sequence([{"ids": [n] * (1 + n * n % 7)} for n in range(3000)])
    packed = (documents.lanes(lanes) if lanes else documents).pack(9, fields="ids", eos=-1, split=False)
    return packed.random_map(lambda row, rng: {**row, "key": rng.bit_generator.seed_seq.entropy % 10**9})


def digest_of(elements):
    return hashlib.sha256(json.dumps(plain(list(itertools.islice(elements, 600)))).encode()).hexdigest()[:16]


@pytest.mark.parametrize("lanes", [0, 2])
def test_a_run_goes_on_in_the_same_order(lanes):
    state, expected = json.loads(STORED.read_text())[str(lanes)]
    (resumed := rows(lanes)).load_state_dict(state)
    assert digest_of(resumed) == expected
