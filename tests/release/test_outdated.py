"""outdated/ has indexes and checkpoints of 0.1.0 for files that it misread. They must not bring the misreading back."""

import json
import shutil
from pathlib import Path

import pytest
import stored_by_users as users
from support import run

import feedline as fl

OUTDATED = Path(__file__).with_name("outdated")
TOWNS = [{"town": "Lima", "land": "Peru"}, {"town": "Suva", "land": "Fiji"}]


@pytest.fixture(autouse=True)
def _with_old_indexes(tmp_path, monkeypatch):
    folder = shutil.copytree(OUTDATED, tmp_path / "copy")
    monkeypatch.setenv("FEEDLINE_CACHE_DIR", str(folder))
    monkeypatch.setattr(users.Bucket, "folder", folder / "inputs")


@pytest.mark.parametrize(
    ("name", "expected"),
    [
        ("joined.csv", TOWNS),
        ("joined.csv.gz", TOWNS),
        ("quoted.csv", [{"n": 1, "m": 2}, {"n": 3, "m": 4}]),
        ("stray.csv", [{"a": 1, "b": 2}, {"a": 3, "b": 4.5}, {"a": 5, "b": 6}]),
        ("ids.jsonl", [{"id": "9007199254740993"}, {"id": None}]),
        ("array.jsonl", [{"a": 1}, {"a": 2}]),
    ],
)
def test_the_index_is_made_again(name, expected):
    assert run(getattr(fl, f"read_{name.split('.')[1]}")(f"stored://{name}")) == expected


@pytest.mark.parametrize(("name", "cause"), [("pointer.txt", "Git LFS"), ("archive.txt", "tar archive")])
def test_what_is_not_text_is_refused_in_spite_of_its_index(name, cause):
    with pytest.raises(fl.DataError, match=cause):
        fl.read_text(f"stored://{name}")


@pytest.mark.parametrize(("name", "state"), json.loads((OUTDATED / "states.json").read_text()).items())
def test_a_checkpoint_that_counted_other_records_is_refused_with_the_reason(name, state):
    with pytest.raises(fl.StateError, match="repeated headers"):
        fl.read_csv(f"stored://{name}").load_state_dict(state)
