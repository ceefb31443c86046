"""Tables like a click log: 13 skewed floats, and 26 categories of ten to two million values."""

import numpy as np
import pyarrow as pa
import pyarrow.csv
import pyarrow.parquet as pq

NUMBERS, CATEGORIES = [f"number{n}" for n in range(13)], [f"category{n}" for n in range(26)]
ROWS, GROUP_ROWS, WIDE_COLUMNS, WIDE_ROWS, CSV_ROWS = 1 << 20, 1 << 16, 1000, 1 << 16, 1 << 18


def numeric(rows=ROWS):
    rng, counts = np.random.default_rng(0), np.geomspace(10, 2e6, 26).astype(int)
    numbers = {name: rng.lognormal(0, 1, rows).astype(np.float32) for name in NUMBERS}
    return pa.table(numbers | {name: rng.zipf(1.2, rows) % n for name, n in zip(CATEGORIES, counts, strict=True)})


def write(folder):
    pq.write_table(table := numeric(), folder / "numeric.parquet", row_group_size=GROUP_ROWS)
    pyarrow.csv.write_csv(table[:CSV_ROWS], folder / "numeric.csv")
    wide = {f"column{n}": table.column(n % 39).slice(n * 900, WIDE_ROWS) for n in range(WIDE_COLUMNS)}
    pq.write_table(pa.table(wide), folder / "wide.parquet", row_group_size=GROUP_ROWS)
    words = pa.array([f"{word:08x}" for word in np.random.default_rng(1).integers(0, 2**32, 2_000_000).tolist()])
    clicks = {name: words.take(table[name]) if name in CATEGORIES else table[name] for name in table.column_names}
    pq.write_table(pa.table(clicks), folder / "clicks.parquet", row_group_size=GROUP_ROWS)
    (folder / "large").mkdir()
    for part in range(4):
        (folder / f"large/{part}.parquet").hardlink_to(folder / "numeric.parquet")
