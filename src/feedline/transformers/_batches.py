"""A dataset as the loader that a `Trainer` iterates."""

import inspect
import itertools
from collections.abc import Iterator, Mapping
from typing import Any

import torch
from accelerate.state import GradientState, PartialState
from accelerate.utils import find_batch_size, gather, pad_across_processes, recursively_apply

from feedline._adapting import check_even, checked, in_torch
from feedline._ops.node import Role
from feedline._runtime.session import Session
from feedline.dataset import Dataset

_MODELS_NAMES = {"label": "labels", "input_ids_mask": "attention_mask"}


class Batches:
    """It is no loader of torch's, so Accelerate neither shards it nor moves it."""

    def __init__(self, dataset: Dataset, session: Session, argument: str, model: Any, removes_unused: bool) -> None:
        check_even(checked(dataset, argument), argument)
        self.data = in_torch(dataset, session)
        parameters = inspect.signature(getattr(model, "get_base_model", lambda: model)().forward).parameters
        takes_any = any(one.kind is one.VAR_KEYWORD for one in parameters.values())
        self._taken, self._takes_any, self._removes_unused = {*parameters, "labels"}, takes_any, removes_unused
        self._names = {old: new for old, new in _MODELS_NAMES.items() if new in parameters and old not in parameters}

    def __len__(self) -> int:
        return len(self.data)

    def set_epoch(self, epoch: int) -> None:
        self.data.set_epoch(epoch)

    def _for_model(self, batch: Any) -> Any:
        if not isinstance(batch, Mapping):
            raise TypeError(
                f"a Trainer needs batches that are dicts of the model's keywords, not a {type(batch).__name__}"
            )
        names = {old: new for old, new in self._names.items() if new not in batch}
        renamed = {names.get(name, name): value for name, value in batch.items()}
        if not self._removes_unused:
            return renamed
        if "labels_mask" in batch.keys() - self._taken and renamed["labels"].dtype == torch.int64:
            renamed["labels"][~batch["labels_mask"]] = -100
        of_padding = {f"{name}_{suffix}" for name in batch for suffix in ("mask", "shape")}
        unused = (of_padding if self._takes_any else renamed.keys()) - self._taken
        return {name: value for name, value in renamed.items() if name not in unused}

    def __iter__(self) -> Iterator[Any]:
        return map(self._for_model, self.data)


class EvaluationBatches(Batches):
    """The ranks' batches may differ in size, so it also gathers what the `Trainer` makes of them."""

    end_of_dataloader, remainder = False, -1  # Accelerate reads these
    samples = 0  # so far, over all ranks
    loss_is_next = False

    def __iter__(self) -> Iterator[Any]:
        if self.data._root.traits.endless:
            raise ValueError("evaluating needs a dataset that ends, but this one repeats without end; add take(n)")
        self.set_epoch(0)  # so that each evaluation has the same samples
        self.samples, plan = 0, self.data._program.view(0)
        shard = next((node for node in reversed(plan.nodes) if node.role is Role.SHARD), None)
        self._takes_turns = shard is not None and not shard.traits.batch_depth
        # Tensor-parallel peers have the same shard, and so have all ranks where there is none.
        shards = self._from_all(plan.ranks[-1][1] if plan.ranks else 0)
        self._ranks = [shards.index(one) for one in sorted(set(shards))]
        self._before = [0] * len(shards)  # each rank's samples before this step
        GradientState()._add_dataloader(self)
        try:
            for batch, following in itertools.pairwise(itertools.chain[Any](super().__iter__(), [None])):
                documents = batch.get("cu_seq_lens_q")
                self._rows = find_batch_size(batch) or 1 if documents is None else len(documents) - 1
                counts, self.end_of_dataloader = self._from_all(self._rows), following is None
                self.samples += sum(counts[rank] for rank in self._ranks)
                yield batch
                self._before = [before + count for before, count in zip(self._before, counts, strict=True)]
        finally:
            GradientState()._remove_dataloader(self)

    def _from_all(self, number: int) -> list[int]:
        return list(gather(torch.tensor([number], device=PartialState().device)).tolist())

    def gather(self, data: Any) -> Any:
        """Each sample's row once, in the dataset's order."""
        if self.loss_is_next:  # the Trainer has repeated it for a batch of the size in its arguments
            data, self.loss_is_next = data[:1].repeat(self._rows), False
        return recursively_apply(self._gathered, data)

    def _gathered(self, tensor: torch.Tensor) -> torch.Tensor:
        counts = self._from_all(len(tensor := tensor if tensor.ndim else tensor[None]))
        if len(counts) == 1:
            return tensor
        places = [(row, rank) for rank in self._ranks for row in range(counts[rank])]
        places = sorted(places, key=lambda place: self._before[place[1]] + place[0]) if self._takes_turns else places
        whole: torch.Tensor = gather(pad_across_processes(tensor.contiguous()))
        return whole[[rank * max(counts) + row for row, rank in places]]
