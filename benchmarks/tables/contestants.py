"""Each function opens its table afresh, and gives batches of 4,096 rows as dicts of writable arrays."""

import functools
from unittest import mock

import numpy as np
import polars as pl
import pyarrow.csv
import pyarrow.parquet as pq
from inputs import CATEGORIES, NUMBERS, ROWS, numeric

import feedline as fl
from feedline._readers.arrow import row_store

BATCH, BUCKETS, WINDOW, LEAST = 4096, 100_000, 200_000, 0.3
A_TENTH_OF_THE_LARGE_TABLE = 4 * ROWS * 260 // 10


def _arrays(batch):
    return dict(zip(batch.schema.names, (one.to_numpy(False, writable=True) for one in batch.columns), strict=True))


def in_order(folder, name="large"):
    return fl.read_parquet(folder / name).batch(BATCH)


def in_order_with_pyarrow(folder):
    for path in sorted(folder.glob("large/*")):
        yield from map(_arrays, pq.ParquetFile(path).iter_batches(BATCH, use_threads=False))


def shuffled(folder):
    return fl.read_parquet(folder / "numeric.parquet").shuffle().batch(BATCH)


def shuffled_with_polars(folder):
    frame = pl.read_parquet(folder / "numeric.parquet").sample(fraction=1, shuffle=True)
    return ({one.name: one.to_numpy(writable=True) for one in batch} for batch in frame.iter_slices(BATCH))


def windowed(folder):
    with mock.patch.object(row_store, "kept_in_memory", return_value=A_TENTH_OF_THE_LARGE_TABLE):
        yield from fl.read_parquet(folder / "large").shuffle(WINDOW).batch(BATCH)


def windowed_in_lanes(folder):
    return fl.read_parquet(folder / "large", lanes=4).shuffle(WINDOW).batch(BATCH)


def clicks(folder):
    rows = fl.read_parquet(folder / "clicks.parquet")
    for name in CATEGORIES:
        rows = rows.map(fl.table.hash(BUCKETS), field=name)
    rows = rows.map(fl.table.stack(*NUMBERS), into="numbers").keep("numbers", *CATEGORIES)
    return rows.filter(lambda batch: batch["numbers"][:, 0] > LEAST, batched=True).batch(BATCH)


def clicks_with_polars(folder):
    rows = pl.scan_parquet(folder / "clicks.parquet").filter(pl.col(NUMBERS[0]) > LEAST)
    frame = rows.select((pl.col(CATEGORIES).hash() % BUCKETS).reinterpret(signed=True), numbers=pl.concat_arr(NUMBERS))
    return ({one.name: one.to_numpy(writable=True) for one in batch} for batch in frame.collect().iter_slices(BATCH))


def clicks_with_datasets(folder):
    """Streaming, in its Polars format, so that its functions get no Python objects either."""
    import datasets

    def hashed(frame):
        return frame.select(pl.col(CATEGORIES).hash() % BUCKETS, *NUMBERS)

    rows = datasets.IterableDataset.from_parquet(str(folder / "clicks.parquet")).with_format("polars")
    rows = rows.filter(lambda frame: frame[NUMBERS[0]] > LEAST, batched=True, batch_size=8 * BATCH)
    for batch in rows.map(hashed, batched=True, batch_size=8 * BATCH).iter(BATCH):
        numbers = batch.select(NUMBERS).to_numpy(order="c", writable=True)
        yield {"numbers": numbers, **{name: batch[name].to_numpy(writable=True) for name in CATEGORIES}}


_in_memory = functools.cache(numeric)


def frame(_):
    return fl.from_table(_in_memory()).shuffle().batch(BATCH)


def frame_with_numpy(_):
    columns = {name: _in_memory()[name].to_numpy() for name in _in_memory().column_names}
    batches = np.random.default_rng().permutation(ROWS).reshape(-1, BATCH)
    return ({name: np.take(column, rows) for name, column in columns.items()} for rows in batches)


def csv(folder):
    return fl.read_csv(folder / "numeric.csv").batch(BATCH)


def csv_with_pyarrow(folder):
    table = pyarrow.csv.read_csv(folder / "numeric.csv", pyarrow.csv.ReadOptions(use_threads=False))
    return map(_arrays, table.to_batches(BATCH))


wide = functools.partial(in_order, name="wide.parquet")
