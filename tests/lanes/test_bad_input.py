import json
import os
import shutil

import pytest
from chains import THOROUGH
from lane_chains import FORMATS, read_set, write_set
from support import notes, numbers, run

import feedline as fl


def on(workers, dataset):
    return dataset.prefetch(workers=workers) if workers else dataset


@pytest.mark.parametrize("lanes", [2, 12])
@pytest.mark.parametrize("victim", [0, 1])  # the first is among those that are looked at
@pytest.mark.parametrize("format", ["text.gz", "jsonl.zst", "json", "csv.bz2", "parquet", "whole.parquet"])
def test_a_damaged_piece_is_named_or_skipped_as_one(tmp_path, caplog, format, victim, lanes):
    path = write_set(tmp_path, format, [20] * 6) / f"00{victim}.{format}"
    path.write_bytes(path.read_bytes()[:-9])
    dataset = read_set(tmp_path, format, lanes)
    with pytest.raises(fl.DataError, match=f"00{victim}.{format}.*(offset|Parquet)") as caught:
        run(dataset)
    assert caught.value.path == str(path)
    others = set(range(120)) - set(range(20 * victim, 20 * victim + 20))
    found = run(dataset.skip_errors(1).repeat(3).prefetch())
    assert others <= {record["id"] for record in found} < set(range(120))
    assert found == run(dataset.skip_errors(1).repeat(3))
    assert "Skipped a bad sample (1 of at most 1)" in caplog.text
    with pytest.raises(fl.DataError, match="more bad samples than the limit of 0"):
        run(dataset.skip_errors(0))


def test_a_damaged_row_group_loses_no_other(tmp_path):
    import pyarrow.parquet as pq

    path = write_set(tmp_path, "parquet", [20]) / "000.parquet"
    data, start = bytearray(path.read_bytes()), pq.read_metadata(path).row_group(3).column(0).data_page_offset
    data[start : start + 20] = b"\xff" * 20
    path.write_bytes(data)
    with pytest.raises(fl.DataError, match=r"row group 3 of .*000.parquet, which starts at row 6"):
        run(read_set(tmp_path, "parquet", 2))
    assert sorted(read_set(tmp_path, "parquet", 2).skip_errors(1).column("id")) == [*range(6), *range(8, 20)]


def test_a_bad_record_is_named_by_its_line_or_in_a_later_range_by_its_offset(tmp_path):
    lines = [json.dumps({"id": 100 + number}) + "\n" for number in range(100)]
    for bad, place in [(3, "line 4"), (90, "offset 1080")]:
        (tmp_path / "a.jsonl").write_text("".join([*lines[:bad], '{"id": 1oo}\n', *lines[bad + 1 :]]))
        with pytest.raises(fl.DataError, match=f"a.jsonl, {place}: it is not JSON"):
            run(fl.read_jsonl(tmp_path / "a.jsonl", lanes=2))
        assert len(run(fl.read_jsonl(tmp_path / "a.jsonl", lanes=2).skip_errors(1))) == 99


