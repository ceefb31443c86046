"""An n-dimensional block of aligned memory. NumPy does the arithmetic."""

from __future__ import annotations

import os
from collections.abc import Iterable, Iterator
from tokenize import TokenError
from typing import Any

import numpy as np
from numpy.lib.mixins import NDArrayOperatorsMixin
from numpy.typing import ArrayLike, DTypeLike, NDArray

from feedline import _checks, _memory, _tree
from feedline._devices.target import target_for
from feedline._storage.access import Access, StorageOptions
from feedline._storage.files import create_file
from feedline._storage.folder import local_file
from feedline.errors import DataError

__all__ = ["Tensor"]

_NUMERIC_KINDS = "biufc"


class Tensor(NDArrayOperatorsMixin):
    """Contiguous, writable, 64-byte aligned memory with a shape and a numeric dtype.

    Indexing and Python's operators follow NumPy. `np.asarray` and DLPack take it without a copy.

    Args:
        shape: Its sizes.
        dtype: Any numeric type of NumPy's.
        fill: The value of every item.

    Example:
        >>> np.asarray(fl.Tensor((2, 2), "int32", fill=7) + 1).tolist()
        [[8, 8], [8, 8]]
    """

    __slots__ = ("_array",)
    _array: NDArray[Any]

    def __init__(self, shape: int | Iterable[int], dtype: DTypeLike = "float32", fill: complex = 0) -> None:
        self._array = _allocate(_sizes(shape, least=0), np.dtype(dtype))
        self._array[...] = fill

    @classmethod
    def from_array(cls, a: ArrayLike) -> Tensor:
        """Makes a tensor with a copy of an array.

        Args:
            a: Anything that NumPy takes for an array of numbers.

        Example:
            >>> fl.Tensor.from_array([1, 2])
            Tensor([1, 2], shape=(2,), dtype='int64')
        """
        source = np.asarray(a)
        array = _allocate(source.shape, source.dtype)
        array[...] = source
        return cls._over(array)

    @classmethod
    def _over(cls, array: NDArray[Any]) -> Tensor:
        """Shares `array`'s memory, which must be aligned already."""
        tensor = cls.__new__(cls)
        tensor._array = array
        return tensor

    @property
    def shape(self) -> tuple[int, ...]:
        """The size of each axis."""
        return self._array.shape

    @property
    def dtype(self) -> np.dtype[Any]:
        """The type of its values."""
        return self._array.dtype

    @property
    def size(self) -> int:
        """The number of its values."""
        return self._array.size

    @property
    def device(self) -> str:
        """Where its memory is, by torch's name for the device."""
        return "cpu"

    @property
    def flat(self) -> NDArray[Any]:
        """A writable NumPy view with one linear index."""
        return self._array.reshape(-1)

    def at(self, *index: int) -> Any:
        """Gives one value.

        Args:
            *index: One for each axis. Each is checked, and none may be negative.

        Example:
            >>> int(fl.Tensor.from_array([[1, 2], [3, 4]]).at(1, 0))
            3
        """
        if len(index) != self._array.ndim:
            raise IndexError(f"a tensor of shape {self.shape} needs {self._array.ndim} indices, not {len(index)}")
        return self._array[self._checked(index)]

    def ptr(self, *index: int) -> int:
        """Gives the address of a value.

        Args:
            *index: As for `at`, but axes that are left out count as 0.

        Example:
            >>> fl.Tensor((2, 3)).ptr() % 64
            0
        """
        if len(index) > self._array.ndim:
            raise IndexError(f"a tensor of shape {self.shape} takes {self._array.ndim} indices, not {len(index)}")
        steps = zip(self._checked(index), self._array.strides, strict=False)
        return self._array.ctypes.data + sum(position * stride for position, stride in steps)

    def _checked(self, index: tuple[int, ...]) -> tuple[int, ...]:
        positions = tuple(_checks.integer("an index", position) for position in index)
        for axis, position in enumerate(positions):
            if not 0 <= position < self.shape[axis]:
                raise IndexError(f"index {position} is out of range for axis {axis} of size {self.shape[axis]}")
        return positions

    def __getitem__(self, index: Any) -> Any:
        return self._array[_unwrap(index)]

    def __setitem__(self, index: Any, value: Any) -> None:
        self._array[_unwrap(index)] = value

    def __len__(self) -> int:
        return len(self._array)

    def __iter__(self) -> Iterator[Any]:
        return iter(self._array)

    def __bool__(self) -> bool:
        return bool(self._array)

    def reshape(self, *shape: int | Iterable[int]) -> Tensor:
        """Gives a view of the same memory in another shape.

        Args:
            *shape: The sizes, of which one may be -1.

        Example:
            >>> fl.Tensor(6).reshape(2, -1).shape
            (2, 3)
        """
        return self._over(self._array.reshape(_sizes(shape[0] if len(shape) == 1 else shape, least=-1)))

    def resize(self, shape: int | Iterable[int], fill: complex = 0) -> Tensor:
        """Gives a new tensor that starts, in linear order, with as many of these values as fit.

        Args:
            shape: Its sizes.
            fill: The value of the rest.

        Example:
            >>> fl.Tensor.from_array([1, 2]).resize(3, fill=9).flat.tolist()
            [1, 2, 9]
        """
        result = Tensor(shape, self.dtype, fill)
        kept = min(self.size, result.size)
        result.flat[:kept] = self.flat[:kept]
        return result

    def copy(self) -> Tensor:
        """Gives a tensor with the same values in memory of its own.

        Example:
            >>> tensor = fl.Tensor(2)
            >>> tensor.copy().ptr() == tensor.ptr()
            False
        """
        return self.from_array(self._array)

    def add(self, other: ArrayLike) -> Tensor:
        """Gives the sums in a new tensor.

        Args:
            other: A scalar, or values of the same shape.

        Example:
            >>> fl.Tensor.from_array([1, 2]).add(10).flat.tolist()
            [11, 12]
        """
        return self.from_array(self._array + self._operand("add", other))

    def sub(self, other: ArrayLike) -> Tensor:
        """Gives the differences in a new tensor.

        Args:
            other: A scalar, or values of the same shape.

        Example:
            >>> fl.Tensor.from_array([5, 5]).sub([1, 2]).flat.tolist()
            [4, 3]
        """
        return self.from_array(self._array - self._operand("sub", other))

    def mul(self, other: ArrayLike) -> Tensor:
        """Gives the products in a new tensor.

        Args:
            other: A scalar, or values of the same shape.

        Example:
            >>> fl.Tensor.from_array([1, 2]).mul(3).flat.tolist()
            [3, 6]
        """
        return self.from_array(self._array * self._operand("mul", other))

    def div(self, other: ArrayLike) -> Tensor:
        """Gives the true quotients in a new tensor, with NaN where the divisor is zero.

        Args:
            other: A scalar, or values of the same shape.

        Example:
            >>> fl.Tensor.from_array([1, 1]).div([2, 0]).flat.tolist()
            [0.5, nan]
        """
        divisor = self._operand("div", other)
        with np.errstate(divide="ignore", invalid="ignore"):
            return self.from_array(np.where(divisor == 0, np.nan, self._array / divisor))

    def sqrt(self) -> Tensor:
        """Gives the square roots in a new tensor, with NaN where a real value is negative.

        Example:
            >>> fl.Tensor.from_array([4.0, -1.0]).sqrt().flat.tolist()
            [2.0, nan]
        """
        with np.errstate(invalid="ignore"):
            return self.from_array(np.sqrt(self._array))

    def _operand(self, method: str, other: Any) -> Any:
        if np.isscalar(other):
            return other
        array = np.asarray(other)
        if array.shape not in (self.shape, ()):
            raise ValueError(f"{method} needs a scalar or the shape {self.shape}, not {array.shape}")
        return array

    def to_device(self, device: Any) -> Tensor:
        """Gives this tensor on a device of torch's; itself, if it is there already.

        There it has DLPack, and other uses ask you to bring it back. This has not been run on a GPU.

        Args:
            device: Such as `"cuda"`.

        Example:
            >>> fl.Tensor(2).to_device("cpu").device
            'cpu'
        """
        if str(device) in ("cpu", "cpu:0"):
            return self
        target = target_for("torch", device).for_epoch()
        return _OnDevice(target.receive(target.send(self._array)), self.dtype)

    def from_device(self) -> Tensor:
        """Gives this tensor in host memory; itself, if it is there already.

        Example:
            >>> fl.Tensor(2).from_device().device
            'cpu'
        """
        return self

    def save(self, path: str | os.PathLike[str], *, storage_options: StorageOptions = None) -> None:
        """Writes a `.npy` file.

        Args:
            path: Its name or URL, to which nothing is added.
            storage_options: fsspec's options for URLs.

        Example:
            >>> fl.Tensor(3, fill=1).save("ones.npy")
            >>> np.load("ones.npy").tolist()
            [1.0, 1.0, 1.0]
        """
        with create_file(os.fspath(path), Access(storage_options)) as file:
            np.save(file, self._array, allow_pickle=False)

    @classmethod
    def load(cls, path: str | os.PathLike[str], *, storage_options: StorageOptions = None) -> Tensor:
        """Reads a `.npy` file of numbers. Nothing is unpickled.

        Args:
            path: Its name or URL.
            storage_options: fsspec's options for URLs.

        Example:
            >>> np.save("range.npy", np.arange(3))
            >>> fl.Tensor.load("range.npy").shape
            (3,)
        """
        access = Access(storage_options)
        try:
            # Mapping checks the header against the file's size before anything is allocated.
            return cls.from_array(np.lib.format.open_memmap(local_file(os.fspath(path), access).path, mode="r"))
        except (ValueError, TypeError, EOFError, OverflowError, SyntaxError, RecursionError, TokenError) as error:
            name = os.fspath(path)
            raise DataError(f"{name} is not a whole .npy file of numbers: {error}", path=name) from error

    def __array__(self, dtype: DTypeLike | None = None, copy: bool | None = None) -> NDArray[Any]:
        return np.array(self._array.view(), dtype=dtype, copy=copy)

    def __dlpack__(self, **options: Any) -> Any:
        return self._array.__dlpack__(**options)

    def __dlpack_device__(self) -> tuple[int, int]:
        return self._array.__dlpack_device__()

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *inputs: Any, **options: Any) -> Any:
        result = getattr(ufunc, method)(*_unwrap(inputs), **_unwrap(options))
        if out := options.get("out"):
            return out[0] if len(out) == 1 else out
        return _tree.map_leaves(lambda item: self.from_array(item) if isinstance(item, np.ndarray) else item, result)

    def __reduce__(self) -> tuple[Any, ...]:
        return Tensor.from_array, (self._array,)

    def __repr__(self) -> str:
        values = np.array2string(self._array, separator=", ", prefix="Tensor(")
        return f"Tensor({values}, shape={self.shape}, dtype={self.dtype.name!r})"


