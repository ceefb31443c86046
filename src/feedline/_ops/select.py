"""`select`: given records in a given order."""

from collections.abc import Callable, Iterable
from typing import Any

import numpy as np

from feedline._columns.chunk import Request
from feedline._columns.digest import digest
from feedline._columns.joining import count_within
from feedline._columns.keys import Indices, Keys, Purpose, fold, fold_each
from feedline._forking import cached_property
from feedline._ops.node import Binding, Node, require_indexed
from feedline._ops.stage import Reorder, function_name
from feedline._ops.traits import Extent, Traits


def as_indices(values: Any) -> Indices:
    if isinstance(values, Iterable) and not hasattr(values, "__array__"):
        values = list(values)
    array = np.asarray(values)
    if array.ndim != 1 or (array.size and array.dtype.kind not in "iu"):
        hint = "; for a mask, pass np.flatnonzero(mask)" if array.dtype.kind == "b" else ""
        raise TypeError(f"select needs a list of integers, not {array.dtype} of shape {array.shape}{hint}")
    return array.astype(np.int64)


def check_range(indices: Indices, length: int) -> None:
    outside = indices[(indices < 0) | (indices >= length)]
    if len(outside):
        raise IndexError(f"select was given the index {outside[0]}, but the dataset has {length} elements")


class Select(Reorder):
    name = "select"
    indices: Indices
    by_epoch: Callable[[int], Any] | None = None

    def __post_init__(self) -> None:
        require_indexed(self.upstream, self.name)

    def bind(self, binding: Binding) -> Node:
        upstream, indices = self.bound_input(binding), self.indices
        if self.by_epoch:
            # The consumer's process calls the function and workers get its answer, so it need not be pure.
            if (key := (len(binding.sources), self.ordinal)) not in binding.selections:
                binding.selections[key] = as_indices(self.by_epoch(binding.epoch))
            indices = binding.selections[key]
        check_range(indices, upstream.traits.extent.length)
        return self.over(upstream, indices=indices)

    @cached_property
    def _digest(self) -> str:
        return digest(self.indices)

    def parameters(self) -> dict[str, Any]:
        return {"indices": "by epoch"} if self.by_epoch else {"count": len(self.indices), "digest": self._digest}

    def label(self) -> str:
        return f"select({function_name(self.by_epoch) if self.by_epoch else f'{len(self.indices)} indices'})"

    def derive_traits(self) -> Traits:
        traits = self.above._replace(extent=Extent.of(len(self.indices)), endless=False)
        return traits.reshuffled(self.name, self.label())._replace(selects_by_epoch=True) if self.by_epoch else traits

    @cached_property
    def _salts(self) -> Keys | None:
        """Gives each further use of a record an augmentation of its own."""
        _, counts = np.unique(self.indices, return_counts=True)
        if len(counts) == len(self.indices):
            return None
        uses = np.empty_like(self.indices)
        uses[np.argsort(self.indices, kind="stable")] = count_within(counts)
        return fold_each(fold(Purpose.SELECT, self.ordinal), uses) * (uses > 0)

    def locate(self, request: Request) -> Request:
        salts = None if self._salts is None else self._salts[request.positions]
        return request.at(self.indices[request.positions], salt=salts)
