"""Several views of each image, from one decode."""

from __future__ import annotations

import threading
from collections.abc import Hashable, Mapping, Sequence
from typing import Any

import numpy as np

from feedline._budget import budget
from feedline._columns.collate import BatchField
from feedline._columns.columns import Choice, Column, Fields, Objects
from feedline._columns.context import TaskContext
from feedline._columns.keys import Indices, Keys, fold, fold_each
from feedline.image._clips import Clips
from feedline.image._job import run_views
from feedline.image._normalize import Normalize
from feedline.image._pictures import Pictures
from feedline.image._steps import StepTransform
from feedline.image._transform import ImageTransform
from feedline.spec import TensorSpec
from feedline.transform import Transform

Steps = Sequence[Transform]


class _Group:
    """The fields are asked for one after the other. The first has all made, and the others find theirs waiting."""

    def __init__(self, fields: Mapping[str, list[Pictures]], stacked: set[str]) -> None:
        self.fields, self.stacked = fields, stacked
        self._waiting: dict[int, tuple[bytes, dict[str, Any]]] = {}  # by thread

    def __reduce__(self) -> tuple[Any, ...]:
        return _Group, (self.fields, self.stacked)

    def shape(self, name: str) -> tuple[int, int, int] | None:
        """Of all that field's views, if it is known."""
        shapes = {(size, channels) for size, channels in (one.known_shape() for one in self.fields[name])}
        size, channels = shapes.pop()
        return (*size, channels) if size and channels and not shapes else None

    def made(self, name: str, rows: Indices, context: TaskContext) -> Any:
        """A batch if the field's shape is known, and otherwise a list. Each is given out once."""
        key, results = self._waiting.get(threading.get_ident(), (b"", {}))
        if key != rows.tobytes() or name not in results:
            results = context.timed("decode + views", self._make, rows, context)
            self._waiting[threading.get_ident()] = rows.tobytes(), results
        return results.pop(name)

    def _make(self, rows: Indices, context: TaskContext) -> dict[str, Any]:
        jobs, batches = list[Any](), dict[str, Any]()
        for name, views in self.fields.items():
            recipe = views[0].recipe
            if shape := self.shape(name):
                batches[name] = context.pool.empty((len(rows), len(views), *recipe.shape(*shape)), recipe.dtype)
            for number, view in enumerate(views):
                job = view.take(rows).job(context, has_inputs=not jobs)
                jobs.append((job, shape, batches[name][:, number] if shape else None))
        made, results = iter(run_views(jobs)), {}
        for name, views in self.fields.items():
            own = [next(made) for _ in views]
            if name in batches:
                results[name] = batches[name] if name in self.stacked else batches[name][:, 0]
            else:
                results[name] = (
                    [_stacked(name, row) for row in zip(*own, strict=True)] if name in self.stacked else own[0]
                )
                budget.spend(sum(one.nbytes for one in results[name]))
        return results


def _stacked(name: str, views: Sequence[Any]) -> Any:
    if len(shapes := {view.shape for view in views}) > 1:
        raise ValueError(f"the views in {name!r} are stacked, so they need one shape, not {sorted(shapes)}")
    return np.stack(views)


class _View(Column):
    def __init__(self, group: _Group, name: str, rows: Indices) -> None:
        self._group, self._name, self._rows = group, name, rows

    def __len__(self) -> int:
        return len(self._rows)

    def take(self, rows: Choice) -> _View:
        return _View(self._group, self._name, self._rows[rows])

    def values(self, context: TaskContext) -> list[Any]:
        return list(self._group.made(self._name, self._rows, context)) if len(self) else []

    def stack(self, context: TaskContext, place: BatchField) -> Any:
        if self._group.shape(self._name):
            return self._group.made(self._name, self._rows, context)
        return super().stack(context, place)

    def spec(self, context: TaskContext) -> TensorSpec:
        views = self._group.fields[self._name]
        spec = views[0].take(self._rows).spec(context)
        return TensorSpec((len(views), *spec.shape), spec.dtype) if self._name in self._group.stacked else spec


