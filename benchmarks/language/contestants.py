"""Each contestant does its set-up, and gives a function that makes one pass.

That gives an array for each batch, in which padding is 0. Where there are no batches, it gives the two counts instead.
"""

import functools
import json

import inputs
import numpy as np

import feedline as fl

LENGTH, ROWS = 2048, 8
_TEXTS_AT_ONCE = 1000


@functools.cache
def tokenizer():
    import transformers

    return transformers.AutoTokenizer.from_pretrained("HuggingFaceTB/SmolLM2-135M-Instruct")


def field_of(batches, name="segment_ids"):
    return (batch[name] for batch in batches)


def text_with_feedline(folder):
    tokenize = fl.text.tokenize(tokenizer())

    def one_pass():
        tokens = fl.read_jsonl(folder / "text.jsonl", columns=["text"]).map(tokenize)
        return field_of(tokens.pack(LENGTH, fields="input_ids").batch(ROWS).prefetch())

    return one_pass


def text_with_the_tokenizer_alone(folder):
    """Its fastest call, on texts that are in memory. The tokens stay in Rust."""
    backend = tokenizer().backend_tokenizer
    texts = [json.loads(line)["text"] for line in (folder / "text.jsonl").read_text().splitlines()]
    parts = [texts[start : start + _TEXTS_AT_ONCE] for start in range(0, len(texts), _TEXTS_AT_ONCE)]
    return lambda: [(sum(map(len, backend.encode_batch_fast(part, add_special_tokens=False))),) * 2 for part in parts]


def text_with_datasets(folder):
    """Streaming, so that it writes no cache, and with the tokenizer's fastest call."""
    import datasets

    backend = tokenizer().backend_tokenizer

    def packed(batch):
        encodings = backend.encode_batch_fast(batch["text"], add_special_tokens=False)
        flat = np.concatenate([np.array(one.ids) for one in encodings])
        return {"input_ids": list(np.pad(flat + 1, (0, -len(flat) % LENGTH)).reshape(-1, LENGTH))}

    def one_pass():
        data = datasets.load_dataset("json", data_files=str(folder / "text.jsonl"), split="train", streaming=True)
        rows = data.map(packed, batched=True, batch_size=_TEXTS_AT_ONCE, remove_columns=["id", "text"])
        return map(np.stack, field_of(rows.iter(ROWS), "input_ids"))

    return one_pass


def text_with_datasets_as_usual(folder):
    """As Transformers' own examples do it: the tokenizer is called in one `map`, and rows are cut in another."""
    import datasets

    datasets.disable_progress_bars()

    def packed(batch):
        flat = [token + 1 for ids in batch["input_ids"] for token in ids]
        flat += [0] * (-len(flat) % LENGTH)
        return {"input_ids": [flat[start : start + LENGTH] for start in range(0, len(flat), LENGTH)]}

    def tokenized(batch):
        return tokenizer()(batch["text"], add_special_tokens=False, return_attention_mask=False, verbose=False)

    def one_pass():
        data = datasets.load_dataset("json", data_files=str(folder / "text.jsonl"), split="train")
        options = {"batched": True, "keep_in_memory": True, "load_from_cache_file": False}
        rows = data.map(tokenized, remove_columns=["id", "text"], **options).map(packed, **options)
        return field_of(rows.with_format("numpy").iter(ROWS), "input_ids")

    return one_pass


def _token_file(path):
    return fl.read_tokens(path, dtype="uint16", eos=inputs.EOS)


def tokens_with_feedline(folder):
    documents = _token_file(folder / "documents.bin")
    return lambda: field_of(documents.shuffle().pack(LENGTH, fields="input_ids").batch(ROWS).prefetch())


def tokens_with_grain(folder):
    """Without threads, as its docs advise for data in memory. Its first-fit packing would cut long documents short."""
    import grain

    tokens = np.asarray(np.memmap(folder / "documents.bin", np.uint16, "r"))
    borders = [0, *np.cumsum(inputs.document_lengths()).tolist()]

    def one_pass():
        numbers = grain.MapDataset.range(len(borders) - 1).shuffle(seed=0)
        documents = numbers.map(lambda n: {"ids": tokens[borders[n] : borders[n + 1]]})
        documents = documents.to_iter_dataset(grain.ReadOptions(num_threads=0, prefetch_buffer_size=0))
        rows = grain.experimental.ConcatThenSplitIterDataset(documents, length_struct={"ids": LENGTH})
        return field_of(rows.batch(ROWS), "ids_segment_ids")

    return one_pass


def _whole(chats):
    return lambda: field_of(chats.pack(LENGTH, fields="input_ids", split=False).batch(ROWS))


def _chats(folder):
    return np.fromfile(folder / "chats.bin", np.uint16).astype(np.int32), np.cumsum(inputs.chat_lengths(LENGTH))


def chats_with_feedline(folder):
    return _whole(_token_file(folder / "chats.bin"))


def chats_with_feedline_from_a_list(folder):
    tokens, ends = _chats(folder)
    return _whole(fl.from_arrays({"input_ids": np.split(tokens, ends[:-1])}))


def chats_with_trl(folder):
    """Only the packing, of Arrow in memory. It makes no batches, positions or padding."""
    import datasets
    import pyarrow as pa
    import trl

    datasets.disable_progress_bars()
    tokens, ends = _chats(folder)
    chats = datasets.Dataset(pa.table({"input_ids": pa.ListArray.from_arrays(np.int32([0, *ends]), tokens)}))
    return lambda: [(len(tokens), len(trl.pack_dataset(chats, LENGTH, "bfd")) * LENGTH)]
