"""A dataset as the input of Keras 3's `fit`, `evaluate` and `predict`."""

import inspect
import traceback
from collections.abc import Iterator
from typing import Any

from feedline._extras import require as _require
from feedline.dataset import Dataset

_require("keras", "feedline.keras")

import keras  # noqa: E402

__all__ = ["as_dataset"]


class _Batches(keras.utils.PyDataset):  # type: ignore[misc]
    """Within an epoch, batches come in the dataset's order whatever index Keras asks for, so that prefetching works."""

    def __init__(self, dataset: Dataset) -> None:
        super().__init__()
        node, limit = dataset._node.traits, dataset._program.limit
        if not node.indexed and not dataset._program.untaken.traits.endless:
            raise TypeError(f"Keras needs a length, but {node.stream_cause} makes a stream; end with repeat().take(n)")
        self._dataset, self._progress = dataset, dataset._session.progress
        self._length = None if node.endless else len(dataset) if node.indexed else limit
        self._batches: Iterator[Any] | None = None
        self._asked: set[int] = set()
        self._within_epoch = False

    @property
    def num_batches(self) -> int | None:
        return self._length

    def __len__(self) -> int:
        if self._length is None:
            raise TypeError("the dataset repeats without end")
        return self._length

    def on_epoch_begin(self) -> None:
        distribution = keras.distribution.distribution()
        if getattr(distribution, "auto_shard_dataset", False) and getattr(distribution, "num_data_shards", 1) > 1:
            raise ValueError("give the distribution auto_shard_dataset=False, and the dataset a shard()")
        if self._length is not None and self._progress.upcoming.position:
            raise ValueError("Keras cannot resume within an epoch; call set_epoch, or use repeat() and steps_per_epoch")
        # To build a model, Keras begins an epoch, takes a batch or two and ends it again.
        callers = traceback.walk_stack(inspect.currentframe())
        self._within_epoch = all(frame.f_code.co_name != "_symbolic_build" for frame, _ in callers)

    def __getitem__(self, index: int) -> Any:
        if not self._within_epoch:
            return self._dataset[index] if self._dataset._node.traits.indexed else self._dataset.peek()
        # With steps_per_epoch, Keras goes on with a pass in its next epoch. It starts over when it repeats an index.
        if self._batches is None or index in self._asked:
            self._batches, self._asked = iter(self._dataset), set()
        if self._length is not None:
            self._asked.add(index)
        return next(self._batches)

    def on_epoch_end(self) -> None:
        self._within_epoch = False


def as_dataset(ds: Dataset) -> keras.utils.PyDataset:
    """Makes a dataset into one that Keras 3 takes, on any backend. Each epoch of `fit` is one epoch of it.

    Args:
        ds: Its batches must be `(inputs, targets)`, or whatever else Keras takes. It needs a length.

    Example:
        >>> import feedline.keras
        >>> len(feedline.keras.as_dataset(fl.from_arrays((np.zeros((8, 3)), np.zeros(8))).batch(4)))
        2
    """
    if not isinstance(ds, Dataset):
        raise TypeError(f"as_dataset takes a feedline Dataset, not a {type(ds).__name__}")
    return _Batches(ds)
