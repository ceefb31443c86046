"""How long a ResNet-50 training loop waits for data: its time per step, less that with a batch already on the GPU."""

import argparse
import itertools
import os
import statistics
import tempfile
import time
from pathlib import Path

import torch
import torchvision
from contestants import with_torch
from photos import sample_photos
from race import is_installed
from workloads import MEAN, STD, Job

import feedline as fl
from feedline import image


def loaders(job, device):
    steps = image.random_resized_crop(224), image.random_flip(), image.normalize(MEAN, STD)
    ours = fl.read_image_folder(job.photos).shuffle().repeat().map(*steps).batch(job.batch_size).keep("image")
    theirs = torch.utils.data.DataLoader(
        with_torch.classic_dataset(job), job.batch_size, True, num_workers=job.workers, pin_memory=True, drop_last=True
    )
    makers = {
        "no loader": lambda: itertools.repeat(torch.randn(job.batch_size, 3, 224, 224, device=device)),
        "feedline": lambda: (batch["image"] for batch in ours.to("torch", device).prefetch(workers=job.workers)),
        "torch": lambda: (x.to(device, non_blocking=True) for _ in itertools.count() for x, _ in theirs),
    }
    if is_installed("dali"):
        from contestants import with_dali

        makers["DALI on the CPU"] = lambda: (torch.from_numpy(x).to(device) for x in with_dali.batches(job))
    return makers


def seconds_per_step(batches, model, steps, most_seconds):
    optimiser, warm_up = torch.optim.SGD(model.parameters(), 1e-6), steps // 4
    for step, inputs in enumerate(itertools.islice(batches, warm_up + steps)):
        if step == warm_up:
            started = time.perf_counter()
        with torch.autocast(inputs.device.type, torch.bfloat16, enabled=inputs.is_cuda):
            loss = model(inputs).square().mean()
        optimiser.zero_grad()
        loss.backward()
        optimiser.step()
        loss.item()
        if step >= warm_up and time.perf_counter() - started > most_seconds:
            break
    return (time.perf_counter() - started) / (step + 1 - warm_up)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("photos", type=Path, nargs="?", help="by default, scikit-image's photographs")
    parser.add_argument("--device", default="cuda")
    parser.add_argument("--steps", type=int, default=100)
    parser.add_argument("--seconds", type=float, default=15, help="after which a run ends with fewer steps")
    parser.add_argument("--rounds", type=int, default=3)
    options = parser.parse_args()
    model = torchvision.models.resnet50().to(options.device)
    with tempfile.TemporaryDirectory() as scratch:
        photos = options.photos or sample_photos(Path(scratch))
        makers = loaders(Job("train", photos, len(os.sched_getaffinity(0)), Path()), options.device)
        times = {name: [] for name in makers}
        for number in range(options.rounds):
            for name in list(makers)[:: -1 if number % 2 else 1]:
                times[name].append(seconds_per_step(makers[name](), model, options.steps, options.seconds))
    for name, seconds in times.items():
        step, alone = statistics.median(seconds), statistics.median(times["no loader"])
        print(f"{name:16} {step * 1e3:8.1f} ms a step, of which {(step - alone) * 1e3:.1f} ms waiting")


if __name__ == "__main__":
    main()
