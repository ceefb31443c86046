"""Datasets made of several others."""

from collections.abc import Callable, Iterable, Sequence
from typing import Any

from feedline import _checks
from feedline._compile.pipeline import Pipeline
from feedline._ops.concat import concat as concat_node
from feedline._ops.mix import mix as mix_node
from feedline._ops.node import Node
from feedline._ops.zip import zipped
from feedline.dataset import Dataset


def _combined(operator: str, datasets: Iterable[Any], make: Callable[..., Node], *arguments: Any) -> Dataset:
    given = [] if isinstance(datasets, Dataset) else list(datasets)
    if not given or not all(isinstance(dataset, Dataset) for dataset in given):
        how = "a list of datasets" if operator == "mix" else "one or more datasets, each as an argument of its own"
        raise TypeError(f"{operator} takes {how}")
    pipelines = [dataset._pipeline for dataset in given]
    for pipeline in pipelines:
        pipeline.check_extensible(operator)
    return Dataset._of(Pipeline.over(make(tuple(one.root for one in pipelines), *arguments), pipelines))


def zip(*datasets: Dataset, merge: bool = False) -> Dataset:
    """A tuple of one element from each dataset or, with `merge`, one dict of their fields. Lengths must be equal."""
    return _combined("zip", datasets, zipped, _checks.flag("merge", merge))._checked()


def concat(*datasets: Dataset) -> Dataset:
    """One dataset after the other."""
    return _combined("concat", datasets, concat_node)


def mix(datasets: Sequence[Dataset], weights: Sequence[float], *, seed: int = 0, stop: str = "first") -> Dataset:
    """Elements of the datasets in the proportions of `weights`.

    It stops when the "first" is used up, when "all" are, or "never", in which case each repeats.
    """
    shares, stop = _checks.weights("weights", weights).tolist(), _checks.choice("stop", stop, ("first", "all", "never"))
    return _combined("mix", datasets, mix_node, shares, _checks.integer("seed", seed), stop)
