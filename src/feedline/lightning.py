"""Datasets as Lightning's data."""

from collections.abc import Callable
from typing import Any

from feedline._adapting import check_even, checked, in_torch
from feedline._extras import require as _require
from feedline._runtime.session import Session
from feedline.dataset import Dataset

_require("lightning", "feedline.lightning")

import lightning  # noqa: E402

__all__ = ["DataModule"]


def _each(function: Callable[[Dataset], Any], data: Any) -> Any:
    if isinstance(data, dict):
        return {name: _each(function, one) for name, one in data.items()}
    return [_each(function, one) for one in data] if isinstance(data, list | tuple) else function(data)


def _for_training(dataset: Dataset) -> Dataset:
    check_even(dataset, "train")
    return dataset


class DataModule(lightning.LightningDataModule):  # type: ignore[misc]
    """Gives Lightning datasets, as torch's tensors. Its checkpoints then hold the place of every rank in `train`.

    Each argument is a dataset that is batched and sharded, or a list or dict of them.

    Args:
        train: For `fit`. A stream that repeats without end needs the trainer's `max_steps`.
        val: For `fit` and `validate`.
        test: For `test`.
        predict: For `predict`.

    Example:
        >>> from feedline.lightning import DataModule
        >>> train, val = fl.from_arrays(np.arange(10)).split([0.8, 0.2])
        >>> data = DataModule(train.shuffle().shard().batch(4), val.shard().batch(4))
        >>> len(data.train_dataloader())
        2
    """

    def __init__(self, train: Any = None, val: Any = None, test: Any = None, predict: Any = None) -> None:
        super().__init__()
        self._data: dict[str, Any] = {}
        for stage, data in {"train": train, "val": val, "test": test, "predict": predict}.items():
            if data is not None:
                # A `take` of the training data shares its place, which evaluating must not move.
                self._data[stage] = _each(
                    lambda one, stage=stage: in_torch(  # type: ignore[misc]
                        checked(one, stage), one._session if stage == "train" else Session()
                    ),
                    data,
                )

    def _given(self, stage: str) -> Any:
        if stage not in self._data:
            raise ValueError(f"this DataModule was given no {stage}=")
        return self._data[stage]

    def train_dataloader(self) -> Any:
        """Lightning's hook, which gives `train`."""
        return _each(_for_training, self._given("train"))

    def val_dataloader(self) -> Any:
        """Lightning's hook, which gives `val`."""
        return self._data.get("val", [])  # `fit` asks whenever the module has a validation_step

    def test_dataloader(self) -> Any:
        """Lightning's hook, which gives `test`."""
        return self._given("test")

    def predict_dataloader(self) -> Any:
        """Lightning's hook, which gives `predict`."""
        return self._given("predict")

    def teardown(self, stage: str) -> None:
        """Lightning's hook, which ends the workers of all datasets, whatever the `stage`."""
        _each(Dataset.close, self._data)