@pytest.mark.parametrize("workers", [None, 1, 3])
def test_the_limit_of_skip_errors_counts_over_the_lanes_in_their_joined_order(workers):
    dataset = numbers(5000).lanes(4).map(lambda n: int(n) // int(n % 100 != 50)).skip_errors(7)
    received = []
    with pytest.raises(fl.DataError, match="limit of 7") as caught, on(workers, dataset) as dataset:
        received.extend(map(int, dataset.map(int)))
    assert "750" in notes(caught.value)
    assert len(received) == 4 * 180 + 2  # lane 2 has lost 7 of its first 187


@pytest.mark.parametrize("change", [os.remove, lambda path: os.utime(path, (1, 1))])
@pytest.mark.parametrize("format", ["jsonl.zst", "parquet"])
def test_a_file_that_goes_or_changes_is_never_skipped(tmp_path, format, change):
    dataset = read_set(write_set(tmp_path, format, [5] * 6), format, 2).skip_errors()
    change(tmp_path / f"001.{format}")
    with pytest.raises((FileNotFoundError, RuntimeError), match=f"001.{format}"):
        run(dataset)


@pytest.mark.parametrize(
    ("change", "culprit"),
    [
        (lambda at: at(17).write_bytes(at(17).read_bytes() * 2), "017.text has another name or size"),
        (lambda at: at(17).rename(at(17).with_name("017.txt")), "017.txt has another name or size"),
        (lambda at: at(17).unlink(), "a file is gone after .*016.text"),
        (lambda at: at(0).unlink(), "a file is gone before .*001.text"),
        (lambda at: at(39).unlink(), "a file is gone after .*038.text"),
        (lambda at: at(17).with_name("017b.text").write_text("1\n"), "017b.text is new;"),
        (lambda at: [at(number).write_text("1\n") for number in (40, 41, 42)], "040.text is new, as are the 2 after"),
        (lambda at: [at(number).unlink() for number in (3, 39)], "40 files .* to 039.text, .* 38 files .* to 038.text"),
    ],
)
def test_a_checkpoint_of_other_files_is_refused_by_name(tmp_path, change, culprit):
    def build(folder, lanes=4):
        return fl.mix([numbers(9).lanes(lanes), read_set(folder, "text", lanes)], [1, 1], stop="never").shard(2, 0)

    dataset = build(write_set(tmp_path / "old", "text", [3] * 40))
    next(iter(dataset))
    shutil.copytree(tmp_path / "old", moved := tmp_path / "moved")
    build(moved).load_state_dict(state := dataset.state_dict())
    with pytest.raises(fl.StateError, match="has lanes=4 and this dataset 8"):
        build(moved, 8).load_state_dict(state)
    change(lambda number: moved / f"{number:03}.text")
    with pytest.raises(fl.StateError, match=culprit):
        build(moved).load_state_dict(state)


def never(record):
    raise ValueError("bad")


@pytest.mark.parametrize("workers", [None, 1, 3] if THOROUGH else [None, 1])
@pytest.mark.parametrize(
    "build",
    [
        lambda ds: ds.filter(lambda _: False).repeat(),
        lambda ds: ds.shuffle(4).repeat().filter(lambda _: False),
        lambda ds: ds.repeat().shuffle(20).flat_map(lambda _: []).batch(2),
        lambda ds: ds.repeat().map(lambda _: {"tokens": []}).pack(4, fields="tokens"),
        lambda ds: ds.repeat().map(never).skip_errors(),
        lambda ds: ds.batch(9, drop_remainder=True).repeat(),
        lambda ds: fl.mix([ds, ds.repeat()], [1, 1], stop="never").filter(lambda _: False),
        lambda ds: fl.mix([ds.map(lambda _: 0), ds], {0: [1, 0], 10**15: [1, 1]}, stop="never").filter(bool),
        lambda ds: ds.filter(lambda _: False).shard(2, 1).repeat(),
    ],
)
@pytest.mark.filterwarnings("ignore:this dataset's checkpoints are tied")
def test_an_endless_chain_with_a_lane_that_can_never_yield_raises(build, workers):
    with pytest.raises(ValueError, match=r"no element in \d+ passes"):
        next(iter(on(workers, build(numbers(5).lanes(2)))))


def test_one_that_seldom_yields_goes_on():
    source = numbers(40).lanes(8)
    for dataset in (source.filter(lambda n: n == 7).repeat(), source.repeat().shuffle(999).filter(lambda n: n == 7)):
        assert run(dataset.take(40)) == [7] * 40
    rows = numbers(2).lanes(2).repeat().map(lambda n: {"tokens": [n]}).pack(500, fields="tokens")
    assert rows.peek()["tokens"].tolist() == [0, 1] * 250


@pytest.mark.parametrize("lanes", [0, -1, 1.5, True, "8", 2**20 + 1])
def test_a_wrong_number_of_lanes(tmp_path, lanes):
    for read, _ in FORMATS.values():
        with pytest.raises((TypeError, ValueError), match="lanes must be"):
            read(tmp_path, lanes=lanes)
    with pytest.raises((TypeError, ValueError), match="lanes must be"):
        numbers(3).lanes(lanes)
