"""Fits of a tiny language model under each trainer, with gradient accumulation, on each kind of pipeline.

A fit saves after every step. It gives the rows that it has trained on, by step, and its last weights.
"""

import itertools
import os
from collections import defaultdict

import accelerate
import lightning
import numpy as np
import torch
import transformers
import trl
from language import byte_tokenizer, tiny_llama

import feedline as fl
from feedline.lightning import DataModule
from feedline.transformers import Trainer, TrainerMixin

WORLD = int(os.environ["WORLD_SIZE"])
ROWS, STEPS = 4 // WORLD, 7  # in a rank's batch; of the optimiser, of which an epoch has 3, the last with one batch
RESUMED_AT = (3, 4)  # an epoch's end, and within the next


def documents():
    rng = np.random.default_rng(0)
    return fl.from_sequence([{"input_ids": rng.integers(1, 64, rng.integers(3, 9))} for _ in range(19)])


PIPELINES = {
    "indexed": lambda: documents().shuffle().shard().padded_batch(ROWS, pad_to=8),
    "stream": lambda: documents().shuffle().pack(6, fields="input_ids").batch(ROWS).shard(),
    "local": lambda: documents().shuffle().repeat().shard().pack(8, fields="input_ids").batch(ROWS).take(5),
    "lanes": lambda: (
        documents().lanes(4).shuffle(8).repeat().pack(8, fields="input_ids", split=False).shard().batch(ROWS).take(5)
    ),
}


class Watched:
    def __init__(self):
        self.model, self.rows, self.step = tiny_llama(), defaultdict(list), lambda: 0
        self.model.model.embed_tokens.register_forward_pre_hook(self._note)

    def _note(self, _, inputs):
        self.rows[self.step()] += inputs[0].tolist()

    def loss(self, batch):
        """The same gradient on any number of ranks."""
        return self.model(**batch, num_items_in_batch=32 / WORLD).loss

    def result(self):
        return {"rows": self.rows, "weights": self.model.model.embed_tokens.weight.detach().flatten().tolist()}


class SFTTrainer(TrainerMixin, trl.SFTTrainer):
    pass


def arguments(kind, folder, **options):
    quiet = {"report_to": [], "logging_strategy": "no", "disable_tqdm": True, "use_cpu": True, "bf16": False}
    return kind(folder, ddp_find_unused_parameters=False, **quiet, **options)


def with_transformers(data, folder, step, kind=Trainer, settings=transformers.TrainingArguments):
    options = {"max_steps": STEPS, "gradient_accumulation_steps": 2, "optim": "sgd", "learning_rate": 0.1}
    given = arguments(settings, folder, save_steps=1, save_strategy="no" if step else "steps", **options)
    trainer = kind((watched := Watched()).model, given, train_dataset=data, processing_class=byte_tokenizer())
    watched.step = lambda: trainer.state.global_step
    trainer.train(folder / f"checkpoint-{step}" if step else None)
    return watched.result()


def with_trl(data, folder, step):
    def settings(*args, **options):
        return trl.SFTConfig(*args, gradient_checkpointing=False, **options)

    return with_transformers(data, folder, step, SFTTrainer, settings)


def with_lightning(data, folder, step):
    watched = Watched()

    class Module(lightning.LightningModule):
        def __init__(self):
            super().__init__()
            self.model = watched.model

        def training_step(self, batch):
            return watched.loss(batch)

        def configure_optimizers(self):
            return torch.optim.SGD(self.parameters(), 0.1, momentum=0.5)

    saver = lightning.pytorch.callbacks.ModelCheckpoint(folder, "{step}", every_n_train_steps=1, save_top_k=-1)
    trainer = lightning.Trainer(
        accelerator="cpu",
        devices=WORLD,
        strategy="ddp" if WORLD > 1 else "auto",
        max_steps=STEPS,
        accumulate_grad_batches=2,
        callbacks=[] if step else [saver],
        enable_checkpointing=not step,
        **dict.fromkeys(["logger", "enable_progress_bar", "enable_model_summary"], False),
    )
    watched.step = lambda: trainer.global_step
    trainer.fit(Module(), DataModule(data), ckpt_path=folder / f"step={step}.ckpt" if step else None)
    return watched.result()


def with_accelerate(data, folder, step):
    accelerator, watched, done = accelerate.Accelerator(cpu=True), Watched(), step or 0
    result, optimiser = watched.result, torch.optim.SGD(watched.model.parameters(), 0.1, momentum=0.5)
    plain = watched.model
    watched.model, optimiser, data = accelerator.prepare(plain, optimiser, data.to("torch"))
    accelerator.register_for_checkpointing(data)
    if step:
        accelerator.load_state(folder / str(step))
    watched.step = lambda: done
    while done < STEPS:
        epoch = iter(data)
        while done < STEPS and (batches := list(itertools.islice(epoch, 2))):
            for batch in batches:
                accelerator.backward(watched.loss(batch))
            optimiser.step()
            optimiser.zero_grad()
            done += 1
            if not step:
                accelerator.save_state(folder / str(done))
    accelerator.wait_for_everyone()
    watched.model = plain
    return result()


TRAINERS = {
    "transformers": with_transformers,
    "trl": with_trl,
    "lightning": with_lightning,
    "accelerate": with_accelerate,
}


def fit(trainer, pipeline, folder, step=None):
    data = PIPELINES[pipeline]().map(fl.text.causal_lm()).prefetch(workers=1)
    return TRAINERS[trainer](data, folder / f"{trainer}-{pipeline}", step)


def all_fits(folder, of_two_ranks):
    fits = {
        f"{trainer} {pipeline}": {step or "whole": fit(trainer, pipeline, folder, step) for step in (None, *RESUMED_AT)}
        for trainer in TRAINERS
        for pipeline in PIPELINES
    }
    return fits | {f"{one} moved": fit(one, "lanes", of_two_ranks, 4) for one in TRAINERS if WORLD == 1}


class Doubling(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.weight = torch.nn.Parameter(torch.ones(1))

    def forward(self, x, labels):
        return {"loss": (self.weight * labels).mean(), "doubled": 2 * x}


def evaluations(folder):
    """Of 11 samples, whose last batches differ between the ranks."""
    rows = fl.from_arrays({"x": np.arange(11), "label": np.arange(11.0) ** 2, "name": list("abcdefghijk")})
    pipelines = {
        "sharded": rows.shard().batch(4),
        "the last step borrows": rows.shard().batch(5),
        "dealt": rows.batch(4).shard(),
        "stream": rows.filter(lambda _: True).shard().batch(4),
        "on every rank": rows.batch(4),
    }
    results = {}
    for name, data in pipelines.items():
        trainer = Trainer(
            Doubling(),
            arguments(transformers.TrainingArguments, folder / "evaluated"),
            eval_dataset={"held": data},
            compute_metrics=lambda given: {"count": len(given.label_ids)},
        )
        metrics = trainer.evaluate()
        results[name] = (
            metrics["eval_held_loss"],
            metrics["eval_held_count"],
            trainer.predict(data).predictions.tolist(),
        )
    return results
