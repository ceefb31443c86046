"""Fine-tunes a chat model with TRL, on the assistant's turns alone. Kill it, run it again, and it goes on."""

import argparse
import json
from pathlib import Path

import torch
import transformers
import trl

import feedline as fl
from feedline import text
from feedline.transformers import TrainerMixin


class SFTTrainer(TrainerMixin, trl.SFTTrainer):
    pass


def write_sums(path):
    with path.open("w") as out:
        for a, b in ((a, b) for a in range(20) for b in range(20)):
            turns = {"user": f"What is {a} plus {b}?", "assistant": f"Arr, that be {a + b}, matey."}
            print(json.dumps({"messages": [{"role": role, "content": said} for role, said in turns.items()]}), file=out)


def last_checkpoint(folder):
    """The trainer writes its own state last, so a folder without that was cut short."""
    finished = [file.parent for file in folder.glob("checkpoint-*/trainer_state.json")]
    return max(finished, key=lambda one: int(one.name.split("-")[1]), default=None)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("chats", nargs="?", help="JSON Lines with 'messages'; by default, made-up ones")
    parser.add_argument("--model", default="HuggingFaceTB/SmolLM2-135M-Instruct")
    parser.add_argument("--steps", type=int, default=20)
    parser.add_argument("--length", type=int, default=256)
    parser.add_argument("--output", type=Path, default=Path("build/chat"))
    options = parser.parse_args()
    settings = trl.SFTConfig(
        options.output,
        max_steps=options.steps,
        learning_rate=1e-4,
        logging_steps=5,
        save_steps=10,
        save_total_limit=2,
        bf16=torch.cuda.is_available(),
        use_cpu=not torch.cuda.is_available(),
        gradient_checkpointing=False,
        report_to=[],
    )
    path = options.chats or options.output / "sums.jsonl"
    with settings.main_process_first():
        if not options.chats and not path.exists():
            options.output.mkdir(parents=True, exist_ok=True)
            write_sums(path)

    tokenizer = transformers.AutoTokenizer.from_pretrained(options.model)

    def batches(chats):
        tokens = chats.map(text.chat(tokenizer, max_length=options.length)).skip_errors()
        rows = tokens.pack(options.length, fields=["input_ids", "labels"], split=False)
        return rows.batch(2).shard().map(text.causal_lm()).prefetch()

    train, held_out = fl.read_jsonl(path).split([0.95, 0.05])
    model = transformers.AutoModelForCausalLM.from_pretrained(options.model, dtype=torch.float32)
    trainer = SFTTrainer(
        model,
        settings,
        train_dataset=batches(train.shuffle()),
        eval_dataset=batches(held_out),
        processing_class=tokenizer,
    )
    before = trainer.evaluate()["eval_loss"]
    trainer.train(last_checkpoint(options.output))
    print(f"held-out loss: {before:.4f} before, {trainer.evaluate()['eval_loss']:.4f} after")
    trainer.save_model(options.output / "model")


if __name__ == "__main__":
    main()
