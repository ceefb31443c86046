"""What a very large job costs one rank, and how even its lanes are. All is real but the files' contents.

The files are a listing as a store of objects gives it, and a reader invents records of 1,000 bytes for any range.
"""

import argparse
import itertools
import json
import time
import warnings
from pathlib import Path

import numpy as np

from feedline._columns.columns import ArrayRows, Fields
from feedline._readers.lanes.files import FileList
from feedline._readers.lanes.pieces import Pieces
from feedline._readers.lanes.stream import PieceReader, read_in_lanes
from feedline._readers.raw import Raw
from feedline._storage.access import Access

RECORD_BYTES, BLOCK_RECORDS = 1000, 1000


class Invented(Raw):
    def __init__(self, places):
        self.places = places

    def take(self, rows):
        return Invented(self.places[rows])

    def compact(self):
        return self


class Reader(PieceReader):
    name, place_name, takes_empty_files, can_cut = "invented", "offset", True, False

    def read(self, file, piece, first):
        for start in range(first, piece.end, RECORD_BYTES * BLOCK_RECORDS):
            yield Invented(np.arange(start, min(start + RECORD_BYTES * BLOCK_RECORDS, piece.end), RECORD_BYTES))

    def parse(self, raw):
        return Fields(dict, {"tokens": ArrayRows(np.ones((len(raw), 250), np.int32))}, len(raw))


class Listed(FileList):
    def file(self, number):
        return None


def log_normal(count, sigma):
    return np.random.default_rng(0).lognormal(np.log(2e8), sigma, count).astype(np.int64)


def resident_megabytes(name="VmRSS"):
    return int(Path("/proc/self/status").read_text().partition(f"{name}:")[2].split()[0]) / 1000


def timed(title, work):
    started = time.perf_counter()
    result = work()
    print(f"{title:58} {time.perf_counter() - started:6.2f} s", flush=True)
    return result


def simulate(count, ranks, lanes):
    sizes = log_normal(count, 1)
    paths = [b"s3://bucket/corpus/part-%07d.jsonl.zst" % number for number in range(count)]
    described = {
        path: {"size": size, "ETag": f'"{size:032x}"'} for path, size in zip(paths, sizes.tolist(), strict=True)
    }
    print(f"{count:,} files of {sizes.sum() / 1e12:.0f} TB, {ranks:,} ranks, {lanes:,} lanes")
    before = resident_megabytes()
    files = timed("from the listing to the table of files", lambda: Listed(paths, described, Access()))
    corpus = timed("cutting and the first deal", lambda: read_in_lanes(files, Reader(), lanes))
    chain = corpus.shuffle(1000 * lanes, seed=1).repeat().pack(4096, fields="tokens")
    dataset = chain.shard(ranks, 1).batch(8).prefetch()
    batches = timed("a pass's deal, and the first batch", lambda: (next(started := iter(dataset)), started)[1])
    print(
        f"beyond the listing: {resident_megabytes() - before:.0f} MB, peak {resident_megabytes('VmHWM') - before:.0f}"
    )
    list(itertools.islice(batches, 99))
    state = timed("state_dict", dataset.state_dict)
    batches.close()
    # At the same step, the other ranks' lanes have cursors like these, which only their own ranks would open.
    states = [{**state, "lanes": [[row[0] - 1 + rank, *row[1:]] for row in state["lanes"]]} for rank in range(ranks)]
    print(f"state: {len(json.dumps(state)):,} bytes; all ranks' {len(text := json.dumps(states)) / 1e6:.1f} MB")
    resumed = chain.shard(ranks // 2, 1).batch(16).prefetch()
    timed("loading all ranks' states on half as many", lambda: resumed.load_state_dict(json.loads(text)))
    timed("the first batch after that", lambda: next(iter(resumed)))


def imbalance():
    print(
        "the fullest lane's bytes above the mean, at worst in 5 shuffled passes: whole files, and files that can be cut"
    )
    for count, lanes, sigma in itertools.product([1000], [32, 192, 500], [0.5, 1, 2]):
        worst = []
        for can_cut in (False, True):
            pieces = Pieces(log_normal(count, sigma), lanes, can_cut)
            sizes = np.array([pieces[number].end - pieces[number].start for number in range(len(pieces))])
            loads = [sizes[deal.share(lane)].sum() for deal in map(pieces.deal, range(5)) for lane in range(lanes)]
            worst.append(max(loads) * lanes / sizes.sum() - 1)
        print(f"{count:,} files, sigma {sigma:3}, {lanes:3} lanes: {worst[0]:7.1%} {worst[1]:7.1%}")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--files", type=int, default=10**6)
    parser.add_argument("--ranks", type=int, default=4096)
    parser.add_argument("--lanes", type=int, default=3 * 4096)
    options = parser.parse_args()
    warnings.simplefilter("always", UserWarning)
    simulate(options.files, options.ranks, options.lanes)
    imbalance()


if __name__ == "__main__":
    main()
