"""Draws docs/speed.png from the tables of docs/performance.md, so that the two cannot disagree."""

import re
from pathlib import Path

from matplotlib.figure import Figure

DOCS = Path(__file__).parents[1] / "docs"
# For each bar, a text that only its row of the tables has. The least ratio of that row is drawn.
GROUPS = {
    "Images": {
        "JPEG classification, over mlx-data": "| `train` |",
        "PNG, over mlx-data": "| `train-png` |",
        "WebP, over OpenCV": "| `train-webp` |",
        "DINOv2, over Albumentations": "| DINOv2 |",
        "COCO detection, over the faster peer": "| COCO detection |",
    },
    "Text": {
        "tokenizing and packing, over datasets": "with the tokenizer's fastest call",
        "token files, over Grain": "| Grain",
        "packing chats, over TRL": "| TRL's packing",
    },
    "Tables": {
        "Parquet in order, over pyarrow": "| Parquet, in order |",
        "Parquet shuffled, over Polars": "| fully shuffled |",
        "a click log, over Polars": "| Polars, lazy |",
    },
    "Media": {
        "video clips, over PyAV": "| `video-train` |",
        "sparse frames, over TorchCodec": "| `video-sparse` |",
        "FLAC to log-mel, over torch.stft": "| `speech` |",
    },
}


def ratio_in_row(text):
    (row,) = (line for line in (DOCS / "performance.md").read_text().splitlines() if text in line)
    return min(map(float, re.findall(r"([\d.]+)x\b", row)))


figure = Figure(figsize=(8, 4.6), layout="constrained")
panels = figure.subplots(len(GROUPS), sharex=True, height_ratios=list(map(len, GROUPS.values())))
for panel, (group, bars) in zip(panels, GROUPS.items(), strict=True):
    ratios = list(map(ratio_in_row, bars.values()))
    colours = ["#1f6fb2" if ratio > 1 else "#a8a8a8" for ratio in ratios]
    drawn = panel.barh(list(bars), ratios, color=colours)
    panel.bar_label(drawn, fmt="{:.1f}x", padding=3, bbox={"color": "white", "pad": 0})
    panel.axvline(1, color="black", linewidth=0.6)
    panel.set(xticks=[], xmargin=0.08)
    panel.set_ylabel(group, fontweight="bold")
    panel.invert_yaxis()
    panel.spines[["top", "right", "bottom"]].set_visible(False)
figure.align_ylabels()
figure.suptitle("feedline's speed as a multiple of the fastest peer's, on 2 cores", fontsize=11)
figure.savefig(DOCS / "speed.png", dpi=90)
