"""Transforms for `Dataset.map` that make files of sound into samples and spectrograms."""

from feedline.audio._features import log_mel, spec_augment
from feedline.audio._samples import decode, pad_or_trim, random_window

__all__ = ["decode", "log_mel", "pad_or_trim", "random_window", "spec_augment"]
