"""Transforms for `Dataset.map` that make a table's columns into what a model takes."""

from feedline.table._ids import hash, lookup
from feedline.table._stack import stack

__all__ = ["hash", "lookup", "stack"]
