"""`map` and `random_map`."""

from __future__ import annotations

import inspect
from collections.abc import Callable, Hashable, Sequence
from typing import Any

import numpy as np

from feedline import _checks
from feedline._columns.batched import as_batch, as_rows, call_batched, from_rows
from feedline._columns.chunk import Chunk
from feedline._columns.collate import BatchField
from feedline._columns.columns import Choice, Column, Fields, Objects, as_column
from feedline._columns.context import TaskContext
from feedline._columns.joining import edit_naming, fields_of
from feedline._columns.keys import Indices, Keys, child_keys
from feedline._ops.foreign import guarded
from feedline._ops.node import Node
from feedline._ops.stage import Reorder, Stage, call_each, function_name
from feedline.transform import BatchTransform, Transform

_OF_TRANSFORMS = tuple(f"feedline.{name}" for name in ("audio", "image", "table", "text", "video"))


class FieldMap(Stage):
    """Changes the element, or one field of it."""

    field: Hashable
    into: Hashable

    def change(self, column: Column, keys: Keys, origins: Indices, context: TaskContext) -> Column:
        raise NotImplementedError

    def field_in(self, part: Column) -> Hashable:
        return self.field

    def apply(self, chunk: Chunk, context: TaskContext) -> Chunk:
        def edit(part: Column, rows: Choice) -> Column:
            field = self.field_in(part)
            target = field if self.into is None else self.into
            if target is None:
                return self.change(part, chunk.keys[rows], chunk.origins[rows], context)
            fields = fields_of(part, self.label())
            source = fields if field is None else fields.field(field)
            source = source if target == field else source.borrow()
            return fields.with_field(target, self.change(source, chunk.keys[rows], chunk.origins[rows], context))

        return chunk.holding(edit_naming(chunk.data, edit, BatchField.of(chunk.origins, context)))

    def _label(self, subject: str, **more: Any) -> str:
        named = {**more, "field": self.field, "into": self.into}
        return f"{self.name}({subject}{''.join(f', {k}={v!r}' for k, v in named.items() if v is not None)})"


class Map(FieldMap):
    name = "map"
    runs_user_code = True
    function: Callable[..., Any]

    def label(self) -> str:
        return self._label(function_name(self.function))

    def content_entry(self) -> Any:
        return self._label("function")

    def apply(self, chunk: Chunk, context: TaskContext) -> Chunk:
        if self.field is None and self.into is None:
            return chunk.holding(self.change(chunk.data, chunk.keys, chunk.origins, context))
        return super().apply(chunk, context)

    def call(self, values: list[Any], keys: Keys, origins: Indices, context: TaskContext) -> list[Any]:
        return call_each(self.function, values, origins, self, context)

    def change(self, column: Column, keys: Keys, origins: Indices, context: TaskContext) -> Column:
        results = self.call(column.values(context), keys, origins, context)
        return Objects([as_batch(result, context) for result in results] if self.traits.batch_depth else results)


class BatchedMap(Map):
    @property
    def batched(self) -> bool:
        return True

    def label(self) -> str:
        return self._label(function_name(self.function), batched=True)

    def content_entry(self) -> Any:
        return self._label("function", batched=True)

    def change(self, column: Column, keys: Keys, origins: Indices, context: TaskContext) -> Column:
        def mapped(rows: slice) -> Column:
            return from_rows(self.function(as_rows(column.take(rows), context)), len(keys[rows]))

        return call_batched(mapped, self.label(), origins, context)


class RandomMap(Map):
    name = "random_map"
    seed: int

    @property
    def is_random(self) -> bool:
        return True

    def label(self) -> str:
        return self._label(function_name(self.function), seed=self.seed)

    def order_entry(self, inputs: list[Any]) -> dict[str, Any]:
        return {"op": self.name, "seed": self.seed}

    def call(self, values: list[Any], keys: Keys, origins: Indices, context: TaskContext) -> list[Any]:
        pairs = list(zip(values, self.stage_keys(keys, self.seed).tolist(), strict=True))
        return call_each(self._call_seeded, pairs, origins, self, context)

    def _call_seeded(self, pair: tuple[Any, int]) -> Any:
        return self.function(pair[0], np.random.Generator(np.random.PCG64(pair[1])))


