"""What trainers do to a loader that is handed straight to them, and do not tell it. They are known by the call stack.

Here is one function for each thing that a trainer may ask of a `Dataset` or a `DataLoader`.
"""

from collections.abc import Iterator
from typing import Any

from feedline._runtime.trainers import with_hugging_face, with_lightning
from feedline._runtime.trainers.callers import Loader
from feedline._runtime.trainers.ranks import State, own_part
from feedline._runtime.trainers.with_hugging_face import measured

__all__ = ["attribute", "measured", "opened", "saved", "to_load"]


def opened(loader: Loader) -> Iterator[Any] | None:
    """What `iter()` gives in place of an epoch, if anything."""
    with_hugging_face.opened(loader)
    return with_lightning.opened()


def saved(loader: Loader) -> State:
    return with_lightning.saved(loader) or with_hugging_face.saved(loader._session.state(loader._root))


def to_load(state: Any) -> list[Any]:
    """This rank's part of it, unless it is loaded later."""
    return [] if with_lightning.loads_later() else [own_part(with_hugging_face.to_load(state))]


def attribute(loader: Loader, name: str, otherwise: Any) -> Any:
    """One that torch's loader has."""
    stand_in = with_hugging_face.for_skipping(loader)
    return otherwise(name) if stand_in is None else getattr(stand_in, name)
