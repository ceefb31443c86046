"""What a deserializer is to a minibatch source, and those of CTF and CBF files."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from feedline._columns.keys import Indices
from feedline._ops.node import Node
from feedline._ops.reshape import Rename
from feedline._readers.cbf import CbfFile
from feedline._readers.ctf import CtfFile, declared_streams
from feedline._readers.listing import PathLike
from feedline._readers.sequence_files import SequenceFiles, Stream
from feedline._secrets import without_secrets
from feedline._storage.access import Access, StorageOptions
from feedline._storage.files import absolute
from feedline.cntk._streams import SetupError, StreamInformation
from feedline.dataset import Dataset

_CTF_CHUNK_BYTES = 32 << 20


@dataclass(repr=False)
class Deserializer:
    name: str
    node: Node  # a dict of streams for each of `views` records per key
    infos: Sequence[StreamInformation]
    keys: Indices
    lengths: Sequence[Indices]  # per stream and key
    chunks: Indices  # per key, ascending: what is best read together
    views: int = 1

    def __repr__(self) -> str:
        return f"<deserializer of {without_secrets(self.name)}>"


def _info(stream: Stream, dtype: Any, defines_mb_size: bool) -> StreamInformation:
    return StreamInformation(
        stream.name, 0, "sparse" if stream.sparse else "dense", dtype, (stream.dim,), defines_mb_size
    )


def _defines_size(definition: Any) -> bool:
    return isinstance(definition, Mapping) and bool(definition.get("defines_mb_size"))


def CTFDeserializer(filename: PathLike, streams: Mapping[str, Any], *, storage_options: StorageOptions = None) -> Any:
    """Reads CNTK's text format, for a `MinibatchSource`.

    Args:
        filename: Its path or URL.
        streams: What `StreamDefs` gives.
        storage_options: fsspec's options for URLs.

    Example:
        >>> import feedline.cntk as io
        >>> ctf = io.CTFDeserializer("points.ctf", io.StreamDefs(x=io.StreamDef("features", 2)))
        >>> io.MinibatchSource(ctf).next_minibatch(2)["x"].shape
        (2, 1, 2)
    """
    file = CtfFile(absolute(filename), declared_streams(streams), Access(storage_options))
    infos = [_info(stream, np.float32, _defines_size(streams[stream.name])) for stream in file.streams]
    node = Dataset(SequenceFiles("read_ctf", [file]))._node
    return Deserializer(file.path, node, infos, file.keys, list(file.lengths), file.offsets[:-1] // _CTF_CHUNK_BYTES)


def CBFDeserializer(
    filename: PathLike, streams: Mapping[str, Any] | None = None, *, storage_options: StorageOptions = None
) -> Any:
    """Reads all streams of CNTK's binary format, for a `MinibatchSource`.

    Args:
        filename: Its path or URL.
        streams: Renames some streams. It must agree with the file.
        storage_options: fsspec's options for URLs.

    Example:
        >>> import feedline.cntk as io
        >>> io.MinibatchSource(io.CBFDeserializer("sequences.cbf")).next_minibatch(3)["features"].shape
        (1, 3, 2)
    """
    file = CbfFile(absolute(filename), Access(storage_options))
    stored, names, streams = {stream.field: stream for stream in file.streams}, {}, streams or {}
    for name in streams:
        definition = streams[name]
        field, path = definition.get("stream_alias") or name, without_secrets(file.path)
        if field not in stored or field in names:
            raise SetupError(f"{path} has the fields {list(stored)}, each for one stream; {name!r} asks for {field!r}")
        stream, names[field] = stored[field], name
        if definition.get("dim", stream.dim) != stream.dim or (definition.get("is_sparse") and not stream.sparse):
            kind = "sparse" if stream.sparse else "dense"
            raise SetupError(f"the field {field!r} of {path} is {kind} with shape {stream.dim}, unlike {name!r}")
    infos = [
        _info(
            stream._replace(name=names.get(field, field)),
            dtype,
            field in names and _defines_size(streams[names[field]]),
        )
        for (field, stream), dtype in zip(stored.items(), file.dtypes, strict=True)
    ]
    node = Rename(Dataset(SequenceFiles("read_cbf", [file]))._node, names)
    return Deserializer(file.path, node, infos, np.arange(len(file.chunks)), list(file.lengths), file.chunks)
