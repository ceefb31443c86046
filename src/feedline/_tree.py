"""Elements as trees: dicts and tuples are branches, and everything else is a leaf."""

import sys
from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import Any, NamedTuple


class Layout(NamedTuple):
    """The kind of a branch and the names of its fields. A tuple's fields are numbered."""

    kind: type
    names: tuple[Any, ...]

    def build(self, values: Iterable[Any]) -> Any:
        if self.kind is dict:
            return dict(zip(self.names, values, strict=True))
        return tuple(values) if self.kind is tuple else self.kind(*values)

    def matches(self, other: "Layout | None") -> bool:
        return other is not None and self.kind is other.kind and set(self.names) == set(other.names)

    def __str__(self) -> str:
        return f"the fields {list(self.names)}" if self.kind is dict else f"a tuple of {len(self.names)}"


def layout_of(value: Any) -> Layout | None:
    if isinstance(value, tuple):
        return Layout(type(value) if hasattr(value, "_fields") else tuple, tuple(range(len(value))))
    if isinstance(value, dict | Mapping) and not is_sparse(value):
        return Layout(dict, tuple(value))
    return None


def map_leaves(function: Callable[[Any], Any], value: Any) -> Any:
    layout = layout_of(value)
    if layout is None:
        return function(value)
    return layout.build(map_leaves(function, value[name]) for name in layout.names)


def leaves(value: Any) -> Iterator[Any]:
    layout = layout_of(value)
    if layout is None:
        yield value
    else:
        for name in layout.names:
            yield from leaves(value[name])


def leaves_by_path(value: Any, path: tuple[Any, ...] = ()) -> Iterator[tuple[tuple[Any, ...], Any]]:
    if layout := layout_of(value):
        for name in layout.names:
            yield from leaves_by_path(value[name], (*path, name))
    else:
        yield path, value


def is_sparse(value: Any) -> bool:
    sparse = sys.modules.get("scipy.sparse")  # nothing is sparse unless someone has imported it
    return hasattr(value, "tocsr") and sparse is not None and bool(sparse.issparse(value))


def is_torch_sparse(value: Any) -> bool:
    return type(value).__module__.startswith("torch") and str(getattr(value, "layout", "")).startswith("torch.sparse")


def is_pil_image(value: Any) -> bool:
    module = sys.modules.get("PIL.Image")
    return module is not None and isinstance(value, getattr(module, "Image", ()))
