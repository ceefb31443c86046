"""Real fits in this process. Each is resumed from every checkpoint that it has saved."""

import logging

import lightning
import numpy as np
import pytest
import torch
from lightning.pytorch.callbacks import ModelCheckpoint, OnExceptionCheckpoint
from torch.utils.data import DistributedSampler, RandomSampler

import feedline as fl
from feedline.lightning import DataModule
from feedline.torch import DataLoader

pytestmark = pytest.mark.filterwarnings("ignore")
logging.getLogger("lightning.pytorch").setLevel(logging.ERROR)


def numbers(count=10):
    return fl.from_arrays(np.arange(count)).shuffle()


def sized(count=10):
    return numbers(count).batch(2).to("torch")


def stream(count=10):
    return numbers(count).filter(lambda _: True).batch(2).to("torch")


def sampled(count=10):
    return DataLoader(range(count), 2, sampler=RandomSampler(range(count)))


def endless():
    return numbers().lanes(2).repeat().shard().batch(2).to("torch")


class Recorder(lightning.LightningModule):
    def __init__(self, reads_step_count=False):
        super().__init__()
        self.weight, self.trained, self.evaluated = torch.nn.Parameter(torch.ones(1)), [], []
        self.reads_step_count = reads_step_count

    def training_step(self, batch):
        parts = batch if isinstance(batch, list) else [batch]
        self.trained.append((self.global_step, self.current_epoch, [part.tolist() for part in parts]))
        return (self.weight - torch.cat(parts)).square().mean()

    def validation_step(self, batch):
        self.evaluated += batch.tolist()

    test_step = predict_step = validation_step

    def configure_optimizers(self):
        if self.reads_step_count:  # which sets the data up before the loop is restored
            assert self.trainer.estimated_stepping_batches
        return torch.optim.SGD(self.parameters(), 0.1, momentum=0.5)


def trainer(*callbacks, **options):
    quiet = dict.fromkeys(["logger", "enable_progress_bar", "enable_model_summary"], False)
    saving = {"callbacks": list(callbacks), "enable_checkpointing": bool(callbacks)}
    return lightning.Trainer(accelerator="cpu", devices=1, **saving, **quiet, **options)


def check_resumes(folder, data, *, val=None, reads_step_count=False, **options):
    def fit(*callbacks, checkpoint=None):
        held_out = [val()] if val else []
        trainer(*callbacks, **options).fit(
            module := Recorder(reads_step_count), data(), *held_out, ckpt_path=checkpoint
        )
        return module

    savers = [
        ModelCheckpoint(folder, "at-{step}", save_top_k=-1, every_n_train_steps=1),
        ModelCheckpoint(folder, "epoch-{step}", save_top_k=-1, save_on_train_epoch_end=True),
        ModelCheckpoint(folder, "validated-{step}", save_top_k=-1, save_on_train_epoch_end=False, every_n_epochs=1),
    ]
    whole, *_ = map(fit, savers[: 3 if val else 2])
    files = sorted(folder.glob("*.ckpt"))
    assert {file.name.split("-")[0] for file in files} >= ({"at", "epoch", "validated"} if val else {"at"})
    for file in files:
        step, resumed = int(file.stem.split("=")[1].split("-")[0]), fit(checkpoint=file)
        assert resumed.trained == [one for one in whole.trained if one[0] >= step], file.name
        assert resumed.weight.item() == whole.weight.item(), file.name


DATA = {
    "sized": sized,
    "stream": stream,
    "loader": lambda: DataLoader(range(10), 2, shuffle=True),
    "sampler": sampled,
    "sized beside a stream": lambda: [sized(), stream(6)],
    "a shorter one": lambda: [sized(), sized(4), sampled(6)],
    "distributed sampler beside a stream": lambda: [
        DataLoader(range(10), 2, sampler=DistributedSampler(range(10), 1, 0)),
        stream(),
    ],
}
FITS = {
    "by epochs": {"max_epochs": 3},
    "by steps, accumulating": {"max_steps": 8, "accumulate_grad_batches": 2, "reads_step_count": True},
    "validating": {"max_steps": 7, "accumulate_grad_batches": 2, "val": lambda: sized(4)},
    "limited": {"max_epochs": 2, "limit_train_batches": 3, "val": lambda: stream(4), "reads_step_count": True},
}


@pytest.mark.parametrize("fit", FITS)
@pytest.mark.parametrize("data", DATA)
def test_a_loader_that_is_handed_straight_to_fit_resumes_from_every_checkpoint(tmp_path, data, fit):
    check_resumes(tmp_path, DATA[data], **FITS[fit])


