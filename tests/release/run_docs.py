"""Runs the code blocks of the manual, page by page, in a folder with the files that they name."""

import gzip
import json
import os
import re
import subprocess
import sys
from pathlib import Path

os.environ["KERAS_BACKEND"] = "torch"
import keras
import lightning
import numpy as np
import onnx.parser
import pyarrow as pa
import pyarrow.parquet as pq
import torch

sys.path.insert(0, str(Path(__file__).parents[1]))
from language import CHAT_MODEL, CHATML, byte_tokenizer, tiny_llama
from media_files import pan, voice, write_sound, write_video
from support import encoded, photo
from writers import saved, tar, tfrecord

import feedline as fl

ROOT = Path(__file__).parents[2]
MODEL = (
    '<ir_version: 8, opset_import: ["" : 18]> m (float[N, 3, 224, 224] x) => (float y) { y = ReduceMax<keepdims=0>(x) }'
)

CAT = {"id": 1, "image_id": 9, "category_id": 17, "bbox": [4, 4, 20, 20], "segmentation": [[4, 4, 24, 4, 24, 24]]}
COCO = {"images": [{"id": 9, "file_name": "0.jpg", "height": 32, "width": 40}], "annotations": [CAT]}
COCO |= {"categories": [{"id": 17, "name": "cat"}]}


def write_inputs():
    jpeg, names = encoded(photo(32, 40)), [f"train/{kind}/{n}.jpg" for kind in ("cat", "dog") for n in range(128)]
    files = {f"photos/{name}": jpeg for name in names} | {
        "photos/val/cat/0.jpg": jpeg,
        "photos/train.csv": "file,label\n" + "".join(f"{name},1\n" for name in names),
        "train_map.txt": "".join(f"photos/{name}\t1\n" for name in names[:8]),
        "shards/0.tar": tar({"0.jpg": jpeg, "0.cls": b"1", "0.txt": b"a cat"}),
        "voc/0.jpg": jpeg,
        "voc/0.png": encoded(np.ones((32, 40), np.uint8), "PNG"),
        "coco/train2017/0.jpg": jpeg,
        "coco/annotations/instances_train2017.json": json.dumps(COCO),
        "pets/images/train/0.jpg": jpeg,
        "pets/labels/train/0.txt": "1 0.5 0.5 0.2 0.2",
        "pets/data.yaml": "train: images/train\nnames: [cat, dog]",
        "records.tfrecord": tfrecord([{"id": 1}]),
        "corpus.jsonl": (json.dumps({"text": "a b c"}) + "\n") * 9,
        "chats.jsonl": (json.dumps({"prompt": "Hi", "completion": "Hello."}) + "\n") * 9,
        "tokens.bin": np.uint16([1, 2, 3, 0] * 99).tobytes(),
        "pipeline.py": "import feedline as fl\ntrain = fl.read_text('corpus.jsonl').batch(2)\n",
        "model.onnx": onnx.parser.parse_model(MODEL).SerializeToString(),
    }
    files |= {f"corpus/{n}.jsonl.gz": gzip.compress(b'{"text": "a b %d"}\n' % n * 99) for n in range(10, 34)}
    for name, content in files.items():
        Path(name).parent.mkdir(parents=True, exist_ok=True)
        saved(Path(name), content)
    for kind in ("jump", "run"):
        for folder in (Path("videos", kind), Path("speech", kind)):
            folder.mkdir(parents=True)
        write_video(f"videos/{kind}/0.mp4", pan(70), sound=voice(7, 48_000))
        write_sound(f"speech/{kind}/0.flac", voice(3))
    saved(Path("clips.tar"), tar({"0.mp4": Path("videos/run/0.mp4").read_bytes(), "0.txt": b"running"}))
    byte_tokenizer(CHATML, ["<|im_start|>", "<|im_end|>"]).save_pretrained(
        CHAT_MODEL
    )  # a folder of that name comes first
    tiny_llama(300).save_pretrained(CHAT_MODEL)
    pq.write_table(pa.table({"x": list(np.ones((64, 3), "f4")), "y": np.ones(64, "f4")}), "table.parquet")
    log = {"user": range(8), "advert": ["a"] * 8, "device": ["phone"] * 8, "price": [0.5] * 8, "hour": [9] * 8}
    pq.write_to_dataset(pa.table(log | {"click": [0, 1] * 4, "year": [2024, 2025] * 4}), "clicks", ["year"])


class Module(lightning.LightningModule):
    def __init__(self):
        super().__init__()
        self.layer = torch.nn.Linear(3, 1)

    def training_step(self, batch):
        return (self.layer(batch[0]) - batch[1]).square().mean()

    def configure_optimizers(self):
        return torch.optim.SGD(self.parameters(), 0.01)


def names_left_to_the_reader():
    (keras_model := keras.Sequential([keras.layers.Dense(1)])).compile("sgd", "mse")
    names = {"epochs": 2, "step": lambda *_: None, "dataset": [(0.5, 1)] * 9}
    return names | {"lightning_module": Module(), "keras_model": keras_model}


def run(page):
    """Gives the number of blocks. A page runs twice if it saves a checkpoint, so that it also loads one."""
    blocks = re.findall(r"^```(python|sh)\n(.*?)^```", page.read_text(), re.S | re.M)
    names = names_left_to_the_reader() | {"checkpoint": {}}
    for language, code in blocks:
        if language == "sh":
            for line in code.splitlines():
                run_line(line)
            continue
        for _ in range(1 + ("load_state_dict" in code)):
            exec(compile(code, page, "exec"), names)
        for value in list(names.values()):
            if isinstance(value, fl.Dataset):
                value.peek()
    return len(blocks)


def run_line(line):
    """Builds and benchmarks take too long, so of those only the names are checked."""
    program, first, *_ = line.split()
    if program == "feedline":
        subprocess.run(f"{sys.executable} -m {line}", shell=True, check=True)
    elif program == "make":
        assert f"\n{first}:" in (ROOT / "Makefile").read_text(), line
    else:
        assert (ROOT / first).exists() or line.startswith('pip install ".'), line


if __name__ == "__main__":
    write_inputs()
    print(f"\n{sum(run(Path(page)) for page in sys.argv[1:])}")
