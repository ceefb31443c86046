"""`flat_map` and `unbatch`: any number of children for each element."""

from collections.abc import Callable, Iterable, Mapping
from typing import Any

import numpy as np

from feedline._columns import specs
from feedline._columns.chunk import Chunk, origins_of_parts
from feedline._columns.columns import Column, Objects, as_column, private_copy
from feedline._columns.context import TaskContext
from feedline._columns.joining import count_within, join
from feedline._columns.keys import child_keys
from feedline._ops.node import Node, Probe, Role
from feedline._ops.stage import Stage, call_each, function_name
from feedline._ops.traits import Traits


class Expanding(Stage):
    role = Role.OTHER

    def children(self, value: Any, context: TaskContext) -> Column:
        raise NotImplementedError

    def derive_traits(self) -> Traits:
        return super().derive_traits().widened(1)._replace(batch_depth=max(self.above.batch_depth - 1, 0))

    def apply(self, chunk: Chunk, context: TaskContext) -> Chunk:
        families = call_each(
            lambda value: self.children(value, context), chunk.data.values(context), chunk.origins, self, context
        )
        sizes = [len(family) for family in families]
        parents, numbers = np.repeat(np.arange(len(chunk)), sizes), count_within(sizes)
        origins = origins_of_parts(chunk.origins[parents], numbers)
        children = Chunk(join(families), child_keys(chunk.keys[parents], numbers), origins)
        return children.with_cursors(chunk.cursors[parents], numbers)


class FlatMap(Expanding):
    name = "flat_map"
    ends_task = runs_user_code = True
    function: Callable[[Any], Iterable[Any]]

    def label(self) -> str:
        return f"flat_map({function_name(self.function)})"

    def spec(self, probe: Probe) -> Any:
        return Node.spec(self, probe)

    def children(self, value: Any, context: TaskContext) -> Column:
        result = self.function(value)
        if isinstance(result, Mapping) or not isinstance(result, Iterable):
            raise TypeError(
                f"flat_map's function must return a list or iterator of elements, not a {type(result).__name__}"
            )
        # Children are often overlapping views of one array, or one object that is changed and yielded again.
        return Objects([private_copy(child, context) for child in result])


class Unbatch(Expanding):
    name = "unbatch"

    def spec(self, probe: Probe) -> Any:
        return specs.without_leading(self.upstream.spec(probe))

    def children(self, value: Any, context: TaskContext) -> Column:
        return as_column(value)
