"""Objects in anonymous shared memory: a pickle, with the data of its arrays beside it.

Anonymous memory is not limited by the size of /dev/shm, and is freed by the kernel however its users end. Messages
only ever pass between a process and its own workers.
"""

from __future__ import annotations

import contextlib
import io
import mmap
import os
import pickle
import struct
import sys
import tempfile
import traceback
import weakref
from collections.abc import Iterator, Sequence
from typing import Any

import cloudpickle
import numpy as np
from numpy.typing import NDArray

from feedline import _memory
from feedline._memory import ALIGNMENT, Pool
from feedline._ops.stream import ConsumerOnly

_COUNT = struct.Struct("<Q")
_SMALLEST_SHARED_IN_PLAN = 1024

# A class that went to a worker by value must come back as itself: unpickling a copy would overwrite its methods.
_sent_classes: weakref.WeakValueDictionary[int, type] = weakref.WeakValueDictionary()
_received_classes: weakref.WeakKeyDictionary[type, int] = weakref.WeakKeyDictionary()

forked = False  # whether this process is a forked worker


def new_file() -> io.FileIO:
    if hasattr(os, "memfd_create"):
        return io.FileIO(os.memfd_create("feedline"), "r+")
    return tempfile.TemporaryFile(buffering=0)


class _Packer(cloudpickle.Pickler):  # type: ignore[misc]
    def __init__(self, stream: io.BytesIO, buffers: list[pickle.PickleBuffer], for_plan: bool) -> None:
        super().__init__(stream, 5, buffer_callback=buffers.append)
        self._for_plan = for_plan
        self.classes: dict[int, type] = {}

    def reducer_override(self, value: Any) -> Any:
        if isinstance(value, np.ndarray):
            return self._reduce_array(value)
        if isinstance(value, type):
            if value in _received_classes:
                return _sent_class, (_received_classes[value],)
            if forked and getattr(sys.modules.get(value.__module__), value.__qualname__, None) is value:
                return NotImplemented  # by its name, which the parent knows too
            reduced = super().reducer_override(value)
            if reduced is not NotImplemented and value.__module__ != "builtins":
                self.classes[id(value)] = _sent_classes[id(value)] = value
            return reduced
        if isinstance(value, ConsumerOnly):
            return type(None), ()
        if isinstance(value, BaseException) and not self._for_plan:
            return _reduce_error(value)
        if type(value) is getattr(sys.modules.get("torch"), "Tensor", None):
            return _reduce_torch_tensor(value)
        return super().reducer_override(value)

    def _reduce_array(self, array: NDArray[Any]) -> Any:
        if self._for_plan and (mapped := _reduce_mapped(array)):
            return mapped
        small = array.nbytes < (_SMALLEST_SHARED_IN_PLAN if self._for_plan else 0)
        if small or type(array) not in (np.ndarray, np.memmap) or array.dtype.hasobject or not array.itemsize:
            return NotImplemented
        if array.dtype.kind == "T":
            return NotImplemented
        data = _memory.bytes_of(np.ascontiguousarray(array))
        # pickle would mark the copy of a read-only array as read-only too.
        data = data if data.flags.writeable or self._for_plan else data.copy()
        return _array_over, (pickle.PickleBuffer(data.data), array.dtype, array.shape)


def _sent_class(token: int) -> type:
    return _sent_classes[token]


def _array_over(buffer: Any, dtype: np.dtype[Any], shape: tuple[int, ...]) -> NDArray[Any]:
    return np.ndarray(shape, dtype, buffer)


def _reduce_mapped(array: NDArray[Any]) -> Any:
    """A view of a file travels as its name."""
    owner: Any = array
    while isinstance(owner.base, np.ndarray):
        owner = owner.base
    if not (isinstance(owner, np.memmap) and owner.filename and owner.mode != "c" and os.path.exists(owner.filename)):
        return None
    with contextlib.suppress(OSError), open("/proc/self/maps", "rb") as maps:
        if os.fsencode(os.path.realpath(owner.filename)) + b" (deleted)" in maps.read():
            return None  # the name now belongs to another file
    offset = owner.offset + array.ctypes.data - owner.ctypes.data
    return _map_again, (os.fspath(owner.filename), offset, array.dtype, array.shape, array.strides)


