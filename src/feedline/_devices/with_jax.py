"""JAX, on a device or by a `Sharding`."""

import math
import warnings
from collections.abc import Sequence
from typing import Any

import jax
import numpy as np
from numpy.typing import NDArray

from feedline._devices.target import Target, absent


def _narrowed(array: NDArray[Any], field: str) -> NDArray[Any]:
    """To the type that JAX would give it, which has 32 bits unless `jax_enable_x64` is set."""
    dtype = jax.dtypes.canonicalize_dtype(array.dtype)
    if dtype == array.dtype:
        return array
    with np.errstate(over="ignore"):
        narrow = array.astype(dtype)
    if (lost := narrow != array if dtype.kind in "iu" else np.isinf(narrow) & np.isfinite(array)).any():
        raise OverflowError(f"{field} has {array[lost].flat[0]}, which does not fit JAX's {dtype}; set jax_enable_x64")
    return narrow


def _rows_by_process(sharding: Any) -> dict[int, tuple[Any, ...]]:
    """Which slices of an array each process holds."""
    rows: dict[int, set[Any]] = {}
    shape = (sharding.num_devices,) * max(len(getattr(sharding, "spec", ())), 1)
    for device, index in sharding.devices_indices_map(shape).items():
        rows.setdefault(device.process_index, set()).add(tuple(part.start or 0 for part in index))
    return {process: tuple(sorted(starts)) for process, starts in rows.items()}


class _Jax(Target):
    def __init__(self, place: Any, given: Any) -> None:
        self._place, self._given = place, given
        is_cpu = not isinstance(place, jax.sharding.Sharding) and (place or jax.local_devices()[0]).platform == "cpu"
        self.copies = not is_cpu
        self.joins_ranks = isinstance(place, jax.sharding.Sharding) and not place.is_fully_addressable

    def check_shards(self, shards: Sequence[Sequence[int]]) -> None:
        """JAX takes on trust that processes which hold the same rows of an array are given the same."""
        if not self.joins_ranks or not shards:
            return
        parts = _rows_by_process(self._place)
        distinct = sorted(set(parts.values()))
        ranks, own = math.prod(count for count, _ in shards), distinct.index(parts[jax.process_index()])
        if len(distinct) == len(parts) or ranks == 1:
            return
        advice = f"on this process, write shard({len(distinct)}, {own})"
        if ranks != len(distinct):
            raise ValueError(
                f"the sharding has {len(parts)} processes hold {len(distinct)} different parts of a batch, but the "
                f"dataset has {ranks} shards, so replicas would get different rows; {advice}"
            )
        if len(shards) == 1 and shards[0][1] != own:
            warnings.warn(f"processes that are replicas in the sharding need the same shard; {advice}", stacklevel=2)

    def __reduce__(self) -> tuple[Any, ...]:
        return target_on, (self._given,)

    def dense(self, array: NDArray[Any], field: str) -> Any:
        array = _narrowed(array, field)
        if self.joins_ranks:
            return jax.make_array_from_process_local_data(self._place, array)
        return jax.device_put(array, self._place, may_alias=True)

    def sparse(self, matrix: Any, field: str) -> Any:
        from jax.experimental.sparse import BCSR

        if isinstance(self._place, jax.sharding.Sharding):
            raise TypeError(f"{field} is sparse, and JAX cannot shard that; make it dense in a map")
        parts = tuple(self.dense(part, field) for part in (matrix.data, matrix.indices, matrix.indptr))
        return BCSR(parts, shape=matrix.shape)


def target_on(device: Any) -> Target:
    if device is None or isinstance(device, jax.Device | jax.sharding.Sharding):
        return _Jax(device, device)
    if not isinstance(device, str):
        raise TypeError(f"device must be a name such as 'gpu:0', a jax.Device or a Sharding, not {device!r}")
    platform, _, number = device.partition(":")
    try:
        return _Jax(jax.local_devices(backend=platform)[int(number or 0)], device)
    except (RuntimeError, IndexError, ValueError) as error:
        raise absent(device, "JAX", str(jax.local_devices())) from error
