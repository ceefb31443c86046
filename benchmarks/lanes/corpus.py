"""Writes a corpus of files of log-normal sizes, with each format's own library."""

import functools
import io
import json
import tarfile
from concurrent.futures import ProcessPoolExecutor

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

FORMATS = ("jsonl.zst", "parquet", "tar")
_PACKED_SHARE = {"jsonl.zst": 0.42, "parquet": 0.64}  # a little less than their text shrinks to
_PICTURE_BYTES = 50_000


@functools.cache
def _text():
    rng = np.random.default_rng(0)
    letters = np.array(list("etaoinshrdlucmfwypvbgk"))
    words = np.array(["".join(rng.choice(letters, length)) for length in rng.integers(2, 10, 50_000)] + [".\n"])
    words[[300, 900]] = "it\N{RIGHT SINGLE QUOTATION MARK}s", "café"  # one document in five is not ASCII
    frequencies = 1 / np.append(np.arange(3, 50_003), 2)
    return " ".join(rng.choice(words, 8_000_000, p=frequencies / frequencies.sum()).tolist())


def _log_normal(rng, mean, sigma, count):
    return rng.lognormal(np.log(mean) - sigma**2 / 2, sigma, count).astype(int) + 1


def _write_file(folder, format, document_bytes, number, size):
    rng, path = np.random.default_rng(number), folder / f"{number:05}.{format}"
    if format == "tar":
        with tarfile.open(path, "w") as archive:
            for key, length in enumerate(_log_normal(rng, _PICTURE_BYTES, 0.6, size // _PICTURE_BYTES + 1)):
                for extension, data in ("cls", b"%d" % key), ("jpg", rng.bytes(length)):
                    (member := tarfile.TarInfo(f"{number}-{key}.{extension}")).size = len(data)
                    archive.addfile(member, io.BytesIO(data))
        return
    lengths = _log_normal(rng, document_bytes, 1, int(size / _PACKED_SHARE[format] / document_bytes) + 1)
    starts = rng.integers(0, len(_text()) - lengths)
    rows = [
        {"id": number * 10**6 + row, "url": f"site{start}/page", "score": rng.random(), "text": _text()[start:end]}
        for row, (start, end) in enumerate(zip(starts.tolist(), (starts + lengths).tolist(), strict=True))
    ]
    if format == "parquet":
        pq.write_table(pa.Table.from_pylist(rows), path, row_group_size=1000)
    else:
        with pa.CompressedOutputStream(str(path), "zstd") as file:
            file.write("".join(json.dumps(row, ensure_ascii=False) + "\n" for row in rows).encode())


def write(folder, format, files, total_bytes, document_bytes):
    folder.mkdir(parents=True)
    sizes = _log_normal(np.random.default_rng(1), 1000, 0.5, files)
    sizes = (sizes * total_bytes // sizes.sum()).tolist()
    with ProcessPoolExecutor() as pool:
        list(
            pool.map(functools.partial(_write_file, folder, format, document_bytes), range(files), sizes, chunksize=10)
        )
