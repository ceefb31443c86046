"""What the trainers' adapters ask of a dataset."""

from typing import Any

from feedline._ops.traits import Balance
from feedline._runtime.session import Session
from feedline.dataset import Dataset


def checked(dataset: Any, argument: str) -> Dataset:
    if not isinstance(dataset, Dataset):
        raise TypeError(f"{argument} must be a feedline Dataset, not a {type(dataset).__name__}")
    traits = dataset._root.traits
    if not traits.batch_depth:
        raise ValueError(f"{argument} must give whole batches, so add batch(n) or padded_batch(n) to it")
    if traits.has_lanes and not traits.wants_even_steps and not dataset._program.untaken.traits.endless:
        raise ValueError(
            f"{argument} has lanes that end and even=False, so ranks would wait for ever for one that has finished. "
            "To train, put repeat() before shard; to evaluate, leave lanes out"
        )
    return dataset


def check_even(dataset: Dataset, argument: str) -> None:
    """It needs the number of ranks, so it comes when the trainer has started them."""
    if dataset._program.view(0).traits.balance is not Balance.EVEN and not dataset._root.traits.wants_even_steps:
        raise ValueError(
            f"with even=False, the ranks may take different numbers of steps in {argument}, and would hang"
        )


def in_torch(dataset: Dataset, session: Session) -> Dataset:
    return Dataset._of((dataset if dataset._pipeline.destination else dataset.to("torch"))._pipeline, session)
