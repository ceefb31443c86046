"""The `Trainer` and Accelerate in this process: loaders that are handed straight to them, and the adapter's edges."""

import warnings

import accelerate
import numpy as np
import pytest
import torch
import transformers
import trl
from language import byte_tokenizer, tiny_llama
from torch.utils.data import RandomSampler

import feedline as fl
from feedline.torch import DataLoader
from feedline.transformers import Trainer, TrainerMixin

pytestmark = pytest.mark.filterwarnings("ignore")
ROWS = [{"ids": number, "labels": 0.0} for number in range(12)]


@pytest.fixture(autouse=True)
def _in_own_folder(monkeypatch, tmp_path):
    monkeypatch.chdir(tmp_path)


class Recorder(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.weight, self.seen = torch.nn.Parameter(torch.ones(1)), []

    def forward(self, ids, labels):
        self.seen.append(ids.tolist())
        return {"loss": self.weight.sum(), "ids": ids}


def arguments(kind=transformers.TrainingArguments, **options):
    quiet = {"report_to": [], "logging_strategy": "no", "disable_tqdm": True, "use_cpu": True, "bf16": False}
    return kind("saved", **quiet, **{"save_steps": 2, "max_steps": 16} | options)


def straight(loader, step=None):
    class WithLoader(transformers.Trainer):
        def get_train_dataloader(self):
            return loader

    WithLoader(model := Recorder(), arguments()).train(step and f"saved/checkpoint-{step}")
    return model.seen


def adapted(data, step=None, **options):
    Trainer(model := Recorder(), arguments(**options), train_dataset=data).train(step and f"saved/checkpoint-{step}")
    return model.seen


def rows():
    return fl.from_sequence(ROWS).shuffle()


def finite_stream():
    return rows().filter(bool).batch(2).to("torch")


LOADERS = {
    "dataset": lambda: rows().batch(2).to("torch"),
    "endless stream": lambda: rows().filter(bool).repeat().batch(2).to("torch"),
    "loader": lambda: DataLoader(ROWS, 2, shuffle=True),
    "sampler": lambda: DataLoader(ROWS, 2, sampler=RandomSampler(ROWS, generator=torch.Generator().manual_seed(1))),
}


@pytest.mark.parametrize("name", LOADERS)
def test_a_loader_that_is_handed_straight_to_the_trainer_resumes_on_the_very_next_batch(name):
    whole = straight(LOADERS[name]())
    assert whole[:6] != whole[6:12]
    for step in 2, 6, 8:
        assert straight(LOADERS[name](), step) == whole[step:]


@pytest.mark.parametrize("name", ["dataset", "loader", "sampler"])
@pytest.mark.parametrize("loaded", [False, True])
def test_skip_first_batches_gives_the_rest_of_the_epoch_and_the_next_follows(name, loaded):
    def ids_of(batches):
        return [batch["ids"].tolist() for batch in batches]

    unbroken, begun, data = (LOADERS[name]() for _ in range(3))
    first, second = ids_of(unbroken), ids_of(unbroken)
    if loaded:  # it must not skip twice
        assert ids_of(batch for batch, _ in zip(begun, range(1), strict=False)) == first[:1]
        data.load_state_dict(begun.state_dict())
    rest = accelerate.skip_first_batches(data, 2)
    assert (len(rest), ids_of(rest), ids_of(data)) == (4, first[2:], second)


def test_neither_way_reads_what_it_skips():
    read = []
    data = rows().map(lambda row: read.append(row) or row).batch(2).to("torch")
    assert len(list(accelerate.skip_first_batches(data, 4))) * 2 == len(read) == 4
    adapted(data, max_steps=6)
    read.clear()
    assert len(adapted(data, 4, max_steps=6)) * 2 == len(read) == 4


def warnings_of(action):
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        action()
    return [str(one.message) for one in caught if "feedline" in str(one.message)]


def test_where_the_trainer_cannot_be_right_one_warning_names_the_adapter():
    def train(data):
        transformers.Trainer(Recorder(), arguments(max_steps=2), train_dataset=data).train()

    (warning,) = warnings_of(lambda: train(rows().batch(2)))
    assert ("batches and shards" in warning, "feedline.transformers.Trainer" in warning) == (True, True)
    assert not warnings_of(lambda: train(rows()))
    straight(finite_stream())
    (warning,) = warnings_of(lambda: straight(finite_stream(), 8))
    assert "counts a stream as one epoch" in warning


def test_the_adapter_resumes_a_stream_in_a_later_epoch_and_another_batch_size_within_one():
    whole = adapted(finite_stream())
    assert [adapted(finite_stream(), step) for step in (6, 8)] == [whole[6:], whole[8:]]
    whole = adapted(rows().batch(2), max_steps=-1, num_train_epochs=1)
    rest = adapted(rows().batch(3), 2, max_steps=5)
    assert [n for batch in rest for n in batch] == [n for batch in whole[2:] for n in batch]


def test_a_checkpoint_of_other_data_is_refused_unless_it_is_to_be_ignored():
    first = straight(rows().batch(2).to("torch"))
    with pytest.raises(fl.StateError, match=r"has no feedline_state\.json.*ignore_data_skip"):
        adapted(rows().batch(2), 2)
    assert adapted(rows().batch(2), 2, ignore_data_skip=True)[0] == first[0]
    with pytest.raises(fl.StateError, match="another order"):
        adapted(fl.from_sequence(ROWS).shuffle(seed=5).batch(2), 4)


def test_evaluating_a_take_of_the_training_data_moves_nothing_and_sees_its_last_batch():
    def metrics(given, compute_result):
        seen.append((len(given.label_ids), compute_result))
        return {}

    data, seen, options = rows().batch(5), [], {"eval_strategy": "steps", "eval_steps": 2, "batch_eval_metrics": True}
    trainer = Trainer(Recorder(), arguments(max_steps=2, **options), None, data, data.take(3), compute_metrics=metrics)
    trainer.train()
    assert (seen, data.state_dict()["position"]) == ([(5, False), (5, False), (2, True)], 10)


def test_a_classifier_gets_its_mask_and_labels_under_their_usual_names():
    config = transformers.BertConfig(
        vocab_size=300, hidden_size=8, num_hidden_layers=1, num_attention_heads=1, intermediate_size=8
    )
    model = transformers.BertForSequenceClassification(config)
    texts = fl.from_arrays({"text": ["a", "a much longer text"], "label": [0, 1]}).map(
        fl.text.tokenize(byte_tokenizer())
    )
    trainer = Trainer(model, arguments())
    together, alone = (trainer.predict(texts.padded_batch(size)) for size in (2, 1))
    np.testing.assert_allclose(together.predictions, alone.predictions, atol=1e-6)
    assert together.label_ids.tolist() == [0, 1]


def test_what_padding_adds_does_not_reach_a_model_that_takes_any_keyword():
    data = fl.from_sequence([{"input_ids": [1] * n, "labels": [2] * n} for n in (1, 2)]).padded_batch(
        2, with_shapes=True
    )
    (batch,) = Trainer(tiny_llama(), arguments(), train_dataset=data).get_train_dataloader()
    assert {name: one.tolist() for name, one in batch.items()} == {
        "input_ids": [[1, 0], [1, 1]],
        "labels": [[2, -100], [2, 2]],
        "attention_mask": [[True, False], [True, True]],
    }


def test_what_cannot_work_is_refused():
    with pytest.raises(ValueError, match="train_dataset must give whole batches"):
        adapted(rows())
    with pytest.raises(ValueError, match="max_steps has to be specified"):
        adapted(finite_stream(), max_steps=-1)
    with pytest.raises(ValueError, match="eval_dataset has lanes that end"):
        Trainer(Recorder(), arguments(), eval_dataset=rows().lanes(2).shard(even=False).batch(2))
    with pytest.raises(ValueError, match="needs a dataset that ends"):
        Trainer(Recorder(), arguments()).evaluate(rows().repeat().batch(2))
    with pytest.raises(TypeError, match="dicts of the model's keywords"):
        adapted(rows().as_tuple().batch(2))


@pytest.mark.parametrize("options", [{}, {"dataset_kwargs": {"skip_prepare_dataset": True}}])
def test_trl_evaluates_and_warns_of_its_own_preparation(options):
    class UsersOwn(trl.SFTTrainer):
        def __init__(self, *some, **more):
            super().__init__(*some, **more)

    class SFTTrainer(TrainerMixin, UsersOwn):
        pass

    def made(**more):
        return SFTTrainer(model, arguments(trl.SFTConfig, **options, **more), None, data, data, byte_tokenizer())

    model = tiny_llama(300)
    data = (
        fl.from_sequence([{"input_ids": [1, 2, 3]}] * 4).pack(6, fields="input_ids").batch(2).map(fl.text.causal_lm())
    )
    expected = model(**data.to("torch").peek()).loss.item()
    assert made().evaluate()["eval_loss"] == made().evaluate(data)["eval_loss"] == pytest.approx(expected)
    assert warnings_of(lambda: made(packing=True))[0].startswith("packing has no effect")
