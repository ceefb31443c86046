"""Runs a script as the ranks of a job. They meet through a file, so nothing listens beyond loopback."""

import json
import os
import subprocess
import sys


def start_ranks(script, world, folder, *arguments):
    store = folder / f"store-{len(os.listdir(folder))}"
    shared = {"WORLD_SIZE": world, "LOCAL_WORLD_SIZE": world, "STORE": f"file://{store}", "OMP_NUM_THREADS": 1}
    shared |= {"MASTER_ADDR": "127.0.0.1", "MASTER_PORT": 1, "GROUP_RANK": 0}
    return [
        subprocess.Popen(
            [sys.executable, script, folder, *arguments],
            env=os.environ
            | {name: str(value) for name, value in (shared | {"RANK": rank, "LOCAL_RANK": rank}).items()},
            stdout=subprocess.PIPE,
            text=True,
        )
        for rank in range(world)
    ]


def results_of(processes):
    """The last line of each, as JSON."""
    try:
        outputs = [process.communicate(timeout=900)[0] for process in processes]
    finally:
        for process in processes:
            process.kill()
    assert [process.returncode for process in processes] == [0] * len(processes)
    return [json.loads(output.splitlines()[-1]) for output in outputs]


def join_group():
    import torch.distributed

    rank, world = int(os.environ["RANK"]), int(os.environ["WORLD_SIZE"])
    torch.distributed.init_process_group("gloo", os.environ["STORE"], rank=rank, world_size=world)
