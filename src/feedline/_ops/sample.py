"""`sample`: weighted draws with replacement."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from feedline._columns.chunk import Request
from feedline._columns.digest import digest
from feedline._columns.keys import Purpose, fold, fold_each
from feedline._forking import cached_property
from feedline._ops.node import Binding, Node, require_finite, require_indexed
from feedline._ops.stage import Reorder
from feedline._ops.traits import Extent, Traits


class Sample(Reorder):
    name = "sample"
    cumulative: NDArray[np.float64]
    count: int
    seed: int

    def __post_init__(self) -> None:
        require_indexed(self.upstream, self.name)
        require_finite(self.upstream, self.name)

    def bind(self, binding: Binding) -> Node:
        upstream = self.bound_input(binding)
        if upstream.traits.extent.length != len(self.cumulative):
            raise ValueError(f"sample has {len(self.cumulative)} weights for {upstream.traits.extent.length} elements")
        return self.over(upstream)

    @cached_property
    def _digest(self) -> str:
        return digest(self.cumulative)

    def parameters(self) -> dict[str, Any]:
        return {"weights": self._digest, "count": self.count, "seed": self.seed}

    def label(self) -> str:
        return f"sample({len(self.cumulative)} weights, count={self.count}, seed={self.seed})"

    def derive_traits(self) -> Traits:
        return self.above.reshuffled(self.name, self.label())._replace(extent=Extent.of(self.count))

    def locate(self, request: Request) -> Request:
        key = fold(Purpose.SAMPLE, self.ordinal, self.seed)
        salts = fold_each(key, request.positions)
        uniform = (fold_each(key, salts + request.passes) >> np.uint64(11)) * 2.0**-53
        return request.at(np.searchsorted(self.cumulative, uniform * self.cumulative[-1], "right"), salt=salts)