class TransformMap(FieldMap):
    name = "map"
    transform: Transform

    @property
    def is_random(self) -> bool:
        return self.transform.is_random

    def label(self) -> str:
        return self._label(repr(self.transform))

    @property
    def defers(self) -> bool:
        return self.transform._defers and not self.above.batch_depth

    @property
    def batched(self) -> bool:
        return self.transform._is_batched and not self.above.batch_depth

    def fused_with(self) -> Stage | None:
        node, field = self.upstream, self.field
        while self.defers and isinstance(node, Reorder | Stage):
            if isinstance(node, FieldMap):
                written = node.field if node.into is None else node.into
                if node.defers and (written or "image") == (field or "image"):
                    return node
                if node.field in (None, field or "image") and not node.defers:
                    break
            elif isinstance(node, Stage) and not node.cheap:
                break
            node = node.upstream
        return None

    def field_in(self, part: Column) -> Hashable:
        return self.transform._default_field(part) if self.field is None and isinstance(part, Fields) else self.field

    def change(self, column: Column, keys: Keys, origins: Indices, context: TaskContext) -> Column:
        keys = self.stage_keys(keys) if self.is_random else keys
        if not self.traits.batch_depth or isinstance(self.transform, BatchTransform):
            return self.transform._apply(column, keys, origins, context)
        return Objects(
            [self._on_batch(*row, context) for row in zip(column.values(context), keys, origins, strict=True)]
        )

    def _on_batch(self, batch: Any, key: np.uint64, origin: Indices, context: TaskContext) -> Any:
        samples = as_column(batch)
        keys = child_keys(np.full(len(samples), key), np.arange(len(samples)))
        try:
            results = self.transform._apply(samples, keys, np.tile(origin, (len(samples), 1)), context)
            return results.stack(context, BatchField(lambda row: f"row {row}"))
        except Exception as error:
            error.add_note(f"in {self.label()}, after batch: only the batch's first sample can be named")
            raise


def _check_takes_one(function: Any) -> None:
    """tf.data unpacks a tuple into the arguments."""
    if inspect.isfunction(function) and function.__code__.co_argcount - len(function.__defaults__ or ()) > 1:
        problem = f"map gives {function.__name__} one argument, the whole element, but it needs several"
        raise TypeError(f"{problem}; unpack the element inside it, pass field=, or use random_map for a generator")


def chain_maps(node: Node, transforms: Sequence[Any], field: Hashable, into: Hashable, batched: bool = False) -> Node:
    if not transforms:
        raise TypeError("map needs a function or a transform")
    for transform in transforms:
        if isinstance(transform, BatchTransform) and not node.traits.batch_depth:
            raise ValueError(f"{transform!r} {transform._works_on}, so put it after batch")
        if isinstance(transform, Transform):
            if isinstance(node, TransformMap) and (node.field if node.into is None else node.into) == field:
                transform._check_after(node.transform)
            node = TransformMap(node, field, into, transform)
        else:
            if isinstance(transform, tuple | list):
                raise TypeError("map takes its transforms one by one, so unpack these: map(*transforms)")
            _checks.function("each argument of map", transform)
            if isinstance(transform, type) and issubclass(transform, Transform):
                raise TypeError(f"call it to make the transform: {transform.__name__}(...)")
            if (module := str(getattr(transform, "__module__", ""))).startswith(_OF_TRANSFORMS):
                raise TypeError(f"call it to make the transform: {module.split('.')[1]}.{transform.__name__}(...)")
            _check_takes_one(transform)
            node = (BatchedMap if batched else Map)(node, field, into, guarded(transform))
        if into is not None:
            field, into = into, None
    return node
