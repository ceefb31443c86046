import json
import random

from lane_chains import zstd
from ranks import results_of, start_ranks

FIT = """
import json, os, sys
from pathlib import Path
import lightning, numpy as np, torch
import feedline as fl
sys.path.insert(0, sys.argv[2])
from ranks import join_group

folder, world, last = Path(sys.argv[1]), int(os.environ["WORLD_SIZE"]), int(sys.argv[3])
join_group()


class Model(lightning.LightningModule):
    def __init__(self):
        super().__init__()
        self.table, self.seen = torch.nn.Embedding(256, 256), []

    def training_step(self, batch):
        self.seen.append((tokens := batch["text"]).tolist())
        return torch.nn.functional.cross_entropy(self.table(tokens[:, :-1]).transpose(1, 2), tokens[:, 1:])

    def configure_optimizers(self):
        return torch.optim.SGD(self.parameters(), 0.1)


def fit(steps, every=None, resumed=None):
    rows = fl.read_jsonl(folder / "corpus", lanes=4).shuffle(40).repeat()
    rows = rows.map(lambda text: np.frombuffer(text.encode(), np.uint8), field="text").pack(32, fields="text", eos=0)
    saving = [lightning.pytorch.callbacks.ModelCheckpoint(folder, "saved", every_n_train_steps=every)] if every else []
    trainer = lightning.Trainer(
        max_steps=steps, devices=world, accelerator="cpu", strategy="ddp" if world > 1 else "auto", logger=False,
        enable_progress_bar=False, enable_model_summary=False, enable_checkpointing=bool(every), callbacks=saving,
    )
    trainer.fit(model := Model(), rows.shard().batch(6 // world).to("torch").prefetch(), ckpt_path=resumed)
    return model.seen


unbroken = fit(last, every=7) if world > 1 else None
print(json.dumps([unbroken, fit(last, resumed=folder / "saved.ckpt")]))
"""


def test_a_fit_on_two_ranks_resumes_from_lightnings_own_checkpoint_on_two_and_on_one(tmp_path, request):
    rng = random.Random(0)
    (tmp_path / "corpus").mkdir()
    for number in range(16):
        lines = (json.dumps({"text": rng.randbytes(rng.randrange(5, 40)).hex()}) for _ in range(60))
        (tmp_path / "corpus" / f"{number}.jsonl.zst").write_bytes(zstd.compress("\n".join(lines).encode()))
    (script := tmp_path / "fit.py").write_text(FIT)
    arguments = request.path.parents[1], "12"
    (first, first_resumed), (second, second_resumed) = results_of(start_ranks(script, 2, tmp_path, *arguments))
    assert (len(first), first_resumed, second_resumed) == (12, first[7:], second[7:])
    ((_, alone),) = results_of(start_ranks(script, 1, tmp_path, *arguments))
    steps = zip(first[7:], second[7:], strict=True)
    assert alone == [[row for pair in zip(*step, strict=True) for row in pair] for step in steps]
