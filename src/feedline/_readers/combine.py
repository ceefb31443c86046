"""Datasets made of several others."""

from collections.abc import Iterable, Sequence
from typing import Any

from feedline import _checks
from feedline import _ops as ops
from feedline._ops.node import Node
from feedline.dataset import Dataset


def _nodes(operator: str, datasets: Iterable[Any]) -> tuple[Node, ...]:
    given = [] if isinstance(datasets, Dataset) else list(datasets)
    if not given or not all(isinstance(dataset, Dataset) for dataset in given):
        how = "a list of datasets" if operator == "mix" else "one or more datasets, each as an argument of its own"
        raise TypeError(f"{operator} takes {how}")
    return tuple(dataset._node for dataset in given)


def zip(*datasets: Dataset, merge: bool = False) -> Dataset:
    """A tuple of one element from each dataset or, with `merge`, one dict of their fields. Lengths must be equal."""
    return Dataset._of(ops.Zip(_nodes("zip", datasets), _checks.flag("merge", merge)))._checked()


def concat(*datasets: Dataset) -> Dataset:
    """One dataset after the other."""
    return Dataset._of(ops.concat_node(_nodes("concat", datasets)))


def mix(datasets: Sequence[Dataset], weights: Sequence[float], *, seed: int = 0, stop: str = "first") -> Dataset:
    """Elements of the datasets in the proportions of `weights`.

    It stops when the "first" is used up, when "all" are, or "never", in which case each repeats.
    """
    shares, stop = _checks.weights("weights", weights).tolist(), _checks.choice("stop", stop, ("first", "all", "never"))
    return Dataset._of(ops.mix_node(_nodes("mix", datasets), shares, _checks.integer("seed", seed), stop))
