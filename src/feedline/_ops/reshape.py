"""`rename`, `keep` and `as_tuple`, which move whole columns."""

from __future__ import annotations

from collections.abc import Hashable, Mapping
from typing import Any

from feedline._columns.chunk import Chunk
from feedline._columns.collate import BatchField
from feedline._columns.columns import Column, Fields, Objects
from feedline._columns.context import TaskContext
from feedline._columns.joining import edit_naming, fields_of
from feedline._ops.node import Probe
from feedline._ops.stage import Stage


class Reshape(Stage):
    cheap = True

    def reshape(self, fields: Fields) -> Column:
        raise NotImplementedError

    def _reshaped(self, column: Column, place: BatchField) -> Column:
        return edit_naming(column, lambda part, _: self.reshape(fields_of(part, self.name)), place)

    def apply(self, chunk: Chunk, context: TaskContext) -> Chunk:
        return chunk.holding(self._reshaped(chunk.data, BatchField.of(chunk.origins, context)))

    def spec(self, probe: Probe) -> Any:
        specs = Objects([self.upstream.spec(probe)])
        return self._reshaped(specs, BatchField(lambda _: "the first elements")).values(probe.context)[0]


class Rename(Reshape):
    name = "rename"
    new_names: Mapping[str, str]

    def parameters(self) -> dict[str, Any]:
        return dict(self.new_names)

    def reshape(self, fields: Fields) -> Column:
        if fields.layout.kind is not dict:
            raise TypeError(f"rename needs dicts, but the element is {fields.layout}")
        for old in self.new_names:
            if old not in fields.columns:
                raise KeyError(f"rename(old='new') found no field {old!r}: the element has {fields.layout}")
        columns = {self.new_names.get(name, name): column for name, column in fields.columns.items()}
        if len(columns) < len(fields.columns):
            raise ValueError(f"{self.label()} would give two of {fields.layout} one name; drop one with keep first")
        return Fields(dict, columns, len(fields))


class Pick(Reshape):
    names: tuple[Hashable, ...]

    def label(self) -> str:
        return f"{self.name}({', '.join(map(repr, self.names))})"


class Keep(Pick):
    name = "keep"

    def reshape(self, fields: Fields) -> Column:
        if fields.layout.kind is dict:
            return Fields(dict, {name: fields.field(name) for name in self.names}, len(fields))
        return Fields.numbered([fields.field(name) for name in self.names])


class AsTuple(Pick):
    name = "as_tuple"

    def reshape(self, fields: Fields) -> Column:
        columns = [fields.field(name) for name in self.names or fields.columns]
        return Fields.numbered([column.borrow() for column in columns] if len(set(columns)) < len(columns) else columns)


class OnlyField(Pick):
    name = "column"

    def reshape(self, fields: Fields) -> Column:
        return fields.field(self.names[0])
