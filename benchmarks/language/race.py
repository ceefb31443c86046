"""Races tokenizing and packing against their peers, by the CPU time of all threads, in alternating rounds."""

import argparse
import os
import sys
import tempfile
from pathlib import Path

import contestants
import inputs
import numpy as np

sys.path.append(str(Path(__file__).parents[1]))
from rounds import in_alternating_rounds, ratio

WORKLOADS = {
    "text": ["feedline", "the_tokenizer_alone", "datasets", "datasets_as_usual"],
    "tokens": ["feedline", "grain"],
    "chats": ["feedline", "feedline_from_a_list", "trl"],
}


def counted(batches):
    """The real tokens, and all."""
    return np.sum([one if isinstance(one, tuple) else (np.count_nonzero(one), one.size) for one in batches], axis=0)


def race(workload, folder, rounds):
    passes = {name: getattr(contestants, f"{workload}_with_{name}")(folder) for name in WORKLOADS[workload]}
    counts = {name: counted(one_pass()) for name, one_pass in passes.items()}  # which also warms each up
    assert len({real for real, _ in counts.values()}) == 1, counts
    seconds = in_alternating_rounds(passes, rounds)
    for name, own in seconds.items():
        real, size = counts[name]
        rate = f"{real / np.median(own) / 1e6:7.2f}M tokens/s, {1 - real / size:.2%} padding"
        print(f"{workload:7} {name:21} {rate}; feedline is {ratio(own, seconds['feedline'])}", flush=True)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--workloads", nargs="+", default=list(WORKLOADS), choices=WORKLOADS)
    parser.add_argument("--rounds", type=int, default=5)
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        os.environ |= {"FEEDLINE_CACHE_DIR": scratch, "HF_DATASETS_CACHE": scratch, "HF_HUB_DISABLE_TELEMETRY": "1"}
        os.environ |= {"HF_UPDATE_DOWNLOAD_COUNTS": "0"}  # or it counts the load with a request
        inputs.write_text((folder := Path(scratch)) / "text.jsonl")
        inputs.write_tokens(folder / "documents.bin", inputs.document_lengths())
        inputs.write_tokens(folder / "chats.bin", inputs.chat_lengths(contestants.LENGTH))
        for workload in options.workloads:
            race(workload, folder, options.rounds)


if __name__ == "__main__":
    main()
