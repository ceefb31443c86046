"""Transforms for `Dataset.map` that make text and conversations into what a language model takes."""

from feedline.text._causal_lm import causal_lm
from feedline.text._chat import chat
from feedline.text._tokenize import tokenize

__all__ = ["causal_lm", "chat", "tokenize"]
