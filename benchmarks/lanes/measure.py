"""One measurement, in a process of its own. It prints the result as JSON."""

import io
import itertools
import json
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

LANES, BUFFER, BATCH_SIZE = 32, 10_000, 256
TAR_BUFFER = 1000


def _reader(format):
    import pyarrow.parquet  # noqa: F401 - importing is not measured

    import feedline as fl

    return {"jsonl.zst": fl.read_jsonl, "parquet": fl.read_parquet, "tar": fl.read_webdataset}[format]


def _buffer(format):
    return TAR_BUFFER if format == "tar" else BUFFER


def _rows(batch):
    return len(next(iter(batch.values())) if isinstance(batch, dict) else batch[0])


def _bytes_read(folder):
    """As the system counts them."""
    if "://" in folder:
        return int(Path("/proc/net/dev").read_text().partition("lo:")[2].split()[0])
    return int(Path("/proc/self/io").read_text().split()[1])


def _chain(format, folder, shuffled=True, lanes=LANES):
    dataset = _reader(format)(folder, lanes=lanes)
    return dataset.shuffle(_buffer(format)) if shuffled else dataset


def _peer(format, folder, shuffled, workers):
    import fsspec
    import torch.utils.data

    filesystem, path = fsspec.url_to_fs(folder)
    paths = [f"{folder}/{name.rpartition('/')[2]}" for name in sorted(filesystem.ls(path))]
    if format == "tar":
        import webdataset

        webdataset.gopen_schemes["s3"] = lambda url, *_, **__: io.BytesIO(filesystem.cat_file(url))
        dataset = webdataset.WebDataset(paths, shardshuffle=len(paths) if shuffled else False)
        dataset = (dataset.shuffle(TAR_BUFFER) if shuffled else dataset).to_tuple("jpg", "cls").batched(BATCH_SIZE)
    else:
        import datasets

        kind = "parquet" if format == "parquet" else "json"
        dataset = datasets.load_dataset(kind, data_files=paths, split="train", streaming=True)
        dataset = dataset.shuffle(buffer_size=BUFFER, seed=0) if shuffled else dataset
        dataset = dataset.batch(BATCH_SIZE) if workers else dataset.iter(BATCH_SIZE)
    if not workers:
        return dataset
    return torch.utils.data.DataLoader(dataset, None, num_workers=workers, collate_fn=lambda batch: batch)


def _decoding_alone(format, folder, threads, seconds):
    """The limit for any reader: the format's library on hot data, with no row made and nothing to share."""
    import pyarrow as pa
    import pyarrow.parquet as pq

    files = [path.read_bytes() for path in sorted(Path(folder).iterdir())[:8]]
    if format == "parquet":
        rows = sum(pq.read_metadata(pa.BufferReader(data)).num_rows for data in files)
    else:
        rows = sum(pa.input_stream(pa.py_buffer(data), "zstd").read().count(b"\n") for data in files)

    def work(_):
        count, started = 0, time.perf_counter()
        while time.perf_counter() - started < seconds:
            for data in map(pa.BufferReader, files):
                if format == "parquet":
                    pq.ParquetFile(data).read(use_threads=False)
                else:
                    pa.input_stream(data, "zstd").read_buffer()
            count += rows
        return count / (time.perf_counter() - started)

    with ThreadPoolExecutor(threads) as pool:
        return sum(pool.map(work, range(threads)))


def rate(format, folder, contestant, workers, shuffled, seconds):
    """Rows a second, for a while after the first few batches."""
    if contestant == "decoding":
        return _decoding_alone(format, folder, workers, seconds)
    if contestant == "feedline":
        batches = iter(_chain(format, folder, shuffled).repeat().batch(BATCH_SIZE).prefetch(workers=workers))
    else:
        batches = iter(_peer(format, folder, shuffled, workers))
    list(itertools.islice(batches, _buffer(format) // BATCH_SIZE + 2))
    count, started = 0, time.perf_counter()
    for batch in batches:
        count += _rows(batch)
        if time.perf_counter() - started > seconds:
            break
    return count / (time.perf_counter() - started)


def first_batch(format, folder):
    """Seconds to open the files, and from then to the first batch."""
    _reader(format)
    started = time.perf_counter()
    dataset = _chain(format, folder).repeat().shard(8, 3).batch(BATCH_SIZE).prefetch()
    opened = time.perf_counter()
    next(batches := iter(dataset))
    done = time.perf_counter()
    batches.close()
    return opened - started, done - opened


def share(format, folder):
    """The bytes that one of 8 ranks reads, with opening; and those that it reads once more after a resume at 90%."""

    def build():
        return _chain(format, folder).shard(8, 3, even=False).batch(16)

    build().peek()  # so that modules have been read
    before, dataset = _bytes_read(folder), build()
    progress = [(dataset.state_dict(), _bytes_read(folder)) for _ in dataset]
    (state, at_state), whole = progress[len(progress) * 9 // 10], _bytes_read(folder)
    dataset.load_state_dict(state)
    sum(map(_rows, dataset))
    return whole - before, (_bytes_read(folder) - whole) - (whole - at_state)


def peak_bytes(format, folder, lanes):
    """Of a process in which every lane has gone through a few files, with no shuffle."""
    rows = 150 if format == "tar" else 4000
    for _ in _chain(format, folder, False, lanes).batch(BATCH_SIZE).take(lanes * rows // BATCH_SIZE).prefetch():
        pass
    return 1024 * int(Path("/proc/self/status").read_text().partition("VmHWM:")[2].split()[0])


if __name__ == "__main__":
    print(json.dumps(globals()[sys.argv[1]](*json.loads(sys.argv[2]))))
