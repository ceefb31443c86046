"""Datasets made of several others."""

from collections.abc import Callable, Iterable, Mapping, Sequence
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
    """Puts datasets of equal length side by side. Shuffle and `skip_errors` after it, so that pairs stay together.

    Args:
        *datasets: Each element is a tuple with one element of each.
        merge: Gives one dict with the fields of all instead.

    Example:
        >>> list(fl.zip(fl.from_sequence(["cat", "dog"]), fl.from_sequence(["Katze", "Hund"])))
        [('cat', 'Katze'), ('dog', 'Hund')]
    """
    return _combined("zip", datasets, zipped, _checks.flag("merge", merge))._checked()


def concat(*datasets: Dataset) -> Dataset:
    """Gives the elements of one dataset after those of the other.

    Args:
        *datasets: In order.

    Example:
        >>> list(fl.concat(fl.from_sequence(["a"]), fl.from_sequence(["b", "c"])))
        ['a', 'b', 'c']
    """
    return _combined("concat", datasets, concat_node)


def mix(
    datasets: Sequence[Dataset],
    weights: Sequence[float] | Mapping[int, Sequence[float]],
    *,
    seed: int = 0,
    stop: str = "first",
) -> Dataset:
    """Elements of the datasets in the proportions of `weights`.

    Args:
        datasets: Those to draw from. If one has lanes, all need the same number.
        weights: One for each dataset; or a schedule, which has such a list for element 0 and for each later element
            from which it changes. A schedule needs datasets that never end, or `stop="never"`. Entries that a run has
            not reached may be others when it resumes.
        seed: Of the order in which the datasets take turns.
        stop: When the "first" is used up, when "all" are, or "never", in which case each repeats.

    Example:
        >>> zeros, ones = fl.from_arrays(np.zeros(9, int)), fl.from_arrays(np.ones(9, int))
        >>> [int(x) for x in fl.mix([zeros, ones], {0: [1, 0], 3: [0, 1]}, stop="never").take(5)]
        [0, 0, 0, 1, 1]
    """
    given = weights if isinstance(weights, Mapping) else {0: weights}
    starts = sorted(_checks.count("each key of a schedule", start) for start in given)
    if starts[:1] != [0]:
        raise ValueError("a schedule must have weights for element 0, as in {0: [9, 1], 1_000_000: [1, 1]}")
    schedule = {start: tuple(_checks.weights("weights", given[start]).tolist()) for start in starts}
    stop = _checks.choice("stop", stop, ("first", "all", "never"))
    return _combined("mix", datasets, mix_node, schedule, _checks.integer("seed", seed), stop)
