"""One rank of real fits: of loaders that are handed straight to Lightning and Accelerate, and of `language_fits`."""

import json
import os
import sys
from pathlib import Path

import accelerate
import lightning
import numpy as np
import torch

import feedline as fl
from feedline.torch import DataLoader

sys.path.insert(0, str(Path(__file__).parents[1]))
import language_fits
from ranks import join_group

FOLDER, WORLD = Path(sys.argv[1]), int(os.environ["WORLD_SIZE"])
LOADERS = {
    "dataset": lambda: fl.from_arrays(np.arange(46)).shuffle().shard().batch(4).to("torch").prefetch(),
    "loader": lambda: DataLoader(range(46), 4, shuffle=True),
    "stream": lambda: fl.from_arrays(np.arange(46)).shuffle().filter(lambda _: True).batch(4).to("torch").prefetch(),
    "endless": lambda: fl.from_arrays(np.arange(46)).shuffle().repeat().shard().batch(4).to("torch").prefetch(),
}


class Model(lightning.LightningModule):
    def __init__(self):
        super().__init__()
        self.layer, self.seen = torch.nn.Linear(1, 1), []

    def training_step(self, ids):
        self.seen.append([self.current_epoch, ids.tolist()])
        return self.layer(ids.float()[:, None]).square().mean()

    def configure_optimizers(self):
        return torch.optim.SGD(self.parameters(), 1e-5)


def with_lightning(name):
    def fit(callbacks=(), **options):
        quiet = dict.fromkeys(["logger", "enable_progress_bar", "enable_model_summary"], False)
        trainer = lightning.Trainer(
            accelerator="cpu",
            devices=WORLD,
            strategy="ddp" if WORLD > 1 else "auto",
            **{"max_steps": 20} if name == "endless" else {"max_epochs": 3},
            callbacks=list(callbacks),
            enable_checkpointing=bool(callbacks),
            **quiet,
        )
        trainer.fit(model := Model(), LOADERS[name](), **options)
        return model.seen

    saver = lightning.pytorch.callbacks.ModelCheckpoint(FOLDER / name, "{step}", every_n_train_steps=1, save_top_k=-1)
    whole = fit([saver])
    steps = [1, 12 // WORLD - 1, 12 // WORLD, 14]
    return whole, {step: fit(ckpt_path=FOLDER / name / f"step={step}.ckpt") for step in steps}


def with_accelerate(name):
    def fit(resumed):
        accelerator, layer, seen = accelerate.Accelerator(cpu=True), torch.nn.Linear(1, 1), []
        layer, optimiser, data = accelerator.prepare(layer, torch.optim.SGD(layer.parameters(), 1e-5), LOADERS[name]())
        accelerator.register_for_checkpointing(data)
        if resumed:
            accelerator.load_state(FOLDER / f"accelerate-{name}")
        for epoch in range(data.epoch, 3):
            for ids in data:
                accelerator.backward(layer(ids.float()[:, None]).square().mean())
                optimiser.step()
                optimiser.zero_grad()
                seen.append([epoch, ids.tolist()])
                if len(seen) == 14 and not resumed:
                    accelerator.save_state(FOLDER / f"accelerate-{name}")
        return seen

    return fit(resumed=False), {14: fit(resumed=True)}


if WORLD > 1:
    join_group()
names = [name for name in LOADERS if WORLD == 1 or name != "stream"]
fits = {f"lightning {name}": with_lightning(name) for name in names}
fits |= {f"accelerate {name}": with_accelerate(name) for name in ("dataset", "loader")}
language = language_fits.all_fits(FOLDER, of_two_ranks=Path(sys.argv[2]))
print(json.dumps({"straight": fits, "language": language, "evaluations": language_fits.evaluations(FOLDER)}))
