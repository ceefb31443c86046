"""One rank of a job that logs each global batch of 12 packed rows, and saves all ranks' states after each step."""

import json
import os
import signal
import sys
from pathlib import Path

import numpy as np

import feedline as fl

ROWS = 12


def corpus(folder):
    def tokens(name, seed):
        documents = fl.read_jsonl(f"{folder}/{name}/*.jsonl.zst", lanes=6).shuffle(60, seed=seed).repeat()
        documents = documents.filter(lambda document: len(document["text"]) % 5)
        return documents.map(lambda text: np.frombuffer(text.encode(), np.uint8), field="text")

    return fl.mix([tokens("web", 1), tokens("code", 2)], {0: [3, 1], 900: [1, 3]}).pack(64, fields="text", eos=0)


def main(folder, log, steps, ending):
    import torch
    import torch.distributed as dist

    sys.path.insert(0, str(Path(__file__).parents[1]))
    from ranks import join_group

    join_group()
    world, saved = dist.get_world_size(), json.loads(Path(folder, log).read_text())
    dataset = corpus(folder).shard().batch(ROWS // world).to("torch").prefetch(workers=2)
    if saved["states"]:
        dataset.load_state_dict(saved["states"])
    for batch in dataset:
        dist.all_gather(parts := [torch.empty_like(batch["text"]) for _ in range(world)], batch["text"])
        dist.all_gather_object(states := [None] * world, dataset.state_dict())
        saved = {"states": states, "batches": [*saved["batches"], torch.stack(parts, 1).flatten(0, 1).tolist()]}
        if dist.get_rank() == 0:
            Path(folder, log).write_text(json.dumps(saved))
        dist.barrier()
        if len(saved["batches"]) == int(steps):
            os.kill(os.getpid(), signal.SIGKILL) if ending == "killed" else None
            break
    dist.destroy_process_group()
    print(json.dumps(len(saved["batches"])))


if __name__ == "__main__":
    main(*sys.argv[1:])
