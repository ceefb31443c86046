import itertools
import json
import shutil

import fsspec
import pytest
from lane_chains import FORMATS, read_set, write_set
from support import run


@pytest.mark.parametrize("count", ["many", "few"])
@pytest.mark.parametrize("format", ["text", "jsonl.zst", "csv", "parquet", "tar"])
def test_lanes_give_from_s3_and_http_what_they_give_from_disk_and_share_states(format, count, lane_inputs, s3, web):
    def build(folder):
        return read_set(folder, format, 4).shuffle(9).repeat().shard(2, 1).batch(5).prefetch()

    local = build(folder := lane_inputs / count / format)
    first = run(itertools.islice(batches := iter(local), 3))
    state, rest = local.state_dict(), run(itertools.islice(batches, 6))
    batches.close()
    shutil.copytree(folder, web.folder, dirs_exist_ok=True)
    fsspec.filesystem("s3").put(f"{folder}/", url := f"{s3}/lanes/{count}/{format}/", recursive=True)
    for dataset in (build(url), build(web.url + "/")):
        assert run(itertools.islice(dataset, 3)) == first
        dataset.load_state_dict(state)
        assert run(itertools.islice(dataset, 6)) == rest


def test_a_rank_asks_for_no_file_of_another(web):
    for number in range(40):
        (web.folder / f"{number:02}.zst").write_bytes(FORMATS["jsonl.zst"][1]([10 + number]))
    dataset = read_set([f"{web.url}/{number:02}.zst?token=secret" for number in range(40)], "jsonl.zst", 8)
    assert len({path for method, path, _ in web.requests if method == "GET"}) <= 4
    web.requests.clear()
    assert len(run(dataset := dataset.shard(4, 1, even=False).prefetch())) == 10
    assert {int(path[1:3]) for _, path, _ in web.requests} == set(range(1, 40, 4))
    assert "secret" not in json.dumps(dataset.state_dict())


def test_an_object_that_is_replaced_after_the_listing_stops_the_lanes(s3, tmp_path):
    filesystem = fsspec.filesystem("s3", skip_instance_cache=True)
    filesystem.put(f"{write_set(tmp_path, 'text', [1] * 4)}/", url := f"{s3}/replaced/", recursive=True)
    dataset = read_set(url, "text", 2).skip_errors()
    filesystem.pipe(f"{url}001.text", b"7\n")
    with pytest.raises(RuntimeError, match=r"001.text has changed"):
        run(dataset)
