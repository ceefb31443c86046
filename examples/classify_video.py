"""Trains a small video classifier. With no folder, it generates clips in which only the motion tells the class."""

import argparse
import tempfile
from pathlib import Path

import av
import numpy as np
import torch

import feedline as fl
from feedline import image, video

MOTIONS = {"down": (1, 0), "left": (0, -1), "right": (0, 1), "up": (-1, 0)}
FRAMES, STRIDE, SIDE = 4, 2, 32


def write_clips(folder, count):
    rng = np.random.default_rng(0)
    for name, motion in MOTIONS.items():
        (folder / name).mkdir()
        for number in range(count):
            scene = rng.integers(0, 256, (8, 10, 3), np.uint8).repeat(8, 0).repeat(8, 1)
            with av.open(folder / name / f"{number}.mp4", "w") as file:
                stream = file.add_stream("libx264", 25, width=80, height=64)
                for step in range(25):
                    frame = np.roll(scene, np.multiply(motion, step), (0, 1))
                    file.mux(stream.encode(av.VideoFrame.from_ndarray(frame, "rgb24")))
                file.mux(stream.encode())
    return folder


def network(classes):
    def block(inputs, outputs, stride):
        return torch.nn.Conv3d(inputs, outputs, 3, stride, 1), torch.nn.BatchNorm3d(outputs), torch.nn.ReLU()

    head = torch.nn.AdaptiveAvgPool3d(1), torch.nn.Flatten(), torch.nn.Linear(32, classes)
    return torch.nn.Sequential(*block(3, 16, (1, 2, 2)), *block(16, 32, 2), *head)


def train(folder, epochs):
    videos, scaling = fl.read_video_folder(folder), image.normalize(0.5, 0.25)
    seen, unseen = videos.split([0.8, 0.2], stratify="label")
    augmenting = video.random_clip(FRAMES, stride=STRIDE), image.random_resized_crop(SIDE, scale=(0.5, 1))
    training = seen.shuffle().map(*augmenting, scaling).batch(16).to("torch").prefetch()
    viewing = video.even_clips(3, FRAMES, stride=STRIDE), image.resize(SIDE), image.center_crop(SIDE)
    validation = unseen.map(*viewing, scaling).batch(16).to("torch").prefetch()
    torch.manual_seed(0)
    model = network(len(videos.classes))
    optimizer = torch.optim.Adam(model.parameters(), 0.01)
    for epoch in range(epochs):
        model.train()
        for batch in training:
            optimizer.zero_grad()
            logits = model(batch["video"].transpose(1, 2))  # torch's convolutions take channels before time
            torch.nn.functional.cross_entropy(logits, batch["label"]).backward()
            optimizer.step()
        model.eval()
        right = 0
        with torch.no_grad():
            for batch in validation:
                votes = sum(model(clip.transpose(1, 2)).softmax(1) for clip in batch["video"].unbind(1))
                right += (votes.argmax(1) == batch["label"]).sum().item()
        print(f"epoch {epoch}: {right / len(unseen):.1%} right")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", nargs="?", help="has a subfolder of videos for each class")
    parser.add_argument("--clips", type=int, default=50, help="to generate for each class")
    parser.add_argument("--epochs", type=int, default=10)
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        train(options.folder or write_clips(Path(scratch), options.clips), options.epochs)


if __name__ == "__main__":
    main()
