"""torch. To a GPU, a batch is staged in pinned memory and copied on a stream of their own."""

from __future__ import annotations

import functools
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch.nn.utils.rnn import PackedSequence
from torch.utils.data._utils.pin_memory import pin_memory

from feedline._devices.target import Target, absent

_CPU = torch.device("cpu")


class _Torch(Target):
    def __init__(self, device: torch.device | None, converts: bool, pins: bool) -> None:
        self.device, self.converts, self._pins = device, converts, pins
        self.copies = device not in (None, _CPU)

    def dense(self, array: NDArray[Any], field: str) -> Any:
        if array.dtype.name == "bfloat16":  # torch knows only NumPy's own types
            return self.moved(torch.from_numpy(array.view(np.uint16)).view(torch.bfloat16))
        return self.moved(torch.from_numpy(array))

    def sparse(self, matrix: Any, field: str) -> Any:
        if not matrix.has_canonical_format:
            matrix = matrix.copy()
            matrix.sum_duplicates()
        rows, columns, values = (self.dense(part, field) for part in (matrix.indptr, matrix.indices, matrix.data))
        return torch.sparse_csr_tensor(
            rows, columns, values, matrix.shape, device=values.device, check_invariants=False
        )

    def moved(self, tensor: torch.Tensor) -> torch.Tensor:
        return tensor.to(self.device) if self.copies or not self.converts else tensor

    def own(self, value: Any) -> Any:
        if isinstance(value, PackedSequence):  # its batch sizes must stay on the CPU
            return PackedSequence(self.own(value.data), value.batch_sizes, *map(self.own, value[2:]))
        return self.moved(value) if isinstance(value, torch.Tensor) else None

    def send(self, element: Any) -> Any:
        return super().send(pin_memory(element) if self._pins else element)  # type: ignore[no-untyped-call]

    def foreign(self, value: Any) -> Any:
        return value.to(self.device) if self.device and not self.converts and hasattr(value, "to") else value


@functools.cache
def _copying_stream(device: torch.device) -> Any:
    """One for each device, because torch keeps freed memory by stream."""
    return torch.cuda.Stream(device)  # type: ignore[no-untyped-call]


def strided_parts(tensor: torch.Tensor) -> list[torch.Tensor]:
    """The tensors that hold its memory."""
    if tensor.layout == torch.sparse_coo:
        return [tensor._indices(), tensor._values()]
    if tensor.layout in (torch.sparse_csr, torch.sparse_bsr):
        return [tensor.crow_indices(), tensor.col_indices(), tensor.values()]
    if tensor.layout in (torch.sparse_csc, torch.sparse_bsc):
        return [tensor.ccol_indices(), tensor.row_indices(), tensor.values()]
    return [tensor.values() if tensor.is_nested else tensor]


class _Cuda(_Torch):
    """Only the batch that is being sent is pinned, and torch keeps that memory for the next."""

    def __init__(self, device: torch.device, converts: bool, stream: Any = None) -> None:
        super().__init__(device, converts, pins=False)
        self._stream, self._copied = stream, None
        self._sending: list[torch.Tensor] = []
        self._has_objects = False

    def for_epoch(self) -> _Cuda:
        index = torch.cuda.current_device() if self.device is None or self.device.index is None else self.device.index
        return _Cuda(device := torch.device("cuda", index), self.converts, _copying_stream(device))

    def moved(self, tensor: torch.Tensor) -> torch.Tensor:
        staged = tensor.is_cpu and tensor.layout == torch.strided and not tensor.is_nested and not tensor.is_pinned()
        # Without a copy of our own, the memory may be used again as soon as this returns, so the move must be over.
        moved = tensor.pin_memory().to(self.device, non_blocking=True) if staged else tensor.to(self.device)
        self._sending += strided_parts(moved)
        return moved

    def foreign(self, value: Any) -> Any:
        self._has_objects |= not self.converts and hasattr(value, "to")
        return value

    def send(self, element: Any) -> Any:
        if self._copied is not None:
            self._copied.synchronize()  # which frees the pinned copies of the batch before
        self._sending, self._has_objects = [], False
        with torch.cuda.device(self.device), torch.cuda.stream(self._stream):
            sent, self._copied = super().send(element), self._stream.record_event()
        tensors, self._sending = self._sending, []
        return sent, tensors, self._copied, self._has_objects

    def receive(self, sent: Any) -> Any:
        element, tensors, copied, has_objects = sent
        stream = torch.cuda.current_stream(self.device)
        stream.wait_event(copied)
        for tensor in tensors:
            tensor.record_stream(stream)  # so that its memory is not given to a later copy while a step reads it
        # An object with a `to` of its own hides its tensors, so it moves on the consumer's stream.
        return _Torch(self.device, converts=False, pins=False).send(element) if has_objects else element


def device_of(device: Any) -> torch.device:
    """A GPU without a number stays so: it means the one that is current when an epoch starts."""
    try:
        is_number = isinstance(device, int | np.integer)
        chosen = torch.device("cuda", int(device)) if is_number else torch.device(device or "cpu")
    except (RuntimeError, TypeError) as error:
        raise ValueError(f"{device!r} is not a device of torch's, such as 'cpu' or 'cuda:0'") from error
    if chosen.type == "cuda":
        if (chosen.index or 0) >= (count := torch.cuda.device_count()):
            lacking = ", and no CUDA in its build" * (not torch.version.cuda)
            raise absent(chosen, "torch", f"{count} CUDA devices{lacking}")
        return chosen
    try:
        torch.empty(0, device=chosen)
    except (RuntimeError, AssertionError, ImportError) as error:
        raise absent(chosen, "torch", "no working backend of that kind") from error
    return chosen


def target_on(device: Any, converts: bool = True, pins: bool = False) -> Target:
    """Unless it `converts`, it moves tensors alone, and only if there is a device."""
    chosen = device_of(device) if converts or device is not None else None
    return _Cuda(chosen, converts) if chosen and chosen.type == "cuda" else _Torch(chosen, converts, pins)
