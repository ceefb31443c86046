"""Transcribes a folder of sound files with Whisper, and prints a line for each 30 seconds."""

import argparse

import torch
import transformers

import feedline as fl
from feedline import audio

RATE, SECONDS = 16_000, 30


def pieces(sound):
    for start in range(0, len(sound["audio"]), SECONDS * RATE):
        yield sound | {"start": start // RATE, "audio": sound["audio"][start:][: SECONDS * RATE]}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder")
    parser.add_argument("--model", default="openai/whisper-tiny")
    parser.add_argument("--language", default="en")
    parser.add_argument("--batch-size", type=int, default=8)
    options = parser.parse_args()
    device = "cuda" if torch.cuda.is_available() else "cpu"
    model = transformers.WhisperForConditionalGeneration.from_pretrained(options.model).to(device)
    tokenizer = transformers.AutoTokenizer.from_pretrained(options.model)
    batches = (
        fl.read_audio_folder(options.folder, with_path=True)
        .map(audio.decode(rate=RATE))
        .skip_errors()
        .flat_map(pieces)
        .map(audio.log_mel("whisper", n_mels=model.config.num_mel_bins))
        .batch(options.batch_size)
        .to("torch", device)
        .prefetch()
    )
    for batch in batches:
        tokens = model.generate(batch["audio"].to(model.dtype), language=options.language, num_beams=5)
        texts = tokenizer.batch_decode(tokens, skip_special_tokens=True)
        for path, start, text in zip(batch["path"], batch["start"].tolist(), texts, strict=True):
            print(path, start, text.strip(), sep="\t")


if __name__ == "__main__":
    main()
