import json
import random
import signal
from pathlib import Path

import pytest
from lane_chains import zstd
from ranks import results_of, start_ranks
from support import numbers, run

JOB = Path(__file__).with_name("lanes_job.py")


def test_three_ranks_that_are_killed_go_on_as_two_and_as_six_with_the_batches_of_an_unbroken_run(tmp_path):
    from lanes_job import ROWS, corpus

    rng = random.Random(0)
    for name in ("web", "code"):
        (tmp_path / name).mkdir()
        for number in range(18):
            lines = (json.dumps({"text": rng.randbytes(rng.randrange(5, 60)).hex()}) for _ in range(30))
            (tmp_path / name / f"{number}.jsonl.zst").write_bytes(zstd.compress("\n".join(lines).encode()))
    unbroken = [batch["text"] for batch in run(corpus(tmp_path).batch(ROWS).take(130))]
    (tmp_path / "log").write_text(json.dumps({"states": None, "batches": []}))
    for process in start_ranks(JOB, 3, tmp_path, "log", "47", "killed"):
        process.communicate()
        assert process.returncode == -signal.SIGKILL or process.returncode > 0
    killed = (tmp_path / "log").read_text()
    assert len(json.loads(killed)["batches"]) == 47
    for world in (2, 6):
        (tmp_path / "log").write_text(killed)
        assert results_of(start_ranks(JOB, world, tmp_path, "log", "130", "ends")) == [130] * world
        assert json.loads((tmp_path / "log").read_text())["batches"] == unbroken


MESH = """
import json, sys, warnings
import numpy as np
import torch.distributed as dist
from torch.distributed.device_mesh import init_device_mesh
import feedline as fl
sys.path.insert(0, sys.argv[2])
from ranks import join_group

join_group()
mesh = init_device_mesh("cpu", (2, 2), mesh_dim_names=("dp", "tp"))
warnings.simplefilter("error", UserWarning)
source, found = fl.from_arrays(np.arange(8)), []
for dataset, group in [(source, mesh["dp"]), (source.lanes(4).repeat(), mesh.get_group("dp")), (source, mesh)]:
    try:
        found.append(next(iter(dataset.shard(group=group).batch(4))).tolist())
    except ValueError as error:
        found.append(str(error))
dist.barrier()
dist.destroy_process_group()
print(json.dumps(found))
"""


def test_peers_in_a_mesh_of_two_by_two_get_the_same_batches(tmp_path):
    (script := tmp_path / "mesh.py").write_text(MESH)
    found = results_of(start_ranks(script, 4, tmp_path, Path(__file__).parents[1]))
    assert [one[:2] for one in found] == [[[0, 2, 4, 6]] * 2] * 2 + [[[1, 3, 5, 7]] * 2] * 2
    assert all("has 2 dimensions" in one[2] and "mesh['dp']" in one[2] for one in found)


def test_a_wrong_group():
    with pytest.raises(TypeError, match="group must be a ProcessGroup"):
        numbers(4).shard(group=-100)  # what torch gives a process that is no member
    with pytest.raises(TypeError, match="either group, or num_shards and index"):
        numbers(4).shard(2, 0, group=object())