@pytest.mark.parametrize("data", [sized, stream, endless])
def test_so_does_the_data_module(tmp_path, data):
    def module():
        return DataModule(train := data(), val=train.take(2))

    options = {"val_check_interval": 3, "check_val_every_n_epoch": None}
    check_resumes(tmp_path, module, max_steps=7, accumulate_grad_batches=2, **options)


def test_so_do_loaders_that_are_made_anew_for_each_epoch(tmp_path):
    class Reloading(lightning.LightningDataModule):
        def train_dataloader(self):
            return stream(6)

        def val_dataloader(self):
            return sized(4)

    check_resumes(tmp_path, Reloading, max_epochs=3, reload_dataloaders_every_n_epochs=1)


@pytest.mark.parametrize("data", [sized, stream, endless])
def test_a_run_that_has_reached_max_steps_goes_on_when_that_is_raised(tmp_path, data):
    trainer(max_steps=12).fit(whole := Recorder(), data())
    (first := trainer(max_steps=7)).fit(Recorder(), data())
    first.save_checkpoint(tmp_path / "last.ckpt")
    (second := trainer(max_steps=12)).fit(rest := Recorder(), data(), ckpt_path=tmp_path / "last.ckpt")
    assert rest.trained == whole.trained[7:]
    assert not second.callbacks


@pytest.mark.parametrize("data", [sized, stream, endless])
@pytest.mark.parametrize("failing", [2, 4, 5])
def test_a_step_that_an_exception_has_cut_short_is_done_again(tmp_path, data, failing):
    class Failing(Recorder):
        def training_step(self, batch):
            return super().training_step(batch) if self.global_step < failing else 1 / 0

    trainer(max_steps=8).fit(whole := Recorder(), data())
    with pytest.raises(ZeroDivisionError):
        trainer(OnExceptionCheckpoint(tmp_path), max_steps=8).fit(Failing(), data())
    trainer(max_steps=8).fit(rest := Recorder(), data(), ckpt_path=tmp_path / "on_exception.ckpt")
    assert rest.trained == whole.trained[failing:]


@pytest.mark.parametrize("data", [sized, stream])
def test_a_second_fit_of_one_trainer_goes_on_with_the_next_epoch(data):
    trainer(max_epochs=3).fit(whole := Recorder(), data())
    (twice := trainer(max_epochs=1)).fit(module := Recorder(), same := data())
    twice.fit_loop.max_epochs = 3
    twice.fit(module, same)
    assert module.trained == whole.trained


@pytest.mark.parametrize("call", ["fit", "validate", "test", "predict"])
@pytest.mark.parametrize("adapted", [False, True])
def test_evaluation_has_each_sample_once(call, adapted):
    module, held_out = Recorder(), fl.from_arrays(np.arange(7)).batch(2)
    data = ([sized()] if call == "fit" else []) + [held_out.to("torch")]
    data = [DataModule(sized(), held_out, held_out, held_out)] if adapted else data
    getattr(trainer(max_epochs=1), call)(module, *data)
    assert module.evaluated == [0, 1, 2, 3] * (call == "fit") + list(range(7))  # the first are its sanity check


def test_the_data_module_needs_no_validation_data_and_refuses_what_cannot_work():
    trainer(max_epochs=1).fit(module := Recorder(), DataModule(numbers().batch(5)))
    assert len(module.trained) == 2
    with pytest.raises(ValueError, match="given no test="):
        trainer().test(module, DataModule(sized()))
    with pytest.raises(ValueError, match="train must give whole batches"):
        DataModule(numbers())
    with pytest.raises(ValueError, match="val has lanes that end and even=False"):
        DataModule(val=numbers().lanes(2).shard(even=False).batch(2))
    with pytest.raises(ValueError, match="would hang"):
        DataModule(numbers(9).shard(2, 0, even=False).batch(2)).train_dataloader()
    with pytest.raises(TypeError, match="must be a feedline Dataset, not a DataLoader"):
        DataModule(sampled())


@pytest.mark.parametrize(("node", "first"), [("0", [1, 5]), ("1", None)])
def test_a_process_that_lightning_has_started_knows_its_length_before_fit(monkeypatch, node, first):
    for name, value in {"WORLD_SIZE": "4", "NODE_RANK": node, "LOCAL_RANK": "1"}.items():
        monkeypatch.setenv(name, value)
    data = fl.from_arrays(np.arange(24)).shard().batch(2)
    assert len(data) == 3
    if first:
        assert data.peek().tolist() == first
    else:
        with pytest.raises(ValueError, match="cannot know its rank until the trainer has started"):
            data.peek()
