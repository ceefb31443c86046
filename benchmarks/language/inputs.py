"""Text, and token files, for the race."""

import json
import sysconfig
from pathlib import Path

import numpy as np

EOS, DOCUMENTS, CHATS = 0, 100_000, 100_000


def write_text(path, megabytes=8):
    """Python's own library, whose comments and docstrings are much prose, in documents of about 3 KB."""
    files = sorted(Path(sysconfig.get_path("stdlib")).glob("*.py"))
    text, rng, start = "".join(file.read_text(errors="replace") for file in files), np.random.default_rng(0), 0
    text = (text * (1 + megabytes * 10**6 // len(text)))[: megabytes * 10**6]
    with open(path, "w") as out:
        while start < len(text):
            size = int(rng.lognormal(7.5, 1))
            print(json.dumps({"id": start, "text": text[start : (start := start + size + 1)]}), file=out)


def document_lengths():
    """As on the web: a median of 400 tokens, and a mean of 660."""
    return np.random.default_rng(0).lognormal(6, 1, DOCUMENTS).astype(int) + 2


def chat_lengths(most):
    """A median of 330 tokens."""
    return np.clip(np.random.default_rng(0).lognormal(5.8, 0.9, CHATS).astype(int), 16, most)


def write_tokens(path, lengths):
    tokens = np.random.default_rng(0).integers(1, 50_000, lengths.sum(), np.uint16)
    tokens[np.cumsum(lengths) - 1] = EOS
    tokens.tofile(path)
