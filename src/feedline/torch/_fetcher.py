"""Calls the user's data set and collate function, as torch's fetchers do."""

import itertools
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from torch.utils.data import default_collate
from torch.utils.data._utils import worker as torch_worker
from torch.utils.data._utils.collate import collate, default_collate_fn_map

from feedline._memory import Pool
from feedline._runtime.global_generators import global_states, seed_globals
from feedline._runtime.processes import child

_pool = Pool()


def _stack_in_worker(tensors: list[torch.Tensor], *, collate_fn_map: Any = None) -> torch.Tensor:
    """torch's own stacks into fresh pages of /dev/shm, which is slow and often small."""
    first = tensors[0]
    if not first.numel() or any(
        type(one) is not torch.Tensor
        or one.dtype != first.dtype
        or one.layout != torch.strided
        or one.requires_grad
        or not one.is_cpu
        or one.is_quantized
        for one in tensors
    ):
        return torch.stack(tensors)
    memory = torch.from_numpy(_pool.empty((len(tensors) * first.nbytes,), np.dtype(np.uint8)))
    return torch.stack(tensors, out=memory.view(first.dtype).view(len(tensors), *first.shape))


@dataclass(eq=False)
class Fetcher:
    dataset: Any
    collate_fn: Callable[[Any], Any]
    batched: bool
    worker_init_fn: Callable[[int], None] | None
    in_workers: bool
    states_after_init: Any = None

    def start_worker(self, key: int) -> None:
        """Does nothing the second time."""
        if self.states_after_init is not None:
            return
        number, count = child.identity
        seed = key % 2**62 + number
        torch.set_num_threads(1)
        # get_worker_info() returns this variable, and torch has no public way to set it.
        torch_worker._worker_info = torch_worker.WorkerInfo(
            id=number, num_workers=count, seed=seed, dataset=self.dataset
        )
        seed_globals(seed)
        if self.worker_init_fn:
            self.worker_init_fn(number)
        self.states_after_init = global_states()

    def collate(self, data: Any) -> Any:
        if self.collate_fn is not default_collate or not self.in_workers:
            return self.collate_fn(data)
        return collate(data, collate_fn_map={**default_collate_fn_map, torch.Tensor: _stack_in_worker})

    def _item(self, index: Any) -> Any:
        try:
            return self.dataset[index]
        except Exception as error:
            error.add_note(f"in dataset[{index!r}]")
            raise

    def by_index(self, indices: Any) -> Any:
        if not self.batched:
            return self.collate(self._item(indices))
        by_batch = getattr(self.dataset, "__getitems__", None)
        return self.collate(by_batch(indices) if by_batch else [self._item(index) for index in indices])

    def in_sequence(self, batch_size: int | None, drop_last: bool) -> Iterator[Any]:
        items = iter(self.dataset)
        if batch_size is None:
            yield from map(self.collate, items)
            return
        while len(batch := list(itertools.islice(items, batch_size))) == batch_size:
            yield self.collate(batch)
        if batch and not drop_last:
            yield self.collate(batch)
