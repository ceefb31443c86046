import numpy as np
import pytest
import torch
import transformers
from language import tiny_llama

import feedline as fl
from feedline import text


def documents(labelled=True):
    rng = np.random.default_rng(0)
    rows = [{"input_ids": rng.integers(0, 64, length)} for length in (5, 1, 9, 3, 12, 2, 7)]
    return [
        row | {"labels": np.where(row["input_ids"] % 3, row["input_ids"], -100)} if labelled else row for row in rows
    ]


def gpt2(**options):
    torch.manual_seed(0)
    return transformers.GPT2LMHeadModel(
        transformers.GPT2Config(vocab_size=64, n_embd=16, n_layer=1, n_head=2, **options)
    )


# Large weights, so that a token of another document would move the loss.
MODELS = {
    "llama": lambda: tiny_llama(initializer_range=0.5),
    "eager llama": lambda: tiny_llama(initializer_range=0.5, attn_implementation="eager"),
    "gpt2": lambda: gpt2(initializer_range=0.5),
}
BATCHES = {
    "packed": lambda ds, fields: ds.pack(16, fields=fields, split=False).batch(9),
    "packed, with blank rows": lambda ds, fields: ds.pack(16, fields=fields, split=False).batch(5, pad=True),
    "padded": lambda ds, _: ds.padded_batch(9),
    "padded on the left": lambda ds, _: ds.padded_batch(9, side="left", multiple_of=8),
}


def summed_loss(model, **keywords):
    return model(**keywords, num_items_in_batch=1).loss.item()


@pytest.mark.parametrize("attention", ["positions", "varlen", "mask"])
@pytest.mark.parametrize("batches", BATCHES)
@pytest.mark.parametrize("model", MODELS)
def test_a_batch_has_the_loss_of_its_documents_one_by_one(model, batches, attention):
    rows, model = documents(labelled=model != "gpt2"), MODELS[model]().eval()
    assert model.config.use_cache
    tensors = [{name: torch.from_numpy(ids)[None] for name, ids in row.items()} for row in rows]
    alone = sum(summed_loss(model, **{"labels": row["input_ids"]} | row) for row in tensors)
    (batch,) = (
        BATCHES[batches](fl.from_sequence(rows), list(rows[0])).map(text.causal_lm(attention=attention)).to("torch")
    )
    assert summed_loss(model, **batch) == pytest.approx(alone, 1e-5)
    if batches == "packed":  # the check can fail
        assert summed_loss(model, input_ids=batch["input_ids"], labels=batch["labels"]) != pytest.approx(alone, 1e-3)


@pytest.mark.parametrize("labelled", [False, True])
def test_varlen_is_what_transformers_own_collator_gives(labelled):
    rows = documents(labelled)
    theirs = transformers.DataCollatorWithFlattening(return_flash_attn_kwargs=True)(rows, "pt")
    source = fl.from_sequence(rows)
    for batches in source.padded_batch(9), source.pack(64, fields=list(rows[0])).batch(1):
        (ours,) = batches.map(text.causal_lm(attention="varlen"), dict).to("torch")
        assert ours.pop("use_cache") is False
        assert ours.keys() == theirs.keys()
        for name, value in theirs.items():
            assert (type(ours[name]), getattr(ours[name], "dtype", 0)) == (type(value), getattr(value, "dtype", 0))
            assert np.array_equal(ours[name], value), name


def test_a_document_that_is_cut_starts_again_in_the_next_row():
    rows = fl.from_sequence([{"input_ids": np.uint16([1, 2, 3, 4, 5]), "other": 0}]).pack(4, fields="input_ids", eos=9)
    batch = rows.batch(2).map(text.causal_lm()).peek()
    assert {name: np.asarray(value).tolist() for name, value in batch.items()} == {
        "input_ids": [[1, 2, 3, 4], [5, 9, 0, 0]],
        "labels": [[-100, 2, 3, 4], [-100, 9, -100, -100]],
        "position_ids": [[0, 1, 2, 3], [0, 1, 0, 1]],
        "use_cache": False,
    }


def test_rows_of_one_length_need_no_padding_and_keep_a_mask_of_their_own():
    rows = fl.from_arrays({"input_ids": np.uint16([[1, 2, 0]]), "attention_mask": [[1, 1, 0]]})
    batch = rows.batch(1).map(text.causal_lm()).peek()
    assert (batch["input_ids"].dtype, batch["labels"].tolist()) == (np.int64, [[-100, 2, -100]])
    assert rows.keep("input_ids").batch(1).map(text.causal_lm()).peek()["labels"].tolist() == [[-100, 2, 0]]


def test_mistakes_are_named():
    rows = fl.from_sequence([{"tokens": [1, 2]}])
    with pytest.raises(ValueError, match="so put it after batch"):
        rows.map(text.causal_lm())
    with pytest.raises(KeyError, match=r"needs the field 'input_ids', but the batch is the fields \['tokens'\]"):
        rows.batch(1).map(text.causal_lm()).peek()
    with pytest.raises(ValueError, match="one integer for each token in 'labels'"):
        fl.from_sequence([{"input_ids": [1, 2], "labels": 1}]).batch(1).map(text.causal_lm()).peek()
