"""How streams are declared and described."""

from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from feedline import _checks
from feedline._forking import cached_property

INFINITELY_REPEAT = 2**64 - 1
FULL_DATA_SWEEP = 2**64 - 2


class SetupError(ValueError, RuntimeError):
    """Arguments that do not fit together, for which CNTK raised RuntimeError."""


class Record(dict[str, Any]):
    """A dict whose items are also attributes, even one named `values` or `items`."""

    def __getattribute__(self, name: str) -> Any:
        return self[name] if name in self else super().__getattribute__(name)


def StreamDefs(**streams: Any) -> Any:
    """Names the streams of a deserializer.

    Args:
        **streams: A `StreamDef` for each name.

    Example:
        >>> import feedline.cntk as io
        >>> list(io.StreamDefs(x=io.StreamDef("features", 2), y=io.StreamDef("labels", 3)))
        ['x', 'y']
    """
    return Record(streams)


def StreamDef(
    field: str | None = None,
    shape: int | Sequence[int] | None = None,
    is_sparse: bool = False,
    transforms: Sequence[Any] | None = None,
    context: Any = None,
    scp: Any = None,
    mlf: Any = None,
    broadcast: Any = None,
    defines_mb_size: bool = False,
    max_sequence_length: int = 65535,
) -> Any:
    """Describes one stream of a file.

    Args:
        field: Its name in the file.
        shape: The size of a sample.
        is_sparse: Whether the file has it as `index:value` pairs.
        transforms: For images, those of `feedline.cntk.transforms`.
        context: For CNTK's HTK readers, which feedline lacks.
        scp: The same.
        mlf: The same.
        broadcast: The same.
        defines_mb_size: Makes a minibatch's size count the samples of this stream.
        max_sequence_length: For CNTK's HTK readers too.

    Example:
        >>> import feedline.cntk as io
        >>> io.StreamDef("words", 10_000, is_sparse=True).is_sparse
        True
    """
    if any(argument is not None for argument in (context, scp, mlf, broadcast)):
        raise SetupError("context, scp, mlf and broadcast belong to the HTK speech readers, which feedline lacks")
    record = Record(stream_alias=field, is_sparse=bool(is_sparse), defines_mb_size=bool(defines_mb_size))
    record["max_sequence_length"] = max_sequence_length
    if shape is not None:
        record["dim"] = shape[0] if isinstance(shape, Sequence) and len(shape) == 1 else shape
    if transforms is not None:
        record["transforms"] = transforms
    return record


class StreamInformation:
    """Describes a stream, and is its key in a minibatch.

    Args:
        name: By which `streams` has it.
        stream_id: Its number.
        storage_format: `"dense"` or `"sparse"`.
        dtype: Of its values.
        shape: Of a sample, with None for a size that the data decides.
        defines_mb_size: Whether a minibatch's size counts the samples of this stream.

    Example:
        >>> import feedline.cntk as io
        >>> io.StreamInformation("x", 0, "dense", np.float32, (2,)).name
        'x'
    """

    def __init__(
        self,
        name: str,
        stream_id: int,
        storage_format: str,
        dtype: DTypeLike,
        shape: Sequence[int | None],
        defines_mb_size: bool = False,
    ) -> None:
        self.m_name = self.name = name
        self.m_id = stream_id
        self.m_storage_format = self.storage_format = _checks.choice(
            "storage_format", storage_format, ("dense", "sparse")
        )
        self.m_element_type = self.dtype = np.dtype(dtype)
        self.sample_shape = tuple(shape)
        self.m_defines_mb_size = bool(defines_mb_size)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, StreamInformation) and self.name == other.name

    def __hash__(self) -> int:
        return hash(self.name)

    def __repr__(self) -> str:
        return (
            f"StreamInformation({self.name!r}, {self.m_id}, {self.storage_format!r}, {self.dtype}, {self.sample_shape})"
        )


class HasStreams:
    __iter__: Any = None  # or Python would iterate by __getitem__

    def stream_infos(self) -> Iterable[StreamInformation]:
        """Gives a `StreamInformation` for each stream."""
        raise NotImplementedError("override stream_infos to return a StreamInformation for each stream")

    @cached_property
    def streams(self) -> Any:
        """The streams, by attribute or by name."""
        return Record({info.name: info for info in self.stream_infos()})

    def stream_info(self, name: str) -> StreamInformation:
        """Gives the `StreamInformation` of one stream, as `source[name]` does.

        Args:
            name: The stream's.

        Example:
            >>> import feedline.cntk as io
            >>> io.MinibatchSourceFromData({"x": np.ones((4, 2), np.float32)}).stream_info("x").name
            'x'
        """
        infos = {info.name: info for info in self.stream_infos()}
        if name not in infos:
            raise SetupError(f"there is no stream {name!r}, only {list(infos)}")
        return infos[name]

    def __getitem__(self, name: str) -> StreamInformation:
        return self.stream_info(name)


class Minibatch(dict[Any, Any]):
    """Keyed by `StreamInformation`, as in CNTK; a stream's name finds it too."""

    def __missing__(self, name: Any) -> Any:
        for stream, data in self.items():
            if stream.name == name:
                return data
        raise KeyError(name)
