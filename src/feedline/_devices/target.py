"""What all frameworks share."""

import abc
import copy
import importlib
import numbers
from collections.abc import MutableMapping, Sequence
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from feedline import _checks, _tree
from feedline._extras import require

_FRAMEWORKS = ("torch", "jax", "tensorflow", "numpy")
# A Transformers model needs these as Python's own values. They go by name, so that they outlast a function or a cache.
_PYTHON_KEYWORDS = frozenset({"use_cache", "max_length_q", "max_length_k"})


class Target(abc.ABC):
    """`send` may run ahead in another thread. `receive` then runs in the consumer's."""

    copies = False  # to a device, so that sending ahead gains something
    converts = True  # if not, NumPy's arrays, numbers and the types of mappings stay as they are
    joins_ranks = False  # the elements of all ranks become one array

    def check_shards(self, shards: Sequence[Sequence[int]]) -> None:  # noqa: B027
        """Gets the number of ranks and the rank of each `shard`."""

    def for_epoch(self) -> Self:
        """Settles what depends on the consumer's thread, such as its current device."""
        return self

    @abc.abstractmethod
    def dense(self, array: NDArray[Any], field: str) -> Any: ...

    @abc.abstractmethod
    def sparse(self, matrix: Any, field: str) -> Any: ...

    def own(self, value: Any) -> Any:
        """A value of the framework's own, moved; None for any other."""
        return None

    def foreign(self, value: Any) -> Any:
        """For what is neither numbers nor a container."""
        return value

    def send(self, element: Any) -> Any:
        return self._converted(element, "the element")

    def receive(self, sent: Any) -> Any:
        return sent

    def _converted(self, value: Any, field: str) -> Any:
        if (moved := self.own(value)) is not None:
            return moved
        if isinstance(value, np.ndarray | np.generic | numbers.Number) or _is_list_of_numbers(value):
            if not self.converts:
                return value
            array = np.asarray(value)
            if array.dtype.kind not in "biufc" and array.dtype.name != "bfloat16":
                return value
            usable = array.flags.c_contiguous and array.flags.writeable and array.dtype.isnative
            return self.dense(array if usable else array.astype(array.dtype.newbyteorder("="), order="C"), field)
        if _tree.is_sparse(value):
            return self.sparse(value.tocsr(), field) if self.converts else value
        if isinstance(value, MutableMapping) and not self.converts:
            (result := copy.copy(value)).update({name: self._converted(item, field) for name, item in value.items()})
            return result
        if layout := _tree.layout_of(value):
            return layout.build(self._field(name, value[name]) for name in layout.names)
        if isinstance(value, list):
            return value if set(map(type, value)) <= {str, bytes} else [self._converted(v, field) for v in value]
        return self.foreign(value)

    def _field(self, name: Any, value: Any) -> Any:
        stays = name in _PYTHON_KEYWORDS and isinstance(value, int)
        return value if stays else self._converted(value, f"the field {name!r}")


def _is_list_of_numbers(value: Any) -> bool:
    return isinstance(value, list) and bool(value) and all(isinstance(item, numbers.Number) for item in value)


class _NumPy(Target):
    def dense(self, array: NDArray[Any], field: str) -> Any:
        return array

    def sparse(self, matrix: Any, field: str) -> Any:
        return matrix


def absent(device: object, framework: str, present: str) -> ValueError:
    return ValueError(f"{framework} has no device {str(device)!r} here; it has {present}")


def target_for(framework: str, device: Any) -> Target:
    if _checks.choice("framework", framework, _FRAMEWORKS) == "numpy":
        if device is not None and str(device) != "cpu":
            raise absent(device, "NumPy", "only 'cpu'")
        return _NumPy()
    require(framework, f"to({framework!r})")
    target: Target = importlib.import_module(f"feedline._devices.with_{framework}").target_on(device)
    return target
