"""`select`: given records in a given order."""

import dataclasses
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from feedline._columns.chunk import Request
from feedline._columns.digest import digest
from feedline._columns.joining import count_within
from feedline._columns.keys import Indices, Keys, Purpose, fold, fold_each
from feedline._ops.node import Binder, Extent, Node, Reorder, require_indexed
from feedline._ops.stage import function_name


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


@dataclass(frozen=True, eq=False)
class Select(Reorder):
    name = "select"
    indices: Indices
    by_epoch: Callable[[int], Any] | None = None

    def __post_init__(self) -> None:
        require_indexed(self.upstream, self.name)

    def bind(self, binder: Binder) -> Node:
        upstream, indices = self.upstream.bind(binder), self.indices
        if self.by_epoch:
            # The consumer's process calls the function and workers get its answer, so it need not be pure.
            binder.selects += 1
            selections = binder.setting.selections
            if binder.selects not in selections:
                selections[binder.selects] = as_indices(self.by_epoch(binder.setting.epoch))
            indices = selections[binder.selects]
        check_range(indices, upstream.extent.length)
        return dataclasses.replace(self, upstream=upstream, indices=indices)

    @cached_property
    def _digest(self) -> str:
        return digest(self.indices)

    def parameters(self) -> dict[str, Any]:
        return {"indices": "by epoch"} if self.by_epoch else {"count": len(self.indices), "digest": self._digest}

    def label(self) -> str:
        return f"select({function_name(self.by_epoch) if self.by_epoch else f'{len(self.indices)} indices'})"

    @property
    def endless(self) -> bool:
        return False

    @property
    def is_random(self) -> bool:
        return self.by_epoch is not None

    @cached_property
    def extent(self) -> Extent:
        return Extent.of(len(self.indices))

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
