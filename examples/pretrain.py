"""Pretrains a tiny model on a mixture of compressed shards: torchrun --standalone --nproc-per-node 2 pretrain.py

Kill it and run it again, on 1, 2 or 4 processes, and it goes on with the same batches.
"""

import argparse
import gzip
import json
import sysconfig
from pathlib import Path

import torch
import transformers
from finetune_chat import last_checkpoint

import feedline as fl
from feedline import text
from feedline.transformers import Trainer

LANES, ROWS_IN_A_STEP = 4, 8


def write_shards(folder):
    """Two corpora from Python's own library: its comments, and its code."""
    files = sorted(Path(sysconfig.get_path("stdlib")).glob("*.py"))
    lines = [line.strip() for file in files[:40] for line in file.read_text("utf-8").splitlines() if line.strip()]
    for name in "comments", "code":
        (folder / name).mkdir(parents=True)
        chosen = [line for line in lines if line.startswith("#") == (name == "comments")]
        texts = [json.dumps({"text": "\n".join(chosen[at : at + 8])}) for at in range(0, len(chosen), 8)]
        for shard in range(8):
            (folder / name / f"{shard}.jsonl.gz").write_bytes(gzip.compress("\n".join(texts[shard::8]).encode()))


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("corpora", nargs="*", help="folders, globs or URLs of JSON Lines with 'text'")
    parser.add_argument("--weights", type=float, nargs="+", help="the share of documents from each; equal by default")
    parser.add_argument("--tokenizer", default="HuggingFaceTB/SmolLM2-135M-Instruct")
    parser.add_argument("--steps", type=int, default=100)
    parser.add_argument("--length", type=int, default=128)
    parser.add_argument("--output", type=Path, default=Path("build/pretrained"))
    options = parser.parse_args()
    settings = transformers.TrainingArguments(
        options.output,
        max_steps=options.steps,
        learning_rate=0.01,
        logging_steps=10,
        save_steps=10,
        save_total_limit=2,
        use_cpu=not torch.cuda.is_available(),
        ddp_find_unused_parameters=False,
        report_to=[],
    )
    corpora = options.corpora or [options.output / "corpora" / name for name in ("comments", "code")]
    with settings.main_process_first():
        if not options.corpora and not corpora[0].exists():
            write_shards(options.output / "corpora")

    tokenizer = transformers.AutoTokenizer.from_pretrained(options.tokenizer)
    sources = [fl.read_jsonl(one, columns=["text"], lanes=LANES).shuffle(1000) for one in corpora]
    data = (
        fl.mix(sources, options.weights or [1] * len(sources), stop="never")
        .map(text.tokenize(tokenizer))
        .pack(options.length, fields="input_ids", eos=tokenizer.eos_token_id)
        .shard()
        .batch(ROWS_IN_A_STEP // settings.world_size)
        .map(text.causal_lm())
        .prefetch()
    )

    torch.manual_seed(0)
    sizes = {"hidden_size": 32, "intermediate_size": 64, "num_hidden_layers": 2, "num_attention_heads": 2}
    model = transformers.LlamaForCausalLM(
        transformers.LlamaConfig(vocab_size=len(tokenizer), tie_word_embeddings=True, **sizes)
    )
    trainer = Trainer(model, settings, train_dataset=data, processing_class=tokenizer)
    trainer.train(last_checkpoint(options.output))
    trainer.save_model(options.output / "model")


if __name__ == "__main__":
    main()
