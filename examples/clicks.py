"""Trains a small click model with embeddings from Parquet files. With no path, it generates a log to learn from."""

import argparse
import tempfile
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import torch

import feedline as fl
from feedline import table

BUCKETS, WIDTH = 20_000, 8


def write_log(path, rows):
    """A click depends on the advert, the site and the price. Some prices and sites are missing."""
    rng = np.random.default_rng(0)
    advert, site, price = rng.zipf(1.3, rows) % 500, rng.integers(0, 50, rows), rng.lognormal(0, 1, rows)
    logit = 2 * rng.normal(size=500)[advert] + rng.normal(size=50)[site] - np.log1p(price)
    log = {
        "user": rng.integers(0, rows // 10, rows),
        "advert": [f"ad-{number}" for number in advert],
        "site": pa.array([f"site-{number}.example" for number in site], mask=rng.random(rows) < 0.05),
        "price": pa.array(price, mask=rng.random(rows) < 0.05),
        "hour": rng.integers(0, 24, rows),
        "click": rng.random(rows) < 1 / (1 + np.exp(-logit)),
    }
    pq.write_table(pa.table(log), path)
    return path


def batches(rows, options):
    for name in options.categories:
        rows = rows.map(table.hash(BUCKETS), field=name)
    rows = rows.map(table.stack(*options.categories, dtype="int64"), into="ids")
    rows = rows.map(table.stack(*options.numbers), into="numbers")
    return rows.as_tuple("ids", "numbers", options.label).batch(options.batch_size).to("torch").prefetch()


class ClickModel(torch.nn.Module):
    def __init__(self, categories, numbers):
        super().__init__()
        self.embeddings = torch.nn.Embedding(categories * BUCKETS, WIDTH)  # one table, with a range for each column
        torch.nn.init.normal_(self.embeddings.weight, std=0.01)
        layers = torch.nn.Linear(categories * WIDTH + numbers, 32), torch.nn.ReLU(), torch.nn.Linear(32, 1)
        self.layers = torch.nn.Sequential(*layers)

    def forward(self, ids, numbers):
        embedded = self.embeddings(ids + BUCKETS * torch.arange(ids.shape[1])).flatten(1)
        return self.layers(torch.cat([embedded, numbers.nan_to_num().asinh()], dim=1))[:, 0]


def train(path, options):
    log = fl.read_parquet(path, columns=list({*options.categories, *options.numbers, options.label, options.user}))
    seen, unseen = log.split([0.9, 0.1], groups=options.user)  # so that no user is in both
    training, validation = batches(seen.shuffle(), options), batches(unseen, options)
    torch.manual_seed(0)
    model = ClickModel(len(options.categories), len(options.numbers))
    optimizer = torch.optim.Adam(model.parameters(), 0.01)
    for epoch in range(options.epochs):
        for ids, numbers, clicks in training:
            optimizer.zero_grad()
            torch.nn.functional.binary_cross_entropy_with_logits(model(ids, numbers), clicks.float()).backward()
            optimizer.step()
        with torch.no_grad():
            right = sum(((model(ids, numbers) > 0) == clicks).sum().item() for ids, numbers, clicks in validation)
        share = unseen.column(options.label).mean()
        print(
            f"epoch {epoch}: {right / len(unseen):.1%} right, where always guessing gives {max(share, 1 - share):.1%}"
        )


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("path", nargs="?", help="a Parquet file, folder or glob")
    parser.add_argument("--categories", nargs="+", default=["advert", "site"])
    parser.add_argument("--numbers", nargs="+", default=["price", "hour"])
    parser.add_argument("--label", default="click")
    parser.add_argument("--user", default="user")
    parser.add_argument("--rows", type=int, default=500_000, help="of the generated log")
    parser.add_argument("--epochs", type=int, default=2)
    parser.add_argument("--batch-size", type=int, default=1024)
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        train(options.path or write_log(Path(scratch) / "log.parquet", options.rows), options)


if __name__ == "__main__":
    main()
