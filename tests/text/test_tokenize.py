import pickle

import numpy as np
import pytest
import tiktoken
import tokenizers
import transformers
from language import byte_tokenizer
from support import notes, run

import feedline as fl
from feedline import text

TEXTS = ["Hello world", "", "naïve 日本語 🙂", "a\r\n\tb  ", "<|im_end|> inside", "word " * 40]


@pytest.fixture(scope="module")
def tokenizer():
    return byte_tokenizer(specials=["<|im_end|>"])


def ids_of(tokenizer, texts=TEXTS, **options):
    return [row["input_ids"] for row in run(fl.from_arrays({"text": texts}).map(text.tokenize(tokenizer, **options)))]


def with_template(tokenizer, **options):
    """A copy that puts 1 before each text and 2 after it."""
    backend = tokenizers.Tokenizer.from_str(tokenizer.backend_tokenizer.to_str())
    backend.post_processor = tokenizers.processors.TemplateProcessing("A $0 B", special_tokens=[("A", 1), ("B", 2)])
    return transformers.PreTrainedTokenizerFast(tokenizer_object=backend, **options)


@pytest.mark.parametrize("special", [False, True])
@pytest.mark.parametrize("most", [None, 5])
@pytest.mark.parametrize("kind", ["fast", "cut on the left", "special tokens as text", "backend", "in Python"])
def test_the_ids_are_the_tokenizers_own(tokenizer, kind, special, most):
    options = {"truncation_side": "left"} if kind == "cut on the left" else {}
    own = with_template(tokenizer, split_special_tokens=kind == "special tokens as text", **options)
    own = transformers.ByT5Tokenizer() if kind == "in Python" else own
    expected = own(TEXTS, add_special_tokens=special, truncation=bool(most), max_length=most)["input_ids"]
    given = own.backend_tokenizer if kind == "backend" else own
    transform = pickle.loads(pickle.dumps(text.tokenize(given, add_special_tokens=special, max_length=most)))
    assert run(fl.from_sequence(TEXTS).map(transform)) == expected


def test_so_are_those_of_a_published_one(chat_model):
    published = transformers.AutoTokenizer.from_pretrained(chat_model)
    assert ids_of(published) == published(TEXTS)["input_ids"]


def test_tiktoken_takes_special_tokens_in_a_text_as_text():
    ranks = {bytes([n]): n for n in range(256)} | {b"wo": 256}
    encoding = tiktoken.Encoding("own", pat_str=r"\S+|\s", mergeable_ranks=ranks, special_tokens={"<|im_end|>": 300})
    assert ids_of(encoding) == encoding.encode_ordinary_batch(TEXTS)
    assert ids_of(encoding, max_length=2)[-1] == [256, ord("r")]


def test_settings_for_padding_and_truncation_are_neither_used_nor_changed(tokenizer):
    backend = with_template(tokenizer).backend_tokenizer
    backend.enable_truncation(3)
    backend.enable_padding(length=64)
    assert ids_of(backend) == tokenizer(TEXTS)["input_ids"]
    assert (backend.truncation["max_length"], backend.padding["length"]) == (3, 64)


def test_it_replaces_the_text_unless_map_names_another_field(tokenizer):
    rows, transform = fl.from_sequence([{"n": 7, "text": "Hi"}]), text.tokenize(tokenizer)
    assert rows.map(transform).element_spec == {
        "input_ids": fl.TensorSpec((None,), "int64"),
        "n": fl.TensorSpec((), int),
    }
    assert set(rows.map(transform, field="text", into="ids").peek()) == {"n", "text", "ids"}
    assert len(rows.map(transform)) == 1
    with pytest.raises(KeyError, match=r"takes the field 'text', but the element has the fields \['body', 'n'\]"):
        rows.rename(text="body").keep("body", "n").map(transform).peek()


@pytest.mark.parametrize("bad", [None, 7, b"bytes", ["a", "pair"], "half a pair \ud83d"])
def test_what_is_no_text_is_one_bad_sample(tokenizer, bad):
    rows = fl.from_sequence([{"text": "a"}] * 40 + [{"text": bad}] + [{"text": "b"}] * 40).map(text.tokenize(tokenizer))
    with pytest.raises((fl.DataError, TypeError, UnicodeError)) as caught:
        run(rows)
    assert "record 40" in notes(caught.value)
    assert len(run(rows.skip_errors())) == 80


def test_a_cache_file_is_made_again_for_another_tokenizer(tokenizer, tmp_path):
    def cached(one):
        return run(fl.from_sequence(TEXTS).map(text.tokenize(one, add_special_tokens=True)).cache(tmp_path / "ids"))

    for one in tokenizer, with_template(tokenizer), tokenizer:
        assert cached(one) == one(TEXTS)["input_ids"]


def test_worker_processes_give_the_same_packed_batches(tokenizer):
    rows = fl.from_arrays({"text": TEXTS * 9}).map(text.tokenize(tokenizer)).pack(16, fields="input_ids", eos=0)
    batches = rows.batch(2).map(text.causal_lm())
    with batches.prefetch(workers=2, executor="processes") as elsewhere:
        assert run(elsewhere) == run(batches)


def test_mistakes_in_the_arguments_are_named(tokenizer):
    with pytest.raises(TypeError, match="not a str; load one"):
        text.tokenize("gpt2")
    with pytest.raises(TypeError, match=r"call it to make the transform: text.tokenize\("):
        fl.from_arrays(np.arange(2)).map(text.tokenize)
    with pytest.raises(ValueError, match="leaves no room beside the 2 special tokens"):
        text.tokenize(with_template(tokenizer), add_special_tokens=True, max_length=2)