class _Views(ImageTransform):
    def __init__(self, recipes: Mapping[str, Any]) -> None:
        super().__init__("views", ", ".join(f"{name}={recipe!r}" for name, recipe in recipes.items()))
        self._stacked = {name for name, recipe in recipes.items() if _is_several(recipe)}
        self._chains = {
            name: [_chain(one) for one in (recipe if name in self._stacked else [recipe])]
            for name, recipe in recipes.items()
        }
        self.is_random = any(one.is_random for chains in self._chains.values() for chain in chains for one in chain)

    def _default_field(self, fields: Fields) -> Hashable:
        return None

    def _apply(self, column: Column, keys: Keys, origins: Indices, context: TaskContext) -> Column:
        others: dict[Any, Column] = {}
        if isinstance(column, Fields):
            if column.layout.kind is not dict:
                raise TypeError(f"views adds fields by name, so it needs dicts and not {column.layout}")
            others = dict(column.columns)
            column = others.pop(super()._default_field(column))
        source, fields = self._pictures(column, origins, context), {}
        if isinstance(source, Clips):  # decoded once, whole
            source = self._pictures(Objects(source.values(context)), origins, context)
        for name, chains in self._chains.items():
            if name in others:
                raise ValueError(f"views adds the field {name!r}, which the elements have already")
            by_view = (fold_each(fold(*name.encode(), number), keys) for number in range(len(chains)))
            fields[name] = [_through(source, *pair, origins, context) for pair in zip(chains, by_view, strict=True)]
            if len({(one.recipe.dtype, one.recipe.shape(*"hwc")) for one in fields[name]}) > 1:
                raise ValueError(f"the views in {name!r} are stacked, so they need one type and layout")
        if isinstance(source, Clips):
            made = {name: self._of_clips(name, views, context) for name, views in fields.items()}
            return Fields(dict, made | others, len(keys))
        group = _Group(fields, self._stacked)
        return Fields(dict, {name: _View(group, name, np.arange(len(keys))) for name in fields} | others, len(keys))

    def _of_clips(self, name: str, views: list[Pictures], context: TaskContext) -> Column:
        if name not in self._stacked:
            return views[0]
        return Objects([_stacked(name, row) for row in zip(*(view.values(context) for view in views), strict=True)])


def _through(source: Pictures, chain: Steps, keys: Keys, origins: Indices, context: TaskContext) -> Pictures:
    column: Column = source
    for number, transform in enumerate(chain):
        column = transform._apply(column, fold_each(fold(number), keys), origins, context)
    if not isinstance(column, Pictures) or column.inputs is not source.inputs:
        raise TypeError("in views, normalize takes only uint8 images; normalize the views afterwards")
    return column


def _is_several(recipe: Any) -> bool:
    return isinstance(recipe, list) and bool(recipe) and all(isinstance(one, tuple | list) for one in recipe)


def _chain(recipe: Any) -> Steps:
    chain = list(recipe) if isinstance(recipe, tuple | list) else [recipe]
    for number, transform in enumerate(chain):
        if not isinstance(transform, StepTransform | Normalize) or transform._step_kind == "resize_to_bucket":
            raise TypeError(f"views takes built-in transforms of one image's pixels, not {transform!r}")
        for earlier in chain[:number]:
            transform._check_after(earlier)
    return chain


def views(**recipes: Transform | Steps | list[Steps]) -> Transform:
    """Replaces the field `image` by several views of it, each with draws of its own. Each file is decoded once.

    Args:
        **recipes: For each new field, a tuple of built-in transforms. A list of tuples gives one field, stacked as
            (views, ...).

    Example:
        >>> large, small = ((fl.image.random_resized_crop(size), fl.image.random_flip()) for size in (8, 4))
        >>> sample = fl.image.apply(np.zeros((20, 30, 3), np.uint8), fl.image.views(whole=large, parts=[small] * 6))
        >>> sample["whole"].shape, sample["parts"].shape
        ((8, 8, 3), (6, 4, 4, 3))
    """
    if not recipes:
        raise TypeError("views needs at least one recipe, as in views(first=(crop, flip), second=(crop, blur))")
    return _Views(recipes)
