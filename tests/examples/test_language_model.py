"""Each example is killed after its first checkpoint, and run again."""

import os
import signal
import subprocess
import sys
from pathlib import Path

import pytest
from language import CHATML, byte_tokenizer, tiny_llama
from safetensors.numpy import load_file
from support import eventually

EXAMPLES = Path(__file__).parents[2] / "examples"
NAMES = ("run", "whole")
# The ranks meet through a file, so that nothing listens beyond loopback. Each waits to be killed at the step STOP.
LAUNCHER = """
import os, runpy, sys, time
import transformers
sys.path[:0] = sys.argv[1:3]
from ranks import join_group

def on_step_begin(self, args, state, control, **_):
    if state.global_step == int(os.environ["STOP"]):
        open(f"stopped-{os.getpid()}", "w").close()
        time.sleep(900)

transformers.DefaultFlowCallback.on_step_begin = on_step_begin
if "RANK" in os.environ:
    join_group()
sys.argv = sys.argv[3:]
runpy.run_path(sys.argv[0], run_name="__main__")
"""


def launched(folder, ranks, script, *arguments, stop=-1):
    meeting = folder / f"meeting-{len(os.listdir(folder))}"
    torchrun = ["-m", "torch.distributed.run", f"--nproc-per-node={ranks}", "--local-addr=127.0.0.1"]
    torchrun += ["--rdzv-backend=c10d", "--rdzv-conf=store_type=file", f"--rdzv-endpoint={meeting}"]
    command = [*torchrun * (ranks > 1), "launcher.py", EXAMPLES, EXAMPLES.parent / "tests", EXAMPLES / script]
    shared = {"STORE": f"file://{meeting}-store", "TORCH_DISABLE_SHARE_RDZV_TCP_STORE": "1", "STOP": str(stop)}
    return subprocess.Popen([sys.executable, *command, *arguments], cwd=folder, env=os.environ | shared)


def killed_and_unbroken(folder, ranks, resumed_on, script, *arguments):
    output = folder / "run"
    (folder / "launcher.py").write_text(LAUNCHER)
    with launched(folder, ranks, script, *arguments, "--steps=14", f"--output={output}", stop=12) as job:
        assert eventually(lambda: len(list(folder.glob("stopped-*"))) == ranks or job.poll() is not None, 900)
        for file in folder.glob("stopped-*"):
            os.kill(int(file.name.split("-")[1]), signal.SIGKILL)
    assert [one.name for one in output.glob("checkpoint-*")] == ["checkpoint-10"]
    jobs = [
        launched(folder, resumed_on, script, *arguments, "--steps=14", f"--output={folder / name}") for name in NAMES
    ]
    assert [job.wait() for job in jobs] == [0, 0]
    return [load_file(folder / name / "model/model.safetensors")["model.embed_tokens.weight"] for name in NAMES]


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    """With a published vocabulary, the logits would take most of the time."""
    byte_tokenizer(CHATML, ["<|im_start|>", "<|im_end|>"]).save_pretrained(folder := tmp_path_factory.mktemp("model"))
    tiny_llama(300).save_pretrained(folder)
    return folder


def test_fine_tuning_with_trl_ends_with_the_same_weights(tmp_path, model):
    resumed, whole = killed_and_unbroken(tmp_path, 1, 1, "finetune_chat.py", f"--model={model}", "--length=64")
    assert (resumed == whole).all()


def test_pretraining_under_torchrun_goes_on_with_another_number_of_processes(tmp_path, model):
    resumed, whole = killed_and_unbroken(tmp_path, 2, 1, "pretrain.py", f"--tokenizer={model}", "--length=16")
    assert abs(resumed - whole).max() == pytest.approx(0, abs=1e-4)
