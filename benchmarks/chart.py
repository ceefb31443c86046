"""Draws what `race.py --json` has written, as ratios within each round, since rates drift from one to the next."""

import argparse
import json
import statistics
from pathlib import Path

from matplotlib.figure import Figure

SHOWN = ["train", "eval", "train-png", "train-webp", "large", "cifar", "arrays", "overhead"]


def ratios_to_fastest_peer(contestants):
    rates = {name: [run["rate"] for run in runs] for name, runs in contestants.items()}
    fastest = max((runs for name, runs in rates.items() if "feedline" not in name), key=statistics.median)
    return {name: statistics.median(a / b for a, b in zip(runs, fastest, strict=True)) for name, runs in rates.items()}


parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("results", type=Path)
parser.add_argument("picture", type=Path)
options = parser.parse_args()
results = {name: runs for name, runs in json.loads(options.results.read_text()).items() if name in SHOWN}
figure = Figure(figsize=(8, 0.25 * sum(map(len, results.values())) + 0.4 * len(results)), layout="constrained")
panels = figure.subplots(len(results), squeeze=False, sharex=True, height_ratios=list(map(len, results.values())))
for panel, (workload, contestants) in zip(panels.flat, results.items(), strict=True):
    ratios = ratios_to_fastest_peer(contestants)
    labels = [name.replace(":", ", ").replace("_", " ") for name in ratios]
    colours = ["#1f6fb2" if "feedline" in name else "#a8a8a8" for name in ratios]
    panel.bar_label(panel.barh(labels, ratios.values(), color=colours), fmt="{:.2f}x", padding=3)
    panel.set(xticks=[], xmargin=0.1)
    panel.set_title(workload, loc="left", fontsize=10, fontweight="bold")
    panel.invert_yaxis()
    panel.spines[["top", "right", "bottom"]].set_visible(False)
figure.suptitle("Samples per second, as a multiple of the fastest peer's", fontsize=11)
figure.savefig(options.picture, dpi=90)
