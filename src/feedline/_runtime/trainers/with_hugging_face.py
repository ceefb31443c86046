"""Accelerate, and the `Trainer` of Transformers."""

from __future__ import annotations

import functools
import itertools
import json
import warnings
from collections.abc import Iterator
from pathlib import Path
from types import FrameType
from typing import Any

from feedline._host import find_rank, started_torch_distributed
from feedline._runtime.trainers.callers import Loader, caller, within
from feedline._runtime.trainers.ranks import State, for_all_ranks

_TRAINER = "transformers.trainer"


def _warn(loader: Loader, problem: str) -> None:
    if problem not in loader._session.warned_of:
        loader._session.warned_of.add(problem)
        advice = "Use feedline.transformers.Trainer, or put TrainerMixin before your trainer's class"
        warnings.warn(f"this Trainer {problem}. {advice}", stacklevel=5)


def measured(loader: Loader) -> None:
    """The `Trainer` asks for the length as it puts a loader of its own around a data set."""
    if within("_get_dataloader", _TRAINER):
        traits = loader._root.traits
        if traits.batch_depth or traits.has_peers or traits.shards or not traits.indexed:
            _warn(loader, "batches and shards a feedline dataset again, and cannot read a stream")


def opened(loader: Loader) -> None:
    if frame := caller(_TRAINER):
        loader._session.progress.is_resumed = True  # it has only set the epoch, which a sampler must catch up with
        if frame.f_code.co_name == "evaluation_loop" and find_rank()[1] > 1:
            _warn(loader, "evaluates as if every rank's batch had the same number of rows")


def _rest(loader: Loader, count: int, epoch: int | None) -> Iterator[Any]:
    """The epoch after its first `count` elements, unless a state has been loaded, which has passed them already."""
    progress = loader._session.progress
    if epoch is not None and not progress.upcoming.position:
        loader.set_epoch(epoch)
        progress.is_resumed = True
    if progress.upcoming.position or loader._skip_to(count):
        return iter(loader)
    elements = iter(loader)
    if sum(1 for _ in itertools.islice(elements, count)) < count and epoch is not None:
        _warn(loader, "counts a stream as one epoch, so it cannot resume in a later one")
    return elements


@functools.cache
def _skipping_class() -> Any:
    import torch

    class Skipping(torch.utils.data.IterableDataset[Any]):
        def __init__(self, loader: Loader, count: int, epoch: int | None) -> None:
            self._loader, self._count, self._epoch = loader, count, epoch

        def __len__(self) -> int:
            return len(self._loader)

        def __iter__(self) -> Iterator[Any]:
            yield from itertools.repeat(None, self._count)  # for Accelerate to drop
            yield from _rest(self._loader, self._count, self._epoch)

    return Skipping


def for_skipping(loader: Loader) -> Any:
    """`skip_first_batches` makes a loader of torch's from the attributes of ours. It gets those of this one."""
    if not caller("accelerate.data_loader") or not (frame := within("skip_first_batches", "accelerate.data_loader")):
        return None
    import torch

    running = within("_run_epoch", _TRAINER) or within("_inner_training_loop", _TRAINER)
    data = _skipping_class()(loader, frame.f_locals["num_batches"], running.f_locals["epoch"] if running else None)
    # Without a generator of its own, it would draw from the global one.
    return torch.utils.data.DataLoader(data, None, collate_fn=lambda batch: batch, generator=torch.Generator())


def _rank_file(frame: FrameType, rank: int, ranks: int) -> Path:
    return Path(frame.f_locals["path"], f"feedline_{frame.f_locals['index']}_rank_{rank}_of_{ranks}.json")


def saved(state: State) -> State:
    """Accelerate stores only the first process's. Some programs ask no other, so each writes a file, and none waits."""
    if (
        state["tier"] == "global"
        or not started_torch_distributed()
        or not (frame := caller("accelerate.checkpointing"))
    ):
        return state
    rank, ranks = find_rank()
    _rank_file(frame, rank, ranks).write_text(json.dumps(state))
    return state | {"rank_files": ranks}


def to_load(state: Any) -> Any:
    ranks = state.get("rank_files") if isinstance(state, dict) else None
    if not ranks or not (frame := caller("accelerate.checkpointing")):
        return state
    files = [_rank_file(frame, rank, ranks) for rank in range(ranks)]
    states = [json.loads(file.read_text()) for file in files if file.exists()]
    is_whole = [(one["epoch"], one["position"]) for one in states] == [(state["epoch"], state["position"])] * ranks
    return for_all_ranks(states) if is_whole else state