class _OnDevice(Tensor):
    __slots__ = ("_dtype", "_tensor")

    def __init__(self, tensor: Any, dtype: np.dtype[Any]) -> None:
        self._tensor, self._dtype = tensor, dtype

    @property
    def _array(self) -> NDArray[Any]:  # type: ignore[override]
        raise RuntimeError(
            f"this tensor is on {self.device}; bring it back with from_device(), or use torch.from_dlpack(tensor)"
        )

    @property
    def shape(self) -> tuple[int, ...]:
        return tuple(self._tensor.shape)

    @property
    def dtype(self) -> np.dtype[Any]:
        return self._dtype

    @property
    def size(self) -> int:
        return int(self._tensor.numel())

    @property
    def device(self) -> str:
        return str(self._tensor.device)

    def to_device(self, device: Any) -> Tensor:
        return self if str(device) in (self.device, self._tensor.device.type) else self.from_device().to_device(device)

    def from_device(self) -> Tensor:
        return Tensor.from_array(self._tensor.cpu().numpy())

    def __dlpack__(self, **options: Any) -> Any:
        return self._tensor.__dlpack__(**options)

    def __dlpack_device__(self) -> tuple[int, int]:
        return self._tensor.__dlpack_device__()  # type: ignore[no-any-return]

    def __repr__(self) -> str:
        return f"Tensor(shape={self.shape}, dtype={self.dtype.name!r}, device={self.device!r})"


def _sizes(shape: Any, least: int) -> tuple[int, ...]:
    sizes = shape if isinstance(shape, Iterable) else (shape,)
    return tuple(_checks.integer("a dimension", size, least=least) for size in sizes)


def _allocate(shape: tuple[int, ...], dtype: np.dtype[Any]) -> NDArray[Any]:
    if dtype.kind not in _NUMERIC_KINDS:
        raise TypeError(f"a Tensor holds numbers, not {dtype}")
    return _memory.aligned_empty(shape, dtype.newbyteorder("="))


def _unwrap(value: Any) -> Any:
    return _tree.map_leaves(lambda item: item._array if isinstance(item, Tensor) else item, value)