def _map_again(path: str, offset: int, dtype: Any, shape: Any, strides: Any) -> NDArray[Any]:
    return np.ndarray(shape, dtype, np.memmap(path, mode="r"), offset, strides)


def _reduce_torch_tensor(tensor: Any) -> Any:
    try:
        return _torch_tensor_over, (tensor.numpy(),)
    except (TypeError, RuntimeError):  # NumPy has no such dtype or layout, or it needs gradients
        return NotImplemented


def _torch_tensor_over(array: NDArray[Any]) -> Any:
    import torch

    return torch.from_numpy(array)


def _reduce_error(error: BaseException) -> Any:
    """Plain pickling loses an exception's cause and traceback, and fails for many with their own `__init__`."""
    state = {name: value for name, value in vars(error).items() if _travels(value)}
    if error.__traceback__:
        where = "".join(traceback.format_tb(error.__traceback__)).rstrip()
        state["__notes__"] = [*state.get("__notes__", ()), f"raised in a worker process, at:\n{where}"]
    arguments = error.__reduce__()[1] if isinstance(error, OSError) and error.filename else error.args
    arguments = tuple(argument if _travels(argument) else repr(argument) for argument in arguments)
    return _rebuild_error, (type(error), arguments, state, error.__cause__)


def _travels(value: Any) -> bool:
    try:
        pickle.loads(cloudpickle.dumps(value))
    except Exception:
        return False
    return True


def _rebuild_error(kind: type[BaseException], arguments: Any, state: Any, cause: BaseException | None) -> BaseException:
    error = kind.__new__(kind, *arguments)
    next(base for base in kind.__mro__ if base.__module__ == "builtins").__init__(error, *arguments)  # type: ignore[misc]
    vars(error).update(state)
    error.__cause__ = cause
    return error


def _offsets(sizes: Sequence[int]) -> Iterator[int]:
    offset = _COUNT.size * (len(sizes) + 1)
    for size in sizes:
        offset += -offset % ALIGNMENT
        yield offset
        offset += size


def pack(value: Any, for_plan: bool = False) -> list[memoryview]:
    stream, buffers = io.BytesIO(), list[pickle.PickleBuffer]()
    packer = _Packer(stream, buffers, for_plan)
    packer.dump(value)
    packer.dump(dict(packer.classes) if for_plan else {})
    return [stream.getbuffer(), *(buffer.raw() for buffer in buffers)]


def write(file: io.FileIO, value: Any, for_plan: bool = False) -> None:
    parts = pack(value, for_plan)
    sizes = [len(part) for part in parts]
    head = memoryview(struct.pack(f"<{len(sizes) + 1}Q", len(sizes), *sizes))
    try:
        for part, offset in [(head, 0), *zip(parts, _offsets(sizes), strict=True)]:
            while part:
                done = os.pwrite(file.fileno(), part, offset)
                part, offset = part[done:], offset + done
    except OSError as error:
        problem = f"no room for {sum(sizes):,} bytes of shared memory ({error.strerror})"
        raise OSError(error.errno, f"{problem}; use smaller batches, or executor='threads'") from error


def _layout(file: io.FileIO) -> list[tuple[int, int]]:
    (count,) = _COUNT.unpack(os.pread(file.fileno(), _COUNT.size, 0))
    sizes = struct.unpack(f"<{count}Q", os.pread(file.fileno(), count * _COUNT.size, _COUNT.size))
    return list(zip(_offsets(sizes), sizes, strict=True))


def unpack(parts: Sequence[Any]) -> Any:
    unpickler = pickle.Unpickler(io.BytesIO(parts[0]), buffers=parts[1:])
    value = unpickler.load()
    _received_classes.update({kind: token for token, kind in unpickler.load().items()})
    return value


def read(file: io.FileIO, pool: Pool) -> Any:
    """Copies arrays out, so that the file can be used again and a kept batch holds no descriptor or mapping."""
    parts = []
    for offset, size in _layout(file):
        parts.append(pool.empty((size,), np.dtype(np.uint8)))
        done = 0
        while done < size:
            done += os.preadv(file.fileno(), [parts[-1][done:].data], offset + done)
    return unpack(parts)


def map_in(file: io.FileIO) -> Any:
    """Arrays stay in the file, which all workers share; one that is written to is copied by the kernel."""
    memory = memoryview(mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_COPY))
    return unpack([memory[offset : offset + size] for offset, size in _layout(file)])
