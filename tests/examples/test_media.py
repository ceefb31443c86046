"""The examples of video and sound."""

import io
import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import librosa
import pytest
import soundfile
import transformers
from language import downloaded

EXAMPLES = Path(__file__).parents[2] / "examples"
SPOKEN = {
    "a.wav": "The weather is very nice today.",
    "b.flac": "Please open the window and close the door.",
    "c.mp3": "One, two, three, four, five.",
}


def output_of(name, *arguments):
    return subprocess.check_output([sys.executable, EXAMPLES / f"{name}.py", *map(str, arguments)], text=True)


def test_the_video_classifier_learns():
    assert float(re.findall(r"([\d.]+)%", output_of("classify_video", "--clips", 25))[-1]) >= 90


@pytest.mark.filterwarnings("ignore")
@pytest.mark.skipif(not shutil.which("espeak-ng"), reason="espeak-ng speaks the sentences")
def test_whisper_writes_what_it_writes_in_transformers_pipeline(tmp_path):
    if not (model := downloaded("openai/whisper-tiny", "*.json", "*.safetensors", "*.txt")):
        pytest.skip("openai/whisper-tiny cannot be downloaded")
    for name, text in SPOKEN.items():
        command = ["espeak-ng", "-v", "en-us", "-s", "140", "--stdout", text]
        wave = subprocess.check_output(command, env=os.environ | {"LD_PRELOAD": ""})  # it hangs under the sanitizer
        soundfile.write(tmp_path / name, *soundfile.read(io.BytesIO(wave)))
    ours = [line.split("\t")[2] for line in output_of("transcribe", tmp_path, "--model", model).splitlines()]
    pipeline = transformers.pipeline("automatic-speech-recognition", model)
    sounds = [librosa.load(tmp_path / name, sr=16_000)[0] for name in SPOKEN]
    assert ours == [pipeline(sound, generate_kwargs={"language": "en"})["text"].strip() for sound in sounds]
    assert "open the window" in ours[1]
